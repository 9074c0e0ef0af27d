"""Imputing, flags and bins, beside scikit-learn's SimpleImputer and KBinsDiscretizer."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from sklearn.impute import SimpleImputer

import scalers
from scalers import Bins, DataError, Impute, MissingFlag, OneHot, ScalersWarning
from tests.support.files import read_all, write
from tests.support.twins import MergedBins


@pytest.mark.parametrize("strategy", ["mean", "median", "most_frequent", "constant"])
def test_imputed_numbers_are_those_of_simple_imputer(strategy):
    for seed in range(20):
        random = np.random.default_rng(seed)
        values = random.integers(-3, 4, (12, 3)) / 2
        values[1:][random.random((11, 3)) < 0.3] = np.nan
        frame = pl.DataFrame(values, list("abc")).with_columns(pl.col("a").fill_nan(None))
        made = scalers.fit(frame, Impute(strategy=strategy)).transform(frame)
        np.testing.assert_allclose(made, SimpleImputer(strategy=strategy).fit_transform(values), atol=1e-15)


@pytest.mark.parametrize(
    ("values", "dtype", "commonest"),
    [
        (["b", "b", "", "", "é"], pl.String, ""),
        (["b", "b", "a"], pl.Categorical, "b"),
        ([2**53 + 1, 2**53 + 1, 0], pl.Int64, 2**53 + 1),
        ([7, 3], pl.UInt8, 3),
        ([True, False], pl.Boolean, False),
        ([date(2026, 1, 2), date(2026, 1, 1)], pl.Date, date(2026, 1, 1)),
    ],
)
def test_the_most_frequent_value_keeps_the_type_and_ties_go_to_the_smallest(values, dtype, commonest):
    frame = pl.DataFrame({"x": pl.Series([*values, None], dtype=dtype)})
    made = scalers.fit(frame, Impute(["x"], strategy="most_frequent")).transform(frame)["x"]
    assert (made.dtype, made.to_list()) == (dtype, [*values, commonest])


def test_a_constant_takes_the_columns_that_it_suits():
    frame = pl.DataFrame({"n": [1, None], "t": ["a", None]})
    for value, expected in (
        (None, (0, "missing_value")),
        (-1, (-1, None)),
        (0.5, (0.5, None)),
        ("?", (None, "?")),
    ):
        assert (
            scalers.fit(frame, Impute(strategy="constant", value=value)).transform(frame).row(1) == expected
        )
    with pytest.raises(DataError, match="'\\?' cannot fill column 'n'"):
        scalers.fit(frame, Impute(["n"], strategy="constant", value="?"))


def test_each_group_is_filled_with_its_own_value():
    frame = pl.DataFrame({"shop": list("aabbc"), "x": [1, None, 5, None, None]})
    assert scalers.fit(frame, Impute(["x"], by=["shop"])).transform(frame)["x"].to_list() == [1, 1, 5, 5, 3]


def test_a_column_that_some_files_lack_is_filled_flagged_and_encoded_there():
    write("in/a.parquet", {"id": [1, 2], "x": [2.0, 4.0], "colour": ["red", "red"]})
    write("in/b.parquet", {"id": [3]})
    fitted = scalers.fit("in", [Impute(["x"]), MissingFlag(["x"]), OneHot(["colour"])])
    result = scalers.transform("in", "out", fitted)
    made = pl.DataFrame(read_all("out"))[fitted.output_columns]
    assert made.columns == ["x", "x_missing", "colour_red", "colour_null"]
    assert made.rows() == [(2, 0, 1, 0), (4, 0, 1, 0), (3, 1, 0, 1)]
    assert "x" in result.reports["absent"]
    with pytest.raises(DataError, match="'x'"):
        scalers.transform("in/b.parquet", "alone.parquet", fitted)
    with pytest.raises(DataError, match="'x'"):
        fitted.transform(pl.DataFrame({"id": [3], "colour": ["red"]}))


@pytest.mark.filterwarnings("ignore:Bins whose width")
@pytest.mark.parametrize("strategy", ["quantile", "uniform"])
def test_bins_are_those_of_k_bins_discretizer(strategy):
    for seed in range(40):
        random = np.random.default_rng(seed)
        rows, n_bins = random.integers(5, 400), int(random.integers(2, 30))
        values = np.column_stack(
            [random.lognormal(0, 2, rows), random.poisson(2, rows), np.arange(rows) / 10]
        )
        twin = MergedBins(n_bins, strategy).fit(values)
        edges = np.column_stack([np.resize(each, n_bins + 1) for each in twin.bin_edges_])
        new = np.vstack([values, edges, values * 3 - 5])

        fitted = scalers.fit(values, Bins(n_bins=n_bins, strategy=strategy))
        np.testing.assert_array_equal(fitted.transform(new), twin.transform(new), str(seed))
        np.testing.assert_allclose(
            fitted.inverse_transform(fitted.transform(new)), twin.inverse_transform(twin.transform(new))
        )


def test_equal_edges_merge_and_are_reported():
    frame = pl.DataFrame({"x": [0, 0, 0, 0, 0, 0, 1, 9], "constant": 5.0})
    with pytest.warns(ScalersWarning, match="x"):
        fitted = scalers.fit(frame, Bins(n_bins=4))
    new = pl.DataFrame({"x": [0.0, 0.5, float("inf"), float("nan")], "constant": [4.0, 5, 6, None]})
    assert fitted.transform(new).rows() == [(0, 0), (1, 0), (1, 0), (None, None)]


@pytest.mark.parametrize(("value", "dtype"), [(255, pl.UInt8), (-1, pl.Float64), (0.5, pl.Float64)])
def test_a_constant_that_an_integer_column_cannot_hold_gives_floats(value, dtype):
    frame = pl.DataFrame({"x": pl.Series([1, None], dtype=pl.UInt8)})
    filled = scalers.fit(frame, Impute(strategy="constant", value=value)).transform(frame)["x"]
    assert (filled.to_list(), filled.dtype) == ([1, value], dtype)


def test_a_fill_that_new_data_cannot_hold_names_the_column_and_file():
    fitted = scalers.fit(pl.DataFrame({"x": [1.5]}), Impute(strategy="most_frequent"))
    with pytest.raises(DataError, match=r"a\.parquet: the value 1\.5 cannot fill column 'x'"):
        scalers.transform(write("in/a.parquet", {"x": [2, None]}).parent, "out", fitted)
