"""The pages of a column chunk: their headers, and their compression."""

import threading
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from scalers.parquet import thrift
from scalers.parquet.format import Codec, PageHeader, PageType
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
_DETAILS_FIELD = {
    PageType.DATA: PageHeader.DATA,
    PageType.DICTIONARY: PageHeader.DICTIONARY,
    PageType.DATA_V2: PageHeader.DATA_V2,
}


class Page(NamedTuple):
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
    level_encoding: int = 0
    level_bytes: int = 0
    nulls: int = 0
    compressed: bool = True

    def verify(self) -> None:
        if self.crc is not None and checksum(self.body) != self.crc:
            raise Damaged("a page fails its checksum")

    def header(self, raw_size: int, size: int, crc: int | None, compressed: bool) -> bytes:
        """Its header for another body, without the statistics and order of the old values."""
        numbers = b"\x15%b\x15%b\x15%b" % (zigzag(self.kind), zigzag(raw_size), zigzag(size))
        if crc is not None:
            numbers += b"\x15" + zigzag(crc)
        flag = b"" if self.kind != PageType.DATA_V2 else b"\x11" if compressed else b"\x12"
        return b"%b%c%b%b\0\0" % (numbers, _details_byte(self.kind, crc is not None), self.details, flag)


def read_pages(chunk: bytes, values: int) -> Iterator[Page]:
    """The pages that hold a chunk's `values` values."""
    view, at = memoryview(chunk), 0
    while values > 0:
        found, at = match_page(chunk, at)
        parts: Any = found.groups()
        kind, raw_size, size, crc, opening, details, count, second, third, fourth, fifth, sixth, flag = parts
        kind, raw_size, size, count = unzigzag(kind), unzigzag(raw_size), unzigzag(size), unzigzag(count)
        has = PageType.DATA_V2 if fifth else PageType.DATA if third else PageType.DICTIONARY
        if kind != has or opening[0] != _details_byte(kind, bool(crc)):
            raise Damaged("a page is of an unknown kind")
        values -= 0 if kind == PageType.DICTIONARY else count
        if not 0 <= size <= len(chunk) - at or not 0 <= raw_size < 1 << 31 or count < 0 or values < 0:
            raise Damaged("a page's size does not fit its column chunk")
        common = (raw_size, crc and unzigzag(crc), details, view[at : at + size], at := at + size)
        if fifth:
            yield Page(
                kind,
                count,
                unzigzag(fourth),
                *common,
                0,
                unzigzag(fifth) + unzigzag(sixth),
                unzigzag(second),
                flag != b"\x12",
            )
        else:
            yield Page(kind, count, unzigzag(second), *common, unzigzag(third or b"\0"))


def _details_byte(kind: int, has_crc: bool) -> int:
    """The byte that opens a page's details: how far their field is from the last, and their type."""
    return (
        _DETAILS_FIELD[kind] - (PageHeader.CRC if has_crc else PageHeader.COMPRESSED_SIZE)
    ) << 4 | thrift.STRUCT


def has_checksum(chunk_start: bytes) -> bool:
    """Whether a page that starts so may have a checksum. A writer gives one to all or none."""
    return not UNCHECKED_PAGE.match(chunk_start)


def checksum(*parts: Buffer) -> int:
    """CRC-32 as the signed number that a header holds."""
    crc = 0
    for part in parts:
        crc = zlib.crc32(part, crc)
    return crc - (1 << 32) if crc >> 31 else crc


class Compressor:
    """One codec. Not shared between threads, since zlib's keeps state."""

    def __init__(self, codec: int) -> None:
        self._codec = None if codec == Codec.UNCOMPRESSED else pa.Codec(CODECS[codec], LEVELS.get(codec))

    def __bool__(self) -> bool:
        return self._codec is not None

    def compress(self, data: Buffer) -> Buffer:
        return data if self._codec is None else self._codec.compress(data)

    def decompress(self, data: Buffer, size: int) -> memoryview:
        if self._codec is None or not size:
            raw = data[:0] if self._codec else data
        else:
            try:
                raw = self._codec.decompress(data, size)
            except (OSError, pa.ArrowException):
                raise Damaged("a page cannot be decompressed") from None
        if len(raw) != size:
            raise Damaged("a page is not the size that its header says")
        return memoryview(raw).cast("B")


def compressor(codec: int) -> Compressor:
    """This thread's own."""
    made: dict[int, Compressor] = vars(_per_thread)  # type: ignore[assignment]
    return made[codec] if codec in made else made.setdefault(codec, Compressor(codec))
