"""What the SQL export refuses, and how it says so."""

import math
import sqlite3
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import scalers
from scalers import ConfigError, DataError, LimitError
from scalers.export.sql import DIALECTS
from tests.export.agreement import KEYS
from tests.support import examples


def fit(*names):
    return scalers.fit(pl.DataFrame({name: [1, 3] for name in names or ["x"]}))


def in_groups(count):
    frame = pl.DataFrame({"k": np.arange(2 * count) // 2, "x": np.arange(2 * count)})
    return scalers.fit(frame, scalers.Standard(["x"], by=["k"]))


def test_an_artifact_is_exported_by_its_path():
    fit().save("scaler.parquet")
    assert scalers.to_sql("scaler.parquet", "PostgreSQL") == scalers.to_sql(fit(), "postgres")


@pytest.mark.parametrize(("name", "hint"), [("duck", "did you mean 'duckdb'"), ("oracle", "choose from")])
def test_another_dialect_is_refused_with_a_hint(name, hint):
    with pytest.raises(ConfigError, match=f"not written for the dialect '{name}'(.|\n)*{hint}"):
        scalers.to_sql(fit(), name)


@pytest.mark.parametrize(
    ("table", "written"),
    [("t; DROP TABLE t", '"t; DROP TABLE t"'), ("a.b.c", '"a"."b"."c"'), ('a."b.""c"', '"a"."b.""c"')],
)
def test_a_tables_name_stays_a_name(table, written):
    assert f"FROM {written} AS " in scalers.to_sql(fit(), "postgres", table)


@pytest.mark.parametrize("table", ["", "a.", "a.b.c.d"])
def test_a_malformed_table_name_is_refused(table):
    with pytest.raises(ConfigError, match="is not a table's name"):
        scalers.to_sql(fit(), "postgres", table)


def test_columns_must_hold_those_that_the_fit_reads():
    with pytest.raises(DataError, match="no column 'y' in `columns`"):
        scalers.to_sql(fit("x", "y"), "duckdb", columns=["x", "z"])


def test_a_target_encoding_with_folds_is_exported_only_for_new_rows():
    with pytest.raises(ConfigError, match="only for new rows"):
        scalers.to_sql(scalers.fit(examples.orders(), examples.table_step("target")), "duckdb")


@pytest.mark.parametrize(
    ("dialect", "allowed", "refused"),
    [
        ("postgres", "é" * 31 + "x", "é" * 32),
        ("redshift", "x" * 127, "x" * 128),
        ("snowflake", "x" * 255, "x" * 256),
        ("athena", "x" * 255, "x" * 256),
        ("bigquery", "x" * 300, "x" * 301),
        ("bigquery", "a b-c", "a.b"),
        ("mysql", "é" * 64, "é" * 65),
        ("mysql", "a b", "a "),
        ("mysql", "東", "😀"),
        ("spark", "$x", "${x}"),
        ("databricks", "$x", "${x}"),
        ("duckdb", "a\nb", "a\0b"),
    ],
    ids=lambda text: repr(text[:10]),
)
def test_a_name_that_the_engine_would_cut_or_change_is_refused(dialect, allowed, refused):
    assert allowed in scalers.to_sql(fit(allowed), dialect)
    with pytest.raises(ConfigError, match=f"cannot be a name in {dialect}, where a name "):
        scalers.to_sql(fit(refused), dialect)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_names_that_differ_only_in_case(dialect):
    if dialect in ("postgres", "clickhouse", "snowflake"):
        assert scalers.to_sql(fit("x", "X"), dialect).count("X") > 1
        return
    with pytest.raises(ConfigError, match=f"'x' and 'X' are one name in {dialect}"):
        scalers.to_sql(fit("x", "X"), dialect)


def test_a_time_whose_microseconds_a_double_would_round_is_refused():
    def by_time(year):
        frame = pl.DataFrame({"k": [datetime(year, 1, 1)] * 2, "x": [1, 2]})
        return scalers.fit(frame, scalers.Standard(["x"], by=["k"]))

    assert "JOIN" in scalers.to_sql(by_time(2255), "duckdb")
    with pytest.raises(ConfigError, match="column 'k': times over 285 years from 1970 cannot be matched"):
        scalers.to_sql(by_time(2256), "duckdb")


def test_periods_that_a_double_would_round_are_refused():
    frame = pl.DataFrame({"at": 2**53 + np.arange(20), "x": range(20)})
    with pytest.raises(ConfigError, match="column 'at': large integer periods cannot be ordered"):
        scalers.to_sql(scalers.fit(frame, scalers.Standard(["x"], as_of="at")), "duckdb")


def test_a_category_with_a_null_character_is_refused():
    with pytest.raises(ConfigError, match="holds a null character"):
        scalers.to_sql(scalers.fit(pl.DataFrame({"k": ["a\0b"]}), scalers.Ordinal()), "duckdb")


@pytest.mark.parametrize(
    ("dialect", "most"),
    [("postgres", 1600), ("redshift", 1600), ("sqlite", 2000), ("mysql", 1017), ("bigquery", 10_000)],
)
def test_too_many_columns_are_refused(dialect, most):
    names = ["x", *(f"c{at}" for at in range(most))]
    assert names[-2] in scalers.to_sql(fit(), dialect, columns=names[:-1])
    with pytest.raises(LimitError, match=f"needs {most + 1:,} columns .* {dialect} allows {most:,}"):
        scalers.to_sql(fit(), dialect, columns=names)


@pytest.mark.parametrize(("dialect", "most"), [("mysql", 60), ("clickhouse", 90)])
def test_too_many_nested_selects_are_refused(dialect, most):
    chain = scalers.Chain(["x"], steps=[scalers.Quantile(n_quantiles=20, output_distribution="normal")] * 9)
    fitted = scalers.fit(pl.DataFrame({"x": range(30)}), chain)
    with pytest.raises(LimitError, match=f"nested SELECTs, and {dialect} allows {most}"):
        scalers.to_sql(fitted, dialect)


@pytest.mark.parametrize(
    ("dialect", "most"),
    [
        ("clickhouse", 2**18),
        ("athena", 2**18),
        ("bigquery", 10**6),
        ("trino", 10**6),
        ("redshift", 16 * 10**6),
        ("databricks", 2**24),
    ],
)
def test_a_long_query_is_refused_unless_the_servers_limit_was_raised(dialect, most):
    fitted = scalers.fit(pl.DataFrame({"k": ["x" * most]}), scalers.Ordinal())
    with pytest.raises(LimitError, match=f"bytes, and {dialect} takes {most:,}"):
        scalers.to_sql(fitted, dialect)
    assert len(scalers.to_sql(fitted, dialect, max_bytes=2 * most)) > most


def test_too_many_parameters_are_refused():
    with pytest.raises(LimitError, match="keys and parameters, and the limit is 1,000,000"):
        scalers.to_sql(in_groups(340_000), "duckdb")


def test_too_many_rows_of_constants_are_refused_for_snowflake():
    fitted = scalers.fit(pl.DataFrame({"k": np.arange(200_001).astype(str)}), scalers.Ordinal(["k"]))
    with pytest.raises(
        LimitError, match="200,001 rows of constants in one table, and snowflake allows 200,000"
    ):
        scalers.to_sql(fitted, "snowflake")


@pytest.mark.parametrize(
    ("dialect", "cause"),
    [("redshift", "has no arrays"), ("trino", "builds no array of over 254"), ("athena", "builds no array")],
)
def test_a_vector_that_the_engine_cannot_build_is_refused(dialect, cause):
    fitted = scalers.fit(pl.DataFrame({"v": np.arange(510.0).reshape(2, 255)}), scalers.Standard(["v"]))
    with pytest.raises(ConfigError, match=f"'v' is a vector, and {dialect} {cause}"):
        scalers.to_sql(fitted, dialect)


@pytest.mark.parametrize(
    ("dialect", "kind"), [("duckdb", "binary"), ("postgres", "duration"), ("mysql", "zoned timestamp")]
)
def test_a_result_that_cannot_be_spelt_is_refused(dialect, kind):
    fitted = scalers.fit(pl.DataFrame({"k": KEYS[kind]}), scalers.Ordinal(["k"]))
    with pytest.raises(ConfigError, match=f"column 'k': {kind} values cannot be written in {dialect}"):
        scalers.to_sql(fitted, dialect, inverse=True)


def test_an_encoder_after_a_logarithm_is_refused():
    chain = scalers.Chain(["x"], steps=[scalers.Standard(log1p=True), scalers.Ordinal()])
    with pytest.raises(ConfigError, match="column 'x': its categories are logarithms or powers"):
        scalers.to_sql(scalers.fit(pl.DataFrame({"x": [1, 2, 2]}), chain), "duckdb")


@given(st.floats(allow_nan=False))
@example(5e-324)
@example(4.9660638754198993e-290)
@example(-math.inf)
def test_sqlite_reads_back_every_double(value):
    select = f"SELECT {DIALECTS['sqlite'].number(value)}"
    assert sqlite3.connect(":memory:").execute(select).fetchall() == [(value,)]
