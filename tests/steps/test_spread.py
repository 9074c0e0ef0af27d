"""Scales where there is little to divide by: constant groups, small weights, ties and huge values."""

import numpy as np
import polars as pl
import pytest
from skrub import SquashingScaler

import scalers
from scalers import ConfigError, DataError, MinMax, Robust, Squash, Standard, Winsorize

SHOPS = pl.DataFrame({"shop": ["a", "a", "b", "b"], "x": [5.0, 5, 0, 400]})


@pytest.mark.parametrize(
    ("step", "scale"),
    [
        (Standard(["x"], by=["shop"]), np.std([5, 5, 0, 400])),
        (MinMax(["x"], by=["shop"]), 400),
        (Robust(["x"], by=["shop"]), np.ptp(np.percentile([5, 5, 0, 400], [25, 75]))),
    ],
    ids=repr,
)
def test_a_constant_group_keeps_its_centre_and_takes_the_scale_of_the_whole(step, scale):
    fitted = scalers.fit(SHOPS, step)
    assert fitted.transform_one({"shop": "a", "x": 320})["x"] == pytest.approx(315 / scale)
    assert list(fitted.result.reports["no_spread_groups"]) == ["x where shop = 'a'"]


@pytest.mark.parametrize("weights", [[0.1, 0.2, 0.7], [0.1] * 10, [1 / 3] * 3, [0.2, 0.3]])
def test_weights_that_add_up_to_ddof_or_less_are_refused(weights):
    frame = pl.DataFrame({"x": np.arange(len(weights)), "share": weights})
    with pytest.raises(DataError, match=r"'share'.*ddof|ddof.*'share'"):
        scalers.fit(frame, Standard(["x"], ddof=1), weight="share")


def test_a_group_whose_weights_add_up_to_ddof_has_no_spread():
    frame = pl.DataFrame({"shop": list("aaabb"), "x": [1.0, 2, 3, 0, 9], "w": [0.1, 0.2, 0.7, 4, 4]})
    fitted = scalers.fit(frame, Standard(["x"], by=["shop"], ddof=1), weight="w")
    variance = np.cov(frame["x"], aweights=frame["w"], ddof=0) * 9 / 8
    assert fitted.transform_one({"shop": "a", "x": 4})["x"] == pytest.approx((4 - 2.6) / variance**0.5)


@pytest.mark.parametrize("step", [Standard(), Robust(), MinMax(feature_range=(-1, 1))], ids=repr)
def test_the_largest_float_is_not_taken_for_a_constant(step):
    frame = pl.DataFrame({"x": [0.0, 1.797e308]})
    assert scalers.fit(frame, step).transform(frame)["x"].to_list() == pytest.approx([-1, 1])


@pytest.mark.parametrize("method", [MinMax, Robust, Squash, Winsorize])
def test_a_quantile_range_of_fractions_is_refused(method):
    with pytest.raises(ConfigError, match=r"takes percentages, such as \[5, 95\]"):
        method(quantile_range=(0.05, 0.95))


def test_min_max_maps_a_quantile_range_to_the_feature_range():
    frame = pl.DataFrame({"x": np.arange(101)})
    fitted = scalers.fit(frame, MinMax(quantile_range=(10, 90)))
    assert fitted.transform(frame[[0, 10, 50, 90]])["x"].to_list() == [-0.125, 0, 0.5, 1]


@pytest.mark.parametrize("seed", range(12))
def test_squash_is_skrubs_squashing_scaler(seed):
    random = np.random.default_rng(seed)
    columns = {
        "heavy": random.standard_cauchy(200),
        "mostly_zero": random.exponential(50, 200) * (random.random(200) < 0.1),
        "constant": np.full(200, 7.0),
        "gaps": random.choice([1, 2, 40, np.nan, np.inf, -np.inf], 200),
    }
    training = np.column_stack(list(columns.values()))
    new = np.vstack([training, training * 1e6 - 3])
    limit, quantile_range = [3, 1.5][seed % 2], [(25, 75), (5, 90), (40, 60)][seed % 3]
    expected = SquashingScaler(limit, quantile_range).fit(training).transform(new)
    made = scalers.fit(training, Squash(limit=limit, quantile_range=quantile_range)).transform(new)
    np.testing.assert_allclose(made, expected, atol=1e-9)
    assert np.nanmax(np.abs(made)) <= limit
