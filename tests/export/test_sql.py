import sqlite3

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


@pytest.mark.parametrize(
    ("step", "row", "message"),
    [
        (scalers.Standard(["x"], log1p=True), (-3, "a"), "log1p needs values above -1"),
        (scalers.Standard(["x"], by=["k"], unseen="error"), (1, "new"), "unseen group for x: new"),
    ],
)
def test_sqlite_fails_on_a_bad_row_though_its_casts_never_do(step, row, message):
    training = pl.DataFrame({"x": [1, 3], "k": ["a", "a"]})
    select, database = scalers.to_sql(scalers.fit(training, step), "sqlite"), sqlite3.connect(":memory:")
    database.execute("CREATE TABLE data (x, k)").executemany(
        "INSERT INTO data VALUES (?, ?)", training.rows()
    )
    assert [x for x, _ in database.execute(select)] == pytest.approx([-1, 1])
    database.execute("INSERT INTO data VALUES (?, ?)", row)
    with pytest.raises(sqlite3.OperationalError, match=message):
        database.execute(select).fetchall()


def test_a_dialect_with_no_way_to_fail_refuses_a_fit_that_must():
    with pytest.raises(scalers.ConfigError, match="must fail on some rows"):
        scalers.to_sql(scalers.fit(pl.DataFrame({"x": [1, 2]}), scalers.Standard(log1p=True)), "doris")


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
