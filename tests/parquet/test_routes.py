"""Encoders and fills in the file job: the routes agree, reports count rows, and readers filter rightly."""

from datetime import date
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import scalers
from scalers import Chain, Frequency, Impute, MissingFlag, OneHot, Ordinal, Standard
from scalers.pipelines.transform import by_dictionary, by_rows, recipes, rewrite
from tests.parquet.editing import text_columns, writer_options
from tests.support.files import read, write


def by_both_routes(source, fitted, folder=Path()):
    """The result of the dictionary route, once its table and its reports are those of recoding."""
    quick = scalers.transform(source, folder / "quick.parquet", fitted, overwrite=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(by_dictionary, "open_chunks", lambda *_: None)
        slow = scalers.transform(source, folder / "slow.parquet", fitted, overwrite=True)
    assert "dictionary" not in slow.chunks
    assert quick.reports == slow.reports
    names = list(fitted.output_columns)
    tables = [pq.ParquetFile(folder / name).read(names) for name in ("quick.parquet", "slow.parquet")]
    assert tables[0].equals(tables[1])
    return quick, tables[0]


def test_the_routes_agree_on_every_public_file_that_has_text(public_data):
    by_dictionary, seen = 0, set()
    for path, names in text_columns(public_data):
        table = pq.ParquetFile(path).read(names)
        if (table.schema, len(table)) in seen:  # another part of the same table
            continue
        seen.add((table.schema, len(table)))
        Path("in.parquet").write_bytes(path.read_bytes())
        steps = [Ordinal(names), OneHot(names[:2], max_categories=3, suffix="_is"), MissingFlag(names[:2])]
        result, output = by_both_routes("in.parquet", scalers.fit("in.parquet", steps))
        by_dictionary += "dictionary" in result.chunks
        for name in names:
            values = table[name].to_pylist()
            codes = {value: code for code, value in enumerate(sorted(set(values) - {None}))}
            assert output[name].to_pylist() == [codes.get(value) for value in values], (path, name)
    assert by_dictionary > 15


STEPS = [
    [Ordinal(["k"], min_frequency=6), Chain(["x"], steps=[Impute(strategy="constant", value=0), Standard()])],
    [Ordinal(["k"], unknown="null"), Impute(["x"], strategy="most_frequent"), MissingFlag(["k", "x"])],
    [OneHot(["k"], max_categories=5), Ordinal(["x"])],
    [Frequency(["k"]), scalers.Bins(["x"]), Standard(["x"], fill=3, suffix="_z")],
]


def mixed(seed, nullable, distinct):
    random = np.random.default_rng(seed)
    k, x = random.integers(0, distinct, (2, 200))
    masks = random.random((2, 200)) < 0.2 * nullable
    arrays = [pa.array([f"k{each}" for each in k], mask=masks[0]), pa.array(x, pa.int16(), mask=masks[1])]
    return pa.table(
        arrays, pa.schema([pa.field(name, a.type, nullable) for name, a in zip("kx", arrays, strict=True)])
    )


@given(st.sampled_from(STEPS), st.integers(0, 99), st.booleans(), writer_options)
@settings(max_examples=25)
def test_the_routes_give_what_a_frame_does_on_new_data(tmp_path_factory, steps, seed, nullable, options):
    folder, table = tmp_path_factory.mktemp("routes"), mixed(seed, nullable, distinct=40)
    fitted = scalers.fit(mixed(100, nullable, distinct=30), steps)
    result, output = by_both_routes(write(folder / "in.parquet", table, **options), fitted, folder)
    assert set(result.chunks) <= {"copy", "dictionary"}
    with pytest.warns(scalers.ScalersWarning):
        expected = fitted.transform(table).select(fitted.output_columns)
    assert pl.DataFrame(output).equals(pl.DataFrame(expected))
    unknown = sum(int(key[1:]) >= 30 for key in table["k"].drop_null().to_pylist())
    assert result.reports["unknown"]["k"] >= unknown > 0


def test_reports_count_rows_and_not_entries():
    for day in (1, 2):
        write(f"in/day={day}/a.parquet", {"k": ["new"] * 5 + ["a", None], "x": [1, 1, 1, 1, 2, 2, None]})
    known = pl.DataFrame({"k": ["a", "b"], "x": [0, 2], "day": [1, 1]})
    result = scalers.transform("in", "out", scalers.fit(known, [Ordinal(["k"]), Standard(["x"], by=["day"])]))
    assert result.chunks == {"dictionary": 4}
    assert result.reports == {"unknown": {"k": 10}, "unseen": {"x": 7}}


def test_an_entry_that_no_row_has_is_neither_refused_nor_reported():
    write("in.parquet", {"k": pa.DictionaryArray.from_arrays([0, 0], ["a", "unused"])})
    for unknown in ("error", "other"):
        fitted = scalers.fit(pl.DataFrame({"k": ["a"]}), Ordinal(unknown=unknown))
        result, output = by_both_routes("in.parquet", fitted)
        assert (result.reports, output["k"].to_pylist()) == ({}, [0, 0])


def test_many_one_hot_columns_are_made_a_few_at_a_time_and_reported_once(monkeypatch):
    monkeypatch.setattr(recipes, "_OUTPUTS_AT_ONCE", 2)
    write("in.parquet", {"k": [*"abcde", "new", "new"]})
    result, output = by_both_routes("in.parquet", scalers.fit(pl.DataFrame({"k": [*"abcde"]}), OneHot()))
    assert pl.DataFrame(output).to_numpy().tolist() == np.eye(7, 5).tolist()
    assert result.reports == {"unknown": {"k": 2}}


def test_a_folders_key_and_a_column_that_a_file_lacks_get_chunks():
    write("in/shop=a/0.parquet", {"x": [1, 1, 5], "id": [0, 1, 2]})
    write("in/shop=b/0.parquet", {"id": [3, 4]})
    steps = [Ordinal(["shop"], suffix="_code"), Impute(["x"], strategy="most_frequent"), MissingFlag(["x"])]
    scalers.transform("in", "out", scalers.fit("in", steps))
    rows = duckdb.sql(
        "SELECT shop_code, x, x_missing FROM 'out/*/*.parquet' WHERE id > 1 ORDER BY id"
    ).fetchall()
    assert rows == [(0, 5, 0), (1, 1, 1), (1, 1, 1)]


@pytest.mark.parametrize("step", [Ordinal, OneHot])
def test_an_inverse_restores_each_type(step):
    frame = pd.DataFrame(
        {
            "text": ["b", None, "a"],
            "kind": pd.Categorical(["x", "y", "x"]),
            "flag": [True, False, True],
            "day": [date(2020, 1, 2), date(2020, 1, 1), None],
            "number": [7, -1, 7],
            "id": [0, 1, 2],
        }
    )
    frame.to_parquet("in.parquet")
    fitted = scalers.fit("in.parquet", step(list(frame.columns[:-1])))
    scalers.transform("in.parquet", "out.parquet", fitted)
    assert all(pd.api.types.is_numeric_dtype(kind) for kind in pd.read_parquet("out.parquet").dtypes)
    scalers.transform("out.parquet", "back.parquet", fitted, inverse=True)
    assert read("back.parquet").to_pydict() == read("in.parquet").to_pydict()
    assert list(pd.read_parquet("back.parquet")) == list(frame)


@pytest.mark.parametrize("options", [{}, {"write_page_index": True, "write_page_checksum": True}])
def test_a_long_chunk_of_vectors_is_never_held_whole(monkeypatch, options):
    monkeypatch.setattr(by_rows, "_ELEMENTS_AT_ONCE", 1000)
    monkeypatch.setattr(scalers.parquet.decode, "_BYTES_READ_AT_ONCE", 4096)
    x, k = np.random.default_rng(0).normal(size=(3000, 4)), np.arange(3000) % 2
    vectors = [None if row % 500 == 7 else list(x[row]) for row in range(3000)]
    write(
        "in.parquet",
        {"v": vectors, "k": k},
        use_dictionary=False,
        data_page_size=2048,
        write_batch_size=64,
        **options,
    )
    ends = pl.DataFrame({"v": [[0.0] * 4, [2.0] * 4, [0.0] * 4, [4.0] * 4], "k": [0, 0, 1, 1]})
    sizes, read_ranges = [], rewrite.ParquetFile.read
    monkeypatch.setattr(
        rewrite.ParquetFile,
        "read",
        lambda self, spans: sizes.extend(n for _, n in spans) or read_ranges(self, spans),
    )
    scalers.transform("in.parquet", "out.parquet", scalers.fit(ends, scalers.MinMax(["v"], by=["k"])))
    assert max(sizes) < x.nbytes / 3
    expected = [
        vector and [each / (2 + 2 * (row % 2)) for each in vector] for row, vector in enumerate(vectors)
    ]
    assert read("out.parquet")["v"].to_pylist() == pl.read_parquet("out.parquet")["v"].to_list() == expected
    assert [row[0] for row in duckdb.sql("FROM 'out.parquet'").fetchall()] == expected
    meta = pq.read_metadata("out.parquet").row_group(0).column(0)
    assert (meta.statistics.max, meta.statistics.null_count) == (max(map(max, filter(None, expected))), 6)
    assert meta.has_offset_index == bool(options)
