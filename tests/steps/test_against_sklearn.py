import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from sklearn import datasets, preprocessing
from sklearn.base import clone
from sklearn.model_selection import train_test_split

import scalers
from scalers import MaxAbs, MeanNorm, MinMax, Power, Quantile, Robust, Standard, UnitLength, Winsorize
from tests.support.flights import read
from tests.support.twins import LinearQuantiles

TWINS = [
    (Standard(), preprocessing.StandardScaler(), 1e-12),
    (Standard(with_mean=False), preprocessing.StandardScaler(with_mean=False), 1e-12),
    (Standard(with_std=False), preprocessing.StandardScaler(with_std=False), 1e-11),
    (MinMax(feature_range=(-1, 2), clip=True), preprocessing.MinMaxScaler((-1, 2), clip=True), 1e-12),
    (MaxAbs(), preprocessing.MaxAbsScaler(), 1e-12),
    *((UnitLength(norm=norm), preprocessing.Normalizer(norm), 1e-12) for norm in ("l1", "l2", "max")),
    (Robust(), preprocessing.RobustScaler(), 1e-12),
    (
        Robust(quantile_range=(10, 80), with_centering=False),
        preprocessing.RobustScaler(quantile_range=(10, 80), with_centering=False),
        1e-12,
    ),
    (Quantile(), LinearQuantiles(), 1e-9),
    (
        Quantile(n_quantiles=30, output_distribution="normal"),
        LinearQuantiles(n_quantiles=30, output_distribution="normal"),
        1e-9,
    ),
    (Power(), preprocessing.PowerTransformer(), 1e-5),
    (Power(standardize=False), preprocessing.PowerTransformer(standardize=False), 1e-5),
]


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "diabetes"])
@pytest.mark.parametrize(("step", "twin", "tolerance"), TWINS, ids=[repr(step) for step, *_ in TWINS])
def test_bundled_datasets(name, step, twin, tolerance):
    training, test = train_test_split(getattr(datasets, f"load_{name}")().data, test_size=0.2, random_state=0)
    expected = clone(twin).fit(training).transform(test)
    np.testing.assert_allclose(scalers.fit(training, step).transform(test), expected, tolerance, tolerance)


@pytest.mark.parametrize("rows", range(20, 400, 19))
def test_tied_values_get_scikit_learns_ranks(rows):
    training = np.random.default_rng(rows).poisson([0.5, 3, 40], (rows, 3)) * 0.1
    new = np.r_[training, training + 0.03]
    expected = LinearQuantiles().fit(training).transform(new)
    np.testing.assert_allclose(scalers.fit(training, Quantile()).transform(new), expected, 1e-9, 1e-9)


def test_iris_has_scikit_learns_parameters():
    training, _ = train_test_split(datasets.load_iris().data, test_size=0.2, random_state=0)
    twin, found = preprocessing.StandardScaler().fit(training), scalers.fit(training).parameters
    np.testing.assert_allclose(found["center", "scale"], np.c_[twin.mean_, twin.scale_], 1e-14)


def test_lengths_and_days_come_to_one_scale():
    frame = pl.DataFrame({"cm": [1, 5], "days": [200, 100]})
    assert scalers.fit(frame, [MinMax()]).transform(frame).rows() == [(0, 1), (1, 0)]


@pytest.mark.parametrize("shape", [(50, 2), (50,)])
def test_integer_arrays_match_the_formulas(shape):
    x = np.random.default_rng(0).integers(-100, 100, shape)
    formulas = {
        Standard(): (x - x.mean(0)) / x.std(0),
        MinMax(): (x - x.min(0)) / np.ptp(x, 0),
        MeanNorm(): (x - x.mean(0)) / np.ptp(x, 0),
        UnitLength(axis="column"): x / np.linalg.norm(x, axis=0),
        Winsorize(): np.clip(x, *np.percentile(x, [1, 99], axis=0)),
    }
    for step, expected in formulas.items():
        np.testing.assert_allclose(scalers.fit(x, step).transform(x), expected, 1e-13, strict=True)


def test_fractional_weights():
    random = np.random.default_rng(0)
    x, weights = random.normal(size=200), random.random(200)
    twin = preprocessing.StandardScaler().fit(x[:, None], sample_weight=weights)
    found = scalers.fit(pl.DataFrame({"x": x, "w": weights}), weight="w").parameters
    assert found["column", "center", "scale"].rows() == [
        ("x", pytest.approx(twin.mean_[0]), pytest.approx(twin.scale_[0]))
    ]
    equal_shares = scalers.fit(pl.DataFrame({"x": x, "w": 1 / 200}), Robust(), weight="w").parameters
    assert equal_shares["center"][0] == pytest.approx(np.median(x))


def test_real_flights_read_back_in_four_engines():
    flights = read("flights.csv.zip").assign(id=lambda frame: frame.index)
    flights.to_parquet("flights", partition_cols=["month"])
    columns = ["dep_delay", "arr_delay", "air_time", "distance"]
    scalers.transform("flights", "out", scalers.fit("flights", Standard(columns), where="month <= 9"))

    expected = (
        preprocessing.StandardScaler().fit(flights[flights.month <= 9][columns]).transform(flights[columns])
    )
    for frame in (
        pq.read_table("out").to_pandas(),
        pl.read_parquet("out/**/*.parquet", hive_partitioning=True).to_pandas(),
        duckdb.sql("FROM 'out/*/*.parquet'").df(),
        pd.read_parquet("out"),
    ):
        frame = frame.sort_values("id")
        np.testing.assert_allclose(frame[columns], expected, 1e-11, 1e-12)
        assert frame["dest"].tolist() == flights["dest"].tolist()
        assert frame["month"].astype(int).tolist() == flights["month"].tolist()
