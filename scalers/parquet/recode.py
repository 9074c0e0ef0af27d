"""The recode route: PyArrow encodes new columns in memory, and their chunks are taken from that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from scalers.errors import DataError
from scalers.parquet import thrift
from scalers.parquet.chunk import EncodedChunk, PageSpan, SourceChunk, source_chunks, statistics
from scalers.parquet.footer import parse_file
from scalers.parquet.format import Codec, ColumnChunk, ColumnMetaData, OffsetIndex, PageLocation
from scalers.parquet.new_column import NewColumn
from scalers.parquet.pages import CODECS, LEVELS, compress, writable_codec
from scalers.parquet.thrift import Field, get_int
from scalers.stats.ragged import Array

MOST_ROWS_RECODED = 64 << 20  # PyArrow splits a longer row group

_SAMPLED_VALUES = 1 << 14
_WORTH_COMPRESSING = 0.95


class ColumnValues(NamedTuple):
    """A new column's values in one row group.

    It takes its codec from the chunk `like`, and has a page index if that has one. For a column with
    no source in the file, any chunk of the row group serves.
    """

    column: NewColumn
    values: pl.Series
    like: SourceChunk


class _Prepared(NamedTuple):
    """`bounds` is None where PyArrow's own statistics serve, which is for all but floats."""

    array: pa.Array
    codec: int
    bounds: Field | None


def encode(columns: Sequence[ColumnValues], checksummed: bool) -> list[EncodedChunk]:
    """One chunk for each column."""
    rows = len(columns[0].values)
    if rows > MOST_ROWS_RECODED:
        raise DataError(
            f"a row group has over {MOST_ROWS_RECODED:,} rows, the most that can be recoded",
            "rewrite the file with smaller row groups",
        )
    prepared = [_prepare(column) for column in columns]
    # PyArrow looks settings up by dotted path, so columns go by number and get their names later.
    fields, by_path = [], {}
    for number, ((column, _, _), each) in enumerate(zip(columns, prepared, strict=True)):
        fields.append(pa.field(str(number), column.type, column.change.optional))
        by_path[f"{number}.list.element" if column.change.is_vector else str(number)] = each
    not_floats = [path for path, each in by_path.items() if each.bounds is None]
    sink = pa.BufferOutputStream()
    pq.write_table(
        pa.Table.from_arrays([each.array for each in prepared], schema=pa.schema(fields)),
        sink,
        row_group_size=max(rows, 1),
        compression={
            path: CODECS.get(each.codec, "none").removesuffix("_raw") for path, each in by_path.items()
        },
        compression_level={
            path: LEVELS[each.codec] for path, each in by_path.items() if each.codec in LEVELS
        },
        use_dictionary=not_floats,
        write_statistics=not_floats,
        store_schema=False,
        data_page_version="1.0",  # readers distrust version 2 from the old writers named in `created_by`
        write_page_checksum=checksummed,
        write_page_index=any(column.like.is_indexed for column in columns),
    )
    file = memoryview(sink.getvalue()).cast("B")
    [encoded] = source_chunks(parse_file(file))
    return [
        _take_chunk(file, chunk, column, each.bounds)
        for chunk, column, each in zip(encoded, columns, prepared, strict=True)
    ]


def _prepare(new: ColumnValues) -> _Prepared:
    column, values, like = new
    array = values.to_arrow().cast(column.type)
    codec = writable_codec(like.codec)
    elements = array.flatten() if column.change.is_vector else array
    if not pa.types.is_floating(elements.type):
        return _Prepared(array, codec, None)
    present = pl.Series(elements).drop_nulls().to_numpy()
    nulls = elements.null_count + (array.null_count if column.change.is_vector else 0)
    bounds = statistics(present, nulls, exact=True)
    return _Prepared(array, codec if _compresses(present, codec) else Codec.UNCOMPRESSED, bounds)


def _compresses(values: Array, codec: int) -> bool:
    """Several stretches are tried, in case the column is sorted or repeats only in places."""
    count = min(4, -(-len(values) // _SAMPLED_VALUES))
    starts = np.linspace(0, max(len(values) - _SAMPLED_VALUES, 0), count).astype(int)
    samples = [values[start : start + _SAMPLED_VALUES].view(np.uint8) for start in starts]
    return any(len(compress(each, codec)) < len(each) * _WORTH_COMPRESSING for each in samples)


def _take_chunk(
    file: memoryview, chunk: SourceChunk, new: ColumnValues, bounds: Field | None
) -> EncodedChunk:
    metadata = thrift.get_struct(thrift.read_struct(chunk.written)[0], ColumnChunk.META_DATA)
    first_data_page = get_int(metadata, ColumnMetaData.DATA_PAGE_OFFSET) - chunk.start
    metadata.pop(ColumnMetaData.DICTIONARY_PAGE_OFFSET, None)
    metadata[ColumnMetaData.PATH] = new.column.path
    if bounds:
        metadata[ColumnMetaData.STATISTICS] = bounds
    return EncodedChunk(
        data=[file[chunk.start : chunk.start + chunk.size]],
        size=chunk.size,
        raw_size=chunk.raw_size,
        metadata=metadata,
        first_data_page=max(first_data_page, 0),
        page_index=_page_index(file, chunk) if new.like.is_indexed else None,
    )


def _page_index(file: memoryview, chunk: SourceChunk) -> list[PageSpan] | None:
    if not chunk.offset_index:
        return None
    start, size = chunk.offset_index
    index, _ = thrift.read_struct(bytes(file[start : start + size]))
    return [
        PageSpan(
            get_int(page, PageLocation.OFFSET) - chunk.start,
            get_int(page, PageLocation.SIZE),
            get_int(page, PageLocation.FIRST_ROW),
        )
        for page in thrift.get_structs(index, OffsetIndex.PAGE_LOCATIONS)
    ]
