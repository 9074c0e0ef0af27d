"""Writing a Parquet file from chunks that are already encoded, with every offset moved to suit."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from scalers.parquet import thrift
from scalers.parquet.chunk import OFFSET_INDEX, SIDES, Chunk, ReadRanges, Side, Span
from scalers.parquet.footer import closing_bytes
from scalers.parquet.format import MAGIC, RowGroup
from scalers.parquet.pages import Buffer
from scalers.parquet.thrift import Struct

_INDEX_BYTES_AT_ONCE = 32 << 20


class _Unfinished(NamedTuple):
    """A chunk whose side data is yet to be written, and the place that is kept for its entry."""

    chunk: Chunk
    position: int
    entries: list[bytes]
    number: int
    written: dict[Side, Span]


class Splicer:
    """Streams row groups to `write`. `read` gives the source's bloom filters and page indexes."""

    def __init__(self, write: Callable[[Buffer], object], read: ReadRanges) -> None:
        self._write, self._read = write, read
        self._groups: list[tuple[Struct, list[bytes]]] = []
        self._unfinished: list[_Unfinished] = []
        self.chunk_sizes: list[int] = []
        self.rows = self.position = 0
        self._put(MAGIC)

    def add_group(self, fields: Struct, rows: int, chunks: Iterable[Chunk]) -> None:
        first, raw_size = self.position, 0
        entries: list[bytes] = []
        for chunk in chunks:
            for data in chunk.data:
                self._write(data)
            chunk.data = ()
            if chunk.sides:
                self._unfinished.append(_Unfinished(chunk, self.position, entries, len(entries), {}))
                entries.append(b"")
            else:
                entries.append(chunk.entry(self.position, {}))
            self.position += chunk.size
            self.chunk_sizes.append(chunk.size)
            raw_size += chunk.raw_size
        totals = {
            RowGroup.NUM_ROWS: thrift.i64(rows),
            RowGroup.TOTAL_BYTE_SIZE: thrift.i64(raw_size),
            RowGroup.FILE_OFFSET: thrift.i64(first),
            RowGroup.TOTAL_COMPRESSED_SIZE: thrift.i64(self.position - first),
        }
        self._groups.append(({**fields, **totals}, entries))
        self.rows += rows

    def finish(self, fields: Struct) -> None:
        """Write the bloom filters, the page indexes, and a footer with these other fields."""
        for side in SIDES:
            having = [waiting for waiting in self._unfinished if side in waiting.chunk.sides]
            fetched = self._fetch([span for waiting in having if (span := waiting.chunk.sides[side])])
            for chunk, position, _, _, written in having:
                data = next(fetched) if chunk.sides[side] else b""
                data = chunk.offset_index(data, position) if side == OFFSET_INDEX else data
                written[side] = (self.position, len(data))
                self._put(data)
        for chunk, position, entries, number, written in self._unfinished:
            entries[number] = chunk.entry(position, written)
        groups = [
            {**group, RowGroup.COLUMNS: thrift.listing(thrift.STRUCT, entries)}
            for group, entries in self._groups
        ]
        self._put(closing_bytes(fields, groups, self.rows))

    def _put(self, data: Buffer) -> None:
        self._write(data)
        self.position += len(data)

    def _fetch(self, spans: list[Span]) -> Iterator[bytes]:
        step = max(1, _INDEX_BYTES_AT_ONCE // max((size for _, size in spans), default=1))
        for first in range(0, len(spans), step):
            yield from self._read(spans[first : first + step])
