"""What an export must do: `Agreement` for every one, and `SqlAgreement` for SQL on any engine."""

import math
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cache

import numpy as np
import polars as pl
import pytest

import scalers
from scalers import formula
from tests.support import databases, examples
from tests.support.files import write

ODD_TEXT = [
    "us",
    "US",
    "us ",
    "",
    "o'hare",
    '"; DROP TABLE `data` --',
    "a\\",
    "\\'",
    "\n%s",
    "${x}",
    "{0}",
    "東京",
    "😀",
    "é",
    "e",
]

# 01:30 and 00:30 in UTC on this day are both 02:30 in Berlin; in March, 02:30 does not exist there.
_AUTUMN, _SPRING = datetime(2026, 10, 25, 0, 30), datetime(2026, 3, 29, 2, 30)
_TIMES = [
    _AUTUMN,
    _AUTUMN + timedelta(hours=1),
    _SPRING,
    _SPRING + timedelta(microseconds=999_999),
    _SPRING + timedelta(hours=1),
]

# The last of each is not in the fit.
KEYS = {
    "text": pl.Series(ODD_TEXT),
    "integer": pl.Series([0, -1, 7, 2**40]),
    "large integer": pl.Series([2**60, 2**60 + 1, -(2**60), 2**60 + 2]),
    "boolean": pl.Series([True, False, False]),
    "float32": pl.Series([0.1, 0.0, 16777216.0, 0.3], dtype=pl.Float32),
    "float64": pl.Series([0.1, -0.0, 0.1 + 2**-56, 1e-300, 0.3]),
    "decimal": pl.Series(
        [Decimal("0.10"), Decimal("12345678901234567890.01"), Decimal("12345678901234567890.02")]
    ),
    "date": pl.Series([date(1969, 12, 31), date(1970, 1, 1), date(2026, 3, 29), date(2026, 3, 30)]),
    "timestamp": pl.Series(_TIMES),
    "zoned timestamp": pl.Series(_TIMES).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
    "time": pl.Series([time(0), time(12, 0, 0, 1), time(12, 0, 0, 2), time(12)]),
    "duration": pl.Series([timedelta(0), timedelta(days=40, microseconds=1), timedelta(days=40)]),
    "binary": pl.Series([b"\xff\x00", b"\xff", b"a", b"A"]),
    "uuid": pl.Series([uuid.UUID(int=number * 0xABCDEF0123 << 80).bytes for number in (1, 2, 3)]),
}

FUNCTIONS = {
    "sqrt": formula.sqrt,
    "log": lambda x: formula.maximum(formula.log(x), -50),
    "log1p": lambda x: formula.where(x > -1, formula.log1p(x) / x, 7),
    "expm1": lambda x: formula.expm1(formula.minimum(x, 30)) / formula.where(x == 0, 1, x),
    "sigmoid": lambda x: 1 / (1 + formula.exp(-x)),
    "tanh": formula.tanh,
    "sign": formula.sign,
    "floor": lambda x: formula.floor(x * 3),
    "reciprocal": lambda x: formula.clip(1 / x, -1e6, 1e6),
    "zero by zero": lambda x: formula.where(formula.sqrt(x) / abs(x) < 2, 1, 2),
    "cube": lambda x: x**3,
    "root": lambda x: x**0.5,
    "exponential": lambda x: formula.minimum(0.5**x, 1e9),
    "probit": lambda x: formula.clip(formula.probit(x), -40, 40),
    "normal_cdf": formula.normal_cdf,
    "flags": lambda x: ((x > 0) & ~(formula.log(x) >= 0) | (x != x * x)) / 3,
    "missing bound": lambda x: (
        formula.minimum(1, formula.sqrt(x)) + formula.maximum(formula.log(abs(x) + 1), x)
    ),
}


class Function(scalers.Step, tag="sql-function"):
    name: str = "sqrt"

    def parameters(self, stats):
        return {}

    def forward(self, x, p):
        return FUNCTIONS[self.name](x)


def numbered(columns):
    return pl.DataFrame(columns, strict=False).with_row_index("id").cast({"id": pl.Int64})


