"""The pages of a column chunk: their headers, and their compression."""

import threading
from collections.abc import Iterable
from itertools import repeat
from typing import Any, TypeAlias

import msgspec
import pyarrow as pa
from zlib_ng import zlib_ng

from scalers.parquet import thrift
from scalers.parquet.format import Codec, Encoding, PageHeader, PageType
from scalers.parquet.shapes import UNCHECKED_PAGE, match_page
from scalers.parquet.thrift import Damaged, unzigzag, zigzag

# Anything that exposes bytes: bytes, a memoryview, a NumPy array or an Arrow buffer.
Buffer: TypeAlias = Any

CODECS = {
    Codec.SNAPPY: "snappy",
    Codec.GZIP: "gzip",
    Codec.BROTLI: "brotli",
    Codec.ZSTD: "zstd",
    Codec.LZ4_RAW: "lz4_raw",
}
# A file does not record its level. These are the usual ones, where PyArrow's defaults are not.
LEVELS = {Codec.GZIP: 6, Codec.BROTLI: 4, Codec.ZSTD: 3}
_per_thread = threading.local()
# The byte that opens a page's details, by its kind and by whether it has a checksum: how far their
# field is from the last one, then their type.
_OPENINGS = {
    (kind, last == PageHeader.CRC): bytes([(field - last) << 4 | thrift.STRUCT])
    for kind, field in (
        (PageType.DATA, PageHeader.DATA),
        (PageType.DICTIONARY, PageHeader.DICTIONARY),
        (PageType.DATA_V2, PageHeader.DATA_V2),
    )
    for last in (PageHeader.COMPRESSED_SIZE, PageHeader.CRC)
}


class Page(msgspec.Struct, gc=False):
    """`details` holds the numbers of its kind's own header, encoded. `end` is its end in its chunk.

    `level_bytes`, `nulls` and `compressed` mean something only for version 2 data pages, and
    `level_encoding` only for version 1.
    """

    kind: int
    values: int
    encoding: int
    raw_size: int
    crc: int | None
    details: bytes
    body: memoryview
    end: int
    holds_values: bool
    level_encoding: int = 0
    level_bytes: int = 0
    nulls: int = 0
    compressed: bool = True

    def verify(self) -> None:
        if self.crc is not None and checksum(self.body) != self.crc:
            raise Damaged("a page fails its checksum")

    def header(self, raw_size: int, size: int, crc: int | None, compressed: bool) -> bytes:
        """Its header for another body, without the statistics and order of the old values."""
        return b"\x15%c\x15%b\x15%b%b%b%b%b\0\0" % (
            2 * self.kind,
            zigzag(raw_size),
            zigzag(size),
            b"" if crc is None else b"\x15" + zigzag(crc),
            _OPENINGS[self.kind, crc is not None],
            self.details,
            b"" if self.kind != PageType.DATA_V2 else b"\x11" if compressed else b"\x12",
        )


def read_pages(chunk: bytes, values: int) -> list[Page]:
    """The pages that hold a chunk's `values` values."""
    view, at, pages = memoryview(chunk), 0, []
    while values > 0:
        found, at = match_page(chunk, at)
        parts: Any = found.groups()
        kind, raw_size, size, crc, opening, details, count, second, third, fourth, fifth, sixth, flag = parts
        kind, raw_size, size, count = unzigzag(kind), unzigzag(raw_size), unzigzag(size), unzigzag(count)
        has = PageType.DATA_V2 if fifth else PageType.DATA if third else PageType.DICTIONARY
        if kind != has or opening != _OPENINGS[kind, bool(crc)]:
            raise Damaged("a page is of an unknown kind")
        values -= 0 if kind == PageType.DICTIONARY else count
        if not 0 <= size <= len(chunk) - at or not 0 <= raw_size < 1 << 31 or count < 0 or values < 0:
            raise Damaged("a page's size does not fit its column chunk")
        encoding, body, at = unzigzag(fourth if fifth else second), view[at : at + size], at + size
        holds_values = kind == PageType.DICTIONARY or encoding == Encoding.PLAIN
        page = Page(kind, count, encoding, raw_size, crc and unzigzag(crc), details, body, at, holds_values)
        if fifth:
            page.level_bytes, page.nulls = unzigzag(fifth) + unzigzag(sixth), unzigzag(second)
            page.compressed = flag != b"\x12"
        elif third:
            page.level_encoding = unzigzag(third)
        pages.append(page)
    return pages


def has_checksum(data: bytes, starts: Iterable[int] = (0,)) -> bool:
    """Whether any page that starts there may have a checksum. A writer gives one to all or none."""
    return not all(map(UNCHECKED_PAGE.match, repeat(data), starts))


def checksum(*parts: Buffer) -> int:
    """CRC-32 as the signed number that a header holds."""
    crc = 0
    for part in parts:
        crc = zlib_ng.crc32(part, crc)  # four times as fast as zlib's
    return crc - (1 << 32) if crc >> 31 else crc


class Compressor:
    """One codec. Not shared between threads, since zlib's keeps state."""

    def __init__(self, codec: int) -> None:
        self._codec = None if codec == Codec.UNCOMPRESSED else pa.Codec(CODECS[codec], LEVELS.get(codec))

    def compress(self, data: Buffer) -> Buffer:
        return data if self._codec is None else self._codec.compress(data)

    def decompress(self, data: memoryview, size: int) -> memoryview:
        if self._codec is not None:
            try:
                data = memoryview(self._codec.decompress(data, size, True) if size else b"")
            except (OSError, pa.ArrowException):
                raise Damaged("a page cannot be decompressed") from None
        if len(data) != size:
            raise Damaged("a page is not the size that its header says")
        return data


def compressor(codec: int) -> Compressor:
    """This thread's own."""
    made: dict[int, Compressor] = vars(_per_thread)  # type: ignore[assignment]
    return made[codec] if codec in made else made.setdefault(codec, Compressor(codec))
