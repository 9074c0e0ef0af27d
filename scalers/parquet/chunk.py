"""A column chunk on its way from one file into another."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scalers.parquet import thrift
from scalers.parquet.footer import Footer, RawChunk
from scalers.parquet.format import ColumnChunk, ColumnMetaData
from scalers.parquet.pages import Buffer, read_pages
from scalers.parquet.shapes import NULL_COUNT, match_chunk
from scalers.parquet.thrift import Struct, get_int, unzigzag

# Gives the bytes of each (start, size) in a file.
ReadRanges = Callable[[Sequence[tuple[int, int]]], list[bytes]]

_LARGEST_DICTIONARY_HEADER = 100
_PAGE_OFFSETS = (
    ColumnMetaData.DATA_PAGE_OFFSET,
    ColumnMetaData.INDEX_PAGE_OFFSET,
    ColumnMetaData.DICTIONARY_PAGE_OFFSET,
)


@dataclass(slots=True)
class Chunk:
    """Its ColumnChunk, its ColumnMetaData, and its bytes.

    `pages` has the offsets to shift, by field. They count as if the chunk began at `start`. A chunk
    that was made in memory brings its `offset_index`; a copied one points to its source's.
    """

    fields: Struct
    meta: Struct
    pages: dict[int, int]
    start: int
    size: int
    raw_size: int
    data: Iterable[Buffer]
    offset_index: Struct | None = None

    @staticmethod
    def of(footer: Footer, raw: RawChunk, data: bytes | None = None) -> "Chunk":
        """A chunk of a file, with the bytes that `fetch` gave for it if they are at hand."""
        meta: Struct = {}

        def read_meta(source: bytes, at: int) -> int:
            nonlocal meta
            meta, end = thrift.read_struct(source, at)
            return end

        fields, _ = thrift.read_struct(raw[0], 0, {(ColumnChunk.META_DATA, thrift.STRUCT): read_meta})
        start, size = footer.span(raw)
        pages = {number: get_int(meta, number) for number in _PAGE_OFFSETS if number in meta}
        raw_size = get_int(meta, ColumnMetaData.UNCOMPRESSED_SIZE)
        return Chunk(fields, meta, pages, start, size if data is None else len(data), raw_size, [data or b""])


class Original(NamedTuple):
    """What a new chunk takes over from the one that it is made from."""

    codec: int
    values: int
    raw_size: int
    nulls: int | None
    has_offset_index: bool
    encodings: bytes
    page_counts: bytes | None

    @staticmethod
    def of(raw: RawChunk) -> "Original":
        found, _ = match_chunk(raw[0], 0)
        nulls = NULL_COUNT.match(found["statistics"] or b"")
        numbers = unzigzag(found["codec"]), unzigzag(found["values"]), unzigzag(found["raw_size"])
        return Original(
            *numbers,
            unzigzag(nulls[1]) if nulls else None,
            bool(found["offset_index"]),
            found["encodings"],
            found["page_counts"],
        )


def fetch(footer: Footer, chunks: Sequence[RawChunk], read: ReadRanges) -> list[bytes]:
    """The bytes of each chunk."""
    spans = [footer.span(chunk) for chunk in chunks]
    if not footer.understates_sizes:
        return read(spans)
    generous = read(
        [(start, min(size + _LARGEST_DICTIONARY_HEADER, footer.data_end - start)) for start, size in spans]
    )
    return [
        data[: max((page.end for page in read_pages(data, unzigzag(chunk[1]))), default=size)]
        for chunk, data, (_, size) in zip(chunks, generous, spans, strict=True)
    ]


def statistics(low: np.floating, high: np.floating, nulls: int | None, exact: bool) -> thrift.Field:
    """A float chunk's Statistics. With NaN there are no bounds, or Spark's filters would lose rows."""
    counted = nulls is not None and nulls >= 0
    # Fields 3 (nulls), 5 and 6 (max and min), 7 and 8 (whether those are exact), as encoded.
    encoded = b"\x36" + thrift.zigzag(nulls or 0) if counted else b""
    if low <= high:
        # The format wants a zero bound written as -0 below and +0 above.
        ends = (high.itemsize, (high or abs(high)).tobytes(), low.itemsize, (low or -abs(low)).tobytes())
        encoded += (
            (b"\x28" if counted else b"\x58")
            + b"%c%b\x18%c%b" % ends
            + (b"\x11\x11" if exact else b"\x12\x12")
        )
    return thrift.STRUCT, encoded + b"\0"
