import numpy as np
import pytest
from scipy import stats

import scalers
from scalers import Power

random = np.random.default_rng(0)
SAMPLES = {
    "log-normal": random.lognormal(0, 1, 100_000),
    "both signs": random.gumbel(-1, 3, 100_000),
    "negative": -random.gamma(2, 5, 100_000),
    "left-skewed": random.beta(8, 2, 100_000) * 10,
    "heavy-tailed": random.standard_t(2, 100_000),
    "two-humped": random.normal(20 + 60 * (random.random(100_000) < 0.3), 3),
    "mostly-zero": random.exponential(50, 100_000) * (random.random(100_000) < 0.3),
    "counts": random.poisson(3, 100_000).astype(float),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_lambda_is_scipys(name):
    x = SAMPLES[name]
    fitted = scalers.merge([scalers.fit(part, Power()) for part in np.split(x, 4)])
    assert fitted.parameters["lambda"][0] == pytest.approx(stats.yeojohnson_normmax(x), abs=1e-3)
    scaled = fitted.transform(x)
    assert (scaled.mean(), scaled.std()) == pytest.approx((0, 1), abs=1e-4)
    if x.min() > 0:
        found = scalers.fit(x, Power(family="box-cox")).parameters["lambda"][0]
        assert found == pytest.approx(stats.boxcox_normmax(x, method="mle"), abs=1e-3)


@pytest.mark.parametrize("family", ["yeo-johnson", "box-cox"])
@pytest.mark.parametrize(
    "x",
    [
        [1990, 2018, 2020, 2021, 2022],
        1e12 + np.array([0, 1, 2, 4, 9]),
        [1e-30, 1e-9, 1, 1e9, 1e200],
        [1e-20, 2e-20, 7e-20],
    ],
    ids=str,
)
def test_narrow_and_large_values_neither_overflow_nor_collapse(x, family):
    x = np.array(x, float)
    if family == "yeo-johnson" and x[-1] > 1e100:
        x = x[2:]  # to log(1 + x), values this far under 1 are all the same
    fitted = scalers.fit(x, Power(family=family))
    scaled = fitted.transform(x)
    assert (np.diff(scaled) > 0).all()
    assert (scaled.mean(), scaled.std()) == pytest.approx((0, 1), abs=1e-9)
    np.testing.assert_allclose(fitted.inverse_transform(scaled), x, 1e-9)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_case_that_scikit_learn_turns_into_zeros(sign):
    x = sign * np.array([700, 710, 720, 900])
    np.testing.assert_allclose(
        sign * scalers.fit(x, Power()).transform(x), [-0.978, -0.526, -0.153, 1.657], atol=1e-3
    )


def test_an_inverse_beyond_the_formulas_reach_is_nan_and_reported():
    fitted = scalers.fit(np.array([700, 710, 720, 900]), Power())
    with pytest.warns(scalers.ScalersWarning, match=r"no inverse became NaN: x0 \(1 value\)"):
        assert np.isnan(fitted.inverse_transform(np.array([0, 50]))).tolist() == [False, True]


def test_an_unstandardised_result_that_would_overflow_is_refused():
    with pytest.raises(scalers.DataError, match="standardize"):
        scalers.fit(np.array([1990, 2018, 2020, 2021, 2022]), Power(standardize=False))
