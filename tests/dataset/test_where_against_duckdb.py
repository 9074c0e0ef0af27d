"""Random conditions on every type of key and column give DuckDB's rows, or are refused.

Each condition is written twice: as a user might, and for DuckDB, on a table whose keys have their types.
The second form makes the four agreed exceptions: NaN is null, an offset counts, integers do not wrap,
and a date's prefix sorts as its text would.
"""

import operator
import random
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import NamedTuple
from urllib.parse import quote

import duckdb
import numpy as np
import polars as pl
import pytest

import scalers
from scalers.dataset.where import Where
from tests.support.files import write

ROWS = 48
DATES = [date(2024, 1, 31), date(2024, 2, 5), date(2024, 2, 29), date(2024, 10, 1), date(1969, 12, 31)]
TIMES = [
    datetime.combine(day, clock) for day in DATES[1:] for clock in (time(0), time(9, 5, 7), time(23, 30))
]
WORDS = ["a", "ab", "B", "é", "a%b", "a b", "x.y"]
DATE_FORMS = ["{0:%Y-%m-%d}", "{0.year}-{0.month}-{0.day}", "{0:%Y/%m/%d}", "{0:%Y%m%d}", "{0:%Y.%m.%d}"]
TIME_FORMS = [
    "{0:%Y-%m-%d %H:%M:%S}",
    "{0:%Y-%m-%dT%H:%M:%S}Z",
    "{0:%Y%m%dT%H%M%S}",
    "{0:%Y/%m/%d %T}.000+00",
]

# The kind, type and values of each stored column.
COLUMNS = {
    "i8": ("whole", pl.Int8, [-128, -7, 0, 1, 127]),
    "u8": ("whole", pl.UInt8, [0, 2, 100, 200, 255]),
    "i32": ("whole", pl.Int32, [-3, 1, 7, 49, 2**24 + 1, 2**31 - 1]),
    "i64": ("whole", pl.Int64, [-(2**63), -1, 2, 10, 2**53 + 1]),
    "u64": ("whole", pl.UInt64, [0, 1, 2**53, 2**64 - 1]),
    "f32": ("real", pl.Float32, [-2.5, 0.0, 0.1, 1.5, 2.0**24, np.nan, np.inf]),
    "f64": ("real", pl.Float64, [-0.0, 0.1, 0.3, 2.5, 49.0, np.nan, -np.inf]),
    "money": (
        "real",
        pl.Decimal(9, 2),
        [Decimal(text) for text in ("-2.50", "0.10", "0.15", "1.00", "7.05")],
    ),
    "flag": ("boolean", pl.Boolean, [True, False]),
    "word": ("text", pl.String, [*WORDS, ""]),
    "category": ("text", pl.Categorical, WORDS),
    "digits": ("text", pl.String, ["1", "07", "10"]),
    "on_day": ("date", pl.Date, DATES),
    "t_ms": ("time", pl.Datetime("ms"), TIMES),
    "t_ns": ("time", pl.Datetime("ns"), TIMES),
    "t_zoned": ("time", pl.Datetime("us", "Asia/Tokyo"), [moment.replace(tzinfo=UTC) for moment in TIMES]),
    "span": ("span", pl.Duration("ms"), [timedelta(0), timedelta(hours=1), timedelta(days=2)]),
    "clock": ("clock", pl.Time, [time(0), time(9, 5), time(23, 30)]),
}
# The same for each partition key, and how a folder spells it.
KEYS = {
    "k_int": ("whole", pl.Int64, [-1, 2, 7, 10], "{0}"),
    "k_padded": ("whole", pl.Int64, [2, 7, 10], "{0:02}"),
    "k_real": ("real", pl.Float64, [0.1, 2.5, 10.0], "{0}"),
    "k_flag": ("boolean", pl.Boolean, [True, False], "{0}"),
    "k_word": ("text", pl.String, WORDS, "{0}"),
    **{f"k_day{at}": ("date", pl.Date, DATES, form) for at, form in enumerate(DATE_FORMS)},
    **{f"k_time{at}": ("time", pl.Datetime("us"), TIMES, form) for at, form in enumerate(TIME_FORMS)},
}


