import re
from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import scalers
from tests.support.files import read, scale, write


@pytest.fixture(params=[False, True], ids=["by-polars", "by-pyarrow"])
def put(request):
    """Files with checksums take the other decoder."""
    return lambda path, data, **options: write(path, data, write_page_checksum=request.param, **options)


def test_empty_and_null_files(put):
    for name, values in enumerate([[1], [], [None], [3]]):
        put(f"in/{name}.parquet", {"x": pa.array(values, pa.int64())})
    assert scale()["x"].to_pylist() == [-1, None, 1]
    assert read("out/1.parquet").schema.field("x").type == pa.float64()


def test_a_column_that_only_later_files_have(put):
    put("in/a.parquet", {"x": [1, 3]})
    put("in/b.parquet", {"x": [1, 3], "y": [10, 14]})
    fitted = scalers.fit("in")
    assert (fitted.result.reports, fitted.result.missing) == ({"absent": {"y": 1}}, {"y": 2})
    assert scalers.transform("in", "out", fitted).reports == {"absent": {"y": 1}}
    assert (read("out/a.parquet").column_names, read("out/b.parquet")["y"].to_pylist()) == (["x"], [-1, 1])
    with pytest.raises(scalers.DataError, match="no column 'y'"):
        scalers.transform("in/a.parquet", "other", fitted)


def test_types_that_differ_between_files_give_one_output_type(put):
    for name, values in enumerate(
        [pa.array([0], pa.int32()), pa.array([1]), pa.array([4.0]), pa.nulls(1), pa.array([2], pa.float32())]
    ):
        put(f"in/{name}.parquet", {"x": values})
    assert scale("in", scalers.MinMax())["x"].to_pylist() == [0, 0.25, 1, None, 0.5]
    assert {read(f"out/{name}.parquet").schema.field("x").type for name in range(5)} == {pa.float64()}


def test_a_column_that_turns_into_text_is_an_error(put):
    put("in/a.parquet", {"x": [1, 2]})
    put("in/b.parquet", {"x": ["3"]})
    for columns in (None, ["x"]):
        with pytest.raises(scalers.DataError, match=r"in/b\.parquet"):
            scalers.fit("in", scalers.Standard(columns))


def test_each_file_keeps_its_own_column_order(put):
    put("in/a.parquet", {"x": [0], "y": [10]})
    put("in/b.parquet", {"y": [20], "x": [2]})
    scale()
    assert (
        list(read("out/a.parquet").to_pylist()[0].items()),
        list(read("out/b.parquet").to_pylist()[0].items()),
    ) == ([("x", -1), ("y", -1)], [("y", 1), ("x", 1)])


@pytest.mark.parametrize("kind", [pa.decimal128(12, 2), pa.decimal128(30, 2), pa.decimal256(50, 2)], ids=str)
def test_decimals(put, kind):
    wide = pa.array([Decimal("1" * 60), None], pa.decimal256(70, 0))
    put("in/a.parquet", {"x": pa.array([Decimal("-1.25"), Decimal("3.75")], kind), "wide": wide})
    assert scale("in", scalers.Standard(["x"])).equals(pa.table({"x": [-1.0, 1.0], "wide": wide}))


def test_unscaled_columns_are_not_touched(put):
    others = {"big": [9007199254740993, None], "far": [datetime(9999, 12, 31), None]}
    put("in/a.parquet", {"x": [1, 3], **others}, use_deprecated_int96_timestamps=True)
    scalers.transform("in", "out", scalers.fit("in", scalers.Standard(["x"])))
    assert pq.read_table("out", coerce_int96_timestamp_unit="us").to_pydict() == {"x": [-1, 1], **others}


def test_only_numbers_are_chosen_by_default(put):
    put(
        "in/a.parquet",
        {
            "x": [1, 3],
            "flag": [True, False],
            "took": [timedelta(1), timedelta(2)],
            "v": [[1.0], [2.0]],
            "name": ["a", "b"],
        },
    )
    assert scalers.fit("in").columns == ["x"]


