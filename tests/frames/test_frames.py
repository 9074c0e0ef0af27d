"""What is particular to each kind of frame, and to arrays."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dask.callbacks import Callback

import scalers
from scalers import MinMax, Standard, UnitLength
from tests.support import examples

FRAME = pl.DataFrame({"a": [10, 14], "b": [0.0, 4.0], "name": ["x", "y"]})


def test_a_lazy_frame_stays_lazy_and_filters_reach_its_scan():
    FRAME.write_parquet("in.parquet")
    scaled = scalers.fit(FRAME).transform(pl.scan_parquet("in.parquet")).filter(name="y")
    assert "SELECTION" in scaled.explain()
    assert scaled.collect().rows() == [(1, 1, "y")]


def test_a_dask_frame_stays_lazy():
    started = []
    with Callback(start=started.append):
        scaled = scalers.fit(FRAME).transform(dd.from_pandas(FRAME.to_pandas(), 2))
        assert not started
    assert scaled.compute()["a"].tolist() == [-1, 1]


def test_pandas_keeps_its_index_labels_and_kinds_of_column():
    frame = pd.DataFrame(
        {
            0: [10, 14, 12],
            "n": pd.array([1, 3, None], "Int64"),
            "k": pd.Categorical([1, 1, None]),
            "o": [object()] * 3,
        },
        index=["r", "r", "s"],
    )
    before = frame.copy()
    scaled = scalers.fit(frame, Standard(by=["k"])).transform(frame)
    expected = frame.assign(n=pd.array([-1, 1, None], "Float64"))
    expected[0] = [-1.0, 1, 0]
    pd.testing.assert_frame_equal(scaled, expected)
    pd.testing.assert_frame_equal(frame, before)
    scaled.iloc[0, 0] = 5  # the result must be writable


def test_an_arrow_batch_gives_a_batch():
    batch = pa.record_batch({"a": [10, 14]})
    assert scalers.fit(batch).transform(batch).equals(pa.record_batch({"a": [-1.0, 1.0]}))


def test_an_array_fitted_in_part_keeps_its_other_columns():
    x = np.array([[1, 10, 5], [1, 14, 7], [2, 0, 9], [2, 2, 11]])
    fitted = scalers.fit(x, [MinMax(["x2"]), Standard(["x1"], by=["x0"])])
    np.testing.assert_allclose(fitted.transform(x), [[1, -1, 0], [1, 1, 1 / 3], [2, -1, 2 / 3], [2, 1, 1]])
    with pytest.raises(scalers.DataError, match="has 4 columns"):
        fitted.transform(np.zeros((2, 4)))


def test_large_arrays_in_either_order():
    x = np.random.default_rng(0).normal(3, 2, (300_000, 7)).astype(np.float32)
    for array in (x, np.asfortranarray(x), x[::2, ::-1]):
        scaled = scalers.fit(array).transform(array)
        assert scaled.dtype == np.float32
        np.testing.assert_allclose(
            scaled, (array - array.mean(0, np.float64)) / array.std(0, np.float64), atol=1e-6
        )


def test_nan_and_inf_in_an_array_are_left_out():
    random = np.random.default_rng(0)
    x = np.where(random.random((50_000, 3)) < [0, 0.1, 0.999], np.nan, random.normal(1e6, 2, (50_000, 3)))
    expected = np.c_[np.nanmean(x, 0), np.nanstd(x, 0)]
    for array in (x[:, :2].copy(), x, np.vstack([x, [np.inf, -np.inf, np.nan]])):
        np.testing.assert_allclose(
            scalers.fit(array).parameters["center", "scale"], expected[: array.shape[1]], 1e-10
        )


@pytest.mark.parametrize("kind", ["polars", "arrow", "pandas"])
@pytest.mark.parametrize("variant", ["standard", "quantile-normal", "power"])
@pytest.mark.parametrize("options", [{}, {"by": ["k"]}, {"suffix": "_z"}, {"by": ["k"], "unseen": "null"}])
def test_a_wide_frame_gets_what_each_column_would_alone(kind, variant, options):
    random, types = np.random.default_rng(0), [pl.Float64, pl.Float32, pl.Int16]
    columns = [pl.Series(f"c{at}", random.gamma(2, 9, 60)).cast(types[at % 3]) for at in range(40)]
    columns[4] = columns[4].scatter([1], None)
    frame = pl.DataFrame([*columns[:20], pl.Series("k", list("abc") * 20), *columns[20:]])
    fitted = scalers.fit(
        frame.filter(pl.col("k") != "c"), examples.changed(examples.step(variant), columns=["c*"], **options)
    )
    convert = {"polars": pl.DataFrame, "arrow": pl.DataFrame.to_arrow, "pandas": pl.DataFrame.to_pandas}[kind]
    data = expected = convert(frame)
    if kind == "pandas":
        data.index = [7] * 60
    for name in fitted.columns:
        expected = fitted.select(name).transform(expected)
    assert fitted.transform(data).equals(expected)


@pytest.mark.parametrize("columns", [["x"], ["", "x"]])
def test_a_column_with_an_empty_name_keeps_it(columns):
    frame = pl.DataFrame({"": [0, 2], "x": [10, 14]})
    fitted = scalers.fit(frame, scalers.Standard(columns))
    expected = {"": [-1, 1] if "" in columns else [0, 2], "x": [-1, 1]}
    assert fitted.transform(frame).to_dict(as_series=False) == expected
    assert fitted.transform(frame.lazy()).collect().to_dict(as_series=False) == expected


@pytest.mark.parametrize("cuts", [(), (200_000, 200_000, 450_000), tuple(range(5000, 600_000, 5000))])
@pytest.mark.parametrize("convert", [pl.DataFrame, pl.DataFrame.lazy, pl.DataFrame.to_arrow])
def test_long_columns_get_the_same_numbers_however_they_are_chunked(cuts, convert):
    random = np.random.default_rng(0)
    keys, x, y = random.integers(0, 2, 600_000), random.normal(size=600_000), random.normal(size=600_000)
    parts = zip(*(np.split(column, cuts) for column in (keys, x, y)), strict=True)
    frame = pl.concat([pl.DataFrame(list(part), ["k", "x", "y"]) for part in parts], rechunk=False)
    frame = frame.hstack([pl.Series("z", x)])  # in one chunk
    steps = [
        MinMax(["x"], by=["k"]),
        UnitLength(["x", "y"], suffix="_1"),
        UnitLength(["y", "z"], suffix="_2"),
    ]
    result = scalers.fit(frame, steps).transform(convert(frame))
    scaled = result.collect() if isinstance(result, pl.LazyFrame) else pl.DataFrame(result)
    low, high = (np.array([end(x[keys == key]) for key in (0, 1)])[keys] for end in (np.min, np.max))
    np.testing.assert_array_equal(scaled["x"], (x - low) / (high - low))
    np.testing.assert_allclose(scaled["y_1", "y_2"], np.c_[y, y] / np.hypot(x, y)[:, None], 1e-14)


def test_numpys_settings_are_left_as_they_were():
    before = np.getbufsize(), np.geterr()
    scalers.fit(x := np.ones((10, 2))).transform(x)
    assert (np.getbufsize(), np.geterr()) == before
