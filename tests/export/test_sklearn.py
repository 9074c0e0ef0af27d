"""The estimator in scikit-learn's pipelines and searches."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from sklearn import config_context, datasets, preprocessing
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import scalers
from scalers import Bins, Chain, Impute, MinMax, MissingFlag, OneHot, Ordinal, Robust, Standard, TargetMean
from scalers.sklearn import Scaler
from tests.support import examples
from tests.support.twins import FoldedTargetEncoder

WINE = datasets.load_wine(as_frame=True)
TARGET = TargetMean(["colour"], target="late", fold_by="id", folds=3, smooth=2)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator_passes():
    results = estimator_checks.check_estimator(Scaler())
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator_passes_with_steps_that_add_columns():
    steps = [Chain(steps=[Impute(), Standard()]), MissingFlag(), Standard(suffix="_z")]
    assert estimator_checks.check_estimator(Scaler(steps))


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
        "check_global_set_output_transform_polars",
        "check_dataframe_column_names_consistency",
    ],
)
def test_scikit_learns_checks_of_names_and_outputs(check):
    getattr(estimator_checks, check)("Scaler", Scaler())


def test_no_private_name_of_scikit_learn_is_used():
    source = "".join(path.read_text() for path in Path(scalers.__file__).parent.rglob("*.py"))
    assert not re.findall(r"from sklearn\S*(?:\._| import.*\b_)|\b_sklearn_\w+", source)


def test_a_pipeline_scores_as_with_standard_scaler():
    ours, theirs = (
        cross_val_score(make_pipeline(scaler, KNeighborsClassifier()), WINE.data, WINE.target)
        for scaler in (Scaler(), preprocessing.StandardScaler())
    )
    assert ours.tolist() == theirs.tolist()


@pytest.mark.parametrize("variant", [*examples.VARIANTS, *examples.TABLE_VARIANTS])
def test_every_step_gives_the_fits_values_under_the_right_names(variant):
    step = examples.step(variant) if variant in examples.VARIANTS else examples.table_step(variant)
    withheld = {step.target_column, step.settings.fold_by} - {None}
    expected = scalers.fit(examples.orders(), step).transform(examples.orders(new=True), new_rows=True)
    scaler = Scaler(step).set_output(transform="polars").fit(examples.orders())
    examples.assert_same(scaler.transform(examples.orders(new=True)), expected.drop(withheld))
    assert scaler.get_feature_names_out().tolist() == expected.drop(withheld).columns


def test_an_arrays_new_columns_are_named_after_the_given_names():
    scaler = Scaler([OneHot(["x1"]), MissingFlag(["x0"])]).fit([[1.0, "a"], [None, "b"]])
    assert scaler.get_feature_names_out().tolist() == ["x0", "x1_a", "x1_b", "x0_missing"]
    assert scaler.get_feature_names_out(["size", "k"]).tolist() == ["size", "k_a", "k_b", "size_missing"]
    np.testing.assert_array_equal(scaler.transform([[None, "a"]]), [[np.nan, 1, 0, 1]])


def test_in_a_column_transformer():
    frame = pd.DataFrame({"x": [0, 2], "k": ["a", "b"]}, index=[7, 3])
    both = ColumnTransformer([("n", Scaler(), ["x"]), ("c", Scaler(OneHot()), ["k"])]).set_output(
        transform="pandas"
    )
    expected = {"n__x": {7: -1, 3: 1}, "c__k_a": {7: 1, 3: 0}, "c__k_b": {7: 0, 3: 1}}
    assert clone(both).fit_transform(frame).to_dict() == expected


def test_a_grid_search_over_options_scores_as_one_over_scikit_learns():
    ranges = [(25.0, 75.0), (5.0, 95.0), (45.0, 55.0)]
    searches = {
        "scaler__robust__quantile_range": Scaler([Robust()]),
        "scaler__chain__robust__quantile_range": Scaler(Chain(steps=[Impute(), Robust()])),
        "robustscaler__quantile_range": preprocessing.RobustScaler(),
    }
    scores = [
        GridSearchCV(make_pipeline(scaler, KNeighborsClassifier()), {name: ranges}, cv=2)
        .fit(WINE.data, WINE.target)
        .cv_results_["mean_test_score"]
        .tolist()
        for name, scaler in searches.items()
    ]
    assert scores[0] == scores[1] == scores[2]
    assert len(set(scores[0])) > 1


def test_parameters_name_steps_and_options():
    steps = [Standard(["a"]), Standard(["b"]), Bins(["c"])]
    scaler = Scaler(steps)
    assert (scaler.get_params()["bins__n_bins"], scaler.get_params()["standard-2"]) == (5, steps[1])
    scaler.set_params(**{"standard-1__shrink": 5, "standard-1__by": ["k"], "ddof": 1, "bins": Robust(["c"])})
    assert scaler.steps == [
        Standard(["a"], by=["k"], shrink=5, ddof=1),
        Standard(["b"], ddof=1),
        Robust(["c"]),
    ]
    assert steps[0] == Standard(["a"])
    assert clone(scaler).set_params(**scaler.get_params()).steps == scaler.steps


@pytest.mark.parametrize("name", ["bins__nbins", "bin__n_bins", "nbins"])
def test_a_misspelt_parameter_gets_a_hint(name):
    with pytest.raises(ValueError, match=r"did you mean '(bins__)?n_bins'"):
        Scaler(Bins()).set_params(**{name: 3})


def encoded_by_scikit_learn(training, new):
    encoder = preprocessing.TargetEncoder(smooth=2, target_type="continuous")
    return encoder.fit(training[["colour"]], training["late"] * 1.0).transform(new[["colour"]])[:, 0]


def out_of_fold(frame):
    encoder = FoldedTargetEncoder(frame["id"].to_numpy() % 3, smooth=2)
    return encoder.fit_transform(frame[["colour"]], frame["late"])[:, 0]


@pytest.fixture
def orders():
    return examples.orders().select("id", "colour", "late").to_pandas()


@pytest.mark.parametrize("columns", [["id", "colour"], ["late", "colour", "id"]])
def test_training_rows_are_encoded_out_of_fold_and_later_ones_from_all_folds(orders, columns):
    scaler = Scaler(TARGET)
    np.testing.assert_allclose(scaler.fit_transform(orders[columns], orders["late"]).T, [out_of_fold(orders)])
    assert scaler.get_feature_names_out().tolist() == ["colour"]
    for new in (orders, orders[columns], orders[["colour"]]):
        np.testing.assert_allclose(scaler.transform(new).T, [encoded_by_scikit_learn(orders, orders)])


def test_an_array_is_target_encoded_too(orders):
    X = np.column_stack([orders["id"], orders["colour"].factorize()[0]])
    scaler = Scaler(TargetMean(["x1"], target="y", fold_by="x0", folds=3, smooth=2))
    np.testing.assert_allclose(scaler.fit_transform(X, orders["late"]).T, [out_of_fold(orders)])


@pytest.mark.parametrize(
    ("y", "message"), [(None, "pass y"), (["a", "b"] * 300, "numbers"), ([1, 0], "each row")]
)
def test_a_target_that_cannot_be_used_is_refused(orders, y, message):
    with pytest.raises(scalers.ScalersError, match=message):
        Scaler(TARGET).fit(orders[["id", "colour"]], y)


def test_a_frozen_fit_of_files_stays_as_it_is_through_cross_validation():
    WINE.data[:100].to_parquet("wine.parquet")
    fitted = scalers.fit("wine.parquet", output="fit.parquet")
    scaled = preprocessing.StandardScaler().fit(WINE.data[:100]).transform(WINE.data)
    pipeline = make_pipeline(Scaler.frozen("fit.parquet"), KNeighborsClassifier())
    expected = cross_val_score(KNeighborsClassifier(), scaled, WINE.target)
    assert cross_val_score(pipeline, WINE.data, WINE.target).tolist() == expected.tolist()
    assert pipeline.fit(WINE.data, WINE.target)[0].fitted_.artifact_id == fitted.artifact_id


def test_routed_weights_reach_the_scaler_and_pass_a_frozen_one():
    X, y = [[0], [2], [99]], [0, 1, 1]
    with config_context(enable_metadata_routing=True):
        frozen = Scaler.frozen(scalers.fit(np.array([[0], [4]]), MinMax()))
        rest = [each.set_fit_request(sample_weight=True) for each in (Scaler(), LogisticRegression())]
        pipeline = make_pipeline(frozen, *rest).fit(X, y, sample_weight=[1, 1, 0])
        assert pipeline[:2].transform(X[:2]).tolist() == [[-1], [1]]


def test_a_frozen_fit_works_before_fit_is_called():
    frozen = Scaler.frozen(
        scalers.fit(pl.DataFrame({"k": ["a", "b"], "x": [10, 14]}), [Standard(), OneHot()])
    )
    assert frozen.get_feature_names_out().tolist() == ["k_a", "k_b", "x"]
    assert frozen.transform(pd.DataFrame({"x": [16], "k": ["b"], "other": [7]})).tolist() == [[2, 0, 1, 7]]
    assert frozen.transform([[16, "b"]]).tolist() == [[2, 0, 1]]
    assert frozen.inverse_transform(np.array([[0, 1, 2]])).tolist() == [["b", 16]]
    with pytest.raises(scalers.DataError, match="no column 'k' in X"):
        frozen.fit(pd.DataFrame({"x": [16]}))


def test_a_frozen_target_encoding_never_shows_a_row_its_own_target(orders):
    fitted = scalers.fit(orders, TARGET)
    frozen, without_folds = Scaler.frozen(fitted), orders[["colour"]]
    with pytest.raises(scalers.DataError, match="new_rows"):
        frozen.transform(without_folds)
    np.testing.assert_allclose(frozen.fit_transform(orders).T, [out_of_fold(orders)])
    np.testing.assert_allclose(frozen.transform(orders).T, [out_of_fold(orders)])
    from_all_folds = [encoded_by_scikit_learn(orders, orders)]
    np.testing.assert_allclose(frozen.transform(without_folds).T, from_all_folds)
    with pytest.raises(scalers.DataError, match="new_rows"):
        frozen.fit_transform(without_folds)
    np.testing.assert_allclose(Scaler.frozen(fitted, new_rows=True).fit_transform(orders).T, from_all_folds)


@pytest.mark.parametrize("is_frozen", [False, True])
def test_skops_and_pickle_round_trip_a_pipeline(is_frozen):
    frame = examples.orders().select("id", "colour", "day", "a", "late").to_pandas()
    steps = [TARGET, Ordinal(["day"]), Chain(["a"], steps=[Impute(), examples.Pareto(), MinMax(clip=True)])]
    scaler = Scaler.frozen(scalers.fit(frame, steps)) if is_frozen else Scaler(steps)
    pipeline = (
        make_pipeline(scaler, LogisticRegression()).set_output(transform="pandas").fit(frame, frame["late"])
    )
    saved = skops.io.dumps(pipeline)
    own = ["scalers.sklearn.Scaler", "tests.support.examples.Pareto"]
    trusted = ["scalers.sklearn.FrozenScaler"] if is_frozen else own
    assert skops.io.get_untrusted_types(data=saved) == trusted
    for loaded in (skops.io.loads(saved, trusted), pickle.loads(pickle.dumps(pipeline))):
        np.testing.assert_array_equal(loaded.predict_proba(frame), pipeline.predict_proba(frame))
        assert loaded[0].fitted_.artifact_id == scaler.fitted_.artifact_id
        assert clone(loaded[0]).fit_transform(frame).equals(scaler.fit_transform(frame))