class Sql(NamedTuple):
    ours: str
    duckdb: str


def both(form, *parts):
    return Sql(form.format(*(part.ours for part in parts)), form.format(*(part.duckdb for part in parts)))


class Conditions:
    def __init__(self, seed, columns):
        self.random, self.columns = random.Random(seed), columns
        self.pick = self.random.choice

    def column(self, kind):
        name = self.pick([name for name, (its_kind, *_) in self.columns.items() if its_kind == kind])
        return Sql(name, name)

    def literal(self, kind):
        if kind == "date":
            day = self.pick(DATES)
            forms = [*(f"'{form}'" for form in DATE_FORMS), "DATE '{0}'"]
            return Sql(self.pick(forms).format(day), f"DATE '{day}'")
        if kind == "time":
            moment = self.pick(TIMES)
            local = moment.replace(tzinfo=UTC).astimezone(timezone(timedelta(hours=self.pick([2, -5.5]))))
            text = self.pick([*(form.format(moment) for form in TIME_FORMS), local.isoformat(), str(local)])
            return Sql(
                f"{self.pick(['', '', 'TIMESTAMP ', 'TIMESTAMPTZ '])}'{text}'", f"TIMESTAMP '{moment}'"
            )
        texts = {
            "whole": ["0", "1", "2", "7", "-3", "10", "49", "256", "16777216", "9007199254740992"],
            "real": ["0.1", "0.15", "2.5", "-2.50", "7.049", "1e-1", "3e-1", "1e30"],
            "boolean": ["TRUE", "FALSE"],
            "text": [f"'{word}'" for word in WORDS],
            "span": ["INTERVAL 1 HOUR", "INTERVAL '1 day 24 hours'", "INTERVAL '0 seconds'"],
            "clock": ["'09:05'", "TIME '9:05:00'", "'23:30:00'"],
        }
        return both(self.pick(texts[kind]))

    def value(self, kind, depth):
        if not depth or self.random.random() < 0.5:
            return self.column(kind)
        form, *kinds = self.pick(FORMULAS[kind])
        first, *rest = [self.value(each, depth - 1) for each in kinds]
        parts = [
            first,
            *(self.pick([part, self.literal(each)]) for part, each in zip(rest, kinds[1:], strict=True)),
        ]
        sql = both(form, *parts)
        if kind == "whole" and form.startswith(("(", "abs")) and kinds[0] == "whole":
            wide = [Sql("", f"CAST({part.duckdb} AS HUGEINT)") for part in parts]
            return Sql(sql.ours, both(form, *wide).duckdb)
        if kind == "real" and form.startswith("("):
            return Sql(sql.ours, f"(CASE WHEN NOT isnan({sql.duckdb}) THEN {sql.duckdb} END)")
        return sql

    def other(self, kind, depth):
        kind = self.pick([kind, kind, NEAR.get(kind, kind)])
        chance = self.random.random()
        if chance < 0.05 and kind == "whole":
            return both("'{}'", self.literal(kind))
        if chance < 0.08:
            return both("NULL")
        return self.literal(kind) if chance < 0.75 else self.value(kind, depth)

    def condition(self, depth=2):
        kind, test = self.pick(list(FORMULAS)), self.pick(["=", "<>", "<", "<=", ">", ">="])
        chance = self.random.random()
        if depth and chance < 0.2:
            form = self.pick(["({} AND {})", "({} OR {})", "NOT ({} OR {})", "NOT ({} AND {})"])
            return both(form, self.condition(depth - 1), self.condition(depth - 1))
        if chance < 0.25:
            return both(self.pick(TEXT_TESTS), self.value("text", depth))
        if chance < 0.28:
            return both(self.pick(["{}", "NOT {}", "{} IS TRUE", "{} IS NOT FALSE"]), self.column("boolean"))
        if chance < 0.33:
            column, prefix = (
                self.column(self.pick(["date", "time"])),
                self.pick(["2024-02", "2024-10", "2024"]),
            )
            return Sql(f"{column.ours} {test} '{prefix}'", f"CAST({column.duckdb} AS TEXT) {test} '{prefix}'")
        form = self.pick([f"{{}} {test} {{}}"] * 8 + [f"{{1}} {test} {{0}}"] * 2 + OTHER_TESTS)
        return both(form, self.value(kind, depth), self.other(kind, depth), self.other(kind, 0))


