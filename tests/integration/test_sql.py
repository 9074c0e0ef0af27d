from contextlib import suppress
from functools import cache

import numpy as np
import polars as pl
import pytest

import scalers
from scalers.export.sql import DIALECTS
from tests.export.agreement import Function, SqlAgreement, assert_agrees, assert_widest_table_runs, numbered
from tests.support import databases
from tests.support.flights import flights, whole_table_steps


@cache
def fitted_flights():
    """The whole table, with 4,000 groups and 4,000 categories, and the transform job's result."""
    steps = [
        *whole_table_steps(),
        scalers.Standard(["dep_delay"], by=["tailnum"], suffix="_by_plane"),
        scalers.Quantile(["distance"], by=["carrier", "month"], n_quantiles=50, suffix="_rank"),
    ]
    fitted = scalers.fit(flights().filter(pl.col("month") < 12), steps)
    new = flights().gather_every(100).with_columns(id="flight_id")
    new.write_parquet("flights.parquet")
    scalers.transform("flights.parquet", "features.parquet", fitted, new_rows=True)
    return fitted, new, pl.read_parquet("features.parquet")


def assert_flights_agree(database):
    fitted, new, expected = fitted_flights()
    select = scalers.to_sql(
        fitted, database.dialect, new_rows=True, columns=new.columns, max_bytes=databases.MOST_BYTES
    )
    assert_agrees(database.run(select, new), expected, database)


def assert_deepest_query_runs(check, dialect):
    frame = numbered({"x": [-2.0, 0.3, None]})
    with suppress(scalers.LimitError):
        for length in range(2, 100):
            longer = scalers.fit(frame, scalers.Chain(["x"], steps=[Function(name="tanh")] * length))
            select, fitted = scalers.to_sql(longer, dialect), longer
    assert select.count("SELECT") > DIALECTS[dialect].most_layers - 10
    check(fitted, frame)


@pytest.mark.parametrize("engine", [databases.DuckDB, databases.SQLite])
def test_flights_in_an_embedded_engine(engine):
    assert_flights_agree(engine())


def test_sqlite_takes_a_large_table_of_parameters():
    frame = numbered({"k": np.arange(80_000) // 2, "x": np.random.default_rng(0).random(80_000)})
    fitted, database = scalers.fit(frame, scalers.Standard(["x"], by=["k"])), databases.SQLite()
    found = database.run(scalers.to_sql(fitted, "sqlite"), frame.head(5))
    assert_agrees(found, fitted.transform(frame.head(5)), database)


class ServerAgreement(SqlAgreement):
    def test_flights(self, database):
        assert_flights_agree(database)


class TestPostgres(ServerAgreement):
    @pytest.fixture(scope="class")
    @staticmethod
    def database():
        with databases.postgres() as database:
            yield database

    def test_the_widest_table_runs(self, check):
        assert_widest_table_runs(check, 1600)


class TestMySQL(ServerAgreement):
    refuses = frozenset({"duration"})

    @pytest.fixture(scope="class")
    @staticmethod
    def database():
        with databases.mysql() as database:
            yield database

    def test_the_widest_table_runs(self, check):
        assert_widest_table_runs(check, 1017)

    def test_the_deepest_query_runs(self, check):
        assert_deepest_query_runs(check, "mysql")

    def test_a_join_does_not_scan_the_groups_for_each_row(self, check, database):
        frame = numbered({"k": [None, *map(str, range(999))], "n": [1] * 1000, "x": range(1000)})
        database.cursor.execute("FLUSH STATUS")
        check(scalers.fit(frame, scalers.Standard(["x"], by=["k", "n"])), frame)
        _, reads = database.select("SHOW SESSION STATUS LIKE 'Handler_read%'")
        assert sum(int(count) for _, count in reads) < 20 * len(frame)

    def test_the_longest_query_is_the_servers_default(self, database):
        assert database.select("SELECT @@max_allowed_packet")[1] == ((DIALECTS["mysql"].most_bytes,),)


class TestClickHouse(ServerAgreement):
    refuses = frozenset({"time", "duration"})

    @pytest.fixture(scope="class")
    @staticmethod
    def database():
        with databases.clickhouse() as database:
            yield database

    def test_the_deepest_query_runs(self, check):
        assert_deepest_query_runs(check, "clickhouse")


class TestSpark(ServerAgreement):
    refuses = frozenset({"time", "duration"})

    @pytest.fixture
    def database(self, spark):
        return databases.Spark(spark)

    def test_a_join_on_the_result_of_searches_can_be_planned(self, check):
        frame = numbered({"k": np.arange(2000) % 2, "day": np.arange(2000) // 4, "y": np.arange(2000) % 3})
        frame = frame.with_columns(x=pl.col("id") % 7)
        check(scalers.fit(frame, scalers.TargetMean(["x"], by=["k"], target="y", as_of="day")), frame)
