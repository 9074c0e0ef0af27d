"""Parts of a footer that few writers use, and the quick patterns against the plain Thrift reader."""

from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest

import scalers
from scalers.parquet import pages, thrift
from scalers.parquet.chunk import fetch, source_chunks
from scalers.parquet.footer import parse_file
from scalers.parquet.thrift import get_int, get_struct, get_structs
from tests.fuzz.footers import seeds
from tests.support.files import read, write

FITTED = scalers.fit(pl.DataFrame({"x": [0, 2]}))


def footer_of(data):
    size = int.from_bytes(data[-8:-4], "little")
    return len(data) - 8 - size, thrift.read_struct(data[-8 - size : -8])[0]


def change_footer(path, change):
    data = Path(path).read_bytes()
    start, fields = footer_of(data)
    footer = thrift.write_struct(change(fields))
    Path(path).write_bytes(data[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")


@pytest.mark.parametrize("number", [32767, -16384], ids=["as specified", "as first specified"])
def test_a_vendors_extension_is_dropped_since_it_may_hold_offsets(number):
    extension = {number: thrift.binary(b"stale offsets")}

    def extend(fields):
        [group] = get_structs(fields, 4)
        chunks = [
            each | {3: thrift.struct(get_struct(each, 3) | extension)} for each in get_structs(group, 1)
        ]
        group |= extension | {1: thrift.structs([each | extension for each in chunks])}
        return fields | extension | {4: thrift.structs([group])}

    change_footer(write("in.parquet", {"x": [0, 2], "s": ["a", "b"]}), extend)
    assert Path("in.parquet").read_bytes().count(b"stale offsets") == 6
    scalers.transform("in.parquet", "out.parquet", FITTED)
    assert b"stale offsets" not in Path("out.parquet").read_bytes()
    assert read("out.parquet").to_pydict() == {"x": [-1, 1], "s": ["a", "b"]}


@pytest.mark.parametrize("listed", [False, True], ids=["alone", "in a list"])
@pytest.mark.parametrize("uri", ["other.bin", None])
def test_a_file_column_is_refused_only_if_it_points_into_its_own_file(uri, listed):
    kind = pa.struct([("uri", pa.string()), ("offset", pa.int64()), ("size", pa.int64())])
    values = [None, {"uri": uri, "offset": 4, "size": 8}]
    column = pa.array([[], values], pa.list_(kind)) if listed else pa.array(values, kind)

    def annotate(fields):
        as_file = {10: thrift.struct({19: thrift.struct({})})}
        elements = get_structs(fields, 2)
        return fields | {2: thrift.structs([e | as_file if get_int(e, 5, 0) == 3 else e for e in elements])}

    change_footer(write("in.parquet", {"x": [0, 2], "f": column}, store_schema=False), annotate)
    if uri:
        assert scalers.transform("in.parquet", "out.parquet", FITTED).rows == 2
    else:
        with pytest.raises(scalers.DataError, match=r"in\.parquet: column 'f' points to bytes inside"):
            scalers.transform("in.parquet", "out.parquet", FITTED)


def assert_patterns_agree_with_the_plain_reader(data):
    footer = parse_file(data)
    groups = get_structs(footer_of(data)[1], 4)
    for group, chunks in zip(groups, source_chunks(footer), strict=True):
        for fields, chunk in zip(get_structs(group, 1), chunks, strict=True):
            meta = get_struct(fields, 3)
            assert thrift.read_struct(chunk.written)[0] == fields
            assert (chunk.codec, chunk.values, chunk.raw_size, chunk.size) == tuple(
                get_int(meta, number) for number in (4, 5, 6, 7)
            )
            assert (-1 if chunk.nulls is None else chunk.nulls) == get_int(get_struct(meta, 12), 3, -1)
            assert chunk.offset_index == ((get_int(fields, 4), get_int(fields, 5)) if 4 in fields else None)
            [body], at = fetch(footer, [chunk], lambda spans: [data[a : a + n] for a, n in spans]), 0
            for page in pages.read_pages(body, chunk.values):
                header, end = thrift.read_struct(body, at)
                details = get_struct(header, {0: 5, 2: 7, 3: 8}[get_int(header, 1)])
                assert (page.kind, page.raw_size, len(page.body)) == tuple(
                    get_int(header, n) for n in (1, 2, 3)
                )
                assert (page.crc or 0, page.values) == (get_int(header, 4, 0), get_int(details, 1))
                assert page.encoding == get_int(details, 4 if 8 in header else 2)
                at = end + len(page.body)
                assert page.end == at


def test_the_patterns_agree_with_the_plain_reader_on_pyarrows_files():
    for data in seeds():
        assert_patterns_agree_with_the_plain_reader(data)


def test_the_patterns_agree_with_the_plain_reader_on_public_files(public_data):
    paths = sorted((public_data / "parquet-testing").glob("*.parquet"))
    assert len(paths) > 40
    for path in paths:
        assert_patterns_agree_with_the_plain_reader(path.read_bytes())