NEAR = {"whole": "real", "real": "whole", "date": "time", "time": "date"}
OTHER_TESTS = [
    "{} BETWEEN {} AND {}",
    "{} NOT BETWEEN {} AND {}",
    "{} IN ({}, {})",
    "{} NOT IN ({}, {})",
    "{0} NOT IN ({1}" + ", {2}" * 10 + ")",
    "{} IS NULL",
    "{} IS NOT NULL",
    "{} IS DISTINCT FROM {}",
]
TEXT_TESTS = [
    "{} LIKE 'a%'",
    "{} NOT LIKE '_._'",
    "{} ILIKE '%b'",
    "{} LIKE 'a!%b' ESCAPE '!'",
    "starts_with({}, 'a')",
    "contains({}, '.')",
    "regexp_matches({}, '^[a-z]+$')",
]
FORMULAS = {
    "whole": [
        *((f"({{}} {sign} {{}})", "whole", "whole") for sign in ("+", "-", "*", "%", "//")),
        *((form, "whole") for form in ("(-{})", "abs({})", "coalesce({}, 0)", "nullif({}, 2)")),
        *((f"{part}({{}})", "time") for part in ("year", "hour", "dayofweek", "isodow", "week")),
        *((f"extract({part} FROM {{}})", "date") for part in ("month", "doy", "quarter")),
        ("greatest({}, {})", "whole", "whole"),
        ("length({})", "text"),
        ("CAST({} AS BIGINT)", "real"),
        ("CASE WHEN {} THEN {} ELSE 2 END", "boolean", "whole"),
        ("(CAST({} AS DATE) - DATE '2024-02-01')", "date"),
    ],
    "real": [
        *((f"({{}} {sign} {{}})", "real", other) for sign in "+-*/" for other in ("real", "whole")),
        *((f"{function}({{}})", "real") for function in ("abs", "floor", "ceil", "round")),
        ("({} / {})", "whole", "whole"),
        ("({} % {})", "real", "whole"),
        ("coalesce({}, {})", "real", "real"),
        ("CAST({} AS DOUBLE)", "whole"),
    ],
    "boolean": [("(NOT {})", "boolean"), ("coalesce({}, FALSE)", "boolean")],
    "text": [
        *((form, "text") for form in ("lower({})", "upper({})", "left({}, 1)", "substr({}, 2, 1)")),
        *(
            (form, "text")
            for form in (
                "split_part({}, '.', 2)",
                "replace({}, 'a', 'B')",
                "trim({})",
                "ltrim(replace({}, 'a', ' '))",
            )
        ),
        ("strftime({}, '%d.%m')", "time"),
        ("({} || {})", "text", "text"),
        ("coalesce({}, {})", "text", "text"),
    ],
    "date": [
        ("date({})", "time"),
        ("CAST({} AS DATE)", "time"),
        ("(CAST({} AS DATE) + 24)", "date"),
        ("coalesce({}, DATE '2024-02-05')", "date"),
    ],
    "time": [
        ("({} + INTERVAL 1 MONTH)", "date"),
        ("({} - INTERVAL '30 minutes')", "time"),
        ("date_trunc('day', {})", "time"),
        ("date_trunc('month', {})", "date"),
    ],
    "span": [("({} - t_ms)", "time")],
    "clock": [("coalesce({}, TIME '09:05:00')", "clock")],
}


@pytest.fixture(scope="module")
def typed():
    pick = random.Random(0).choice
    return pl.DataFrame(
        pl.Series(name, [pick([*values, None]) for _ in range(ROWS)], dtype=dtype)
        for name, (_, dtype, values, *_) in (COLUMNS | KEYS).items()
    )


@pytest.fixture(scope="module")
def spelt(typed):
    """The table with its keys as folders spell them."""
    return typed.with_columns(
        pl.Series(name, [None if value is None else form.format(value) for value in typed[name]])
        for name, (*_, form) in KEYS.items()
    )


