import sqlite3
from contextlib import closing

import pandas as pd
import pytest

import scalers
from tests.export.agreement import SqlAgreement, assert_widest_table_runs
from tests.support import databases


class TestDuckDB(SqlAgreement):
    @pytest.fixture
    def database(self):
        return databases.DuckDB()


class TestSQLite(SqlAgreement):
    refuses = frozenset({"decimal", "time", "duration"})

    @pytest.fixture
    def database(self):
        return databases.SQLite()

    def test_the_widest_table_runs(self, check):
        assert_widest_table_runs(check, 2000)


def test_the_table_need_not_have_the_index_that_pandas_stored_in_the_fitted_file():
    frame = pd.DataFrame({"x": [10, 14]}, index=[8, 3])
    frame.to_parquet("in.parquet", index=True)
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("data", database, index=False)
        rows = database.execute(scalers.to_sql(scalers.fit("in.parquet"), "sqlite")).fetchall()
    assert sorted(rows) == [(-1,), (1,)]