@cache
def every_method(grouped):
    """One fit of all the examples, each on its own copy of its columns, with the transform job's results."""
    named = {variant: examples.step(variant, grouped) for variant in examples.VARIANTS}
    named |= {name: examples.table_step(name, by) for name, by in examples.TABLE_CASES if by == grouped}
    steps, copies, invertible = [], {}, []
    for variant, step in named.items():
        own = {f"{variant} {name}": name for name in step.columns}
        steps.append(examples.changed(step, columns=list(own)))
        copies |= own
        is_by_row = isinstance(step, scalers.UnitLength) and step.axis == "row"
        if not is_by_row and not variant.startswith(("frequency", "target")):
            invertible += own
    fitted = scalers.fit(examples.orders().with_columns(**copies), steps)
    new = examples.orders(new=True).with_columns(**copies)
    new.write_parquet("new.parquet")
    scalers.transform("new.parquet", "scaled.parquet", fitted, new_rows=True)
    scaled, part = pl.read_parquet("scaled.parquet"), fitted.select(invertible)
    return fitted, new, scaled, part, part.inverse_transform(scaled)


def grouped_rows(keys):
    """Three values for each key and for null, which tell the groups apart, in the fit and in new data."""
    new = keys.extend_constant(None, 1)
    training = new.filter(np.arange(len(new)) != len(new) - 2)
    at = np.repeat(np.arange(len(training)), 3)
    return training.gather(at), at * 10.0 + np.resize([0, 1, 5], len(at)), new


def _as_compared(value, like):
    """A value as an engine gives it, which may lack the type of the expected one."""
    if isinstance(value, str) and isinstance(like, date | time):
        value = type(like).fromisoformat(value)
    if isinstance(value, timedelta) and isinstance(like, time):
        return (datetime.min + value).time()
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=like.tzinfo and UTC)
    return value


def assert_agrees(found, expected, database):
    assert list(found) == expected.columns
    for column in expected:
        wanted = (
            column.to_list()
            if database.has_nan or not column.dtype.is_float()
            else column.fill_nan(None).to_list()
        )
        values = found[column.name]
        assert len(values) == len(wanted)
        if column.dtype.is_nested():
            values = [each or None for each in values]  # ClickHouse has no null array
            assert [each and len(each) for each in values] == [each and len(each) for each in wanted]
            values, wanted = ([x for each in lists for x in each or ()] for lists in (values, wanted))
        assert [each is None for each in values] == [each is None for each in wanted], column.name
        if column.dtype.is_float() or column.dtype.is_nested():
            # MySQL sends a float32 as 6 digits.
            tolerance = 1e-5 if column.dtype == pl.Float32 and database.dialect == "mysql" else 1e-9
            values, wanted = np.array(values, float), np.array(wanted, float)
            np.testing.assert_allclose(values, wanted, rtol=tolerance, atol=1e-9, err_msg=column.name)
        else:
            expected_values = list(map(_as_compared, wanted, wanted, strict=True))
            assert list(map(_as_compared, values, wanted, strict=True)) == expected_values, column.name
            assert not any(isinstance(each, float) for each in values), column.name