@pytest.fixture(scope="module")
def oracle(typed):
    """The rows that DuckDB selects, or None if it fails."""
    table = typed.with_row_index("id").with_columns(
        pl.col("f32", "f64").fill_nan(None), pl.col("category").cast(pl.String)
    )
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as connection:
        connection.register("arrow", table.to_arrow())
        connection.execute("SET TimeZone = 'UTC'; CREATE TABLE t AS FROM arrow")
        connection.execute("CREATE TABLE nulls AS FROM t LIMIT 0; INSERT INTO nulls (id) VALUES (0)")

        def rows(condition, table="t"):
            try:
                return [
                    row for (row,) in connection.sql(f"SELECT id FROM {table} WHERE {condition}").fetchall()
                ]
            except duckdb.Error:
                return None

        yield rows


def selected(where, frame):
    columns = frame.to_dict()
    met = [condition.holds(columns, KEYS, frame.height) for condition in Where.parse(where).conditions]
    return np.flatnonzero(np.logical_and.reduce(met)).tolist()


@pytest.mark.parametrize("seed", range(2))
def test_rows_are_those_of_duckdb(spelt, oracle, seed):
    conditions, compared, wrong = Conditions(seed, COLUMNS | KEYS), 0, []
    for sql in (conditions.condition() for _ in range(250)):
        try:
            rows = selected(sql.ours, spelt)
        except scalers.ScalersError:
            continue
        if (expected := oracle(sql.duckdb)) is not None:
            compared += 1
            if rows != expected:
                wrong.append(sql.ours)
    assert wrong == []
    assert compared > 200  # refusing is no way to pass


def test_a_column_that_a_file_lacks_is_null(spelt, oracle):
    lacking = pl.DataFrame(schema=dict.fromkeys(COLUMNS, pl.Null) | dict.fromkeys(KEYS, pl.String)).clear(1)
    conditions = Conditions(7, COLUMNS | KEYS)
    for sql in (conditions.condition() for _ in range(100)):
        try:
            selected(sql.ours, spelt)
        except scalers.ScalersError:
            continue
        if (expected := oracle(sql.duckdb, table="nulls")) is not None:
            assert selected(sql.ours, lacking) == expected, sql.ours


def test_a_fit_of_folders_reads_those_rows(spelt, oracle):
    keys = ["k_int", "k_day1", "k_time2", "k_word"]
    for row, values in enumerate(spelt.select(keys).head(24).rows()):
        texts = [quote(value or "__HIVE_DEFAULT_PARTITION__", safe="") for value in values]
        folder = "/".join(f"{key}={text}" for key, text in zip(keys, texts, strict=True))
        stored = spelt.select(*COLUMNS, bit=2**row).slice(row, 1)
        write(f"in/{folder}/{row}.parquet", stored.to_arrow())
    conditions, compared = Conditions(9, COLUMNS | {key: KEYS[key] for key in keys}), 0
    for sql in (conditions.condition(depth=1) for _ in range(40)):
        if (expected := oracle(f"id < 24 AND ({sql.duckdb})")) is None:
            continue
        try:
            fitted = scalers.fit("in", scalers.Standard(["bit"]), where=sql.ours)
        except scalers.ScalersError as error:
            assert not expected or "cannot evaluate" in error.message, sql.ours
            continue
        compared += 1
        assert round(fitted.parameters["center"][0] * fitted.result.rows) == sum(
            2**row for row in expected
        ), sql.ours
    assert compared > 20


def test_comparisons_for_a_scan_keep_every_selected_row(spelt):
    tests = {"==": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
    conditions, checked = Conditions(5, COLUMNS), 0
    for sql in (conditions.condition(depth=0) for _ in range(400)):
        for column, test, value in Where.parse(sql.ours).comparisons(spelt.schema):
            with suppress(scalers.ScalersError):
                kept = spelt[column][selected(sql.ours, spelt)]
                assert all(tests[test](each, value) for each in kept), sql.ours
                checked += 1
    assert checked > 50
