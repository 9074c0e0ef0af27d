"""The pages of a column chunk: their headers, and their compression."""

import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from scalers.parquet import thrift
from scalers.parquet.format import Codec, PageHeader, PageType
from scalers.parquet.thrift import Damaged, Struct, get_int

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
DETAILS = {
    PageType.DATA: PageHeader.DATA,
    PageType.DICTIONARY: PageHeader.DICTIONARY,
    PageType.DATA_V2: PageHeader.DATA_V2,
}
_NUM_VALUES = 1  # the first field in the details of every kind of page


class Page(NamedTuple):
    """`details` is the header of its kind of page, and `end` is where it stops in its chunk."""

    header: Struct
    kind: int
    details: Struct
    values: int
    raw_size: int
    body: memoryview
    end: int

    def verify(self) -> None:
        if PageHeader.CRC in self.header and checksum(self.body) != get_int(self.header, PageHeader.CRC):
            raise Damaged("a page fails its checksum")


def read_pages(chunk: bytes, values: int) -> Iterator[Page]:
    """The pages that hold a chunk's `values` values."""
    view, at = memoryview(chunk), 0
    details: Struct = {}

    def read_details(data: bytes, at: int) -> int:
        nonlocal details
        details, end = thrift.read_struct(data, at)
        return end

    skippers = {(number, thrift.STRUCT): read_details for number in DETAILS.values()}
    while values > 0:
        details = {}
        header, at = thrift.read_struct(chunk, at, skippers)
        kind = get_int(header, PageHeader.TYPE)
        size, raw_size = (
            get_int(header, PageHeader.COMPRESSED_SIZE),
            get_int(header, PageHeader.UNCOMPRESSED_SIZE),
        )
        count = get_int(details, _NUM_VALUES) if kind in DETAILS else 0
        values -= 0 if kind == PageType.DICTIONARY else count
        if not 0 <= size <= len(chunk) - at or not 0 <= raw_size < 1 << 31 or count < 0 or values < 0:
            raise Damaged("a page's size does not fit its column chunk")
        yield Page(header, kind, details, count, raw_size, view[at : at + size], at + size)
        at += size


def has_checksum(chunk_start: bytes) -> bool:
    """Whether a chunk's first page has a checksum, which follows three numbers in its header."""
    at = 0
    for _ in range(3):
        if chunk_start[at : at + 1] != b"\x15":
            return True  # laid out unusually, so leave it to the reader that checks
        at += 1
        while chunk_start[at : at + 1] > b"\x7f":
            at += 1
        at += 1
    return chunk_start[at : at + 1] == b"\x15"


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
