"""Scaling each row from its own past, beside pandas' rolling and expanding windows."""

from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import scalers
from scalers import (
    Bins,
    Chain,
    DataError,
    Frequency,
    Impute,
    MinMax,
    Power,
    Quantile,
    Robust,
    ScalersWarning,
    Squash,
    Standard,
    TargetMean,
    Winsorize,
)
from tests.support.examples import changed
from tests.support.files import read_all, write


def series(seed, rows_a_day=1, offset=0.0):
    """Three shops, each open on its own days, in no order."""
    random = np.random.default_rng(seed)
    days = [(shop, day) for shop in "abc" for day in range(40) if random.random() < 0.6] * rows_a_day
    frame = pl.DataFrame(
        {
            "shop": [shop for shop, _ in days],
            "day": [date(2026, 1, 1) + timedelta(day) for _, day in days],
            "x": offset + random.normal(5, 2, len(days)).round(3),
            "colour": random.choice(["red", "green", "blue"], len(days)),
            "late": random.random(len(days)) < 0.4,
        }
    )
    return frame.sample(fraction=1, shuffle=True, seed=seed)


def past_of(frame, row, window, by):
    earlier = frame.filter(pl.col("day") < row["day"], *(pl.col(key) == row[key] for key in by))
    days = earlier["day"].unique().sort()
    return earlier.filter(pl.col("day").is_in(days.tail(window or len(days)).implode()))


@pytest.mark.parametrize("window", [None, 3, 7, 100])
@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (Standard(ddof=1), lambda x, past: (x - past("mean")) / past("std")),
        (MinMax(), lambda x, past: (x - past("min")) / (past("max") - past("min"))),
        (Robust(), lambda x, past: (x - past("median")) / (past("quantile", 0.75) - past("quantile", 0.25))),
    ],
)
def test_windows_are_pandas_shifted_ones(step, expected, window):
    frame = series(0).sort("shop", "day")
    table = frame.to_pandas()

    def past(statistic, *arguments):
        def shifted(x):
            windows = x.rolling(window, min_periods=3) if window else x.expanding(3)
            return getattr(windows, statistic)(*arguments).shift()

        return table.groupby("shop")["x"].transform(shifted)

    fitted = scalers.fit(
        series(0), changed(step, columns=["x"], by=["shop"], as_of="day", window=window, min_rows=3)
    )
    made = fitted.transform(frame)["x"]
    assert made.null_count() == 9
    np.testing.assert_allclose(made, expected(table["x"], past), rtol=1e-9)


STEPS = [
    Standard(["x"], fill="mean"),
    Squash(["x"]),
    Quantile(["x"], n_quantiles=5),
    Bins(["x"], n_bins=3),
    Impute(["x"], strategy="median"),
    Impute(["colour"], strategy="most_frequent"),
    Frequency(["colour"]),
    Chain(["x"], steps=[Impute(), Winsorize(quantile_range=(10, 90)), Standard()]),
    Chain(["colour"], steps=[Frequency(), MinMax()]),
]


def with_gaps(frame):
    return frame.with_columns(pl.when(pl.int_range(pl.len()) % 7 > 0).then(pl.col("x", "colour")).name.keep())


@pytest.mark.parametrize("by", [(), ("shop",)])
@pytest.mark.parametrize("step", STEPS, ids=repr)
def test_a_row_gets_what_a_fit_on_its_past_alone_gives(step, by):
    frame, column = with_gaps(series(1, rows_a_day=4)), step.columns[0]
    rows = frame.filter(pl.col("day") > date(2026, 1, 10)).head(8).to_dicts()
    rows += [rows[0] | {"day": date(2030, 1, 1)}, rows[1] | {column: None}]
    fitted = scalers.fit(frame, changed(step, by=by, as_of="day", window=4, min_rows=2))
    for row in rows:
        alone = scalers.fit(past_of(frame, row, 4, by), step)
        assert fitted.transform_one(row)[column] == pytest.approx(alone.transform_one(row)[column], abs=1e-9)


def test_a_target_mean_uses_earlier_periods_alone():
    frame = series(2, rows_a_day=3)
    fitted = scalers.fit(
        frame, TargetMean(["colour"], target="late", smooth=4, as_of="day", window=5, min_rows=1)
    )
    for row in frame.filter(pl.col("day") > date(2026, 1, 3)).head(10).to_dicts():
        past = past_of(frame, row, 5, ())
        own = past.filter(colour=row["colour"])["late"]
        expected = (own.sum() + 4 * past["late"].mean()) / (len(own) + 4)
        assert fitted.transform_one(row)["colour"] == pytest.approx(expected)


