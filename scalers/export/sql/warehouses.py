"""Engines that the tests cannot run. They follow their docs, and get only text, integer and date keys."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from scalers.export.sql.dialect import Dialect, Rows, Vectors, escaped, standard_table, standard_text
from scalers.export.sql.engines import POSTGRES, SPARK

_INTEGER = "CAST({0} AS DECIMAL(38, 0))"
_DAYS = "DATEDIFF(day, CAST('1970-01-01' AS DATE), CAST({0} AS DATE))"


def _bigquery_table(name: str, fields: Sequence[str], rows: Rows) -> str:
    first = ", ".join(f"{value} AS {each}" for value, each in zip(rows[0], fields, strict=True))
    values = ",\n    ".join([f"STRUCT({first})", *(f"({', '.join(row)})" for row in rows[1:])])
    return f"{name} AS (\n  SELECT * FROM UNNEST([\n    {values}])\n)"


BIGQUERY = Dialect(
    name="bigquery",
    double="FLOAT64",
    float32=None,
    string="STRING",
    has_nan="ieee",
    nan="CAST('NaN' AS FLOAT64)",
    infinity="CAST('inf' AS FLOAT64)",
    spell_name=partial(escaped, quote="`"),
    spell_text=escaped,
    spell_table=_bigquery_table,
    functions={"without_nan": "CASE WHEN NOT IS_NAN({0}) THEN {0} END"},
    gather="([{numbers}])[OFFSET(CAST({0} AS INT64))]",
    fail_if="CASE WHEN {0} THEN ERROR({1}) ELSE TRUE END",
    keys={
        "text": "COLLATE(CAST({0} AS STRING), '')",
        "large integer": "CAST({0} AS NUMERIC)",
        "date": "UNIX_DATE(CAST({0} AS DATE))",
    },
    # A table stores a null array as an empty one.
    vectors=Vectors(
        element="{0}[SAFE_ORDINAL({at})]", length="NULLIF(ARRAY_LENGTH({0}), 0)", pack="[{items}]"
    ),
    star_except="EXCEPT",
    bad_name=r"""(?s)^.{301}|[!"$()*,./;?@\[\\\]^`{}~]""",
    bad_name_rule='has at most 300 characters, and none of !"$()*,./;?@[\\]^`{}~',
    most_columns=10_000,
    most_bytes=1_000_000,
)


SNOWFLAKE = Dialect(
    name="snowflake",
    float32=None,
    infinity="CAST('inf' AS DOUBLE)",
    spell_text=escaped,
    spell_number=lambda value: f"'{value!r}'::DOUBLE",
    spell_table=partial(standard_table, before_rows="SELECT * FROM VALUES"),
    keys={"text": "COLLATE(CAST({0} AS VARCHAR), 'utf8')", "large integer": _INTEGER, "date": _DAYS},
    vectors=Vectors(element="GET({0}, {at} - 1)", length="ARRAY_SIZE({0})", pack="ARRAY_CONSTRUCT({items})"),
    star_except="EXCLUDE",
    ignores_case=False,
    most_name_bytes=255,
    most_rows=200_000,
)

DATABRICKS = replace(
    SPARK,
    name="databricks",
    keys={kind: SPARK.keys[kind] for kind in ("text", "large integer", "date")},
    values={"date": SPARK.values["date"]},
    most_bytes=16 * 2**20,
)


def _redshift_text(value: str) -> str:
    """Without a cast, text in a table of one row has no type, and cannot be compared."""
    return standard_text(value.replace("\\", "\\\\")) + f"::VARCHAR({len(value.encode()) + 1})"


def _redshift_table(name: str, fields: Sequence[str], rows: Rows) -> str:
    selects = "\n  UNION ALL ".join(f"SELECT {', '.join(row)}" for row in rows)
    return f"{name} ({', '.join(fields)}) AS (\n  {selects}\n)"


REDSHIFT = Dialect(
    name="redshift",
    double="FLOAT8",
    string="VARCHAR(MAX)",
    nan=POSTGRES.nan,
    infinity=POSTGRES.infinity,
    fails_on_underflow=True,
    spell_text=_redshift_text,
    spell_number=POSTGRES.spell_number,
    spell_table=_redshift_table,
    # Its docs do not say how NaN compares, and this holds either way.
    functions={"without_nan": "CASE WHEN LOWER(CAST({0} AS VARCHAR)) <> 'nan' THEN {0} END"},
    # A comparison ignores spaces at the end.
    same_text="COLLATE({0} || '|', 'case_sensitive') = COLLATE({1} || '|', 'case_sensitive')",
    keys={"text": "CAST({0} AS VARCHAR(MAX))", "large integer": _INTEGER, "date": _DAYS},
    vectors=None,
    most_name_bytes=127,
    most_columns=1600,
    most_bytes=16_000_000,
)

TRINO = Dialect(
    name="trino",
    has_nan="ieee",
    nan="nan()",
    infinity="infinity()",
    functions={"without_nan": "CASE WHEN NOT is_nan({0}) THEN {0} END"},
    gather="CAST(split('{digits}', ',') AS ARRAY(DOUBLE))[CAST({0} AS INTEGER) + 1]",
    keys={
        "text": "CAST({0} AS VARCHAR)",
        "large integer": _INTEGER,
        "date": "date_diff('day', DATE '1970-01-01', CAST({0} AS DATE))",
    },
    vectors=Vectors(element="element_at({0}, {at})", most_elements=254),
    most_bytes=1_000_000,
)

ATHENA = replace(TRINO, name="athena", most_name_bytes=255, most_bytes=262_144)
