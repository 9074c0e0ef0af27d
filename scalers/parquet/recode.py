"""The recode route: PyArrow encodes new columns in memory, and their chunks are taken from that."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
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
    """A new column's values in some row groups.

    Its chunks take their codec from the first of those that they are `like`, and each has a page index if
    its own has. For a column with no source in the file, any chunk of the row group serves.
    """

    column: NewColumn
    values: pl.Series
    like: Sequence[SourceChunk]


def encode(
    columns: Sequence[ColumnValues], rows: Sequence[int], checksummed: bool
) -> list[list[EncodedChunk]]:
    """For each row group, of these numbers of rows, a chunk of each column."""
    arrays = [_as_array(each) for each in columns]
    codecs = [_codec(array, each.like[0]) for array, each in zip(arrays, columns, strict=True)]
    return _write(columns, arrays, codecs, rows, checksummed)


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
            new = ColumnValues(column, batch, [like])
            array = _as_array(new)
            codec = _codec(array, like) if codec is None else codec
            [[part]] = _write([new], [array], [codec], [len(batch)], checksummed)
            for start, size, first_row in part.page_index or ():
                page_index.append(PageSpan(whole.size + start, size, rows + first_row))
            whole.size += part.size
            whole.raw_size += part.raw_size
            whole.metadata = {number: part.metadata[number] for number in _SAME_IN_EVERY_BATCH}
            floats, own_nulls = _floats(array)
            bounds.append(extremes(floats))
            rows += len(batch)
            values += get_int(part.metadata, ColumnMetaData.NUM_VALUES)
            nulls += own_nulls
            yield from part.data
        whole.metadata[ColumnMetaData.NUM_VALUES] = thrift.i64(values)
        whole.metadata[ColumnMetaData.STATISTICS] = statistics(np.hstack(bounds), nulls, exact=True)

    whole.data = pages()
    return whole


def _write(
    columns: Sequence[ColumnValues],
    arrays: Sequence[pa.Array],
    codecs: Sequence[int],
    rows: Sequence[int],
    checksummed: bool,
) -> list[list[EncodedChunk]]:
    if max(rows) > MOST_ROWS_RECODED:
        raise DataError(
            f"a row group has over {MOST_ROWS_RECODED:,} rows, the most that can be recoded",
            "rewrite the file with smaller row groups",
        )
    # PyArrow looks settings up by dotted path, so columns go by number and get their names later.
    fields, paths = [], []
    for number, (column, _, _) in enumerate(columns):
        fields.append(pa.field(str(number), column.type, column.change.optional))
        paths.append(f"{number}.list.element" if column.change.is_vector else str(number))
    codec_of = dict(zip(paths, codecs, strict=True))
    not_floats = [path for path, array in zip(paths, arrays, strict=True) if not _holds_floats(array)]
    table, sink = pa.Table.from_arrays(arrays, schema=pa.schema(fields)), pa.BufferOutputStream()
    groups = [table.slice(stop - size, size) for stop, size in zip(accumulate(rows), rows, strict=True)]
    with pq.ParquetWriter(
        sink,
        table.schema,
        compression={
            path: CODECS.get(codec, "none").removesuffix("_raw") for path, codec in codec_of.items()
        },
        compression_level={path: LEVELS[codec] for path, codec in codec_of.items() if codec in LEVELS},
        use_dictionary=not_floats,
        write_statistics=not_floats,
        store_schema=False,
        data_page_version="1.0",  # readers distrust version 2 from the old writers named in `created_by`
        write_page_checksum=checksummed,
        write_page_index=any(chunk.is_indexed for column in columns for chunk in column.like),
    ) as writer:
        for group in groups:
            writer.write_table(group, row_group_size=max(len(group), 1))
    file, made = memoryview(sink.getvalue()).cast("B"), []
    for at, (chunks, stop) in enumerate(zip(source_chunks(parse_file(file)), accumulate(rows), strict=True)):
        made.append(
            [
                _take_chunk(file, chunk, new.column, array[stop - rows[at] : stop], new.like[at].is_indexed)
                for chunk, new, array in zip(chunks, columns, arrays, strict=True)
            ]
        )
    return made


def _as_array(new: ColumnValues) -> pa.Array:
    array, column = new.values.to_arrow(), new.column
    try:
        return array if array.type == column.type and not column.change.is_vector else array.cast(column.type)
    except pa.ArrowInvalid as error:
        raise DataError(
            f"column {column.change.name!r} cannot be written as {column.type}: {first_line(error)}"
        ) from None


def _holds_floats(array: pa.Array) -> bool:
    return bool(
        pa.types.is_floating(array.type.value_type if pa.types.is_large_list(array.type) else array.type)
    )


def _floats(array: pa.Array) -> tuple[Array, int]:
    """The floats of a column or of its vectors, and how many nulls stand among them."""
    elements = pl.Series(array.flatten() if pa.types.is_large_list(array.type) else array)
    nulls = elements.null_count() + (array.null_count if pa.types.is_large_list(array.type) else 0)
    return (elements.drop_nulls() if elements.has_nulls() else elements).to_numpy(), nulls


def _codec(array: pa.Array, like: SourceChunk) -> int:
    """Floats that do not compress are left so. Several stretches are tried, in case they differ."""
    codec = writable_codec(like.codec)
    if not _holds_floats(array):
        return codec
    starts = range(0, len(array), max(len(array) // _SAMPLES + 1, _SAMPLED_VALUES))
    samples = (_floats(array[at : at + _SAMPLED_VALUES])[0][:_SAMPLED_VALUES].view(np.uint8) for at in starts)
    compresses = any(len(compress(each, codec)) < len(each) * _WORTH_COMPRESSING for each in samples)
    return codec if compresses else Codec.UNCOMPRESSED


def _take_chunk(
    file: memoryview, chunk: SourceChunk, column: NewColumn, values: pa.Array, indexed: bool
) -> EncodedChunk:
    metadata = thrift.get_struct(thrift.read_struct(chunk.written)[0], ColumnChunk.META_DATA)
    first_data_page = get_int(metadata, ColumnMetaData.DATA_PAGE_OFFSET) - chunk.start
    metadata.pop(ColumnMetaData.DICTIONARY_PAGE_OFFSET, None)
    metadata[ColumnMetaData.PATH] = column.path
    if _holds_floats(values):  # for other types PyArrow's statistics serve
        metadata[ColumnMetaData.STATISTICS] = statistics(*_floats(values), exact=True)
    return EncodedChunk(
        data=[file[chunk.start : chunk.start + chunk.size]],
        size=chunk.size,
        raw_size=chunk.raw_size,
        metadata=metadata,
        first_data_page=max(first_data_page, 0),
        page_index=_page_index(file, chunk) if indexed else None,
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
