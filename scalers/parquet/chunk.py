"""A column chunk on its way from one file into another."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from scalers.parquet import thrift
from scalers.parquet.footer import Footer, RawChunk
from scalers.parquet.format import ColumnChunk, ColumnMetaData, Statistics
from scalers.parquet.pages import Buffer, read_pages
from scalers.parquet.thrift import Struct, get_int

# Gives the bytes of each (start, size) in a file.
ReadRanges = Callable[[Sequence[tuple[int, int]]], list[bytes]]

_LARGEST_DICTIONARY_HEADER = 100


@dataclass
class Chunk:
    """Its ColumnChunk, its ColumnMetaData, and its bytes. Offsets count as if it began at `start`.

    A chunk that was made in memory brings its `offset_index`; a copied one points to its source's.
    """

    fields: Struct
    meta: Struct
    start: int
    size: int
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
        return (
            Chunk(fields, meta, start, size, ())
            if data is None
            else Chunk(fields, meta, start, len(data), [data])
        )

    @property
    def codec(self) -> int:
        return get_int(self.meta, ColumnMetaData.CODEC)

    @property
    def has_offset_index(self) -> bool:
        return get_int(self.fields, ColumnChunk.OFFSET_INDEX_OFFSET, 0) > 0


def fetch(footer: Footer, chunks: Sequence[RawChunk], read: ReadRanges) -> list[bytes]:
    """The bytes of each chunk."""
    spans = [footer.span(chunk) for chunk in chunks]
    if not footer.understates_sizes:
        return read(spans)
    generous = read(
        [(start, min(size + _LARGEST_DICTIONARY_HEADER, footer.data_end - start)) for start, size in spans]
    )
    return [
        data[: max((page.end for page in read_pages(data, thrift.unzigzag(chunk[1]))), default=size)]
        for chunk, data, (_, size) in zip(chunks, generous, spans, strict=True)
    ]


def statistics(low: np.floating, high: np.floating, nulls: int | None, exact: bool) -> thrift.Field:
    """A float chunk's Statistics. With NaN there are no bounds, or Spark's filters would lose rows."""
    fields: Struct = {} if nulls is None else {Statistics.NULL_COUNT: thrift.i64(nulls)}
    if low <= high:
        # The format wants a zero bound written as -0 below and +0 above.
        fields[Statistics.MIN_VALUE] = thrift.binary((low if low else -abs(low)).tobytes())
        fields[Statistics.MAX_VALUE] = thrift.binary((high if high else abs(high)).tobytes())
        fields[Statistics.IS_MIN_EXACT] = fields[Statistics.IS_MAX_EXACT] = (
            thrift.TRUE if exact else thrift.FALSE,
            b"",
        )
    return thrift.struct(fields)
