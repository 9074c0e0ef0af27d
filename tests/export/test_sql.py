import duckdb
import polars as pl
import pytest
import sqlglot

import scalers
from scalers.export.sql import DIALECTS
from tests.export.agreement import SqlAgreement
from tests.support import examples


class TestDuckDB(SqlAgreement):
    dialect = "duckdb"

    @pytest.fixture
    def run(self):
        return lambda sql, frame: duckdb.connect().register("data", frame.to_arrow()).sql(sql).pl()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gets_one_select(dialect):
    fitted = scalers.fit(examples.sales(), examples.step("power", grouped=True))
    [select] = sqlglot.parse(scalers.to_sql(fitted, dialect, "shop.sales"), dialect)
    assert isinstance(select, sqlglot.exp.Select)
    assert ("shop", "sales") in [(table.db, table.name) for table in select.find_all(sqlglot.exp.Table)]


def test_a_tables_name_stays_a_name():
    sql = scalers.to_sql(scalers.fit(pl.DataFrame({"x": [1, 2]})), "postgres", "t; DROP TABLE t")
    assert sql.endswith('FROM "t; DROP TABLE t"')


def test_an_unknown_dialect_gets_a_hint():
    with pytest.raises(scalers.ConfigError, match="did you mean 'duckdb'"):
        scalers.to_sql(scalers.fit(pl.DataFrame({"x": [1, 2]})), "duck")
