"""What the estimator gives for each kind of array and frame."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import preprocessing

import scalers
from scalers import Bins, MinMax, OneHot, Ordinal, Standard, TargetMean
from scalers.sklearn import Scaler

LIBRARIES = {
    "polars": lambda frame: frame,
    "arrow": pl.DataFrame.to_arrow,
    "pandas": lambda frame: frame.to_pandas(use_pyarrow_extension_array=True).convert_dtypes(),
}
EACH_LIBRARY = pytest.mark.parametrize("given", LIBRARIES.values(), ids=LIBRARIES)
MIXED = pl.DataFrame({"id": [2**60 + 1, None, 3], "k": ["a", None, "b"], "x": [10, None, 14]})


@EACH_LIBRARY
def test_nullable_and_boolean_columns_give_floats(given):
    result = Scaler().fit_transform(given(pl.DataFrame({"x": [10, None, 14], "flag": [True, False, None]})))
    assert result.dtype == np.float64
    np.testing.assert_array_equal(result, [[-1, 1], [np.nan, 0], [1, np.nan]])


@EACH_LIBRARY
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_set_output_keeps_each_columns_type_both_ways(given, library):
    scaler = Scaler(Standard(["x"])).set_output(transform=library)
    result = scaler.fit_transform(given(MIXED))
    for frame, x in ((result, [-1, None, 1]), (scaler.inverse_transform(result), [10, None, 14])):
        assert type(frame).__module__.startswith(library)
        assert pl.DataFrame(frame).to_dict(as_series=False) == {**MIXED.to_dict(as_series=False), "x": x}


@EACH_LIBRARY
@pytest.mark.parametrize(
    "steps", [Standard(["x"]), [Standard(["x"], suffix="_z"), OneHot(["k"]), Ordinal(["id"])]]
)
def test_an_array_with_text_or_codes_is_inverted(given, steps):
    scaler = Scaler(steps)
    frame = MIXED.drop("id") if isinstance(steps, Standard) else MIXED
    restored = scaler.inverse_transform(scaler.fit_transform(given(frame)))
    assert [[None if pd.isna(value) else value for value in row] for row in restored] == list(
        map(list, frame.rows())
    )


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("types", ["f8 f8 f8", "f4 f4 f4", "f4 i4 f4", "i8 i8 i4", "f4 f8 i8"])
def test_a_frame_of_plain_numbers_gives_as_an_array_what_it_gives_as_a_frame(library, types):
    random = np.random.default_rng(0)
    columns = {
        name: random.lognormal(3, 1, 50).astype(kind) for name, kind in zip("abc", types.split(), strict=True)
    }
    frame = pl.DataFrame(columns).with_columns(pl.when(pl.col("b") > 9).then("b"))
    frame = frame.to_pandas() if library == "pandas" else frame
    steps = [Standard(["b", "a"]), MinMax(["c"], suffix="_unit"), Bins(["b"], suffix="_bin")]
    scaler = Scaler(steps).fit(frame)
    array = scaler.transform(frame)
    expected = pl.DataFrame(scaler.set_output(transform=library).transform(frame)).cast(pl.Float64)
    np.testing.assert_array_equal(array, expected)


def test_a_frozen_fit_refuses_a_frame_that_it_has_scaled():
    frozen = Scaler.frozen(scalers.fit(pl.DataFrame({"x": [1, 3]}), Standard(suffix="_z")))
    with pytest.raises(scalers.DataError, match="'x_z' is there already"):
        frozen.transform(pl.DataFrame({"x": [1], "x_z": [-1]}))


def test_large_integer_keys_stay_apart_beside_floats():
    frame = pd.DataFrame({"k": [2**60, 2**60, 2**60 + 1, 2**60 + 1], "x": [1.0, 3, 10, 30]})
    assert Scaler(Standard(["x"], by=["k"])).fit_transform(frame)[:, 1].tolist() == [-1, 1, -1, 1]


def test_names_are_ignored_with_a_warning_after_the_fit_of_an_array():
    with pytest.warns(UserWarning, match="fitted without feature names"):
        assert Scaler().fit([[10], [14]]).transform(pl.DataFrame({"price": [16]})).tolist() == [[2]]


def test_a_vector_stays_one_column_and_a_sparse_matrix_is_refused():
    scaler = Scaler(Standard(["v"])).set_output(transform="polars")
    assert scaler.fit_transform(pl.DataFrame({"v": [[1, 2], [3, 6]]})).rows() == [([-1, -1],), ([1, 1],)]
    with pytest.raises(TypeError, match="dense data is required"):
        Scaler().fit(sparse.eye(2))


def test_groups_and_suffixes_on_a_frame():
    frame = pd.DataFrame({"x": [0, 2, 10, 14], "k": list("aabb")}, index=[4, 3, 2, 1])
    scaler = Scaler([Standard(by=["k"], suffix="_z")]).set_output(transform="pandas")
    pd.testing.assert_frame_equal(scaler.fit_transform(frame), frame.assign(x_z=[-1.0, 1, -1, 1]))
    assert scaler.get_feature_names_out().tolist() == ["x", "k", "x_z"]


@pytest.mark.parametrize("passed_through", [0, 1])
def test_a_weighted_fit_of_an_array_keeps_the_order_of_its_columns(passed_through):
    X = np.array([[0, 10, 7], [4, 30, 8], [9, 99, 9]])[:, : 2 + passed_through]
    scaler = Scaler([MinMax(["x1"]), Standard(["x0"])]).fit(X, sample_weight=[2, 2, 0])
    scaler.fitted_.save("a.parquet")
    for each in (scaler, scaler.fitted_, scalers.load("a.parquet")):
        assert each.transform(X[:2]).tolist() == [[-1, 0, 7][: X.shape[1]], [1, 1, 8][: X.shape[1]]]


def nothing_is_computed():
    def refuse(*_, **__):
        raise AssertionError("Dask data was computed")

    return dask.config.set(scheduler=refuse)


NUMBERS = pd.DataFrame(np.random.default_rng(0).normal(5, 2, (40, 3)), columns=["c", "a", "b"])
WEIGHTS = np.arange(40) % 4


@pytest.mark.parametrize(
    "weights",
    [None, WEIGHTS, da.from_array(WEIGHTS, 9), dd.from_pandas(pd.Series(WEIGHTS), 3)],
    ids=lambda weights: type(weights).__name__,
)
@pytest.mark.parametrize(
    "lazy",
    [
        dd.from_pandas(NUMBERS, 3),
        da.from_array(NUMBERS.to_numpy(), (15, 2)),
        dd.from_pandas(NUMBERS, 3).values,
        pl.from_pandas(NUMBERS).lazy(),
    ],
    ids=["frame", "array", "array of unknown length", "polars"],
)
def test_lazy_data_stays_lazy(lazy, weights):
    scaler = Scaler().fit(lazy, sample_weight=weights)
    with nothing_is_computed():
        result = scaler.transform(lazy)
        restored = scaler.inverse_transform(result)
    assert type(result) is type(restored) is type(lazy)
    result, restored = (
        each.collect() if isinstance(each, pl.LazyFrame) else each.compute() for each in (result, restored)
    )
    twin = preprocessing.StandardScaler().fit(NUMBERS, sample_weight=None if weights is None else WEIGHTS)
    np.testing.assert_allclose(result, twin.transform(NUMBERS))
    np.testing.assert_allclose(restored, NUMBERS)


def test_a_dask_series_meets_the_rows_by_position_though_each_file_has_its_own_index():
    for start in (0, 10, 20, 30):
        NUMBERS.assign(w=WEIGHTS)[start : start + 10].to_parquet(f"{start}.parquet", index=False)
    X = dd.read_parquet("*.parquet", columns=["a"])
    weights = dd.read_parquet("*.parquet")["w"].repartition(npartitions=3)
    twin = preprocessing.StandardScaler().fit(NUMBERS[["a"]], sample_weight=WEIGHTS)
    result = Scaler().fit_transform(X, sample_weight=weights)
    np.testing.assert_allclose(result.compute(), twin.transform(NUMBERS[["a"]]))
    with pytest.raises(scalers.DataError, match="X has 40 rows"):
        Scaler().fit(X, sample_weight=[1, 2])


def test_a_dask_frame_with_numbers_for_labels_stays_a_frame():
    frame = dd.from_pandas(pd.DataFrame([[10], [14]], index=[5, 7]), 2)
    assert Scaler().fit_transform(frame).compute().to_dict() == {"x0": {5: -1, 7: 1}}


def test_a_dask_array_needs_two_dimensions():
    with pytest.raises(ValueError, match="Expected 2D array"):
        Scaler().fit(da.arange(4))


def test_a_dask_frame_is_encoded_with_a_target_from_y():
    frame = dd.from_pandas(pd.DataFrame({"id": range(4), "k": list("aabb"), "y": [1, 0, 1, 1]}), 2)
    scaler = Scaler(
        [TargetMean(["k"], target="y", fold_by="id", folds=2, smooth=0), OneHot(["k"], suffix="_is")]
    )
    result = scaler.fit_transform(frame[["id", "k"]], frame["y"])
    assert list(result.columns) == scaler.get_feature_names_out().tolist()
    assert result.compute().to_numpy().tolist() == [[0, 1, 0], [1, 1, 0], [1, 0, 1], [1, 0, 1]]


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([10, 14], name="x"),
        pd.Series([10, 14]),
        pl.Series("x", [10, 14]),
        dd.from_pandas(pd.Series([10, 14], name="x"), 2),
        da.from_array(np.array([10, 14]), 1),
    ],
    ids=lambda column: type(column).__module__,
)
def test_a_fit_of_one_column_gives_the_same_kind_of_column(column):
    fitted = scalers.fit(column)
    with nothing_is_computed():
        result = fitted.transform(column)
    assert type(result) is type(column)
    assert np.asarray(result).tolist() == [-1, 1]
