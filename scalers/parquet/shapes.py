"""Chunk metadata and page headers as the common writers lay them out, as regular expressions.

A match is five times as fast as a walk over the fields, and a wide or small file is mostly these
two structures. Anything laid out otherwise is first cut down to the fields that the pattern has, so
values are extracted in one place. Each choice in a pattern is settled by a field's header byte:
the distance from the last field's id, then the type (1 and 2 bool, 5 and 6 number, 8 bytes, 9 list,
c struct). `(?:X|)` means the same as `X?`, and runs faster.
"""

import re
from collections.abc import Iterable
from itertools import islice, starmap
from operator import methodcaller
from typing import Any, NamedTuple

import msgspec

from scalers.errors import DataError
from scalers.parquet import thrift
from scalers.parquet.format import ColumnChunk, ColumnMetaData, PageHeader, Statistics
from scalers.parquet.thrift import Damaged, Struct, unzigzag

_AT_ONCE = 256  # too few matches to set off the garbage collector

_PARTS = {
    "STATISTICS": r"""(?:BOUNDBOUND|) (?:INTEGER|) (?:INTEGER|)
        (?:BOUNDBOUND|) (?:FLAG|) (?:FLAG|) (?:INTEGER|) \x00""",
    "SIZES": r"(?:\x16NUM|) (?:HISTOGRAM|) (?:HISTOGRAM|) \x00",
    "HISTOGRAM": r"[\x19\x29\x39](?:\x06|\x16NUM|\x26NUMNUM)",
    "BOUND": r"[\x18\x28\x58]TEXT",
    "FLAG": r"[\x11\x12\x21\x22]",
    "INTEGER": r"[\x15\x16\x25\x26\x36\x46\x56]NUM",
    "COUNTS": "|".join(rf"\x{size:x}c" + r"\x15.\x15.\x15NUM\x00" * size for size in range(1, 5)),
    "ENCODINGS": "|".join(rf"\x{size:x}5[\x00-\x7f]{{{size}}}" for size in (3, 2, 1, 0, *range(4, 12))),
    "TEXT": "(?:" + "|".join(rf"\x{size:02x}.{{{size}}}" for size in dict.fromkeys([8, 4, *range(65)])) + ")",
    "NUM": r"[\x80-\xff]{0,9}+[\x00-\x7f]",
}


def _compile(pattern: str) -> re.Pattern[bytes]:
    for name, part in _PARTS.items():
        pattern = pattern.replace(name, part)
    return re.compile(pattern.encode(), re.DOTALL | re.VERBOSE)


CHUNK = _compile(
    r"""
    \x26NUM \x1c
        (?P<head>\x15NUM \x19(?P<encodings>ENCODINGS) \x19\x18TEXT \x15(?P<codec>NUM) \x16(?P<values>NUM)
            \x16(?P<raw_size>NUM))
        \x16(?P<size>NUM) \x26(?P<data_page>NUM) (?:\x26(?P<dictionary_page>NUM)|)
        (?:(?(dictionary_page)\x1c|\x3c)(?P<statistics>STATISTICS)|)
        (?:(?(statistics)\x19|(?(dictionary_page)\x29|\x49))(?P<page_counts>COUNTS)|)
        (?:(?(page_counts)\x16|(?(statistics)\x26|(?!)))NUM (?:\x15NUM|)|)
        (?:[\x1c\x2c\x3c\x4c\x5c\x7c]SIZES|)
    \x00 (?:\x16(?P<offset_index>NUM)\x15(?P<offset_index_size>NUM)|) (?:[\x16\x36]NUM\x15NUM|) \x00
    """
)

PAGE = _compile(
    r"""
    \x15(NUM) \x15(NUM) \x15(NUM) (?:\x15(NUM)|) ([\x1c\x2c\x3c\x4c\x5c])
        (\x15(NUM) \x15(NUM) (?:\x15(NUM)\x15(NUM) (?:\x15(NUM)\x15(NUM)|)|))
        (?:([\x11\x12])|) (?:[\x1c\x2c]STATISTICS|)
    \x00\x00
    """
)

UNCHECKED_PAGE = _compile(r"\x15NUM \x15NUM \x15NUM [\x2c\x4c\x5c]")

# A PageLocation's offset, and the rest of it if that is as usual.
PAGE_OFFSET = _compile(r"\x16(NUM) (\x15NUM \x16NUM \x00|)")

# In Statistics, the count of nulls comes first or after the two old bounds.
NULL_COUNT = _compile(r"(?:\x18TEXT\x18TEXT\x16|\x36)(NUM)")


class Details(NamedTuple):
    """What rewriting a chunk needs to know of it, and reading does not."""

    raw_size: int
    codec: int
    nulls: int | None
    offset_index: tuple[int, int] | None


