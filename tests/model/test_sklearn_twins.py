"""Fits from and to scikit-learn's own scalers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import datasets, preprocessing

import scalers

WINE = datasets.load_wine(as_frame=True)

TWINS = [
    preprocessing.StandardScaler(),
    preprocessing.StandardScaler(with_mean=False),
    preprocessing.StandardScaler(with_mean=False, with_std=False),
    preprocessing.MinMaxScaler((-1, 3), clip=True),
    preprocessing.MaxAbsScaler(),
    preprocessing.RobustScaler(quantile_range=(10, 90), unit_variance=True),
    preprocessing.RobustScaler(with_centering=False),
]


@pytest.mark.parametrize("twin", TWINS, ids=repr)
def test_a_deployed_scaler_keeps_its_numbers_both_ways(twin):
    training, new = WINE.data[:100].assign(constant=3.0), WINE.data[100:].assign(constant=4.0)
    expected = twin.fit(training).transform(new)
    scalers.from_sklearn(twin).save("a.parquet")
    imported = scalers.load("a.parquet")
    np.testing.assert_allclose(
        imported.transform(new[new.columns[::-1]])[new.columns], expected, 1e-12, 1e-12
    )
    for back in (imported.to_sklearn(), scalers.fit(training, imported.steps).to_sklearn()):
        assert (type(back), back.get_params()) == (type(twin), twin.get_params())
        np.testing.assert_allclose(back.transform(new)[:, :-1], expected[:, :-1], 1e-12, 1e-12)


@pytest.mark.parametrize("dtype", ["bool", "boolean", "Sparse[bool]", "Sparse[int]"])
def test_dummies_are_scaled_as_scikit_learn_scales_them(dtype):
    frame = pd.get_dummies(WINE.target, prefix="kind").assign(ash=WINE.data["ash"])
    twin = preprocessing.StandardScaler().fit(frame)
    imported, expected = scalers.from_sklearn(twin), twin.transform(frame)
    typed = frame.astype(dict.fromkeys(frame.columns[:3], dtype))
    np.testing.assert_allclose(imported.transform(typed).to_numpy(float), expected)
    np.testing.assert_allclose(list(imported.transform_one(frame.iloc[0].to_dict()).values()), expected[0])
    frame.to_parquet("in.parquet")
    scalers.transform("in.parquet", "out.parquet", imported)
    np.testing.assert_allclose(pd.read_parquet("out.parquet"), expected)


def test_a_scaler_fitted_on_an_array_can_be_given_names():
    twin = preprocessing.StandardScaler().fit([[10], [14]])
    assert scalers.from_sklearn(twin, columns=["price"]).transform_one({"price": 16}) == {"price": 2}
    assert scalers.from_sklearn(twin).transform(np.array([16])).tolist() == [2]


@pytest.mark.parametrize(
    "convert",
    [
        lambda: scalers.from_sklearn(preprocessing.StandardScaler()),
        lambda: scalers.from_sklearn(preprocessing.Normalizer()),
        lambda: scalers.fit(WINE.data, scalers.Power()).to_sklearn(),
        lambda: scalers.from_parameters(pl.DataFrame({"column": ["a"], "center": [0], "scale": [0]})),
        lambda: scalers.from_parameters({"column": ["a"], "mean": [0], "scale": [1]}),
        lambda: scalers.check(
            WINE.data, scalers.from_parameters({"column": ["ash"], "center": [0], "scale": [1]})
        ),
    ],
)
def test_what_cannot_be_converted_is_refused(convert):
    with pytest.raises(scalers.ScalersError):
        convert()
