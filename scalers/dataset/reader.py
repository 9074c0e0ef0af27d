"""Reading Parquet files from a store: footers first, then only the chunks that are needed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from types import TracebackType
from typing import NamedTuple

import numpy as np
import polars as pl

from scalers.column_types import NULL, NUMERIC
from scalers.dataset.addresses import as_text
from scalers.dataset.file import Changed, File
from scalers.dataset.store import Store
from scalers.encoded import EncodedValues, with_null
from scalers.errors import DataError
from scalers.parquet import decode
from scalers.parquet.chunk import Extents, SourceChunk, Span, chunks_of
from scalers.parquet.dictionary import open_chunks
from scalers.parquet.excerpt import Excerpt, Piece
from scalers.parquet.footer import TRAILER, Footer, Group, footer_size
from scalers.parquet.format import MAGIC
from scalers.parquet.pages import read_pages, verify
from scalers.parquet.schema import Column
from scalers.parquet.shapes import has_checksum
from scalers.parquet.thrift import Damaged
from scalers.threads import one_at_a_time, overlap, parallel_map

_SMALLEST_TAIL = 8 << 10
_LARGEST_TAIL = 256 << 10
_PAGE_HEADER_START = 24
# Polars takes about as long to open a file as it takes to copy this much of one.
_WORTH_OPENING = 512 << 10
# Below this many rows to a chunk, or above this many bytes to a row, decoding each row is the quicker way.
_FEWEST_ENCODED_ROWS = 30_000
_MOST_TEXT_BYTES_PER_ROW, _MOST_NUMBER_BYTES_PER_ROW = 7, 2.5


class ParquetFile:
    """One version of a file, with its footer. A `with` block on it names it in any error.

    The end of the file is fetched in one request, of `tail` bytes if given, and kept.
    """

    def __init__(self, store: Store, file: File, tail: int | None = None) -> None:
        self.store, self.file = store, file
        tail = min(file.size, tail or max(_SMALLEST_TAIL, min(file.size // 64, _LARGEST_TAIL)))
        with self:
            [self._kept] = self._fetch([(file.size - tail, tail)])
            self._kept_from = file.size - tail
            size = footer_size(self._kept, file.size)
            if size > tail:
                self._kept = self._fetch([(file.size - size, size - tail)])[0] + self._kept
                self._kept_from = file.size - size
            self.footer = Footer(self._kept[-size:-TRAILER], file.size - size)

    def __enter__(self) -> ParquetFile:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if not error or not isinstance(error, Damaged | Changed | DataError):
            return
        if isinstance(error, Changed) or self.store.stat(self.file.path) != self.file:
            raise DataError(
                f"{self.name} changed while it was being read", "run again once its writer has finished"
            ) from None
        raise (error if isinstance(error, DataError) else DataError(f"the file is damaged: {error}")).within(
            self.name
        ) from None

    @property
    def name(self) -> str:
        return self.store.name_of(self.file.path)

    @property
    def suits_polars(self) -> bool:
        """Polars takes only UTF-8 paths, and believes the footer's total of rows."""
        readable = self.store.is_local and as_text(self.file.path) == self.file.path
        readable = readable and all(map(decode.polars_knows_zone, self.footer.schema.zones))
        return readable and not (self.footer.miscounts_rows or self.footer.understates_sizes)

    def read(self, ranges: Sequence[Span]) -> list[bytes]:
        """The bytes of each (start, size), up to the end of the file."""
        far, end = [], self.file.size
        for start, size in ranges:
            if not 0 <= start <= end or size < 0:
                raise Damaged("an offset lies outside the file")
            if start < self._kept_from:
                far.append((start, min(size, end - start)))
        if len(far) == len(ranges):
            return self._fetch(far)
        fetched = iter(self._fetch(far))
        return [
            next(fetched) if (at := start - self._kept_from) < 0 else self._kept[at : at + size]
            for start, size in ranges
        ]

    def decode_in_batches(self, group: Group, column: Column, batch_rows: int) -> Iterator[pl.Series]:
        """A column with one leaf, such as a vector, without ever holding all of its chunk."""
        with self:
            excerpt = Excerpt([Piece(self.footer, [group])], [column])
            [[(start, _)]] = excerpt.spans

            def read(position: int, size: int) -> bytes:
                return self.read([(start + position - len(MAGIC), size)])[0]

            yield from decode.in_batches(read, excerpt.closing_bytes(), column, batch_rows)

    def verify(self) -> None:
        """Make sure that all that was read came from one version of the file, the listed one."""
        with self:
            self.store.verify(self.file)

    def _fetch(self, ranges: list[Span]) -> list[bytes]:
        found = self.store.read(self.file, ranges) if ranges else []
        for at, data in enumerate(found):
            if len(data) != ranges[at][1]:
                raise Changed
        return found


