"""The three routes, and the footer that they leave."""

from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scalers
from scalers.dataset import disk
from scalers.parquet import pages, shapes, thrift
from scalers.parquet.chunk import CopiedChunk, source_chunks
from scalers.parquet.footer import parse_file
from scalers.parquet.splice import Splicer
from scalers.pipelines.transform import by_dictionary, rewrite, stretches
from tests.fuzz.footers import sample
from tests.parquet.editing import writer_options
from tests.support import examples
from tests.support.files import read, write

TYPES = [
    pa.int8(),
    pa.uint32(),
    pa.int64(),
    pa.uint64(),
    pa.float16(),
    pa.float32(),
    pa.float64(),
    pa.decimal128(5, 2),
    pa.decimal128(15, 2),
]


def column_of(kind, nullable, seed):
    random = np.random.default_rng(seed)
    numbers = random.integers(1, 120, 200)
    values = [Decimal(int(number) - 60) / 100 for number in numbers] if pa.types.is_decimal(kind) else numbers
    array = pa.array(values, mask=random.random(200) < 0.3 * nullable).cast(kind)
    return pa.table(
        [array, pa.array(map(str, numbers))],
        pa.schema([pa.field("x", kind, nullable), ("text", pa.string())]),
    )


@given(
    st.sampled_from(TYPES),
    st.booleans(),
    st.integers(0, 99),
    writer_options,
    st.sampled_from(["standard", "minmax-range-clip", "quantile-normal", "power", "winsorize"]),
)
def test_the_dictionary_route_gives_the_bits_of_recoding(
    tmp_path_factory, kind, nullable, seed, options, variant
):
    folder, table = tmp_path_factory.mktemp("routes"), column_of(kind, nullable, seed)
    source = write(folder / "in.parquet", table, **options)
    fitted = scalers.fit(source, examples.changed(examples.step(variant), columns=["x"]))
    assert set(scalers.transform(source, folder / "quick.parquet", fitted).chunks) == {"copy", "dictionary"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(by_dictionary, "open_chunks", lambda *_: None)
        assert set(scalers.transform(source, folder / "slow.parquet", fitted).chunks) == {"copy", "recode"}
    expected = fitted.transform(table)
    for output in (folder / "quick.parquet", folder / "slow.parquet"):
        assert read(output).to_pydict() == expected.to_pydict()
        assert read(output).schema.field("x").nullable == nullable
        assert pl.read_parquet(output).equals(pl.DataFrame(expected))
        assert (
            duckdb.execute("FROM read_parquet(?)", [str(output)]).fetchall() == pl.DataFrame(expected).rows()
        )


def assert_pages_come_back(chunk, values):
    """Each header is written again with all that the plain Thrift reader saw, but statistics and order."""
    at = 0
    for page in pages.read_pages(chunk, values):
        fields, end = thrift.read_struct(chunk, at)
        number = max(fields)
        details = {
            key: value
            for key, value in thrift.get_struct(fields, number).items()
            if key <= {5: 4, 7: 2, 8: 7}[number]
        }
        if number == 5:  # a flat column has no repetition levels, whatever their encoding
            details[4] = thrift.i32(3)
        writer = pages.PageWriter(0, checksummed=False)
        writer.copy(page)
        assert writer.parts[0] == thrift.write_struct(fields | {number: thrift.struct(details)})
        assert page.body == chunk[end : page.end]
        at = page.end
    assert at == len(chunk)


@given(st.dictionaries(st.integers(20, 40), st.just(thrift.binary(b"new")), min_size=1))
def test_fields_from_a_later_format_change_nothing_and_are_kept(unknown):
    data = sample(store_schema=False)
    [[usual, *_]] = source_chunks(parse_file(data))
    fields, _ = thrift.read_struct(usual.written)
    later = fields | {3: thrift.struct(thrift.get_struct(fields, 3) | unknown)} | unknown
    [_, entry, _], _ = shapes.match_chunks(thrift.structs([fields, later, fields])[1], 0)
    odd = usual._replace(written=entry.written)
    assert entry.details() == (usual.raw_size, usual.codec, 1, None)
    splicer = Splicer((parts := []).append, None)
    splicer.add_group({}, 3, [CopiedChunk(odd, [data[odd.start : odd.start + odd.size]], odd.size, None)])
    splicer.finish({})
    assert b"".join(parts).count(b"new") == 2 * len(unknown)


@given(st.sampled_from(TYPES), writer_options)
def test_footers_and_page_headers_come_back_as_they_were(tmp_path_factory, kind, options):
    data = write(
        tmp_path_factory.mktemp("copy") / "in.parquet", column_of(kind, True, 0), **options
    ).read_bytes()
    footer, theirs, parts = parse_file(data), pq.read_metadata(pa.BufferReader(data)), []

    def ranges(spans):
        return [data[start : start + size] for start, size in spans]

    splicer = Splicer(parts.append, ranges)
    for number, group in enumerate(footer.groups):
        chunks = []
        for leaf, raw in enumerate(source_chunks(footer)[number]):
            meta, start, size = theirs.row_group(number).column(leaf), raw.start, raw.size
            assert (start, size) == (
                meta.dictionary_page_offset or meta.data_page_offset,
                meta.total_compressed_size,
            )
            body = data[start : start + size]
            assert_pages_come_back(body, meta.num_values)
            chunks.append(CopiedChunk(raw, [body], size, ranges))
        splicer.add_group(group.fields, group.rows, chunks)
    splicer.finish(footer.fields)
    assert b"".join(parts) == data


@pytest.mark.parametrize("fill", [None, 0], ids=["dictionary", "recode"])
@pytest.mark.parametrize("statistics", [True, False])
def test_filters_find_the_right_rows(fill, statistics):
    x = np.arange(1000.0)
    x[5] = np.nan
    options = {
        "write_page_index": True,
        "bloom_filter_options": {"x": {}, "id": {}},
        "row_group_size": 250,
        "write_statistics": statistics,
    }
    write(
        "in.parquet",
        {"x": x, "id": np.arange(1000)},
        sorting_columns=[pq.SortingColumn(1), pq.SortingColumn(0)],
        **options,
    )
    fitted = scalers.fit(pl.DataFrame({"x": [0, 1024]}), scalers.MinMax(fill=fill))
    scalers.transform("in.parquet", "out.parquet", fitted)
    for column, low, high, expected in [
        ("x", 700 / 1024, 700 / 1024, [700]),
        ("x", 4 / 1024, 6 / 1024, [4, 6]),
        ("x", 2, 999, []),
        ("id", 260, 261, [260, 261]),
    ]:
        equality = f"{column} = {low}" if low == high else f"{column} BETWEEN {low} AND {high}"
        assert duckdb.sql(f"SELECT id FROM 'out.parquet' WHERE {equality}").pl()["id"].to_list() == expected
        assert (
            pq.read_table("out.parquet", filters=[(column, ">=", low), (column, "<=", high)])[
                "id"
            ].to_pylist()
            == expected
        )
        assert (
            pl.scan_parquet("out.parquet")
            .filter(pl.col(column).is_between(low, high))
            .collect()["id"]
            .to_list()
            == expected
        )
    groups = [pq.read_metadata("out.parquet").row_group(number) for number in range(4)]
    assert [group.column(0).statistics.has_min_max for group in groups] == [
        fill is not None,
        True,
        True,
        True,
    ]
    assert groups[0].sorting_columns == (pq.SortingColumn(1),)
    assert duckdb.sql(
        "SELECT DISTINCT path_in_schema FROM parquet_metadata('out.parquet') WHERE bloom_filter_offset > 0"
    ).fetchall() == [("id",)]


@pytest.mark.parametrize("fill", [None, 0], ids=["dictionary", "recode"])
@pytest.mark.parametrize("codec", ["snappy", "zstd"])
def test_outputs_keep_their_codec_and_stay_small(fill, codec):
    random = np.random.default_rng(0)
    columns = {
        "noise": random.normal(size=200_000),
        "counts": random.poisson(9, 200_000),
        "ids": np.arange(200_000),
        "prices": random.lognormal(3, 1, 200_000).round(2),
    }
    source = write("in.parquet", columns, compression=codec)
    scalers.transform(source, "out.parquet", scalers.fit(source, scalers.Standard(fill=fill)))
    pl.read_parquet("out.parquet").write_parquet("polars.parquet", compression=codec)
    assert Path("out.parquet").stat().st_size <= 1.1 * max(
        source.stat().st_size, Path("polars.parquet").stat().st_size
    )
    group = pq.read_metadata("out.parquet").row_group(0)
    assert (group.column(0).compression, group.column(1).compression) == ("UNCOMPRESSED", codec.upper())


@pytest.mark.parametrize("options", [{}, {"write_page_index": True}, {"write_page_checksum": True}])
@pytest.mark.parametrize("name", ["v", "a long name " * 10])
def test_chunks_with_metadata_of_an_unusual_shape_are_recoded(name, options):
    source = write("in.parquet", {name: [[0.0, 8], None, [2, 4]], f"{name}!": [1, 2, 3]}, **options)
    scalers.transform(source, "out.parquet", scalers.fit(source, scalers.MinMax([name, f"{name}!"], fill=4)))
    assert duckdb.sql("FROM 'out.parquet'").fetchall() == [([0, 1], 0), ([2, 0], 0.5), ([1, 0], 1)]
    group = pq.read_metadata("out.parquet").row_group(0)
    assert [group.column(at).has_offset_index for at in (0, 1)] == [
        pq.read_metadata(source).row_group(0).column(0).has_offset_index
    ] * 2


def test_a_large_chunk_is_streamed(monkeypatch):
    for name in ("_STRETCH_BYTES", "_LOCAL_COPY_BYTES"):
        monkeypatch.setattr(stretches, name, 1000)
    for name in ("_SMALL_FILE_BYTES", "_PARALLEL_FILE_BYTES"):
        monkeypatch.setattr(rewrite, name, 1000)
    text = [str(number) for number in range(5000)]
    write(
        "in.parquet",
        {"text": text, "a": np.arange(5000) * 3, "more": text, "b": np.arange(5000) * 4},
        row_group_size=2000,
    )
    fitted, spans, read_ranges = scalers.fit("in.parquet", scalers.UnitLength()), [], rewrite.ParquetFile.read
    monkeypatch.setattr(
        rewrite.ParquetFile, "read", lambda self, some: spans.extend(some) or read_ranges(self, some)
    )
    scalers.transform("in.parquet", "out.parquet", fitted)
    assert max(size for start, size in spans if start == len(b"PAR1")) == 1000  # of the first chunk
    assert read("out.parquet").to_pydict() == {
        "text": text,
        "a": [0] + [0.6] * 4999,
        "more": text,
        "b": [0] + [0.8] * 4999,
    }


def test_a_chunk_larger_than_one_read_from_disk_is_read_whole(monkeypatch):
    monkeypatch.setattr(disk, "_LARGEST_READ", 1000)
    write("in.parquet", {"x": np.arange(5000.0)})
    scalers.transform("in.parquet", "out.parquet", scalers.fit(pl.DataFrame({"x": [0, 2]}), scalers.MinMax()))
    assert read("out.parquet")["x"].to_pylist() == [number / 2 for number in range(5000)]
