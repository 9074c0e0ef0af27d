"""Column chunks: where they lie in a source file, and what is written for them in another."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, pairwise
from operator import attrgetter
from typing import NamedTuple, Protocol

import numpy as np

from scalers.parquet import thrift
from scalers.parquet.footer import Footer, drop_extension
from scalers.parquet.format import (
    MAGIC,
    BloomFilterHeader,
    ColumnChunk,
    ColumnMetaData,
    OffsetIndex,
    PageLocation,
    Statistics,
)
from scalers.parquet.pages import Buffer, read_pages
from scalers.parquet.shapes import PAGE_OFFSET, Entry
from scalers.parquet.thrift import Damaged, Field, Struct, get_int, unzigzag, zigzag
from scalers.ragged import Array

# A start and a size in a file.
type Span = tuple[int, int]
type ReadRanges = Callable[[Sequence[Span]], list[bytes]]

LARGEST_DICTIONARY_HEADER = 100

_LARGEST_BLOOM_HEADER = 64
_NO_OFFSET = thrift.i64(0)
_PAGE_OFFSETS = (
    ColumnMetaData.DATA_PAGE_OFFSET,
    ColumnMetaData.INDEX_PAGE_OFFSET,
    ColumnMetaData.DICTIONARY_PAGE_OFFSET,
)


class Side(NamedTuple):
    """A kind of data that a chunk has outside its pages, by the two fields that point to it."""

    offset: int
    length: int


BLOOM_FILTER = Side(ColumnMetaData.BLOOM_FILTER_OFFSET, ColumnMetaData.BLOOM_FILTER_LENGTH)
COLUMN_INDEX = Side(ColumnChunk.COLUMN_INDEX_OFFSET, ColumnChunk.COLUMN_INDEX_LENGTH)
OFFSET_INDEX = Side(ColumnChunk.OFFSET_INDEX_OFFSET, ColumnChunk.OFFSET_INDEX_LENGTH)
SIDES = (BLOOM_FILTER, COLUMN_INDEX, OFFSET_INDEX)


class Extents(NamedTuple):
    """For each of some chunks, its count of values, its start and its size."""

    values: Array
    starts: Array
    sizes: Array

    @staticmethod
    def of(entries: Sequence[Entry], data_end: Array | int) -> Extents:
        names = ("values", "size", "data_page", "dictionary_page")
        numbers = thrift.unzigzag_all(
            [raw or b"" for name in names for raw in map(attrgetter(name), entries)]
        )
        values, sizes, data, dictionary = numbers.reshape(len(names), -1)
        # Either page offset may be 0 for "not there".
        starts = np.where((dictionary > 0) & ((data <= 0) | (dictionary <= data)), dictionary, data)
        starts[sizes == 0] = len(MAGIC)
        if ((sizes < 0) | (starts < len(MAGIC)) | (starts > data_end - sizes)).any():
            raise Damaged("a column chunk lies outside the file")
        return Extents(values, starts, sizes)


class SourceChunk(NamedTuple):
    """A chunk of a source file. `written` is its ColumnChunk, and `values` counts nulls too."""

    written: bytes
    values: int
    start: int
    size: int
    raw_size: int
    codec: int
    nulls: int | None
    offset_index: Span | None

    @property
    def span(self) -> Span:
        return self.start, self.size

    @property
    def is_indexed(self) -> bool:
        return self.offset_index is not None


def source_chunks(footer: Footer) -> list[list[SourceChunk]]:
    """The chunks of each row group."""
    chunks = iter(chunks_of([entry for group in footer.groups for entry in group.chunks], footer))
    return [list(islice(chunks, len(group.chunks))) for group in footer.groups]


def chunks_of(entries: Sequence[Entry], footer: Footer) -> list[SourceChunk]:
    extents = (each.tolist() for each in Extents.of(entries, footer.data_end))
    return [
        SourceChunk(entry.written, values, start, size, *entry.details())
        for entry, values, start, size in zip(entries, *extents, strict=True)
    ]


def fetch(footer: Footer, chunks: Sequence[SourceChunk], read: ReadRanges) -> list[Buffer]:
    """The bytes of each chunk. Neighbours are read as one range."""
    if footer.understates_sizes:
        generous = read([(chunk.start, chunk.size + LARGEST_DICTIONARY_HEADER) for chunk in chunks])
        return [
            data[: max((page.end for page in read_pages(data, chunk.values)), default=chunk.size)]
            for chunk, data in zip(chunks, generous, strict=True)
        ]
    runs: list[list[int]] = []
    for chunk in chunks:
        if not runs or runs[-1][-1] != chunk.start:
            runs.append([chunk.start])
        runs[-1].append(chunk.start + chunk.size)
    fetched = read([(edges[0], edges[-1] - edges[0]) for edges in runs])
    return [
        memoryview(data)[start - edges[0] : stop - edges[0]]
        for edges, data in zip(runs, fetched, strict=True)
        for start, stop in pairwise(edges)
    ]


class Chunk(Protocol):
    """A chunk to write. `sides` has the span in the source of its side data, or None if that is new."""

    data: Iterable[Buffer]
    size: int
    raw_size: int

    @property
    def sides(self) -> Mapping[Side, Span | None]: ...

    def offset_index(self, old: bytes, position: int) -> bytes:
        """Its OffsetIndex, now that it starts at `position`."""

    def entry(self, position: int, sides: Mapping[Side, Span]) -> bytes:
        """Its ColumnChunk, now that it starts at `position` and its side data lies at `sides`."""


class CopiedChunk:
    """A chunk that keeps its bytes, and all its metadata but the offsets."""

    def __init__(self, source: SourceChunk, data: Iterable[Buffer], size: int, read: ReadRanges) -> None:
        self.data, self.size, self.raw_size, self._start = data, size, source.raw_size, source.start
        self._meta: Struct = {}

        def read_meta(entry: bytes, at: int) -> int:
            self._meta, end = thrift.read_struct(entry, at)
            return end

        skippers = {(ColumnChunk.META_DATA, thrift.STRUCT): read_meta}
        self._fields, _ = thrift.read_struct(source.written, 0, skippers)
        drop_extension(self._fields)
        drop_extension(self._meta)
        self.sides: dict[Side, Span] = {}
        for side in SIDES:
            holder = self._holder(side)
            if side.offset in holder:
                start, size = get_int(holder, side.offset), get_int(holder, side.length, 0)
                del holder[side.offset]
                holder.pop(side.length, None)
                if start > 0 and (size := size or (side == BLOOM_FILTER and _bloom_size(read, start))):
                    self.sides[side] = (start, size)

    def offset_index(self, old: bytes, position: int) -> bytes:
        parts: list[bytes] = []
        done = 0

        def shift(data: bytes, at: int) -> int:
            nonlocal done
            count, _, at = thrift.read_list_header(data, at)
            for _ in range(count):
                if not (found := PAGE_OFFSET.match(data, at)):
                    raise Damaged("a page's location lacks its offset")
                parts.extend(
                    (data[done : found.start(1)], zigzag(unzigzag(found[1]) + position - self._start))
                )
                done = found.end(1)
                at = found.end() if found[2] else thrift.skip(data, done, thrift.STRUCT)
            return at

        _, end = thrift.read_struct(old, 0, {(OffsetIndex.PAGE_LOCATIONS, thrift.LIST): shift})
        return b"".join([*parts, old[done:end]])

    def entry(self, position: int, sides: Mapping[Side, Span]) -> bytes:
        for side, (start, size) in sides.items():
            self._holder(side).update({side.offset: thrift.i64(start), side.length: thrift.i32(size)})
        meta = {**self._meta, ColumnMetaData.COMPRESSED_SIZE: thrift.i64(self.size)}
        for number in _PAGE_OFFSETS:
            if (offset := get_int(meta, number, 0)) > 0:
                meta[number] = thrift.i64(position + (offset - self._start if self.size else 0))
        moved = {ColumnChunk.FILE_OFFSET: _NO_OFFSET, ColumnChunk.META_DATA: thrift.struct(meta)}
        return thrift.write_struct(self._fields | moved)

    def _holder(self, side: Side) -> Struct:
        return self._meta if side == BLOOM_FILTER else self._fields


class PageSpan(NamedTuple):
    """Where a data page lies in its chunk, and the number of its first row."""

    start: int
    size: int
    first_row: int


@dataclass(slots=True, kw_only=True)
class EncodedChunk:
    """A new chunk. `metadata` is its ColumnMetaData, whose sizes and offsets are filled in later.

    Whatever comes before `first_data_page` is a dictionary page. With a `page_index` it gets an OffsetIndex.
    """

    data: Iterable[Buffer]
    size: int
    raw_size: int
    metadata: Struct
    first_data_page: int
    page_index: Sequence[PageSpan] | None

    @property
    def sides(self) -> Mapping[Side, None]:
        return {} if self.page_index is None else {OFFSET_INDEX: None}

    def offset_index(self, old: bytes, position: int) -> bytes:
        locations = [
            {
                PageLocation.OFFSET: thrift.i64(position + page.start),
                PageLocation.SIZE: thrift.i32(page.size),
                PageLocation.FIRST_ROW: thrift.i64(page.first_row),
            }
            for page in self.page_index or ()
        ]
        return thrift.write_struct({OffsetIndex.PAGE_LOCATIONS: thrift.structs(locations)})

    def entry(self, position: int, sides: Mapping[Side, Span]) -> bytes:
        metadata = self.metadata
        metadata[ColumnMetaData.UNCOMPRESSED_SIZE] = thrift.i64(self.raw_size)
        metadata[ColumnMetaData.COMPRESSED_SIZE] = thrift.i64(self.size)
        metadata[ColumnMetaData.DATA_PAGE_OFFSET] = thrift.i64(position + self.first_data_page)
        if self.first_data_page:
            metadata[ColumnMetaData.DICTIONARY_PAGE_OFFSET] = thrift.i64(position)
        fields = {ColumnChunk.FILE_OFFSET: _NO_OFFSET, ColumnChunk.META_DATA: thrift.struct(metadata)}
        for side, (start, size) in sides.items():
            fields |= {side.offset: thrift.i64(start), side.length: thrift.i32(size)}
        return thrift.write_struct(fields)


def extremes(values: Array) -> Array:
    """The least and the greatest of some numbers, if there are any. With a NaN, both are NaN."""
    return values[[values.argmin(), values.argmax()]] if len(values) else values


def statistics(values: Array, nulls: int | None, exact: bool) -> Field:
    """The Statistics of a chunk that holds these numbers, as it stores them.

    With NaN there are no bounds, or Spark's filters would lose rows.
    """
    if len(values):
        least, greatest = values.argmin(), values.argmax()  # quicker than `min` on a few values
        low, high = values[least : least + 1], values[greatest : greatest + 1]
        low_number, high_number = low.item(), high.item()
        if low_number <= high_number:
            if values.dtype.kind == "f":  # the format wants a zero bound written as -0 below and +0 above
                low, high = low if low_number else -abs(low), high if high_number else abs(high)
            template = _statistics_template(nulls, values.itemsize, exact)
            return thrift.STRUCT, template % (high.tobytes(), low.tobytes())
    return thrift.STRUCT, _statistics_template(nulls, 0, exact) % ()


@lru_cache(maxsize=1024)
def _statistics_template(nulls: int | None, bound_size: int, exact: bool) -> bytes:
    """With blanks for the greatest value and the least, unless their size is 0."""
    fields: Struct = {} if nulls is None or nulls < 0 else {Statistics.NULL_COUNT: thrift.i64(nulls)}
    if bound_size:
        bound = (thrift.BINARY, thrift.varint(bound_size) + thrift.BLANK)
        fields[Statistics.MAX_VALUE] = fields[Statistics.MIN_VALUE] = bound
        fields[Statistics.IS_MAX_EXACT] = fields[Statistics.IS_MIN_EXACT] = thrift.boolean(exact)
    return thrift.template(fields)


def _bloom_size(read: ReadRanges, start: int) -> int:
    """Older writers leave a bloom filter's length out of the footer; its own header has it."""
    header, end = thrift.read_struct(read([(start, _LARGEST_BLOOM_HEADER)])[0])
    return end + get_int(header, BloomFilterHeader.NUM_BYTES)
