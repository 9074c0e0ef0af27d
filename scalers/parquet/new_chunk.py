"""Chunks of numbers that are written here, page by page, and not by a library."""

from collections import Counter
from functools import lru_cache

import numpy as np

from scalers.parquet import thrift
from scalers.parquet.chunk import EncodedChunk, PageSpan, statistics
from scalers.parquet.format import ColumnMetaData, Encoding, PageEncodingStats, PageType, SchemaElement
from scalers.parquet.new_column import NewColumn
from scalers.parquet.pages import PageWriter, with_levels, with_size
from scalers.parquet.shapes import Page
from scalers.parquet.thrift import Field, i32
from scalers.ragged import Array

_ROWS_IN_PAGE = 1 << 17


def stored_form(values: Array, column: NewColumn) -> Array:
    """Numbers as the column's pages hold them: in 4 bytes or 8."""
    values = np.ascontiguousarray(values, column.number_type)
    return values if values.itemsize >= 4 else values.astype(np.int32)


def chunk_of_numbers(
    writer: PageWriter, column: NewColumn, values: Array, *, nulls: int | None, exact: bool, indexed: bool
) -> EncodedChunk:
    """The chunk that these pages make. `values` has every value in them, for its statistics."""
    data_pages, start, rows = [], 0, 0
    for kind, _, count, end in writer.pages:
        if kind != PageType.DICTIONARY:
            data_pages.append(PageSpan(start, end - start, rows))
            rows += count
        start = end
    encodings, page_counts = _encodings(tuple([page[:2] for page in writer.pages]))
    metadata = {
        ColumnMetaData.TYPE: column.elements[0][SchemaElement.TYPE],
        ColumnMetaData.ENCODINGS: encodings,
        ColumnMetaData.PATH: column.path,
        ColumnMetaData.CODEC: i32(writer.codec),
        ColumnMetaData.NUM_VALUES: thrift.i64(rows),
        ColumnMetaData.STATISTICS: statistics(values, nulls, exact),
        ColumnMetaData.ENCODING_STATS: page_counts,
    }
    return EncodedChunk(
        data=writer.parts,
        size=writer.size,
        raw_size=writer.raw_size,
        metadata=metadata,
        first_data_page=data_pages[0].start,
        page_index=data_pages if indexed else None,
    )


@lru_cache(maxsize=256)
def _encodings(pages: tuple[tuple[int, int], ...]) -> tuple[Field, Field]:
    """The encodings of pages of these kinds and encodings, and how many there are of each.

    From these a reader learns whether the dictionary has every value, and may then filter by it.
    """
    used = sorted({Encoding.RLE, *(encoding for _, encoding in pages)})
    counts = [
        {
            PageEncodingStats.PAGE_TYPE: i32(kind),
            PageEncodingStats.ENCODING: i32(encoding),
            PageEncodingStats.COUNT: i32(count),
        }
        for (kind, encoding), count in Counter(pages).items()
    ]
    return thrift.listing(thrift.I32, [thrift.zigzag(encoding) for encoding in used]), thrift.structs(counts)


def pack_chunk(
    values: Array,
    present: Array | None,
    indices: Array,
    column: NewColumn,
    *,
    codec: int,
    checksummed: bool,
    indexed: bool,
) -> EncodedChunk:
    """A dictionary-encoded chunk with `values[i]` for each index i, or null where not `present[i]`."""
    dictionary, codes = _shortest_dictionary(values)
    width = _packable_width(len(dictionary))
    writer, nulls = PageWriter(codec, checksummed), 0
    writer.add(Page(PageType.DICTIONARY, len(dictionary), Encoding.PLAIN), b"", dictionary.view(np.uint8))
    for start in range(0, len(indices), _ROWS_IN_PAGE):
        some = indices[start : start + _ROWS_IN_PAGE]
        page = Page(PageType.DATA, len(some), Encoding.RLE_DICTIONARY)
        if present is None:
            _, levels = with_levels(page)
        else:
            has_value = present.take(some)
            levels, some = with_size(_bit_packed_run(has_value, 1)), some[has_value]
            nulls += page.values - len(some)
        payload = bytes([width]) + _bit_packed_run(some if codes is None else codes.take(some), width)
        writer.add(page, levels if column.change.optional else b"", payload)
    if nulls and not column.change.optional:
        raise ValueError(f"the required column {column.change.name!r} was given nulls")
    return chunk_of_numbers(writer, column, values, nulls=nulls, exact=False, indexed=indexed)


def _shortest_dictionary(values: Array) -> tuple[Array, Array | None]:
    """The values themselves; or the range of integers that holds them, and each one's place in it."""
    if not len(values):
        return np.zeros(1, values.dtype), None  # some readers refuse an empty dictionary
    if values.dtype.kind == "f" or (span := int(values.max()) - int(values.min())) >= len(values) - 1:
        return values, None
    low = values.min()
    return low + np.arange(span + 1, dtype=values.dtype), (values - low).astype(np.min_scalar_type(span))


def _packable_width(entries: int) -> int:
    """Bits for an index: enough, and such that the indices in 64 bits of lanes pack into whole bytes."""
    width = max((entries - 1).bit_length(), 1)
    step = _lane(width) // 8
    return -(-width // step) * step


def _lane(width: int) -> int:
    return 8 if width <= 8 else 16 if width <= 16 else 32


def _bit_packed_run(numbers: Array, width: int) -> bytes:
    """Numbers as one bit-packed run of Parquet's hybrid encoding, which comes in groups of eight."""
    groups, lane = -(-len(numbers) // 8), _lane(width)
    if not groups:
        return b""
    padded = np.zeros(groups * 8, f"<u{lane // 8}")
    padded[: len(numbers)] = numbers
    words = padded.view("<u8")
    # Each round closes the gap between neighbouring lanes, which then form one lane of twice the width.
    while lane < 64:
        lower_lanes = np.uint64(sum(((1 << lane) - 1) << at for at in range(0, 64, 2 * lane)))
        words = (words & lower_lanes) | ((words & ~lower_lanes) >> np.uint64(lane - width))
        lane, width = 2 * lane, 2 * width
    used_bytes = np.ndarray(len(words), f"V{width // 8}", words, strides=(8,))
    return thrift.varint(groups << 1 | 1) + used_bytes.copy().tobytes()