@pytest.mark.parametrize(
    "step",
    [
        *STEPS,
        Power(["x"]),
        Standard(["x"], by=["shop"], shrink=5),
        TargetMean(["colour"], target="late", as_of="day"),
    ],
    ids=repr,
)
def test_later_rows_move_no_earlier_output_by_a_bit(step):
    for seed in range(4):
        frame, cut = with_gaps(series(seed, rows_a_day=3)), date(2026, 1, 12 + 6 * seed)
        earlier = frame.filter(pl.col("day") <= cut)
        other = series(seed + 10, rows_a_day=5, offset=1e6).filter(pl.col("day") >= cut)
        other = other.with_columns(pl.col("colour").replace("red", "amber"), pl.col("shop").replace("a", "_"))
        futures = [frame.filter(pl.col("day") >= cut), other, other.clear()]
        windowed = changed(step, by=["shop"], as_of="day", window=[None, 5][seed % 2], min_rows=2)
        first, *others = (
            scalers.fit(pl.concat([frame.filter(pl.col("day") < cut), future]), windowed).transform(earlier)
            for future in futures
        )
        assert all(first.equals(each) for each in others)


def test_a_large_offset_costs_no_precision():
    step = Standard(["x"], by=["shop"], as_of="day", window=5)
    near_zero = series(3, rows_a_day=4).with_columns((pl.col("x") * 1000).round())
    far = near_zero.with_columns(pl.col("x") + 1e12)
    made, expected = (scalers.fit(frame, step).transform(frame)["x"] for frame in (far, near_zero))
    np.testing.assert_allclose(made, expected, atol=1e-6)


def test_no_history_gives_null_and_never_the_whole_data():
    frame = pl.DataFrame({"shop": "a", "day": [1, 1, 2, 2, 3], "x": [4.0, 4, 6, 9, 0]})
    fitted = scalers.fit(frame, Standard(["x"], by=["shop"], as_of="day", min_rows=2))
    new = pl.DataFrame({"shop": ["a", "a", "a", "b"], "day": [1, 2, None, 9], "x": 7.0})
    with pytest.warns(ScalersWarning, match="history|earlier"):
        assert fitted.transform(new)["x"].to_list() == [None, 3, None, None]  # no spread: a scale of 1


@pytest.mark.parametrize("names", [["9", "10", "100"], ["2026-9-30", "2026-10-1", "2026-10-02"]])
def test_folders_are_ordered_as_numbers_or_dates(names):
    for name, x in zip(names, [1.0, 10.0, 100.0], strict=True):
        write(f"in/day={name}/part.parquet", {"x": [x]})
    scalers.transform("in", "out", scalers.fit("in", Standard(as_of="day", window=1, min_rows=1)))
    assert [read_all(f"out/day={name}")["x"][0].as_py() for name in names] == [None, 9, 90]


def test_a_time_is_refused_where_dates_were_fitted():
    fitted = scalers.fit(series(0), Standard(["x"], as_of="day"))
    with pytest.raises(DataError, match=r"(?s)period 2026-02-01 12:00:00 .* Date.*as_of"):
        fitted.transform(pd.DataFrame({"day": [datetime(2026, 2, 1, 12)], "x": [1.0]}))


def test_periods_that_have_no_order_are_refused():
    with pytest.raises(DataError, match="`as_of` needs dates, times or whole numbers, but 'shop' holds 'a'"):
        scalers.fit(series(0), Standard(["x"], as_of="shop"))


def test_shrink_blends_in_the_earlier_periods_of_all_groups():
    frame = series(4, rows_a_day=3)
    step = Standard(["x"], by=["shop"], shrink=5, as_of="day", min_rows=1, with_std=False)
    fitted = scalers.fit(frame, step)
    for row in frame.filter(pl.col("day") > date(2026, 1, 10)).head(10).to_dicts():
        past = frame.filter(pl.col("day") < row["day"])
        own = past.filter(shop=row["shop"])
        whole = past.filter(pl.col("day") <= own["day"].max())["x"].mean()
        center = (own["x"].sum() + 5 * whole) / (own.height + 5)
        assert fitted.transform_one(row)["x"] == pytest.approx(row["x"] - center)


def test_the_inverse_restores_the_rows_that_have_a_history():
    frame = series(5, rows_a_day=3)
    fitted = scalers.fit(frame, Standard(["x"], by=["shop"], as_of="day", window=4, min_rows=3))
    restored = fitted.inverse_transform(fitted.transform(frame))["x"]
    assert 0 < restored.null_count() < frame.height / 4
    np.testing.assert_allclose(restored.drop_nulls(), frame["x"].filter(restored.is_not_null()))


def test_a_window_too_short_to_be_used_is_not_reported_as_constant():
    frame = pl.DataFrame({"day": [1, 2, 3, 4], "x": [10, 14, 14, 30]})
    fitted = scalers.fit(frame, scalers.Standard(["x"], as_of="day", window=2, min_rows=2))
    assert fitted.result.reports == {"no_spread": {"x": 1}}  # days 2 and 3, but not day 1 alone


def test_the_fit_says_if_no_window_can_reach_min_rows():
    frame = pl.DataFrame({"day": range(30), "x": range(30)})
    with pytest.warns(
        ScalersWarning, match="no window holds min_rows values, so every row will give null: x"
    ):
        scalers.fit(frame, Standard(["x"], as_of="day", window=9))
    assert not scalers.fit(frame, Standard(["x"], as_of="day", window=10)).result.reports
