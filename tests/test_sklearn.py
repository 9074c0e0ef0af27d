import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import datasets, preprocessing
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import scalers
from scalers.sklearn import Scaler

WINE = datasets.load_wine(as_frame=True)


SAME_NAME = "the check sets with_mean on any class named Scaler, which was once StandardScaler's name"
EXPECTED_FAILURES = {"check_estimator_sparse_array": SAME_NAME, "check_estimator_sparse_matrix": SAME_NAME}


@estimator_checks.parametrize_with_checks(
    [Scaler(), Scaler([scalers.Robust()])],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
    xfail_strict=True,
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_dataframe_column_names_consistency",
    ],
)
def test_scikit_learns_checks_of_names_and_outputs(check):
    getattr(estimator_checks, check)("Scaler", Scaler())


def test_a_pipeline_scores_as_with_standard_scaler():
    ours, theirs = (
        cross_val_score(make_pipeline(scaler, KNeighborsClassifier()), WINE.data, WINE.target)
        for scaler in (Scaler(), preprocessing.StandardScaler())
    )
    assert ours.tolist() == theirs.tolist()


def test_groups_and_suffixes_on_a_frame():
    frame = pd.DataFrame({"x": [0, 2, 10, 14], "k": list("aabb")}, index=[4, 3, 2, 1])
    scaler = Scaler([scalers.Standard(by=["k"], suffix="_z")]).set_output(transform="pandas")
    pd.testing.assert_frame_equal(scaler.fit_transform(frame), frame.assign(x_z=[-1.0, 1, -1, 1]))
    assert scaler.get_feature_names_out().tolist() == ["x", "k", "x_z"]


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
