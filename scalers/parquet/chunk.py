"""Column chunks: where they lie in a source file, and what is written for them in another."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter
from typing import NamedTuple, Protocol

import numpy as np

from scalers.parquet import thrift
from scalers.parquet.footer import Footer
from scalers.parquet.format import MAGIC, BloomFilterHeader, ColumnChunk, ColumnMetaData, OffsetIndex
from scalers.parquet.pages import Buffer, read_pages
from scalers.parquet.shapes import NULL_COUNT, PAGE_OFFSET, Entry
from scalers.parquet.thrift import Damaged, Struct, get_int, unzigzag, zigzag
from scalers.stats.ragged import Array

# A start and a size in a file.
Span = tuple[int, int]
ReadRanges = Callable[[Sequence[Span]], list[bytes]]

LARGEST_DICTIONARY_HEADER = 100

_LARGEST_BLOOM_HEADER = 64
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
    def of(entries: Sequence[Entry], data_end: Array | int) -> "Extents":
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


class Original(NamedTuple):
    """A chunk of a source file: its ColumnChunk, also as matched by `shapes.CHUNK`, and its extent."""

    written: bytes
    details: re.Match[bytes]
    values: int
    start: int
    size: int

    @property
    def span(self) -> Span:
        return self.start, self.size

    @property
    def codec(self) -> int:
        return unzigzag(self.details["codec"])

    @property
    def raw_size(self) -> int:
        return unzigzag(self.details["raw_size"])

    @property
    def is_indexed(self) -> bool:
        return bool(self.details["offset_index"])

    @property
    def nulls(self) -> int | None:
        found = NULL_COUNT.match(self.details["statistics"] or b"")
        return unzigzag(found[1]) if found else None


def originals(footer: Footer) -> list[list[Original]]:
    """The chunks of each row group."""
    entries = [entry for group in footer.groups for entry in group.chunks]
    extents = (each.tolist() for each in Extents.of(entries, footer.data_end))
    chunks = map(Original, (entry.written for entry in entries), map(Entry.details, entries), *extents)
    return [list(islice(chunks, len(group.chunks))) for group in footer.groups]


def fetch(footer: Footer, chunks: Sequence[Original], read: ReadRanges) -> list[bytes]:
    """The bytes of each chunk."""
    if not footer.understates_sizes:
        return read([(chunk.start, chunk.size) for chunk in chunks])
    generous = read([(chunk.start, chunk.size + LARGEST_DICTIONARY_HEADER) for chunk in chunks])
    return [
        data[: max((page.end for page in read_pages(data, chunk.values)), default=chunk.size)]
        for chunk, data in zip(chunks, generous, strict=True)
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


class Copied:
    """A chunk that keeps its bytes, and all its metadata but the offsets."""

    def __init__(self, source: Original, data: Iterable[Buffer], size: int, read: ReadRanges) -> None:
        self.data, self.size, self.raw_size, self._start = data, size, source.raw_size, source.start
        self._meta: Struct = {}

        def read_meta(entry: bytes, at: int) -> int:
            self._meta, end = thrift.read_struct(entry, at)
            return end

        skippers = {(ColumnChunk.META_DATA, thrift.STRUCT): read_meta}
        self._fields, _ = thrift.read_struct(source.written, 0, skippers)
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
        moved = {ColumnChunk.FILE_OFFSET: thrift.i64(0), ColumnChunk.META_DATA: thrift.struct(meta)}
        return thrift.write_struct(self._fields | moved)

    def _holder(self, side: Side) -> Struct:
        return self._meta if side == BLOOM_FILTER else self._fields


@dataclass(slots=True)
class Made:
    """A new chunk of floats. Its metadata has one fixed shape, so it is formatted and not built.

    `pages` has each data page's offset in the chunk, size and first row. Whatever comes before the
    first is a dictionary page. `like` gives the encodings and the count of values.
    """

    data: Iterable[Buffer]
    size: int
    raw_size: int
    pages: Sequence[tuple[int, int, int]]
    indexed: bool
    like: re.Match[bytes]
    physical: int
    path: bytes
    codec: int
    statistics: bytes

    @property
    def sides(self) -> Mapping[Side, None]:
        return {OFFSET_INDEX: None} if self.indexed else {}

    def offset_index(self, old: bytes, position: int) -> bytes:
        locations = [
            b"\x16%b\x15%b\x16%b\0" % (zigzag(position + at), zigzag(size), zigzag(row))
            for at, size, row in self.pages
        ]
        return thrift.write_struct({OffsetIndex.PAGE_LOCATIONS: thrift.listing(thrift.STRUCT, locations)})

    def entry(self, position: int, sides: Mapping[Side, Span]) -> bytes:
        # The layout is the one that `shapes.CHUNK` spells out.
        encodings, values, page_counts = self.like.group("encodings", "values", "page_counts")
        first = self.pages[0][0] if self.pages else 0
        return b"\x26\0\x1c\x15%b\x19%b\x19%b\x15%b\x16%b\x16%b\x16%b\x26%b%b%b%b\0%b\0" % (
            *(zigzag(self.physical), encodings, self.path, zigzag(self.codec), values),
            *(zigzag(self.raw_size), zigzag(self.size), zigzag(position + first)),
            b"\x26%b\x1c" % zigzag(position) if first else b"\x3c",
            self.statistics,
            b"\x19" + page_counts if page_counts else b"",
            b"\x16%b\x15%b" % tuple(map(zigzag, sides[OFFSET_INDEX])) if sides else b"",
        )


def statistics(low: np.floating, high: np.floating, nulls: int | None, exact: bool) -> bytes:
    """A float chunk's Statistics. With NaN there are no bounds, or Spark's filters would lose rows."""
    counted = nulls is not None and nulls >= 0
    # Fields 3 (nulls), 5 and 6 (max and min), 7 and 8 (whether those are exact), as encoded.
    encoded = b"\x36" + zigzag(nulls or 0) if counted else b""
    if low <= high:
        # The format wants a zero bound written as -0 below and +0 above.
        ends = (high.itemsize, (high or abs(high)).tobytes(), low.itemsize, (low or -abs(low)).tobytes())
        encoded += (
            (b"\x28" if counted else b"\x58")
            + b"%c%b\x18%c%b" % ends
            + (b"\x11\x11" if exact else b"\x12\x12")
        )
    return encoded + b"\0"


def _bloom_size(read: ReadRanges, start: int) -> int:
    """Older writers leave a bloom filter's length out of the footer; its own header has it."""
    header, end = thrift.read_struct(read([(start, _LARGEST_BLOOM_HEADER)])[0])
    return end + get_int(header, BloomFilterHeader.NUM_BYTES)
