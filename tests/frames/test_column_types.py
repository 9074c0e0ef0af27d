"""Columns and values as each library really gives them: objects, sparse, repeated, lists and tensors."""

from collections import defaultdict
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.preprocessing import StandardScaler

import scalers
from scalers import Impute, MinMax, Quantile, Standard
from tests.support.files import scale, write
from tests.support.interfaces import forms, transformed

FITTED = scalers.fit(pl.DataFrame({"x": [10, 14], "y": [0, 2]}))
VECTORS, SCALED_VECTORS = [[1.0, 10.0], [3.0, 30.0]], [[-1, -1], [1, 1]]


@pytest.mark.parametrize("missing", [None, pd.NA, pd.NaT, np.nan, Decimal("NaN")], ids=str)
def test_every_spelling_of_a_missing_value_is_missing(missing):
    filling = scalers.fit(pl.DataFrame({"x": [10, 14]}), Impute())
    assert filling.transform_one({"x": missing}) == {"x": 12}
    for values in ([missing], [missing, 3.5]):
        expected = [12, *values[1:]]
        assert filling.transform(pd.DataFrame({"x": values}, dtype=object))["x"].tolist() == expected
        assert filling.transform(np.array(values, object)).tolist() == expected


def test_a_one_row_frame_may_hold_none():
    row = {"x": None, "y": 3.0}
    for frame in (pd.DataFrame([row]), pl.DataFrame([row]), pa.Table.from_pylist([row])):
        np.testing.assert_array_equal(np.array(FITTED.transform(frame), float), [[np.nan, 2]])


@pytest.mark.parametrize(
    "values", [[14, Decimal(10), np.float32(12), True], [2**70, 14], [Decimal("10.5"), Decimal(14)]], ids=str
)
def test_a_column_of_objects_may_hold_numbers_of_any_type(values):
    scaled = FITTED.transform(pd.DataFrame({"x": values, "y": 0}, dtype=object))
    assert scaled["x"].tolist() == [(float(value) - 12) / 2 for value in values]


def test_sparse_columns_and_dummies_are_scaled_as_scikit_learn_scales_them():
    frame = pd.get_dummies(pd.DataFrame({"k": list("abab"), "j": list("aaab")}), columns=["k"])
    frame = pd.get_dummies(frame, sparse=True).assign(
        counts=pd.arrays.SparseArray([0, 0, 2, 7]), gaps=pd.arrays.SparseArray([np.nan, 1, 3, np.nan])
    )
    dense = pd.DataFrame({name: np.asarray(column, float) for name, column in frame.items()})
    theirs = StandardScaler().fit(dense)
    for fitted in (scalers.fit(frame, Standard(frame.columns)), scalers.from_sklearn(theirs)):
        np.testing.assert_allclose(fitted.transform(frame), theirs.transform(dense))
    assert scalers.fit(frame).columns == ["counts", "gaps"]


def test_labels_may_be_numbers():
    frame = pd.DataFrame([[10, 0, 1], [14, 2, 1]])
    fitted = scalers.fit(frame, Standard([0, 1]), weight=2)
    for row in ({0: 10, 1: 2, 2: 1}, pd.Series([10, 2, 1])):
        assert fitted.transform_one(row) == {0: -1, 1: 1, 2: 1}
    assert fitted.transform(dd.from_pandas(frame, 2)).compute()[0].tolist() == [-1, 1]
    assert fitted.select(0).inverse_transform(pd.DataFrame({7: [2]}), rename={7: 0})[7].tolist() == [16]


def test_columns_that_no_step_names_are_never_converted():
    long = Decimal("1." + "1" * 90)
    frame = pd.DataFrame([[10, "a", 1j, long], [14, 2, 2j, long]], columns=["x", "twin", "twin", "long"])
    table = pa.table([[10, 14], ["a", "b"], [1, 2], [Decimal("1" * 60)] * 2], names=list(frame))
    scaled = scalers.fit(frame, Standard(["x"])).transform(frame)
    assert (scaled["x"].tolist(), scaled.drop(columns="x").equals(frame.drop(columns="x"))) == ([-1, 1], True)
    assert scalers.fit(table, Standard(["x"])).transform(table) == table.set_column(0, "x", [[-1.0, 1.0]])
    with pytest.raises(scalers.DataError, match="two columns named 'twin'"):
        scalers.fit(table, Standard(["twin"]))


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float64()), pa.large_list(pa.int8()), pa.list_(pa.float32(), 2)]
)
def test_a_list_column_is_scaled_by_dimension_in_every_form(kind):
    tables = forms(pa.table({"v": pa.array(VECTORS).cast(kind)}))
    tables["dask from files"] = dd.read_parquet(tables["files"])
    for form, data in tables.items():
        fitted = scalers.fit(tables["arrow"] if isinstance(data, list) else data, Standard(["v"]))
        assert [list(vector) for vector in transformed(fitted, data, "v")[0]] == SCALED_VECTORS, form
    assert tables["lazy"].select(fitted.to_polars()).collect()["v"].to_list() == SCALED_VECTORS


def test_a_tensor_is_scaled_by_dimension():
    table = pa.table({"v": pa.FixedShapeTensorArray.from_numpy_ndarray(np.array(VECTORS))})
    write("in/a.parquet", table)
    for data in (table, pl.DataFrame(table), pl.DataFrame(table).lazy(), "in"):
        assert transformed(scalers.fit(data, Standard(["v"])), data, "v") == [SCALED_VECTORS]


def test_a_vector_may_have_the_null_type_in_one_file():
    write("in/a.parquet", {"v": pa.nulls(1)})
    write("in/b.parquet", {"v": VECTORS})
    assert scale("in", Standard(["v"]))["v"].to_pylist() == [None, *SCALED_VECTORS]


def test_lists_that_dask_turned_into_text_get_a_hint():
    frame = pd.DataFrame({"v": VECTORS})
    with pytest.raises(scalers.DataError, match="convert-string"):
        scalers.fit(dd.from_pandas(frame, 2), Standard(["v"]))
    with pytest.raises(scalers.DataError, match="convert-string"):
        scalers.fit(frame, Standard(["v"])).transform(dd.from_pandas(frame, 2))


def test_numpys_scalars_stand_for_pythons_in_options_and_names():
    def fit(text, whole, number, flag, listed):
        steps = [
            MinMax(listed([text("x")]), feature_range=listed([number(0), number(2)]), clip=flag(True)),
            Quantile(text("y"), n_quantiles=whole(3), fill=number(1)),
        ]
        path = write("in/a.parquet", {"x": [1, 3], "y": [1, 2], "w": [1, 2]})
        fitted = scalers.fit(
            text(path),
            steps,
            weight=text("w"),
            where=text("x > 0"),
            wait_timeout=number(9),
            output=text("a.parquet"),
        )
        assert scalers.check(path, fitted, max_shift=number(2)).ok
        return fitted

    plain, of_numpy = fit(str, int, float, bool, list), fit(np.str_, np.int64, np.float32, np.bool_, np.array)
    assert (of_numpy.artifact_id, of_numpy.steps) == (plain.artifact_id, plain.steps)
    assert of_numpy.select(np.array(["x"])).transform_one({np.str_("x"): np.int8(2)}) == {"x": 1}


def test_a_row_may_be_any_mapping_and_is_left_as_it_was():
    row = defaultdict(float, x=14)
    with pytest.raises(scalers.DataError, match="no column 'y'"):
        FITTED.transform_one(row)
    assert FITTED.select("x").transform_one(row) == {"x": 1}
    assert row == {"x": 14}
