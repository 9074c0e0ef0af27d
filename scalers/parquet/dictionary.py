"""The dictionary route: work on the values that chunks store, without making one for each row.

A chunk is a dictionary page, then pages of indices into it. A writer whose dictionary grows too large
goes on with plain pages, and some write nothing else. The chunk's *entries* are the values of its
dictionary, then those of its plain pages.
"""

from collections.abc import Sequence
from functools import cached_property

import msgspec
import numpy as np
import polars as pl

from scalers.parquet import decode, plain, thrift
from scalers.parquet.chunk import SourceChunk
from scalers.parquet.excerpt import file_of_pages
from scalers.parquet.format import Codec, Encoding, PageType, SchemaElement, Type
from scalers.parquet.pages import CODECS, PageWriter, read_pages, unpack, with_levels
from scalers.parquet.plain import NumberLayout
from scalers.parquet.schema import Column
from scalers.parquet.shapes import Page
from scalers.parquet.thrift import Damaged
from scalers.ragged import Array

SHORT_DICTIONARY = 1000

_INDICES = (Encoding.PLAIN_DICTIONARY, Encoding.RLE_DICTIONARY)


class PagedChunk(msgspec.Struct, gc=False):
    """One of some chunks. `entries` and `rows` are its share of all theirs.

    `levels` and `counts` have the null levels and the number of entries of each page that holds values.
    """

    source: SourceChunk
    pages: list[Page]
    levels: list[bytes]
    counts: list[int]
    entries: slice
    rows: slice

    @property
    def is_checksummed(self) -> bool:
        return self.pages[0].crc is not None

    def with_entries(self, values: Array, codec: int, *, checksummed: bool, add_levels: bool) -> PageWriter:
        """Its pages with these numbers in the place of its entries, and as optional if `add_levels`."""
        writer, payloads, at = PageWriter(codec, checksummed), memoryview(values.view(np.uint8).data), 0
        plain_pages = zip(self.levels, self.counts, strict=True)
        can_copy = codec == self.source.codec and not add_levels
        for page in self.pages:
            if page.holds_values:
                levels, count = next(plain_pages)
                payload = payloads[at : at + count * values.itemsize]
                at += len(payload)
            elif can_copy and (checksummed or page.crc is None):
                writer.copy(page)
                continue
            else:
                levels, payload = unpack(page, self.source.codec, optional=False)
            if add_levels and page.kind != PageType.DICTIONARY:
                page, levels = with_levels(page)
            writer.add(page, levels, payload)
        return writer


class DictionaryChunks:
    """Chunks of one column, whose entries lie end to end, so that a call to a library serves them all.

    `entries` holds no null. It may repeat a value, or hold one that no row has.
    """

    def __init__(self, column: Column, chunks: list[PagedChunk], entries: Array | pl.Series) -> None:
        self.column, self.chunks, self.entries = column, chunks, entries

    @property
    def may_have_nulls(self) -> bool:
        """By the chunks' statistics, which may be wrong."""
        return self.column.optional and any(chunk.source.nulls != 0 for chunk in self.chunks)

    @cached_property
    def indices(self) -> Array:
        """Each row's entry, or `len(entries)` for null. They are decoded from chunks of entry numbers."""
        element = {
            SchemaElement.TYPE: thrift.i32(Type.INT32),
            SchemaElement.REPETITION: self.column.elements[0].get(SchemaElement.REPETITION, thrift.i32(0)),
            SchemaElement.NAME: thrift.binary(b"index"),
        }
        file = file_of_pages(list(map(_numbered, self.chunks)), element)
        indices = pl.Series(decode.arrays_by_arrow(file, self.chunks[-1].rows.stop)[0])
        if indices.has_nulls():  # `fill_null` would wait for Polars' threads
            indices = indices.set(indices.is_null(), len(self.entries))
        return indices.to_numpy()

    @cached_property
    def row_counts(self) -> Array:
        """How many rows have each entry, then how many are null."""
        return np.bincount(self.indices, minlength=len(self.entries) + 1)


def open_chunks(
    sources: Sequence[SourceChunk], data: Sequence[bytes], column: Column, layout: NumberLayout | None = None
) -> DictionaryChunks | None:
    """None unless they share a codec, or if only a library can decode one, as with delta-encoded pages.

    With a `layout` the entries are an array, which is quicker to make than a series.
    """
    codec, paged = sources[0].codec, []
    for source, own in zip(sources, data, strict=True):
        if source.codec != codec or (pages := _usable_pages(source, own, column)) is None:
            return None
        paged.append((source, pages, [page for page in pages if page.holds_values]))
    all_pages = [page for _, _, with_values in paged for page in with_values]
    entries, levels, counts = (
        plain.read_numbers(all_pages, codec, column, layout)
        if layout
        else plain.read_series(all_pages, codec, column)
    )
    chunks, own_pages, own_entries, own_rows = [], slice(0), slice(0), slice(0)
    for source, pages, with_values in paged:
        own_pages = _next(own_pages, len(with_values))
        own_entries, own_rows = _next(own_entries, sum(counts[own_pages])), _next(own_rows, source.values)
        chunks.append(PagedChunk(source, pages, levels[own_pages], counts[own_pages], own_entries, own_rows))
    return DictionaryChunks(column, chunks, entries)


def _next(previous: slice, size: int) -> slice:
    return slice(previous.stop, previous.stop + size)


def _numbered(chunk: PagedChunk) -> PageWriter:
    """The chunk with each entry's number in its place."""
    numbers = np.arange(chunk.entries.start, chunk.entries.stop, dtype=np.int32)
    # With few entries it is quicker to compress them than to take each page of indices apart.
    copies = len(numbers) <= SHORT_DICTIONARY
    codec = chunk.source.codec if copies else Codec.UNCOMPRESSED
    return chunk.with_entries(numbers, codec, checksummed=copies and chunk.is_checksummed, add_levels=False)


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