# For each file, the bytes of chunks that have been fetched.
type Held = Mapping[ParquetFile, Mapping[Span, bytes]]


def decode_by_arrow(
    pieces: Mapping[ParquetFile, Sequence[Group]], columns: Sequence[Column], held: Held | None = None
) -> list[pl.Series]:
    """Row groups of files that share a schema and a writer. An error names the first file.

    PyArrow works on the calling thread, and so suits a few chunks at a time. Chunks that are `held` are
    not fetched again.
    """
    with next(iter(pieces)) as first:
        held = held if held and not first.footer.understates_sizes else {}  # its spans are only roughly right
        excerpt = Excerpt(
            [Piece(file.footer, groups) for file, groups in pieces.items()], columns, bool(held)
        )
        data = []
        for file, spans in zip(pieces, excerpt.spans, strict=True):
            own = held.get(file, {})
            fetched = iter(file.read([span for span in spans if span not in own]))
            data.append([own[span] if span in own else next(fetched) for span in spans])
        return decode.by_arrow(excerpt.join(data), excerpt.rows, columns)


class Part(NamedTuple):
    """Consecutive row groups of a file."""

    source: ParquetFile
    groups: range
    rows: int

    @property
    def row_groups(self) -> list[Group]:
        return [
            group for group in self.source.footer.groups[self.groups.start : self.groups.stop] if group.rows
        ]


def read_columns(parts: Sequence[Part], columns: Sequence[Column]) -> tuple[pl.DataFrame, list[int]]:
    """Columns of parts that share a schema, named by position, and the size of each one's chunks.

    Only a part that stands alone may be less than a file. An error may name the first file in
    place of the one to blame.
    """
    sources, frame = [part.source for part in parts], None
    remote = not all(source.store.is_local for source in sources)
    with sources[0]:
        excerpt = Excerpt([Piece(part.source.footer, part.row_groups) for part in parts], columns)
        if sum(excerpt.column_sizes) <= _WORTH_OPENING * len(parts):
            frame = _joined(sources, excerpt, columns, remote)
        elif all(part.source.suits_polars and _pages_hold(part, columns) for part in parts):
            frame = decode.by_polars(_scan(parts, columns), excerpt.rows, columns)

    def alone(part: Part) -> pl.DataFrame:
        return _by_position(decode_by_arrow({part.source: part.row_groups}, columns))

    if frame is None:  # file by file, so that fetching and decoding overlap
        frame = pl.concat((overlap if remote else parallel_map)(alone, parts))
    return frame, excerpt.column_sizes


