"""The record of how partitions varied, and the limits that come from it."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import scalers
from scalers import Ordinal, Standard
from tests.support.files import write

STEPS = [Standard(["temp", "price"], by="shop"), Ordinal(["sky", "visit"])]


def day(number, rows=400):
    """A day's rows share its weather, and its visits come on no other day."""
    random = np.random.default_rng(number)
    return pl.DataFrame(
        {
            "shop": random.choice(["north", "south"], rows),
            "temp": random.normal(random.normal(15, 8), 1, rows),
            "price": random.normal(10, 2, rows),
            "sky": random.choice(["sun", "rain"], rows, p=random.dirichlet([4, 4])),
            "visit": number * 100 + random.integers(0, 20, rows),
        }
    )


def write_days(days, rows=400):
    for number in days:
        write(f"in/day={number}/a.parquet", day(number, rows))
    return "in"


def test_an_ordinary_day_passes_only_with_the_record():
    fitted = scalers.fit(write_days(range(30)), STEPS, distributions=True)
    assert [number for number in range(30, 45) if not scalers.check(day(number), fitted).ok] == []
    as_one = scalers.fit(pl.concat(map(day, range(30))), STEPS, distributions=True)
    assert {"temp", "visit"} <= set(scalers.check(day(30), as_one).drifted)

    assert scalers.check(day(30).with_columns(pl.col("price") + 1.5), fitted).drifted == ["price"]
    assert scalers.check(day(30).with_columns(temp=pl.col("temp") + 70), fitted).drifted == ["temp"]
    assert scalers.check(day(30), fitted, max_distance=0.2).drifted == ["temp"]


def test_the_usual_range_is_that_of_the_partitions():
    fitted = scalers.fit(write_days(range(12)), STEPS, distributions=True)
    days, whole = list(map(day, range(12))), pl.concat(map(day, range(12)))
    temp, sunny = whole["temp"], (whole["sky"] == "sun").mean()
    ranks = [np.sort(temp).searchsorted(np.sort(each["temp"])) / len(temp) for each in days]
    expected = {
        ("temp", "mean moved"): [(each["temp"].mean() - temp.mean()) / temp.std(ddof=0) for each in days],
        ("temp", "std fell"): [each["temp"].std(ddof=0) / temp.std(ddof=0) for each in days],
        ("temp", "distribution changed"): [abs(each - np.linspace(0, 1, 400)).max() for each in ranks],
        ("sky", "category shares moved"): [abs((each["sky"] == "sun").mean() - sunny) for each in days],
        ("visit", "unseen categories"): [1],
    }
    result = scalers.check(day(50), fitted)
    assert result.training_partitions == 12
    for (column, measure), values in expected.items():
        found = result.measures.filter(column=column, measure=measure)["usual_low", "usual_high"].row(0)
        tolerance = 0.03 if measure == "distribution changed" else 1e-9
        assert found == pytest.approx((min(values), max(values)), abs=tolerance), measure


def test_one_partition_passes_though_its_key_is_encoded():
    fitted = scalers.fit(write_days(range(10)), scalers.OneHot(["day"]))
    assert scalers.check("in", fitted, where="day = 3").ok


def test_nine_partitions_are_too_few():
    result = scalers.check(day(50), scalers.fit(write_days(range(9)), STEPS))
    assert (result.training_partitions, result.measures["usual_low"].drop_nulls().len()) == (0, 0)
    assert "visit" in result.drifted


def test_the_record_survives_saving_the_cache_and_merging():
    def fit(source, **options):
        return scalers.fit(source, STEPS, distributions=True, **options)

    expected = scalers.check(day(50), fit(write_days(range(12)), output="whole.parquet")).measures
    # The last day's rows are divided between the two fits.
    for name, rows in (("a", day(11)[:300]), ("b", day(11)[300:])):
        write(f"in/day=11/{name}.parquet", rows)
    first = fit([f"in/day={number}/a.parquet" for number in (0, 1, 2, 3, 11)], output="first.parquet")
    second = fit(["in/day=11/b.parquet", *(f"in/day={number}" for number in range(4, 11))])
    assert scalers.check(day(50), first).training_partitions == 0
    for fitted in (
        "whole.parquet",
        fit("in", cache="cache"),
        fit("in", cache="cache"),
        scalers.merge(["first.parquet", second]),
    ):
        found = scalers.check(day(50), fitted).measures
        assert_frame_equal(found.sort("column", "measure"), expected.sort("column", "measure"), abs_tol=0.04)


def test_the_record_is_bounded_and_the_same_however_the_fit_was_cut():
    write_days(range(230), rows=12)
    halves = [scalers.fit("in", Standard(["temp"]), where=where) for where in ("day < 20", "day >= 20")]
    whole, merged = (
        scalers.check(day(300), fitted)
        for fitted in (scalers.fit("in", Standard(["temp"])), scalers.merge(halves))
    )
    assert whole.training_partitions == merged.training_partitions == 200
    assert_frame_equal(whole.measures, merged.measures)


def test_the_record_follows_where_and_weights():
    for number in range(12):
        rows = {"x": [number, 100 + number, -999] * 50, "w": [3, 1, 1] * 50}
        write(f"in/day={number}/a.parquet", rows)
    fitted = scalers.fit("in", Standard(["x"]), where="x >= 0", weight="w")
    found = scalers.check("in", fitted, where="x >= 0").measures.filter(measure="mean moved")
    std = fitted.parameters["scale"].item()
    assert found["usual_low", "usual_high"].row(0) == pytest.approx((-5.5 / std, 5.5 / std), abs=0.02)


def test_many_new_rows_are_not_flagged_for_what_small_partitions_showed():
    random = np.random.default_rng(0)
    for day in range(30):
        write(f"small/day={day}/a.parquet", {"x": random.normal(day % 3 - 1, 1, 12)})
    fitted = scalers.fit("small")
    assert scalers.check(pl.DataFrame({"x": random.normal(1.3, 1, 5000)}), fitted).ok
    assert scalers.check(pl.DataFrame({"x": random.normal(3, 1, 5000)}), fitted).drifted == ["x"]
