"""The dictionary route: work on the values that a chunk stores, without making one for each row.

A chunk is a dictionary page, then pages of indices into it. A writer whose dictionary grows too large
goes on with plain pages, and some write nothing else. The chunk's *entries* are the values of its
dictionary, then those of its plain pages. Given a result for each entry, the new chunk takes the
indices and the null levels over as bytes, or else has new ones packed.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from scalers.parquet import decode, plain, recode, thrift
from scalers.parquet.chunk import EncodedChunk, SourceChunk
from scalers.parquet.excerpt import file_of_pages
from scalers.parquet.format import Codec, Encoding, PageType, SchemaElement, Type
from scalers.parquet.new_chunk import chunk_of_numbers, pack_chunk, stored_form
from scalers.parquet.new_column import NewColumn
from scalers.parquet.pages import CODECS, PageWriter, read_pages, unpack, with_levels
from scalers.parquet.plain import NumberLayout, PlainValues
from scalers.parquet.schema import Column
from scalers.parquet.shapes import Page
from scalers.parquet.thrift import Damaged
from scalers.ragged import Array

_INDICES = (Encoding.PLAIN_DICTIONARY, Encoding.RLE_DICTIONARY)
# Output this close to the source's size is not worth the time that compressing takes.
_NEAR_ENOUGH = 1.05
_COMPRESSING_COST = 8  # a byte of values takes as long to compress as this many of indices to decompress
# With more entries than both of these, a new dictionary and indices would be larger than plain pages.
_MOST_ENTRIES_PER_ROW, _SHORT_DICTIONARY = 0.25, 1000


def open_chunk(
    source: SourceChunk, data: bytes, column: Column, layout: NumberLayout | None = None
) -> "DictionaryChunk | None":
    """None for a chunk that only a library can decode, such as one with delta-encoded pages.

    With a `layout` the entries are an array, which is quicker to make than a series.
    """
    if (pages := _usable_pages(source, data, column)) is None:
        return None
    with_values = [page for page in pages if page.holds_values]
    if layout:
        return DictionaryChunk(
            source, column, pages, plain.read_numbers(with_values, source.codec, column, layout)
        )
    return DictionaryChunk(source, column, pages, plain.read_series(with_values, source.codec, column))


def decode_together(
    sources: Sequence[SourceChunk], data: Sequence[bytes], column: Column
) -> tuple[pl.Series, Array] | None:
    """The entries of several chunks end to end, and each row's entry, or `len(entries)` for null.

    It takes two calls of PyArrow, however many chunks there are. None as for `open_chunk`.
    """
    found = [_usable_pages(source, own, column) for source, own in zip(sources, data, strict=True)]
    paged = [pages for pages in found if pages is not None]
    if len(paged) < len(found) or len({source.codec for source in sources}) > 1:
        return None
    with_values = [page for pages in paged for page in pages if page.holds_values]
    entries, levels, counts = plain.read_series(with_values, sources[0].codec, column)
    writers, first_page, first_entry = [], 0, 0
    for source, pages in zip(sources, paged, strict=True):
        own = slice(first_page, first_page + sum([page.holds_values for page in pages]))
        numbers = np.arange(first_entry, first_entry + sum(counts[own]), dtype=np.int32)
        chunk = DictionaryChunk(source, column, pages, PlainValues(numbers, levels[own], counts[own]))
        writers.append(chunk.numbered(numbers))
        first_page, first_entry = own.stop, first_entry + len(numbers)
    return pl.Series(entries), _decode_numbered(
        writers, column, sum([source.values for source in sources]), len(entries)
    )


def _decode_numbered(chunks: Sequence[PageWriter], column: Column, rows: int, null: int) -> Array:
    element = {
        SchemaElement.TYPE: thrift.i32(Type.INT32),
        SchemaElement.REPETITION: column.elements[0].get(SchemaElement.REPETITION, thrift.i32(0)),
        SchemaElement.NAME: thrift.binary(b"index"),
    }
    [decoded] = decode.arrays_by_arrow(file_of_pages(chunks, element), rows)
    indices = pl.Series(decoded)
    return (indices.fill_null(null) if decoded.null_count else indices).to_numpy()


def _usable_pages(source: SourceChunk, data: bytes, column: Column) -> list[Page] | None:
    if not column.flat or column.type in ("null", "boolean") or not source.values:
        return None
    if source.codec != Codec.UNCOMPRESSED and source.codec not in CODECS:
        return None
    pages = read_pages(data, source.values)
    raw_size = 0
    for page in pages:
        raw_size += page.raw_size
        if page.kind == PageType.DICTIONARY:
            if page is not pages[0]:
                raise Damaged("a dictionary page is not the first of its column chunk")
            continue
        is_known = page.holds_values or (page.encoding in _INDICES and pages[0].kind == PageType.DICTIONARY)
        if not is_known or page.repetition_bytes or (column.optional and page.level_encoding != Encoding.RLE):
            return None
    if raw_size > 2 * source.raw_size + len(data):
        raise Damaged("pages are larger than their column chunk")
    return pages


class DictionaryChunk:
    """`entries` holds no null. It may repeat a value, or hold one that no row has."""

    def __init__(self, source: SourceChunk, column: Column, pages: list[Page], values: PlainValues) -> None:
        self.source, self._column, self._pages = source, column, pages
        self.entries, self._levels, self._counts = values
        self._has_dictionary = pages[0].kind == PageType.DICTIONARY
        self._is_checksummed = pages[0].crc is not None

    @cached_property
    def indices(self) -> Array:
        """Each row's entry, or `len(entries)` for null."""
        count = len(self.entries)
        numbered = self.numbered(np.arange(count, dtype=np.int32))
        return _decode_numbered([numbered], self._column, self.source.values, count)

    def numbered(self, numbers: Array) -> PageWriter:
        """A copy of the chunk with these int32 as its entries, from which PyArrow can decode the indices."""
        # With few entries it is quicker to compress them than to take each page of indices apart.
        copies = len(numbers) <= _SHORT_DICTIONARY
        writer = PageWriter(
            self.source.codec if copies else Codec.UNCOMPRESSED, copies and self._is_checksummed
        )
        self._write_pages(writer, numbers, add_levels=False)
        return writer

    @cached_property
    def row_counts(self) -> Array:
        """How many rows have each entry, then how many are null."""
        return np.bincount(self.indices, minlength=len(self.entries) + 1)

    @cached_property
    def has_nulls(self) -> bool:
        """From the pages, since a wrong count in the chunk's statistics would leave nulls unfilled."""
        if not self._column.optional:
            return False
        if all(page.kind != PageType.DATA for page in self._pages):
            return any(page.nulls for page in self._pages)
        return bool(self.indices.max() == len(self.entries))

    def map(self, results: Array | pl.Series, column: NewColumn) -> EncodedChunk:
        """The chunk of a column of numbers that has `results[i]` in each row whose entry is i.

        One more result, at the end, is for the rows that are null. Without it they stay null.
        """
        count, present = len(self.entries), None
        if len(results) > count and (_ends_in_null(results) or not self.has_nulls):
            results = results[:count]
        if isinstance(results, pl.Series):
            if results.has_nulls():
                present = results.is_not_null().to_numpy()
                results = results.fill_null(strategy="min").fill_null(0)
            results = results.to_numpy()
        values = stored_form(results, column)
        keeps_nulls = len(values) == count and present is None
        is_few = self._wastes_bits(values)
        if keeps_nulls and not is_few and (column.change.optional or not self._column.optional):
            return self._carry_over(values, column)
        if len(values) == count and self.has_nulls:
            present = np.append(np.ones(count, bool) if present is None else present, False)
        if count > self.source.values * _MOST_ENTRIES_PER_ROW and count > _SHORT_DICTIONARY and not is_few:
            rows = pl.Series(results.take(self.indices, mode="clip"))
            rows = rows if present is None else rows.set(pl.Series(~present.take(self.indices)), None)
            return recode.encode([recode.ColumnValues(column, rows, self.source)], self._is_checksummed)[0]
        return pack_chunk(
            values, present, self.indices, column, like=self.source, checksummed=self._is_checksummed
        )

    def _wastes_bits(self, values: Array) -> bool:
        """Whether the results are so few that indices of under half the width would do, as for flags."""
        if values.dtype.kind == "f" or not len(values):
            return False
        span = int(values.max()) - int(values.min())
        return 2 * max(span.bit_length(), 1) < (len(values) - 1).bit_length()

    def _carry_over(self, values: Array, column: NewColumn) -> EncodedChunk:
        source = self.source
        in_indices = sum([page.raw_size for page in self._pages if not page.holds_values])
        is_small_enough = values.nbytes + in_indices <= source.size * _NEAR_ENOUGH
        is_quicker = in_indices < values.nbytes * _COMPRESSING_COST
        codec = Codec.UNCOMPRESSED if is_small_enough and is_quicker else source.codec
        writer = PageWriter(codec, self._is_checksummed)
        self._write_pages(writer, values, add_levels=column.change.optional and not self._column.optional)
        # A dictionary may hold values that no row uses, so its bounds are safe but not sure to be met.
        return chunk_of_numbers(
            writer,
            column,
            values,
            nulls=source.nulls if self._column.optional else 0,
            exact=not self._has_dictionary,
            indexed=source.is_indexed,
        )

    def _write_pages(self, writer: PageWriter, values: Array, add_levels: bool) -> None:
        """Write the pages with these values in the place of the entries, as optional if `add_levels`."""
        payloads, at = memoryview(values.view(np.uint8).data), 0
        plain_pages = zip(self._levels, self._counts, strict=True)
        can_copy = writer.codec == self.source.codec and not add_levels
        for page in self._pages:
            if page.holds_values:
                levels, count = next(plain_pages)
                payload = payloads[at : at + count * values.itemsize]
                at += len(payload)
            elif can_copy and (writer.checksummed or page.crc is None):
                writer.copy(page)
                continue
            else:
                levels, payload = unpack(page, self.source.codec, optional=False)
            if add_levels and page.kind != PageType.DICTIONARY:
                page, levels = with_levels(page)
            writer.add(page, levels, payload)


def _ends_in_null(results: Array | pl.Series) -> bool:
    return isinstance(results, pl.Series) and results[-1] is None