class Agreement:
    """A subclass gives two fixtures. `check` compares the export's values with the fit's own, and returns
    those. `fails` expects the export to fail on a frame, with a message."""

    def test_every_function_of_a_formula(self, check):
        values = [-800, -2.5, -1, -1e-12, 0, 1e-12, 1e-30, 0.01, 0.3, 0.5, 0.97, 1, 6, 800, math.nan, None]
        frame = numbered({name: pl.Series(values, dtype=pl.Float64) for name in FUNCTIONS})
        check(scalers.fit(frame, [Function([name], name=name) for name in FUNCTIONS]), frame)

    def test_every_type_of_number(self, check):
        years = np.array([1990, 2018, 2020, 2021, 2022])
        frame = numbered(
            {
                "up": years,
                "down": -years,
                "both": [-9, -1e-7, 0, 2, 40],
                "narrow": pl.Series([0.1, 0.7, None, math.nan, 3.3], dtype=pl.Float32),
                "flag": [True, False, None, True, True],
            }
        )
        steps = [scalers.Power(["up", "down", "both"]), scalers.Standard(["narrow", "flag"])]
        fitted = scalers.fit(frame, steps)
        check(fitted, check(fitted, frame).drop("narrow").insert_column(4, frame["narrow"]), inverse=True)

    def test_a_value_on_an_edge_stays_there_after_a_logarithm(self, check):
        counts = np.random.default_rng(0).poisson(3, 200) * 0.37 + 0.01
        steps = [
            scalers.Bins(["a"], n_bins=10, log1p=True),
            scalers.Quantile(["b"], n_quantiles=20, log1p=True),
            scalers.Chain(steps=[scalers.Power(), scalers.Bins(n_bins=10)], columns=["c"]),
            scalers.Chain(
                steps=[scalers.Robust(log1p=True), scalers.Quantile(n_quantiles=20)], columns=["d"]
            ),
            scalers.Bins(["e"], n_bins=10),
        ]
        frame = numbered(dict.fromkeys("abcde", counts))
        check(scalers.fit(frame, steps), frame)

    def test_tied_values_keep_their_rank_after_a_logarithm(self, check):
        random = np.random.default_rng(0)
        rain = random.poisson(0.7, 600) * 0.1
        frame = numbered({"a": rain, "b": rain, "k": random.integers(0, 12, 600)})
        steps = [
            scalers.Quantile(["a"], log1p=True, by=["k"]),
            scalers.Chain(["b"], steps=[scalers.Power(), scalers.Quantile()], by=["k"]),
        ]
        check(scalers.fit(frame, steps), frame)

    def test_a_key_is_decoded_before_it_picks_a_group(self, check):
        frame = numbered(
            {"k": ["a", "b", None, "a", "rare"] * 4 + ["b"], "on": [date(2026, 1, 1)] * 21, "x": range(21)}
        )
        steps = [
            scalers.Standard(["x"], by=["k", "on"]),
            scalers.OneHot(["k"], min_frequency=5),
            scalers.Ordinal(["on"]),
        ]
        fitted = scalers.fit(frame, steps)
        check(fitted, check(fitted, frame), inverse=True)

    def test_a_row_gets_the_periods_before_its_own(self, check):
        random = np.random.default_rng(1)

        def rows(count, days):
            day = pl.Series(random.integers(*days, count)).set(pl.Series(np.arange(count) == 3), None)
            hour = (day * 3_600_000_000 + 1_792_880_000_000_000).cast(pl.Datetime("us"))
            periods = {
                "day": day.cast(pl.Date),
                "number": day,
                "hour": hour,
                "zoned": hour.dt.replace_time_zone("UTC"),
            }
            values = {name: random.normal(size=count) for name in "abcde"}
            return numbered(
                periods | values | {"shop": random.choice(["a", "b", "c"][: 2 + (count < 200)], count)}
            )

        steps = [
            scalers.Standard(["a"], as_of="day", by=["shop"], window=3),
            scalers.Quantile(["b"], as_of="number", n_quantiles=5),
            scalers.MinMax(["c"], as_of="hour"),
            scalers.Robust(["d"], as_of="zoned", by=["shop"]),
            scalers.TargetMean(["shop"], target="e", as_of="day", suffix="_mean"),
        ]
        fitted = scalers.fit(rows(400, (-3, 14)), steps)
        check(fitted, rows(80, (-5, 17)), ignore=["zoned"])

    def test_unseen_groups_can_be_null_or_an_error(self, check, fails):
        training = numbered({"x": [1, 3, 10, 14], "k": ["a", "a", None, None]})
        new = numbered({"x": [2, 2, 2], "k": ["a", None, "new"]})
        check(scalers.fit(training, scalers.Standard(["x"], by=["k"], unseen="null")), new)
        strict = scalers.fit(training, scalers.Standard(["x"], by=["k"], unseen="error"))
        check(strict, training)
        fails(strict, new, "in the unseen group k = ")

    def test_an_unknown_category_can_be_an_error(self, fails):
        fitted = scalers.fit(numbered({"k": ["a", "b"]}), scalers.OneHot(["k"], drop="first"))
        fails(fitted, numbered({"k": ["a", "new"]}), "holds the unknown category")

    def test_a_value_outside_the_domain_is_an_error(self, fails):
        fitted = scalers.fit(numbered({"x": [1, 2]}), scalers.Standard(["x"], log1p=True))
        fails(fitted, numbered({"x": [1, -3]}), "above -1")

    def test_a_norm_of_very_small_and_large_numbers(self, check):
        frame = numbered({"a": [1, 1e-170, 3e200, 0, None], "b": [1e-170, 1e-170, 4e200, 0, 2]})
        check(scalers.fit(frame.tail(2), scalers.UnitLength(["a", "b"])), frame)


