"""Some chunks of some files as one small Parquet file in memory, for a library to decode.

So nothing else is fetched, no other column's name, type or statistics can trouble the decoder, and
many small files cost it no more than the row groups of one.
"""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from scalers.parquet import thrift
from scalers.parquet.chunk import LARGEST_DICTIONARY_HEADER, Extents, Span
from scalers.parquet.footer import Footer, Group, closing_bytes
from scalers.parquet.format import (
    MAGIC,
    ColumnChunk,
    ColumnMetaData,
    FileMetaData,
    PageType,
    RowGroup,
    SchemaElement,
)
from scalers.parquet.pages import PageWriter
from scalers.parquet.schema import Column
from scalers.parquet.shapes import has_checksum
from scalers.parquet.thrift import Damaged, Struct
from scalers.ragged import offsets_of

# Some writers put a copy of its metadata after each chunk.
_WIDEST_GAP_READ = 256
# The format requires these lists, but a decoder does without them.
_NO_ENCODINGS, _NO_PATH = thrift.listing(thrift.I32, []), thrift.listing(thrift.BINARY, [])


class Piece(NamedTuple):
    """Row groups of a file."""

    footer: Footer
    groups: Sequence[Group]


class Excerpt:
    """Columns of pieces that share a schema. `spans` has, for each piece, the bytes that `join` needs.

    Chunks that follow one another in a file share a span, unless they are kept `apart`.
    """

    def __init__(self, pieces: Sequence[Piece], columns: Sequence[Column], apart: bool = False) -> None:
        self._pieces, self._columns = pieces, columns
        self._rows = [group.rows for piece in pieces for group in piece.groups]
        leaves = [leaf for column in columns for leaf in column.leaves]
        self._entries = [group.chunks[leaf] for piece in pieces for group in piece.groups for leaf in leaves]
        owners = np.repeat(np.arange(len(pieces)), [len(piece.groups) * len(leaves) for piece in pieces])
        ends = np.array([piece.footer.data_end for piece in pieces])[owners]
        values, starts, sizes = Extents.of(self._entries, ends)
        first_leaves = offsets_of(np.array([len(column.leaves) for column in columns]))[:-1]
        self.rows = sum(self._rows)
        self.column_sizes: list[int] = np.add.reduceat(
            sizes.reshape(-1, len(leaves)).sum(0), first_leaves
        ).tolist()

        # A decoder trusts the count of rows, and may allocate that much.
        spare = values.reshape(-1, len(leaves)) - np.array(self._rows)[:, None]
        if (spare < 0).any() or spare[:, [column.flat for column in columns for _ in column.leaves]].any():
            raise Damaged("a column chunk and its row group differ in their rows")

        slack = np.array([piece.footer.understates_sizes * LARGEST_DICTIONARY_HEADER for piece in pieces])
        self._sizes = np.minimum(sizes + slack[owners], ends - starts)
        # `opens` marks the first chunk of each span.
        stops = starts + self._sizes
        gaps = starts[1:] - stops[:-1]
        opens = np.append(True, (gaps < 0) | (gaps > _WIDEST_GAP_READ) | (owners[1:] > owners[:-1]) | apart)
        firsts, lengths = starts[opens], stops[np.roll(opens, -1)] - starts[opens]
        self._starts = starts + (len(MAGIC) + offsets_of(lengths)[:-1] - firsts)[opens.cumsum() - 1]
        spans: list[Span] = list(zip(firsts.tolist(), lengths.tolist(), strict=True))
        edges = owners[opens].searchsorted(np.arange(len(pieces) + 1)).tolist()
        self.spans = [spans[first:stop] for first, stop in pairwise(edges)]

    def suits_polars(self, file: bytes) -> bool:
        """Polars ignores checksums, and reads to the end of a chunk's size."""
        exact = not any(piece.footer.understates_sizes for piece in self._pieces)
        return exact and not has_checksum(file, self._starts.tolist())

    def join(self, fetched: Sequence[Sequence[bytes]]) -> bytes:
        """The file."""
        return b"".join([MAGIC, *chain.from_iterable(fetched), self.closing_bytes()])

    def closing_bytes(self) -> bytes:
        """Its footer. A chunk's first page is declared a data page, which readers know may not be so."""
        entries = [
            b"\x26\0\x1c%b\x16%b\x26%b\0\0" % (entry.head, size, start)
            for entry, size, start in zip(
                self._entries, thrift.zigzag_all(self._sizes), thrift.zigzag_all(self._starts), strict=True
            )
        ]
        width = len(entries) // len(self._rows)
        groups = [
            {
                RowGroup.COLUMNS: thrift.listing(thrift.STRUCT, entries[at * width : (at + 1) * width]),
                RowGroup.TOTAL_BYTE_SIZE: thrift.i64(0),
                RowGroup.NUM_ROWS: thrift.i64(rows),
            }
            for at, rows in enumerate(self._rows)
        ]
        old, schema = self._pieces[0].footer.fields, self._pieces[0].footer.schema
        root = {**schema.root, SchemaElement.NUM_CHILDREN: thrift.i32(len(self._columns))}
        fields = {
            number: old[number] for number in old.keys() & {FileMetaData.VERSION, FileMetaData.CREATED_BY}
        }
        fields[FileMetaData.SCHEMA] = thrift.structs(
            [root, *(element for column in self._columns for element in column.elements)]
        )
        return closing_bytes(fields, groups, self.rows)


def file_of_pages(chunks: Sequence[PageWriter], element: Struct) -> bytes:
    """A file with one flat column, which `element` declares, and a row group for each chunk."""
    groups, start, all_rows = [], len(MAGIC), 0
    for pages in chunks:
        rows = sum([count for kind, _, count, _ in pages.pages if kind != PageType.DICTIONARY])
        metadata = {
            ColumnMetaData.TYPE: element.get(SchemaElement.TYPE, thrift.i32(0)),
            ColumnMetaData.ENCODINGS: _NO_ENCODINGS,
            ColumnMetaData.PATH: _NO_PATH,
            ColumnMetaData.CODEC: thrift.i32(pages.codec),
            ColumnMetaData.NUM_VALUES: thrift.i64(rows),
            ColumnMetaData.UNCOMPRESSED_SIZE: thrift.i64(pages.raw_size),
            ColumnMetaData.COMPRESSED_SIZE: thrift.i64(pages.size),
            ColumnMetaData.DATA_PAGE_OFFSET: thrift.i64(start),
        }
        chunk = {ColumnChunk.FILE_OFFSET: thrift.i64(0), ColumnChunk.META_DATA: thrift.struct(metadata)}
        groups.append(
            {
                RowGroup.COLUMNS: thrift.structs([chunk]),
                RowGroup.TOTAL_BYTE_SIZE: thrift.i64(0),
                RowGroup.NUM_ROWS: thrift.i64(rows),
            }
        )
        start, all_rows = start + pages.size, all_rows + rows
    parts = chain.from_iterable(pages.parts for pages in chunks)
    return b"".join([MAGIC, *parts, closing_bytes(schema_fields([element]), groups, all_rows)])


def schema_fields(elements: list[Struct]) -> Struct:
    """The footer of a file with one column, but for its rows."""
    root = {SchemaElement.NAME: thrift.binary(b"root"), SchemaElement.NUM_CHILDREN: thrift.i32(1)}
    return {FileMetaData.VERSION: thrift.i32(1), FileMetaData.SCHEMA: thrift.structs([root, *elements])}