def read_encoded(parts: Sequence[Part], column: Column) -> EncodedValues | None:
    """A column of text, bytes or numbers, of parts that share a schema.

    No value is made for each row of a dictionary-encoded page. The result is None, and nothing has been
    fetched, where `read_columns` is the quicker way. An error may name the first file, as there.
    """
    groups = [part.row_groups for part in parts]
    rows, is_text = sum(part.rows for part in parts), column.type in ("string", "binary")
    if not (is_text or column.type in NUMERIC - {NULL}) or rows < _FEWEST_ENCODED_ROWS * max(
        sum(map(len, groups)), 1
    ):
        return None
    if any(part.source.footer.understates_sizes for part in parts):
        return None
    by_part: list[list[SourceChunk]] = []
    for part, own in zip(parts, groups, strict=True):
        with part.source:
            by_part.append(chunks_of([group.chunks[column.leaves[0]] for group in own], part.source.footer))
            if [chunk.values for chunk in by_part[-1]] != [group.rows for group in own]:
                raise Damaged("a column chunk and its row group differ in their rows")
    chunks = list(chain.from_iterable(by_part))
    most = _MOST_TEXT_BYTES_PER_ROW if is_text else _MOST_NUMBER_BYTES_PER_ROW
    if sum(chunk.raw_size for chunk in chunks) > most * rows:
        return None

    def fetch(at: int) -> dict[Span, bytes]:
        with parts[at].source as source:
            spans = [chunk.span for chunk in by_part[at]]
            return dict(zip(spans, source.read(spans), strict=True))

    remote = not all(part.source.store.is_local for part in parts)
    fetched = list(overlap(fetch, range(len(parts)), remote))
    with parts[0].source:
        data = [held[chunk.span] for held, own in zip(fetched, by_part, strict=True) for chunk in own]
        if opened := open_chunks(chunks, data, column):
            return EncodedValues(with_null(pl.Series(opened.entries)), opened.indices)
    each = zip(parts, groups, fetched, strict=True)
    values = pl.concat(
        [decode_by_arrow({part.source: own}, [column], {part.source: held})[0] for part, own, held in each]
    )
    return EncodedValues(values, np.arange(rows))


def _pages_hold(part: Part, columns: Sequence[Column]) -> bool:
    """Whether the pages pass any checksums, which Polars ignores. If not, PyArrow will say why."""
    source = part.source

    def verify_chunk(extent: list[int]) -> None:
        values, start, size = extent
        for page in read_pages(source.read([(start, size)])[0], values):
            verify(page)

    with source, suppress(Damaged):
        if has_checksum(source.read([(len(MAGIC), _PAGE_HEADER_START)])[0]):
            entries = [
                group.chunks[leaf]
                for group in part.row_groups
                for column in columns
                for leaf in column.leaves
            ]
            list(
                parallel_map(verify_chunk, np.transpose(Extents.of(entries, source.footer.data_end)).tolist())
            )
        return True
    return False


def _joined(
    sources: Sequence[ParquetFile], excerpt: Excerpt, columns: Sequence[Column], remote: bool
) -> pl.DataFrame | None:
    """Small files, decoded as one if they can be."""

    def fetch(at: int) -> list[bytes]:
        with sources[at]:
            return sources[at].read(excerpt.spans[at])

    with one_at_a_time(not remote):
        fetched = list(overlap(fetch, range(len(sources)), remote))
    file = excerpt.join(fetched)
    frame = decode.by_polars(decode.scan(file), excerpt.rows, columns) if excerpt.suits_polars(file) else None
    # PyArrow knows a file's faults by its writer, and an excerpt can name only one.
    if frame is None and len({source.footer.writer for source in sources}) == 1:
        return _by_position(decode.by_arrow(file, excerpt.rows, columns))
    return frame


def _by_position(columns: Sequence[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame({str(position): column for position, column in enumerate(columns)})


def _scan(parts: Sequence[Part], columns: Sequence[Column]) -> pl.LazyFrame:
    scan = decode.scan([part.source.file.path for part in parts])
    first, footer = parts[0], parts[0].source.footer
    if first.rows < footer.rows:
        scan = scan.slice(sum(group.rows for group in footer.groups[: first.groups.start]), first.rows)
    return scan.select(pl.nth([column.position for column in columns]))
