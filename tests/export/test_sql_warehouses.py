"""The dialects whose engines the tests cannot run. sqlglot parses them, and translates them for DuckDB."""

from functools import cache

import polars as pl
import pytest
import sqlglot
from sqlglot import exp

import scalers
from tests.export.agreement import KEYS, assert_agrees, grouped_rows, numbered
from tests.support import databases, examples

DISTINCT = ["bigquery", "snowflake", "redshift", "trino"]
SAME_AS = {"databricks": "spark", "athena": "trino"}
ALLOWED_KEYS = ["text", "integer", "large integer", "date"]


def run_in_duckdb(select, dialect, frame):
    [tree] = sqlglot.parse(select, dialect)
    for collation in list(tree.find_all(exp.Collate)):  # each has its own names for them
        collation.replace(collation.this)
    database = databases.DuckDB()
    for function in ("nan", "infinity"):  # Trino's, which sqlglot leaves as they are
        database.connection.execute(f"CREATE MACRO {function}() AS '{function}'::DOUBLE")
    # BigQuery's NUMERIC has 38 digits, and DuckDB's default only 18.
    return database.run(tree.sql("duckdb").replace("AS DECIMAL)", "AS DECIMAL(38, 9))"), frame)


def grouped_by(kind):
    keys, values, new_keys = grouped_rows(KEYS[kind])
    fitted = scalers.fit(numbered({"k": keys, "x": values}), scalers.Standard(["x"], by=["k"]))
    return fitted, numbered({"k": new_keys, "x": [3.0] * len(new_keys)})


@cache
def whole_table():
    steps = [
        scalers.Power(["a"], by=["shop"]),
        scalers.Quantile(["b"], n_quantiles=12),
        scalers.Standard(["c"], as_of="day", log1p=True),
        scalers.Ordinal(["colour"]),
        scalers.OneHot(["late"]),
    ]
    training, new = (examples.orders(new).cast({"late": pl.String}) for new in (False, True))
    return scalers.fit(training, steps), new


@pytest.mark.parametrize("dialect", SAME_AS)
def test_two_dialects_are_those_of_other_engines(dialect):
    fitted, _ = whole_table()
    assert scalers.to_sql(fitted, dialect) == scalers.to_sql(fitted, SAME_AS[dialect])


@pytest.mark.parametrize("dialect", DISTINCT)
def test_a_whole_table_gets_the_same_values_once_translated(dialect):
    fitted, new = whole_table()
    for inverse, frame in ((False, new), (True, fitted.transform(new))):
        expected = fitted.inverse_transform(frame) if inverse else fitted.transform(frame)
        found = run_in_duckdb(scalers.to_sql(fitted, dialect, inverse=inverse), dialect, frame)
        assert_agrees(found, expected, databases.DuckDB)


@pytest.mark.parametrize("dialect", DISTINCT)
@pytest.mark.parametrize("kind", ALLOWED_KEYS)
def test_text_integer_and_date_keys_find_their_groups(dialect, kind):
    fitted, new = grouped_by(kind)
    found = run_in_duckdb(scalers.to_sql(fitted, dialect), dialect, new)
    assert_agrees(found, fitted.transform(new), databases.DuckDB)


@pytest.mark.parametrize("kind", [kind for kind in KEYS if kind not in ALLOWED_KEYS])
def test_other_keys_are_refused(kind):
    fitted, _ = grouped_by(kind)
    for dialect in (*DISTINCT, *SAME_AS):
        with pytest.raises(scalers.ConfigError, match=f"'k': .* keys cannot be matched exactly in {dialect}"):
            scalers.to_sql(fitted, dialect)
