"""Chunk metadata and page headers as the common writers lay them out, as regular expressions.

A match is five times as fast as a walk over the fields, and a wide or small file is mostly these
two structures. Anything laid out otherwise is first cut down to the fields that the pattern has, so
values are extracted in one place. Each choice in a pattern is settled by a field's header byte:
the distance from the last field's id, then the type (1 and 2 bool, 5 and 6 number, 8 bytes, 9 list,
c struct). `(?:X|)` means the same as `X?`, and runs faster.
"""

import re
from collections.abc import Iterable
from itertools import islice, repeat, starmap
from operator import methodcaller
from typing import Any, NamedTuple

import msgspec

from scalers.errors import DataError
from scalers.parquet import thrift
from scalers.parquet.format import ColumnChunk, ColumnMetaData, Encoding, PageHeader, PageType, Statistics
from scalers.parquet.thrift import Damaged, Struct, unzigzag

_AT_ONCE = 256  # too few matches to set off the garbage collector
_NO_BODY = memoryview(b"")
DETAILS_OF_KIND = {
    PageType.DATA: PageHeader.DATA,
    PageType.DICTIONARY: PageHeader.DICTIONARY,
    PageType.DATA_V2: PageHeader.DATA_V2,
}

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
        \x15(NUM) \x15(NUM) (?:\x15(NUM)\x15(NUM) (?:\x15(NUM)\x15(NUM)|)|)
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


class Page(msgspec.Struct, gc=False):
    """A page and what its header says. `end` is its end in its chunk.

    `level_encoding` means something only for version 1 data pages, and the fields after it only for
    version 2. `holds_values` is true of a dictionary page and of a plain data page.
    """

    kind: int
    values: int
    encoding: int
    raw_size: int = 0
    crc: int | None = None
    body: memoryview = _NO_BODY
    end: int = 0
    holds_values: bool = False
    level_encoding: int = Encoding.RLE
    level_bytes: int = 0
    repetition_bytes: int = 0
    nulls: int = 0
    compressed: bool = True


def match_page(chunk: bytes, at: int) -> Page:
    """The page that starts at a place in a chunk."""
    if found := PAGE.match(chunk, at):
        at = found.end()
    else:
        found, at = _cut_down_page(chunk, at)
    groups: Any = found.groups()
    kind, raw_size, size, crc, opening, values, second, third, fourth, fifth, sixth, flag = groups
    kind, size = unzigzag(kind), unzigzag(size)
    details = PageHeader.DATA_V2 if fifth else PageHeader.DATA if third else PageHeader.DICTIONARY
    field = (PageHeader.CRC if crc else PageHeader.COMPRESSED_SIZE) + (opening[0] >> 4)
    if DETAILS_OF_KIND.get(kind) != details or field != details:
        raise Damaged("a page is of an unknown kind")
    if not 0 <= size <= len(chunk) - at:
        raise Damaged("a page's size does not fit its column chunk")
    encoding = unzigzag(fourth if fifth else second)
    page = Page(
        kind,
        unzigzag(values),
        encoding,
        unzigzag(raw_size),
        crc and unzigzag(crc),
        memoryview(chunk)[at : at + size],
        at + size,
    )
    page.holds_values = kind == PageType.DICTIONARY or encoding == Encoding.PLAIN
    if fifth:
        page.level_bytes, page.nulls = unzigzag(fifth) + unzigzag(sixth), unzigzag(second)
        page.repetition_bytes, page.compressed = unzigzag(sixth), flag != b"\x12"
    elif third:
        page.level_encoding = unzigzag(third)
    return page


def _cut_down_page(chunk: bytes, at: int) -> tuple[re.Match[bytes], int]:
    fields, end = thrift.read_struct(chunk, at)
    plain = _only(fields, range(1, PageHeader.DATA))
    for number, kept in ((PageHeader.DATA, 4), (PageHeader.DICTIONARY, 2), (PageHeader.DATA_V2, 7)):
        if number in fields:
            plain[number] = thrift.struct(_only(thrift.get_struct(fields, number), range(1, kept + 1)))
    return _matched(PAGE, plain, "a page header"), end


def has_checksum(data: bytes, starts: Iterable[int] = (0,)) -> bool:
    """Whether any page that starts there may have a checksum. A writer gives one to all or none."""
    return not all(map(UNCHECKED_PAGE.match, repeat(data), starts))


def encrypted() -> DataError:
    return DataError("the file is encrypted", "write a decrypted copy, and scale that")


def _only(fields: Struct, numbers: Iterable[int]) -> Struct:
    return {number: fields[number] for number in numbers if number in fields}


def _matched(pattern: re.Pattern[bytes], fields: Struct, what: str) -> re.Match[bytes]:
    if match := pattern.fullmatch(thrift.write_struct(fields)):
        return match
    raise Damaged(f"{what} lacks a field, or has one of the wrong type")