@pytest.mark.parametrize("suffix", ["", "_z"])
def test_pandas_gets_its_index_back_and_floats(suffix):
    frame = pd.DataFrame(
        {"n": pd.array([1, None, 3], "Int64"), "month": pd.period_range("2026-01", periods=3, freq="M")},
        pd.Index([7, 5, 9], name="key"),
    )
    frame.to_parquet("in.parquet")
    scalers.transform("in.parquet", "out.parquet", scalers.fit("in.parquet", scalers.Standard(suffix=suffix)))
    pd.testing.assert_frame_equal(
        pd.read_parquet("out.parquet"), frame.assign(**{f"n{suffix}": [-1, np.nan, 1]})
    )


def test_polars_128_bit_integers():
    frame = pl.DataFrame(
        {"x": [1, 3], "wide": [-(2**100), 2**100], "kept": [2**101, None]},
        {"x": pl.Int8, "wide": pl.Int128, "kept": pl.Int128},
    )
    frame.write_parquet("in.parquet")
    scalers.transform(
        "in.parquet", "out.parquet", scalers.fit("in.parquet", scalers.Standard(exclude="kept"))
    )
    assert pl.read_parquet("out.parquet").equals(
        frame.with_columns(x=pl.Series([-1.0, 1]), wide=pl.Series([-1.0, 1]))
    )


ODD = ["*", "^a$", "a.b", "größe", '"x, y"', "?", " ", "0"]


@pytest.mark.parametrize("name", ODD)
def test_an_odd_name_is_only_itself(put, name):
    columns = {"a": [{"b": 1}, {"b": 2}], **{odd: [10 + at, 14 + at] for at, odd in enumerate(ODD)}}
    put("in/data.parquet", columns)
    expected = columns | {name: [-1, 1]}
    assert scale("in", scalers.Standard([name])).to_pydict() == expected
    frame = pl.DataFrame([pl.Series(odd, values) for odd, values in columns.items()])
    for source in (frame, frame.lazy()):
        result = scalers.fit(source, scalers.Standard([name])).transform(source)
        assert result.lazy().collect().to_dict(as_series=False) == expected
    other = ODD[ODD.index(name) - 1]
    scalers.fit("in", scalers.Standard([other], by=[name])).save("grouped.parquet")
    scalers.transform("in", "by", "grouped.parquet")
    assert read("by/data.parquet").to_pydict() == columns | {other: [0, 0]}


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float32()), pa.large_list(pa.float32()), pa.list_(pa.float32(), 768)], ids=str
)
def test_embeddings_keep_their_kind_of_list(put, kind):
    matrix = np.random.default_rng(0).normal(size=(50, 768)).astype(np.float32)
    put("in/a.parquet", {"v": pa.array([*matrix.tolist(), None], kind)}, row_group_size=25)
    scaled = scale("in", scalers.Standard(["v"]))["v"]
    assert (scaled.type, scaled[50].as_py()) == (kind, None)
    np.testing.assert_allclose(scaled[:50].to_pylist(), (matrix - matrix.mean(0)) / matrix.std(0), atol=1e-5)


@pytest.mark.parametrize("files", [[[[1, 2], [3]]], [[[1, 2]], [[3]]], [[[1], []]]])
def test_vectors_of_unequal_length_are_an_error(put, files):
    for name, vectors in enumerate(files):
        put(f"in/{name}.parquet", {"v": vectors})
    with pytest.raises(scalers.DataError, match=rf"(?s)in/{len(files) - 1}\.parquet.*one length"):
        scalers.fit("in", scalers.Standard(["v"]))


@pytest.mark.parametrize("checksums", [False, True])
def test_small_files_of_several_writers_codecs_and_page_versions_are_read_together(checksums):
    x = np.arange(900.0)
    for number, part in enumerate(np.split(x, 9)):
        options = {"compression": ["none", "zstd", "gzip"][number % 3], "row_group_size": 30 + number}
        path = write(
            f"in/{number}.parquet",
            {"other": -part, "x": part, "last": part * 2},
            data_page_version=["1.0", "2.0"][number % 2],
            write_page_checksum=checksums,
            **options,
        )
        if number == 0:  # PyArrow takes every version 2 page of this old writer to be compressed
            path.write_bytes(re.sub(rb"(?<=parquet-cpp-arrow version )\d\d", b"01", path.read_bytes()))
    fitted = scalers.fit("in", scalers.Standard(["other", "last"]))
    assert fitted.parameters["center", "scale"].rows() == [
        pytest.approx((-x.mean(), x.std())),
        pytest.approx((2 * x.mean(), 2 * x.std())),
    ]
