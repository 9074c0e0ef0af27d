"""The recode route: PyArrow encodes new columns in memory, and their chunks are taken from that."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from scalers.errors import DataError, first_line
from scalers.parquet import thrift
from scalers.parquet.chunk import EncodedChunk, PageSpan, SourceChunk, extremes, source_chunks, statistics
from scalers.parquet.footer import parse_file
from scalers.parquet.format import Codec, ColumnChunk, ColumnMetaData, OffsetIndex, PageLocation
from scalers.parquet.new_column import NewColumn
from scalers.parquet.pages import CODECS, LEVELS, Buffer, compress, writable_codec
from scalers.parquet.thrift import get_int
from scalers.ragged import Array

MOST_ROWS_RECODED = 64 << 20  # PyArrow splits a longer row group

_SAMPLES, _SAMPLED_VALUES = 4, 1 << 14
_WORTH_COMPRESSING = 0.95
_SAME_IN_EVERY_BATCH = (
    ColumnMetaData.TYPE,
    ColumnMetaData.ENCODINGS,
    ColumnMetaData.PATH,
    ColumnMetaData.CODEC,
)


class ColumnValues(NamedTuple):
    """A new column's values in one row group.

    It takes its codec from the chunk `like`, and has a page index if that has one. For a column with
    no source in the file, any chunk of the row group serves.
    """

    column: NewColumn
    values: pl.Series
    like: SourceChunk


class _Prepared(NamedTuple):
    """`bounds` are the `extremes` of floats. For other types it is None, and PyArrow's statistics serve."""

    array: pa.Array
    codec: int
    bounds: Array | None = None
    nulls: int = 0


def encode(columns: Sequence[ColumnValues], checksummed: bool) -> list[EncodedChunk]:
    """One chunk for each column."""
    return _write(columns, [_prepare(column) for column in columns], checksummed)


def encode_in_batches(
    column: NewColumn, batches: Iterable[pl.Series], like: SourceChunk, checksummed: bool
) -> EncodedChunk:
    """One chunk of floats, made a batch at a time as its data is taken. Only then are its sizes known."""
    page_index: list[PageSpan] = []
    whole = EncodedChunk(
        data=(),
        size=0,
        raw_size=0,
        metadata={},
        first_data_page=0,
        page_index=page_index if like.is_indexed else None,
    )

    def pages() -> Iterator[Buffer]:
        bounds: list[Any] = []
        codec, rows, values, nulls = None, 0, 0, 0
        for batch in batches:
            new = ColumnValues(column, batch, like)
            prepared = _prepare(new)
            codec = prepared.codec if codec is None else codec
            [part] = _write([new], [prepared._replace(codec=codec)], checksummed)
            for start, size, first_row in part.page_index or ():
                page_index.append(PageSpan(whole.size + start, size, rows + first_row))
            whole.size += part.size
            whole.raw_size += part.raw_size
            whole.metadata = {number: part.metadata[number] for number in _SAME_IN_EVERY_BATCH}
            bounds.append(prepared.bounds)
            rows += len(batch)
            values += get_int(part.metadata, ColumnMetaData.NUM_VALUES)
            nulls += prepared.nulls
            yield from part.data
        whole.metadata[ColumnMetaData.NUM_VALUES] = thrift.i64(values)
        whole.metadata[ColumnMetaData.STATISTICS] = statistics(np.hstack(bounds), nulls, exact=True)

    whole.data = pages()
    return whole


def _write(
    columns: Sequence[ColumnValues], prepared: Sequence[_Prepared], checksummed: bool
) -> list[EncodedChunk]:
    rows = len(columns[0].values)
    if rows > MOST_ROWS_RECODED:
        raise DataError(
            f"a row group has over {MOST_ROWS_RECODED:,} rows, the most that can be recoded",
            "rewrite the file with smaller row groups",
        )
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
        _take_chunk(file, chunk, column, each)
        for chunk, column, each in zip(encoded, columns, prepared, strict=True)
    ]


def _prepare(new: ColumnValues) -> _Prepared:
    column, values, like = new
    array, codec = values.to_arrow(), writable_codec(like.codec)
    as_given = array.type == column.type and not column.change.is_vector
    try:
        array = array if as_given else array.cast(column.type)
    except pa.ArrowInvalid as error:
        raise DataError(
            f"column {column.change.name!r} cannot be written as {column.type}: {first_line(error)}"
        ) from None
    elements = array.flatten() if column.change.is_vector else array
    if not pa.types.is_floating(elements.type):
        return _Prepared(array, codec)
    floats = values if as_given else pl.Series(elements)
    present = (floats.drop_nulls() if elements.null_count else floats).to_numpy()
    nulls = elements.null_count + (array.null_count if column.change.is_vector else 0)
    return _Prepared(
        array, codec if _compresses(present, codec) else Codec.UNCOMPRESSED, extremes(present), nulls
    )


def _compresses(values: Array, codec: int) -> bool:
    """Several stretches are tried, in case the column is sorted or repeats only in places."""
    starts = range(0, len(values), max(len(values) // _SAMPLES + 1, _SAMPLED_VALUES))
    samples = (values[start : start + _SAMPLED_VALUES].view(np.uint8) for start in starts)
    return any(len(compress(each, codec)) < len(each) * _WORTH_COMPRESSING for each in samples)


def _take_chunk(file: memoryview, chunk: SourceChunk, new: ColumnValues, prepared: _Prepared) -> EncodedChunk:
    metadata = thrift.get_struct(thrift.read_struct(chunk.written)[0], ColumnChunk.META_DATA)
    first_data_page = get_int(metadata, ColumnMetaData.DATA_PAGE_OFFSET) - chunk.start
    metadata.pop(ColumnMetaData.DICTIONARY_PAGE_OFFSET, None)
    metadata[ColumnMetaData.PATH] = new.column.path
    if prepared.bounds is not None:
        metadata[ColumnMetaData.STATISTICS] = statistics(prepared.bounds, prepared.nulls, exact=True)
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
