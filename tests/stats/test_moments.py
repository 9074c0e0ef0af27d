import re
import statistics
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scalers
from scalers.stats import moments
from tests.support.files import write_parts

numbers = st.floats(-1e12, 1e12) | st.sampled_from([0.7, 1e9, 1e9 + 1, np.nan, np.inf])
parts = st.lists(st.lists(numbers, max_size=12), min_size=1, max_size=7)


def measure(values):
    return moments.of_groups(moments.finite(np.array(values, float), np.array([0, len(values)]), None))


def merged(measured):
    return moments.combine(np.stack(measured, axis=1))


@given(parts, st.randoms())
def test_any_order_and_grouping_gives_the_exact_moments(parts, random):
    pending = [measure(part) for part in parts]
    while len(pending) > 1:
        random.shuffle(pending)
        take = random.randint(2, len(pending))
        pending = [merged(pending[:take]), *pending[take:]]
    count, infinite, _, low, high, mean, _, std = pending[0][:, 0]

    values = [value for part in parts for value in part]
    finite = [Fraction(value) for value in values if np.isfinite(value)]
    assert (count, infinite) == (len(finite), np.isinf(values).sum())
    if finite:
        assert (low, high) == (min(finite), max(finite))
        assert std == pytest.approx(statistics.pstdev(finite), rel=1e-12, abs=1e-300)
        assert mean == pytest.approx(float(statistics.mean(finite)), rel=1e-14, abs=std * 1e-14 + 1e-300)


@given(st.lists(numbers, max_size=20))
def test_an_empty_part_changes_nothing(values):
    alone = measure(values)
    np.testing.assert_array_equal(merged([measure([]), alone, measure([np.nan])]), alone)


@pytest.mark.parametrize(
    "name", ["Lew", "Lottery", "Mavro", "Michelso", "NumAcc1", "NumAcc2", "NumAcc3", "NumAcc4", "PiDigits"]
)
def test_nist_certified_values(public_data, name):
    header, data = re.split(r"Data: Y\s+-+", next((public_data / "nist-strd").glob(f"{name}.*")).read_text())
    mean, std = (float(re.search(rf"{label}:\s+(\S+)", header)[1]) for label in ("ybar", r"\) +s"))
    write_parts("in", {"y": np.array(data.split(), float)}, 3)
    found = scalers.fit("in", scalers.Standard(ddof=1)).parameters
    assert found["center", "scale"].row(0) == pytest.approx(
        (mean, std), rel=1e-8 if name in ("NumAcc3", "NumAcc4") else 1e-12
    )


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_the_number_of_files_does_not_matter(offset):
    values = offset + np.random.default_rng(0).normal(3, 1, 5000)
    write_parts("many", {"x": values}, 37)
    one = scalers.fit(write_parts("one", {"x": values}, 1))
    for fitted in (
        scalers.fit("many"),
        scalers.merge([scalers.fit(f"many/{part:04}.parquet") for part in range(37)]),
    ):
        np.testing.assert_allclose(
            fitted.parameters["center", "scale"], one.parameters["center", "scale"], 1e-12
        )
    assert one.parameters["scale"][0] == pytest.approx(statistics.pstdev(values.tolist()), rel=1e-13)


def test_float32_is_summed_in_float64():
    frame = pl.DataFrame({"x": np.repeat(np.float32([0.1, 0.3]), 5_000_000)})
    scaled = scalers.fit(frame).transform(frame)["x"]
    assert (scaled.dtype, scaled.unique().sort().to_list()) == (pl.Float32, [-1, 1])


@pytest.mark.parametrize("at", [0, -1])
def test_nan_anywhere_in_a_long_column_is_left_out(at):
    x = np.random.default_rng(0).normal(5, 2, 200_000)
    x[at] = np.nan
    found = scalers.fit(pl.DataFrame({"x": x, "whole": np.arange(len(x))})).parameters
    assert found["center", "scale"].row(0) == pytest.approx((np.nanmean(x), np.nanstd(x)), rel=1e-13)
