"""The engines that the tests run."""

import sys
from collections.abc import Sequence
from functools import partial

from scalers.export.sql.dialect import (
    Dialect,
    Rows,
    Vectors,
    escaped,
    standard_number,
    standard_table,
    standard_text,
)

_DECIMAL = "CAST({0} AS DECIMAL(38, {scale}))"
_TRUTH = "CASE WHEN {0} THEN 1 WHEN NOT {0} THEN 0 END"
_STANDARD_KEYS = {"large integer": _DECIMAL, "decimal": _DECIMAL, "boolean": _TRUTH, "float": "{0}"}
_STANDARD_VALUES = {
    "date": "CAST({0} AS DATE)",
    "decimal": _DECIMAL,
    "timestamp": "CAST({0} AS TIMESTAMP)",
    "zoned timestamp": "CAST({0} AS TIMESTAMP WITH TIME ZONE)",
    "time": "CAST({0} AS TIME)",
}


def _backticked(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _float8(value: float) -> str:
    """Even with an exponent, a plain number would be a decimal."""
    return f"'{repr(value).removesuffix('.0')}'::FLOAT8"


DUCKDB = Dialect(
    name="duckdb",
    gather="(CAST('[{digits}]' AS DOUBLE[]))[CAST({0} AS INTEGER) + 1]",
    fail_if="CASE WHEN {0} THEN error({1}) ELSE TRUE END",
    keys={
        "text": 'CAST({0} AS VARCHAR) COLLATE "binary"',
        "binary": "hex(CAST({0} AS BLOB))",
        **_STANDARD_KEYS,
        "date": "CAST({0} AS DATE) - DATE '1970-01-01'",
        "timestamp": "epoch_us({0})",
        "zoned timestamp": "epoch_us({0})",
        "time": "epoch_us({0})",
        "duration": "epoch_us({0})",
    },
    values=_STANDARD_VALUES,
    vectors=Vectors(length="len({0})"),
    star_except="EXCLUDE",
)


def _postgres_text(value: str) -> str:
    """An E string means the same whatever `standard_conforming_strings` is."""
    return "E" + standard_text(value.replace("\\", "\\\\")) if "\\" in value else standard_text(value)


_POSTGRES_MICROSECONDS = "EXTRACT(EPOCH FROM {0}) * 1000000"

POSTGRES = Dialect(
    name="postgres",
    double="FLOAT8",
    string="TEXT",
    nan="'NaN'::FLOAT8",
    infinity="'Infinity'::FLOAT8",
    fails_on_underflow=True,
    spell_text=_postgres_text,
    spell_number=_float8,
    gather="('{{{digits}}}'::FLOAT8[])[CAST({0} AS INTEGER) + 1]",
    keys={
        "text": 'CAST({0} AS TEXT) COLLATE "C"',
        "binary": "upper(encode(CAST(CAST({0} AS TEXT) AS BYTEA), 'hex'))",
        **_STANDARD_KEYS,
        "date": "CAST({0} AS DATE) - DATE '1970-01-01'",
        **dict.fromkeys(["timestamp", "zoned timestamp", "time", "duration"], _POSTGRES_MICROSECONDS),
    },
    values=_STANDARD_VALUES,
    vectors=Vectors(element="{0}[array_lower({0}, 1) - 1 + {at}]"),
    fence="OFFSET 0",
    ignores_case=False,
    most_name_bytes=63,
    most_columns=1600,
)


def _sqlite_number(value: float) -> str:
    """SQLite may misread the shortest spelling of a double, and any spelling of a tiny one.

    Other numbers are plain literals, since its time to prepare grows with the square of the expressions.
    """
    if 0 < value < 1e-280:
        return f"({value * 2**200:.19g} * POWER(2, -200))"
    digits = f"{value:.19g}"
    return f"{digits}.0" if digits.isdigit() else digits


# strftime rounds to milliseconds, so the fraction of a second is read apart from the rest.
_SQLITE_MICROSECONDS = (
    "strftime('%s', substr({0}, 1, 19) || ltrim(substr({0}, 20), '.0123456789')) * 1000000"
    " + CASE WHEN substr({0}, 20, 1) = '.' THEN round(CAST(substr({0}, 20) AS REAL) * 1e6) ELSE 0 END"
)

SQLITE = Dialect(
    name="sqlite",
    has_lenient_casts=True,
    double="REAL",
    # Veltkamp's splitting, which rounds to 24 bits.
    float32="CASE WHEN ABS({0}) < 1e39 THEN {0} * 536870913 - ({0} * 536870913 - {0}) ELSE {0} END",
    string="TEXT",
    has_nan="no",
    nan="NULL",
    infinity="9e999",
    spell_number=_sqlite_number,
    functions={"greatest": "MAX({items})"},
    same_text="+{0} COLLATE BINARY = {1}",
    fail_if="(json_extract('{{}}', CASE WHEN {0} THEN {1} END) IS NULL)",  # a malformed path fails
    keys={
        "text": "CAST({0} AS TEXT)",
        "binary": "CASE WHEN {0} IS NOT NULL THEN hex({0}) END",
        "large integer": "CAST({0} AS NUMERIC)",
        "boolean": "CASE WHEN {0} IN (1, '1', 'true') THEN 1 WHEN {0} IN (0, '0', 'false') THEN 0 END",
        "float": "{0}",
        "date": "CASE WHEN {0} LIKE '____-__-__%' THEN julianday({0}) - 2440587.5 END",
        "timestamp": _SQLITE_MICROSECONDS,
        "zoned timestamp": _SQLITE_MICROSECONDS,
    },
    values=dict.fromkeys(["date", "timestamp", "zoned timestamp", "time"], "{0}"),
    vectors=None,
    fence="LIMIT -1 OFFSET 0",
    most_columns=2000,
)


def _mysql_text(value: str) -> str:
    """In hex, text means the same under every `sql_mode` and character set of the connection."""
    is_plain = value.isascii() and value.isprintable() and "\\" not in value
    return f"_utf8mb4 {standard_text(value)}" if is_plain else f"_utf8mb4 X'{value.encode().hex()}'"


MYSQL = Dialect(
    name="mysql",
    has_lenient_casts=True,
    float32="CAST({0} AS FLOAT)",
    integer="SIGNED",
    big_integer="SIGNED",
    string="CHAR CHARACTER SET utf8mb4",
    has_nan="no",
    nan="CAST(NULL AS DOUBLE)",
    infinity=standard_number(sys.float_info.max),
    spell_name=_backticked,
    spell_text=_mysql_text,
    spell_table=partial(standard_table, before_row="ROW"),
    concat="CONCAT({0}, {1})",
    same_text="CAST({0} AS BINARY) = CAST({1} AS BINARY)",  # with one side cast, an index would ignore case
    same_number="{0} = {1} + 0",  # else it would index a key's numbers, and scan for its text
    fail_if="(UUID_TO_BIN(CASE WHEN {0} THEN {1} END) IS NULL)",  # its error quotes the text
    keys={
        "text": "CONVERT({0} USING utf8mb4)",
        "binary": "CONVERT(HEX({0}) USING utf8mb4)",
        **_STANDARD_KEYS,
        "date": "DATEDIFF({0}, '1970-01-01')",
        "timestamp": "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {0})",
        # The cast drops the fraction of a second. It fails on a DATETIME column, which names no instant.
        "zoned timestamp": (
            "TIMESTAMPDIFF(SECOND, '1970-01-01', CAST({0} AT TIME ZONE '+00:00' AS DATETIME(6))) * 1000000"
            " + MICROSECOND({0})"
        ),
        "time": "HOUR({0}) * 3600e6 + MINUTE({0}) * 60e6 + SECOND({0}) * 1e6 + MICROSECOND({0})",
    },
    values={
        "text": "({0} COLLATE utf8mb4_bin)",  # else it could clash with the collation of a column
        "date": "CAST({0} AS DATE)",
        "decimal": _DECIMAL,
        "timestamp": "CAST({0} AS DATETIME(6))",
        "time": "CAST({0} AS TIME(6))",
    },
    vectors=None,
    fence="LIMIT 18446744073709551615",
    bad_name=r"(?s)^.{65}|^[\x00-\x20\x7f]|\s$|[\U00010000-\U0010ffff]",
    bad_name_rule="has at most 64 characters, no space at either end, and no character beyond U+FFFF",
    most_columns=1017,
    most_layers=60,
    most_bytes=64 * 2**20,
)


def _spark_text(value: str) -> str:
    """Spark would put a variable's value in the place of ${name}, even between quotes."""
    return escaped(value).replace("$", "\\u0024")


# Spark reads a file's time with no zone as either of its two types, depending on the writer.
_SPARK_MICROSECONDS = (
    "unix_micros(CASE WHEN typeof({0}) = 'timestamp_ntz' THEN CAST(CAST({0} AS STRING) || 'Z' AS TIMESTAMP)"
    " ELSE CAST({0} AS TIMESTAMP) END)"
)

SPARK = Dialect(
    name="spark",
    has_lenient_casts=True,
    string="STRING",
    spell_name=_backticked,
    spell_text=_spark_text,
    gather="CAST(split('{digits}', ',') AS ARRAY<DOUBLE>)[CAST({0} AS INTEGER)]",
    # Spark pastes a join key's helper columns into it, which would make an unrolled search exponential.
    search=(
        "aggregate(array({steps}), array(0e0, {0}, {1}, {2}), (s, step) -> CASE WHEN s[0] + step <= s[2]"
        " AND {3} <= s[3] THEN array(s[0] + step, s[1], s[2], s[3]) ELSE s END)[0]"
    ),
    same_text="CAST({0} AS BINARY) = CAST({1} AS BINARY)",
    fail_if="CASE WHEN {0} THEN CAST(raise_error({1}) AS BOOLEAN) ELSE TRUE END",
    keys={
        "text": "CAST({0} AS STRING)",
        "binary": "hex({0})",
        **_STANDARD_KEYS,
        "date": "unix_date(CAST({0} AS DATE))",
        "timestamp": _SPARK_MICROSECONDS,
        "zoned timestamp": _SPARK_MICROSECONDS,
    },
    values={
        "date": "CAST({0} AS DATE)",
        "decimal": _DECIMAL,
        "timestamp": "CAST({0} AS TIMESTAMP_NTZ)",
        "zoned timestamp": "CAST({0} AS TIMESTAMP)",
    },
    vectors=Vectors(element="try_element_at({0}, {at})", length="array_size({0})", pack="array({items})"),
    bad_name=r"\$\{",
    bad_name_rule="has no ${",
)


def _clickhouse_table(name: str, fields: Sequence[str], rows: Rows) -> str:
    named = ", ".join(f"c{at} AS {each}" for at, each in enumerate(fields, 1))
    values = ",\n    ".join(f"({', '.join(row)})" for row in rows)
    return f"{name} AS (\n  SELECT {named} FROM values(\n    {values})\n)"


CLICKHOUSE = Dialect(
    name="clickhouse",
    double="Nullable(Float64)",
    float32="toFloat32({0})",
    integer="Nullable(Int32)",
    big_integer="Nullable(Int64)",
    string="Nullable(String)",
    has_nan="ieee",
    nan="nan",
    infinity="inf",
    spell_name=lambda name: escaped(name, "`"),
    spell_text=escaped,
    spell_number=repr,
    spell_table=_clickhouse_table,
    gather="[{numbers}][toInt32({0}) + 1]",
    # In many versions, `log` and `exp` are right to only 9 digits.
    functions={
        "log": "CASE WHEN {0} >= 0 THEN log2({0}) * 0.6931471805599453 END",
        "exp": "pow(e(), {0})",
        "without_nan": "CASE WHEN NOT isNaN({0}) THEN {0} END",
    },
    fail_if="(throwIf(COALESCE({0}, FALSE), {2}) = 0)",
    keys={
        "text": "toString({0})",
        "binary": "hex({0})",
        **_STANDARD_KEYS,
        **dict.fromkeys(["large integer", "decimal"], "toDecimal128({0}, {scale})"),
        "date": "toInt32(toDate32({0}))",
        "timestamp": "toUnixTimestamp64Micro(toDateTime64(toString({0}), 6, 'UTC'))",
        "zoned timestamp": "toUnixTimestamp64Micro(toDateTime64({0}, 6, 'UTC'))",
    },
    # A row that a join does not match gets empty text, which these must not fail on.
    values={
        "int64": "toInt64OrNull({0})",
        "uint64": "toUInt64OrNull({0})",
        "date": "toDate32OrNull({0})",
        "decimal": "toDecimal128OrNull({0}, {scale})",
        "timestamp": "parseDateTime64BestEffortOrNull({0}, 6, 'UTC')",
        "zoned timestamp": "parseDateTime64BestEffortOrNull({0}, 6, 'UTC')",
    },
    vectors=Vectors(length="NULLIF(length({0}), 0)", pack="[{items}]", null="[]"),
    # Without it, nested conditions take time and memory that double with each layer. It costs parallelism.
    fence="LIMIT 9223372036854775807 BY materialize(0)",
    layers_per_fence=3,
    ignores_case=False,
    most_layers=90,
    most_bytes=262_144,
)
