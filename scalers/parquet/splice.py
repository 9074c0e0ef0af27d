"""Writing a Parquet file from chunks that are already encoded, with every offset moved to suit."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from scalers.parquet import thrift
from scalers.parquet.chunk import Chunk, ReadRanges
from scalers.parquet.format import (
    MAGIC,
    BloomFilterHeader,
    ColumnChunk,
    ColumnMetaData,
    FileMetaData,
    OffsetIndex,
    PageLocation,
    RowGroup,
)
from scalers.parquet.pages import Buffer
from scalers.parquet.thrift import Struct, get_int

_BLOOM_FILTER = (ColumnMetaData.BLOOM_FILTER_OFFSET, ColumnMetaData.BLOOM_FILTER_LENGTH)
_COLUMN_INDEX = (ColumnChunk.COLUMN_INDEX_OFFSET, ColumnChunk.COLUMN_INDEX_LENGTH)
_OFFSET_INDEX = (ColumnChunk.OFFSET_INDEX_OFFSET, ColumnChunk.OFFSET_INDEX_LENGTH)
_LARGEST_BLOOM_HEADER = 64
_INDEX_BYTES_AT_ONCE = 32 << 20


@dataclass
class _Unfinished:
    """A chunk whose bloom filter or indexes are yet to be written, and its place in its group."""

    chunk: Chunk
    shift: int
    columns: list[bytes]
    position: int
    sources: dict[tuple[int, int], tuple[int, int]] = field(default_factory=dict)


class Splicer:
    """Streams row groups to `write`. `read` gives the source's bloom filters and page indexes.

    Without `read` those are dropped.
    """

    def __init__(self, write: Callable[[Buffer], object], read: ReadRanges | None) -> None:
        self._write, self._read = write, read
        self._groups: list[tuple[Struct, list[bytes]]] = []
        self._unfinished: list[_Unfinished] = []
        self.chunk_sizes: list[int] = []
        self.rows = self.position = 0
        self._put(MAGIC)

    def add_group(self, fields: Struct, rows: int, chunks: Iterable[Chunk]) -> None:
        first, raw_size = self.position, 0
        columns: list[bytes] = []
        for chunk in chunks:
            raw_size += chunk.raw_size
            self._add_chunk(chunk, columns)
        totals = {
            RowGroup.NUM_ROWS: thrift.i64(rows),
            RowGroup.TOTAL_BYTE_SIZE: thrift.i64(raw_size),
            RowGroup.FILE_OFFSET: thrift.i64(first),
            RowGroup.TOTAL_COMPRESSED_SIZE: thrift.i64(self.position - first),
        }
        self._groups.append(({**fields, **totals}, columns))
        self.rows += rows

    def finish(self, fields: Struct) -> None:
        """Write the bloom filters, the page indexes, and a footer with these other fields."""
        for kind in (_BLOOM_FILTER, _COLUMN_INDEX, _OFFSET_INDEX):
            for waiting, data in self._side_data(kind):
                holder = waiting.chunk.meta if kind == _BLOOM_FILTER else waiting.chunk.fields
                holder[kind[0]], holder[kind[1]] = thrift.i64(self.position), thrift.i32(len(data))
                self._put(data)
        for waiting in self._unfinished:
            waiting.columns[waiting.position] = _encoded(waiting.chunk)
        groups = [
            {**group, RowGroup.COLUMNS: thrift.listing(thrift.STRUCT, columns)}
            for group, columns in self._groups
        ]
        counted = {
            FileMetaData.NUM_ROWS: thrift.i64(self.rows),
            FileMetaData.ROW_GROUPS: thrift.structs(groups),
        }
        footer = thrift.write_struct({**fields, **counted})
        self._put(footer + len(footer).to_bytes(4, "little") + MAGIC)

    def _put(self, data: Buffer) -> None:
        self._write(data)
        self.position += len(data)

    def _add_chunk(self, chunk: Chunk, columns: list[bytes]) -> None:
        shift, meta = self.position - chunk.start, chunk.meta
        for data in chunk.data:
            self._write(data)
        chunk.data = ()
        self.position += chunk.size
        self.chunk_sizes.append(chunk.size)
        for number, offset in chunk.pages.items():
            if offset > 0:
                meta[number] = thrift.i64(offset + shift if chunk.size else self.position)
        meta[ColumnMetaData.UNCOMPRESSED_SIZE] = thrift.i64(chunk.raw_size)
        meta[ColumnMetaData.COMPRESSED_SIZE] = thrift.i64(chunk.size)
        chunk.fields[ColumnChunk.FILE_OFFSET] = thrift.i64(0)
        sources = {}
        for kind, holder in (
            (_BLOOM_FILTER, meta),
            (_COLUMN_INDEX, chunk.fields),
            (_OFFSET_INDEX, chunk.fields),
        ):
            if kind[0] in holder:
                start, size = get_int(holder, kind[0]), get_int(holder, kind[1], 0)
                del holder[kind[0]]
                holder.pop(kind[1], None)
                if (
                    self._read
                    and start > 0
                    and (size := size or (kind == _BLOOM_FILTER and _bloom_size(self._read, start)))
                ):
                    sources[kind] = (start, size)
        if sources or chunk.offset_index:
            self._unfinished.append(_Unfinished(chunk, shift, columns, len(columns), sources))
            columns.append(b"")
        else:
            columns.append(_encoded(chunk))

    def _side_data(self, kind: tuple[int, int]) -> Iterator[tuple[_Unfinished, bytes]]:
        fetched = self._fetch(
            [waiting.sources[kind] for waiting in self._unfinished if kind in waiting.sources]
        )
        for waiting in self._unfinished:
            if kind != _OFFSET_INDEX and kind in waiting.sources:
                yield waiting, next(fetched)
            elif kind == _OFFSET_INDEX:
                index = (
                    thrift.read_struct(next(fetched))[0]
                    if kind in waiting.sources
                    else waiting.chunk.offset_index
                )
                if index:
                    yield waiting, _shifted(index, waiting.shift)

    def _fetch(self, ranges: list[tuple[int, int]]) -> Iterator[bytes]:
        step = max(1, _INDEX_BYTES_AT_ONCE // max((size for _, size in ranges), default=1))
        for first in range(0, len(ranges), step):
            yield from self._read(ranges[first : first + step]) if self._read else ()


def _encoded(chunk: Chunk) -> bytes:
    return thrift.write_struct({**chunk.fields, ColumnChunk.META_DATA: thrift.struct(chunk.meta)})


def _shifted(index: Struct, shift: int) -> bytes:
    locations = thrift.get_structs(index, OffsetIndex.PAGE_LOCATIONS)
    for location in locations:
        location[PageLocation.OFFSET] = thrift.i64(get_int(location, PageLocation.OFFSET) + shift)
    return thrift.write_struct({**index, OffsetIndex.PAGE_LOCATIONS: thrift.structs(locations)})


def _bloom_size(read: ReadRanges, start: int) -> int:
    """Older writers leave a bloom filter's length out of the footer; its own header has it."""
    header, end = thrift.read_struct(read([(start, _LARGEST_BLOOM_HEADER)])[0])
    return end + get_int(header, BloomFilterHeader.NUM_BYTES)
