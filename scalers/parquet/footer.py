"""A Parquet footer, read just far enough to find each column chunk."""

import re
from functools import lru_cache
from typing import NamedTuple

from scalers.errors import DataError
from scalers.parquet import thrift
from scalers.parquet.format import ENCRYPTED_MAGIC, EXTENSION_FIELDS, MAGIC, FileMetaData, RowGroup
from scalers.parquet.schema import Schema, read_schema
from scalers.parquet.shapes import Entry, encrypted, match_chunks
from scalers.parquet.thrift import Damaged, Field, Struct, get_int

TRAILER = 8
LARGEST_FOOTER = 256 << 20
MOST_ROWS_IN_GROUP = (1 << 31) - 1


class Group(NamedTuple):
    """A row group."""

    fields: Struct
    rows: int
    chunks: list[Entry]


class Footer:
    """The footer of a file whose data ends at `data_end`."""

    def __init__(self, data: bytes, data_end: int) -> None:
        self.size = len(data) + TRAILER
        self.data_end = data_end
        self.groups: list[Group] = []
        skippers = {(FileMetaData.ROW_GROUPS, thrift.LIST): self._read_groups}
        self.fields, _ = thrift.read_struct(data, 0, skippers)
        self.fields.pop(FileMetaData.ROW_GROUPS, None)
        drop_extension(self.fields)
        if FileMetaData.ENCRYPTION_ALGORITHM in self.fields:
            raise encrypted()
        self.schema: Schema = read_schema(
            self.fields.get(FileMetaData.SCHEMA), self.fields.get(FileMetaData.KEY_VALUES)
        )
        self.rows = 0
        for group in self.groups:
            if len(group.chunks) != self.schema.leaves:
                raise Damaged("a row group and the schema differ in their columns")
            self.rows += group.rows
        self.writer = self.fields.get(FileMetaData.CREATED_BY)
        self.understates_sizes = _understates_sizes(self.writer)

    @property
    def miscounts_rows(self) -> bool:
        return get_int(self.fields, FileMetaData.NUM_ROWS, 0) != self.rows

    def _read_groups(self, data: bytes, at: int) -> int:
        count, _, at = thrift.read_list_header(data, at)
        chunks: list[Entry] = []

        def read_chunks(data: bytes, at: int) -> int:
            chunks[:], end = match_chunks(data, at)
            return end

        for _ in range(count):
            fields, at = thrift.read_struct(data, at, {(RowGroup.COLUMNS, thrift.LIST): read_chunks})
            fields.pop(RowGroup.COLUMNS, None)
            drop_extension(fields)
            rows = get_int(fields, RowGroup.NUM_ROWS)
            if not 0 <= rows <= MOST_ROWS_IN_GROUP:
                raise Damaged(f"a row group claims {rows:,} rows")
            self.groups.append(Group(fields, rows, chunks))
            chunks = []
        return at


def drop_extension(fields: Struct) -> None:
    """A vendor's extension may hold offsets or a second footer, which would be stale in an output."""
    for number in EXTENSION_FIELDS:
        fields.pop(number, None)


def footer_size(tail: bytes, file_size: int) -> int:
    """The size of the footer and its trailer, from the file's last bytes."""
    if tail.endswith(ENCRYPTED_MAGIC):
        raise encrypted()
    if not tail.endswith(MAGIC) or file_size < len(MAGIC) + TRAILER:
        raise DataError(
            "the file is not Parquet, or is cut short" if file_size else "the file is empty",
            "rewrite it, move it away, or start its name with _ to hide it",
        )
    size = int.from_bytes(tail[-TRAILER : -len(MAGIC)], "little") + TRAILER
    if size > file_size - len(MAGIC):
        raise Damaged("the footer is larger than the file")
    if size > LARGEST_FOOTER:
        raise DataError(
            f"the footer is {size >> 20:,} MiB, over the limit of {LARGEST_FOOTER >> 20} MiB",
            "rewrite the file with larger row groups, or as several files",
        )
    return size


def parse_file(data: bytes | memoryview) -> Footer:
    """The footer of a file that is whole in memory."""
    data_end = len(data) - footer_size(bytes(data[-TRAILER:]), len(data))
    return Footer(bytes(data[data_end:-TRAILER]), data_end)


def closing_bytes(fields: Struct, groups: list[Struct], rows: int) -> bytes:
    """A footer with these row groups, and its trailer."""
    counted = {FileMetaData.NUM_ROWS: thrift.i64(rows), FileMetaData.ROW_GROUPS: thrift.structs(groups)}
    footer = thrift.write_struct(fields | counted)
    return footer + len(footer).to_bytes(4, "little") + MAGIC


@lru_cache(maxsize=16)
def _understates_sizes(created_by: Field | None) -> bool:
    """Before 1.2.9, parquet-mr left a dictionary page's header out of its chunk's size."""
    writer = thrift.get_bytes({0: created_by} if created_by else {}, 0)
    if not writer.startswith(b"parquet-mr"):
        return False
    version = re.search(rb"version (\d{1,9})\.(\d{1,9})\.(\d{1,9})", writer)
    return not version or tuple(map(int, version.groups())) < (1, 2, 9)