class SqlAgreement(Agreement):
    """A subclass gives the `database` fixture, and the types of key that it `refuses`."""

    refuses = frozenset()

    @pytest.fixture
    def check(self, database):
        def check(fitted, frame, declared=None, inverse=False, ignore=(), **options):
            select = scalers.to_sql(fitted, database.dialect, inverse=inverse, **options)
            new_rows = {"new_rows": True} if options.get("new_rows") else {}
            expected = fitted.inverse_transform(frame) if inverse else fitted.transform(frame, **new_rows)
            found = database.run(select, frame, declared)
            assert_agrees(
                {name: found[name] for name in found if name not in ignore}, expected.drop(ignore), database
            )
            return expected

        return check

    @pytest.fixture
    def fails(self, database):
        def fails(fitted, frame, message):
            select = scalers.to_sql(fitted, database.dialect)
            database.load(frame, {})
            with pytest.raises(Exception, match=message):
                database.select(select)

        return fails

    @pytest.mark.parametrize("grouped", [False, True], ids=["whole", "grouped"])
    def test_every_method_agrees_with_the_transform_job(self, database, grouped):
        fitted, new, scaled, invertible, restored = every_method(grouped)
        options = {"dialect": database.dialect, "max_bytes": databases.MOST_BYTES}
        assert_agrees(database.run(scalers.to_sql(fitted, new_rows=True, **options), new), scaled, database)
        select = scalers.to_sql(invertible, inverse=True, columns=scaled.columns, **options)
        assert_agrees(database.run(select, scaled), restored, database)

    def test_every_type_of_key_finds_its_group_and_its_code(self, check, database):
        kinds = [kind for kind in KEYS if kind not in self.refuses]
        rows = {kind: grouped_rows(KEYS[kind]) for kind in kinds}
        training, new, steps = {}, {}, []
        for kind, (keys, values, new_keys) in rows.items():
            training |= {kind: keys.gather(np.arange(90) % len(keys)), f"x by {kind}": np.resize(values, 90)}
            new |= {kind: new_keys.gather(np.arange(20) % len(new_keys)), f"x by {kind}": np.full(20, 3.0)}
            steps += [scalers.Standard([f"x by {kind}"], by=[kind]), scalers.Ordinal([kind], suffix=" code")]
        declared = {"text": database.ignoring_case} | ({"uuid": database.uuid} if database.uuid else {})
        fitted = scalers.fit(numbered(training), steps)
        check(fitted, numbered(new), declared, ignore=[kind for kind in kinds if kind != "text"])

    def test_other_types_of_key_are_refused(self, database):
        refused = {kind: KEYS[kind] for kind in self.refuses}
        for kind, keys in (refused | {"nanosecond": pl.Series([1, 2, 3]).cast(pl.Datetime("ns"))}).items():
            fitted = scalers.fit(
                pl.DataFrame({"k": keys, "x": range(len(keys))}), scalers.Standard(["x"], by=["k"])
            )
            with pytest.raises(
                scalers.ConfigError, match=f"column 'k': {kind} keys cannot be matched exactly"
            ):
                scalers.to_sql(fitted, database.dialect)

    def test_codes_and_gaps_give_values_of_the_columns_type(self, check, database):
        kinds = ["text", "integer", "large integer", "boolean", "float32", "float64", "date", "timestamp"]
        kinds += [] if database.dialect == "mysql" else ["zoned timestamp"]
        kinds += [kind for kind in ("decimal", "time") if kind not in self.refuses]
        columns = {kind: KEYS[kind].extend_constant(None, 1) for kind in kinds}
        frame = numbered({kind: keys.gather(np.arange(40) % len(keys)) for kind, keys in columns.items()})
        encoded = scalers.fit(frame, scalers.Ordinal(kinds, max_categories=14))
        check(encoded, encoded.transform(frame), inverse=True)
        frame = frame.with_columns(half=pl.col("id") // 20)
        filled = scalers.fit(frame, scalers.Impute(kinds, strategy="most_frequent", by=["half"]))
        check(filled, frame, {"text": database.ignoring_case})

    def test_names_and_categories_stay_text(self, check, database):
        name = "x\"; DROP TABLE `data` --'\\"
        odd = {"spark": "${x}", "mysql": "😀 us "}.get(database.dialect, "")
        categories = [each for each in ODD_TEXT if not (each and each != "us" and each in odd)]
        frame = numbered({name: range(2 * len(categories)), "select": categories * 2})
        steps = [scalers.Standard([name], by=["select"], unseen="error"), scalers.OneHot(["select"])]
        fitted = scalers.fit(frame, steps)
        check(fitted, check(fitted, frame), inverse=True)

    def test_folders_match_the_types_that_an_engine_gives_them(self, check):
        for at, (zip_code, day) in enumerate([("007", "20260130"), ("12", "20260131"), ("007", "20260201")]):
            values = {"id": [0, 1], "x": [at * 10, at * 10 + 2], "y": [at, at * 3 + 1], "n": [1, 1]}
            write(f"in/zip={zip_code}/day={day}/a.parquet", values)
        steps = [
            scalers.Standard(["x"], by=["zip", "n"], unseen="null"),
            scalers.Standard(["y"], as_of="day", min_rows=2),
        ]
        frame = numbered(
            {
                "x": [2, 12, 5],
                "y": [1, 2, 3],
                "n": [1.0] * 3,
                "zip": [7, 12, 8],
                "day": [20260130, 20260131, 20260202],
            }
        )
        check(scalers.fit("in", steps), frame)

    def test_many_columns(self, check, database):
        random = np.random.default_rng(0)
        step, width = (
            (scalers.Quantile, 70) if database.dialect in ("sqlite", "mysql") else (scalers.Power, 150)
        )
        width = {"clickhouse": 30, "spark": 30, "duckdb": 30}.get(database.dialect, width)
        frame = numbered({f"x{at}": random.lognormal(size=30) for at in range(width)})
        check(scalers.fit(frame, step(["x*"])), frame)

    def test_infinite_values(self, check, database):
        steps = [
            scalers.Quantile(["a"], n_quantiles=5, output_distribution="normal"),
            scalers.Squash(["b"]),
            scalers.Bins(["c"]),
            scalers.Winsorize(["d"]),
        ]
        size = 1e150 if database.dialect == "mysql" else math.inf
        fitted = scalers.fit(numbered(dict.fromkeys("abcd", np.arange(20.0))), steps)
        check(fitted, numbered(dict.fromkeys("abcd", (size, -size))))

    def test_vectors(self, check, fails, database):
        frame = numbered(
            {"v": [[3.0, 4.0], None, [0.0, 2.0], [None, 1.0], [math.nan, 7.0]], "k": [0, 0, 0, 1, 1]}
        )
        steps = [
            scalers.Standard(["v"], by=["k"]),
            scalers.UnitLength(["v"], suffix="_unit"),
            scalers.Quantile(["v"], suffix="_filled", fill="mean"),
        ]
        fitted = scalers.fit(frame, steps)
        if database.dialect in ("sqlite", "mysql"):
            with pytest.raises(scalers.ConfigError, match="'v' is a vector"):
                scalers.to_sql(fitted, database.dialect)
            return
        check(fitted, frame)
        fitted = scalers.fit(frame, steps[:1])
        check(fitted, fitted.transform(frame), inverse=True)
        for other in ([1.0, 2.0, 3.0], [1.0]):
            fails(fitted, numbered({"v": [other], "k": [0]}), "numbers, but the fit had 2")


def assert_widest_table_runs(check, width):
    frame = numbered({"x": [1, 3]} | {f"c{at}": pl.Series([None, 1]) for at in range(width - 2)})
    check(scalers.fit(frame, scalers.Standard(["x"])), frame, dict.fromkeys(frame.columns, "SMALLINT"))