class Entry(msgspec.Struct, gc=False):
    """A ColumnChunk's bytes, and the groups of `CHUNK` that reading needs. Numbers are still encoded."""

    written: bytes
    head: bytes
    values: bytes
    size: bytes
    data_page: bytes
    dictionary_page: bytes | None

    def details(self) -> Details:
        found = CHUNK.match(self.written) or _cut_down_chunk(self.written, 0)[0]
        raw_size, codec, statistics, index_start, index_size = found.group(
            "raw_size", "codec", "statistics", "offset_index", "offset_index_size"
        )
        nulls = NULL_COUNT.match(statistics or b"")
        return Details(
            unzigzag(raw_size),
            unzigzag(codec),
            unzigzag(nulls[1]) if nulls else None,
            (unzigzag(index_start), unzigzag(index_size)) if index_start else None,
        )


_entry_fields = methodcaller("group", 0, *(CHUNK.groupindex[name] for name in Entry.__struct_fields__[1:]))


def match_chunks(data: bytes, at: int) -> tuple[list[Entry], int]:
    """A list of ColumnChunks, and where it ends."""
    count, _, at = thrift.read_list_header(data, at)
    entries: list[Entry] = []
    pattern: Any = CHUNK
    while len(entries) < count:
        # A scanner matches again where it left off, with no Python in between.
        scanned = islice(iter(pattern.scanner(data, at).match, None), min(count - len(entries), _AT_ONCE))
        if usual := list(scanned):
            entries += starmap(Entry, map(_entry_fields, usual))
            at = usual[-1].end()
        else:
            found, end = _cut_down_chunk(data, at)
            entries.append(Entry(data[at:end], *_entry_fields(found)[1:]))
            at = end
    return entries, at


def _cut_down_chunk(data: bytes, at: int) -> tuple[re.Match[bytes], int]:
    fields, end = thrift.read_struct(data, at)
    if ColumnChunk.CRYPTO_METADATA in fields:
        raise encrypted()
    if thrift.get_bytes(fields, ColumnChunk.FILE_PATH):
        raise DataError("its footer points into other files", "give the data files, not a summary of them")
    old = thrift.get_struct(fields, ColumnChunk.META_DATA)
    meta = _only(
        old,
        [
            *range(1, ColumnMetaData.KEY_VALUES),
            ColumnMetaData.DATA_PAGE_OFFSET,
            ColumnMetaData.DICTIONARY_PAGE_OFFSET,
        ],
    )
    meta[ColumnMetaData.PATH] = thrift.listing(thrift.BINARY, [thrift.binary(b"")[1]])
    meta[ColumnMetaData.STATISTICS] = thrift.struct(
        _only(thrift.get_struct(old, ColumnMetaData.STATISTICS), [Statistics.NULL_COUNT])
    )
    plain = {ColumnChunk.FILE_OFFSET: thrift.i64(0), ColumnChunk.META_DATA: thrift.struct(meta)}
    if ColumnChunk.OFFSET_INDEX_OFFSET in fields:
        plain |= {
            ColumnChunk.OFFSET_INDEX_OFFSET: thrift.i64(
                thrift.get_int(fields, ColumnChunk.OFFSET_INDEX_OFFSET)
            ),
            ColumnChunk.OFFSET_INDEX_LENGTH: thrift.i32(
                thrift.get_int(fields, ColumnChunk.OFFSET_INDEX_LENGTH, 0)
            ),
        }
    return _matched(CHUNK, plain, "a column chunk's metadata"), end


def match_page(data: bytes, at: int) -> tuple[re.Match[bytes], int]:
    """A PageHeader's values, and where it ends."""
    if usual := PAGE.match(data, at):
        return usual, usual.end()
    fields, end = thrift.read_struct(data, at)
    plain = _only(fields, range(1, PageHeader.DATA))
    for number, kept in ((PageHeader.DATA, 4), (PageHeader.DICTIONARY, 2), (PageHeader.DATA_V2, 7)):
        if number in fields:
            plain[number] = thrift.struct(_only(thrift.get_struct(fields, number), range(1, kept + 1)))
    return _matched(PAGE, plain, "a page header"), end


def encrypted() -> DataError:
    return DataError("the file is encrypted", "write a decrypted copy, and scale that")


def _only(fields: Struct, numbers: Iterable[int]) -> Struct:
    return {number: fields[number] for number in numbers if number in fields}


def _matched(pattern: re.Pattern[bytes], fields: Struct, what: str) -> re.Match[bytes]:
    if match := pattern.fullmatch(thrift.write_struct(fields)):
        return match
    raise Damaged(f"{what} lacks a field, or has one of the wrong type")
