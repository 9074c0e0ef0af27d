"""The pages of a flat column's chunk: their headers, their checksums and their compression."""

import threading
from functools import lru_cache
from typing import Any

import cramjam
import numpy as np
import pyarrow as pa
from zlib_ng import zlib_ng

from scalers.parquet import thrift
from scalers.parquet.format import (
    Codec,
    DataPageHeader,
    DataPageHeaderV2,
    DictionaryPageHeader,
    Encoding,
    PageHeader,
    PageType,
)
from scalers.parquet.shapes import DETAILS_OF_KIND, Page, match_page
from scalers.parquet.thrift import Damaged, i32, zigzag

# Anything that exposes bytes: bytes, a memoryview, a NumPy array or an Arrow buffer.
type Buffer = Any

CODECS = {
    Codec.SNAPPY: "snappy",
    Codec.GZIP: "gzip",
    Codec.BROTLI: "brotli",
    Codec.ZSTD: "zstd",
    Codec.LZ4_RAW: "lz4_raw",
}
# A file does not record its level. These are the usual ones, where PyArrow's defaults are not.
LEVELS = {Codec.GZIP: 6, Codec.BROTLI: 4, Codec.ZSTD: 3}

_LEVELS_PREFIX = 4  # in a version 1 page, the levels start with their size
_per_thread = threading.local()


def read_pages(chunk: bytes, values: int) -> list[Page]:
    """The pages that hold a chunk's `values` values."""
    at, pages = 0, []
    while values > 0:
        page = match_page(chunk, at)
        if page.kind != PageType.DICTIONARY:
            values -= page.values
        if not 0 <= page.raw_size < 1 << 31 or page.values < 0 or values < 0:
            raise Damaged("a page's size does not fit its column chunk")
        pages.append(page)
        at = page.end
    return pages


def verify(page: Page) -> None:
    if page.crc is not None and checksum(page.body) != page.crc:
        raise Damaged("a page fails its checksum")


def checksum(*parts: Buffer) -> int:
    """CRC-32 as the signed number that a header holds."""
    crc = 0
    for part in parts:
        crc = zlib_ng.crc32(part, crc)  # four times as fast as zlib's
    return crc - (1 << 32) if crc >> 31 else crc


def unpack(page: Page, codec: int, optional: bool) -> tuple[Buffer, Buffer]:
    """A page's null levels and what follows them, both uncompressed."""
    verify(page)
    if page.kind == PageType.DATA_V2:
        split = page.level_bytes
        if not 0 <= split <= min(len(page.body), page.raw_size):
            raise Damaged("a page's levels are larger than the page")
        codec = codec if page.compressed else Codec.UNCOMPRESSED
        return page.body[:split], decompress(page.body[split:], page.raw_size - split, codec)
    raw = decompress(page.body, page.raw_size, codec)
    if not optional or page.kind == PageType.DICTIONARY:
        return b"", raw
    split = _LEVELS_PREFIX + int.from_bytes(raw[:_LEVELS_PREFIX], "little")
    if split > len(raw):
        raise Damaged("a page's levels are larger than the page")
    return raw[:split], raw[split:]


def with_size(levels: bytes) -> bytes:
    """Levels as a version 1 page holds them."""
    return len(levels).to_bytes(_LEVELS_PREFIX, "little") + levels


def with_levels(page: Page) -> tuple[Page, bytes]:
    """An optional column's version 1 page with as many values and no null, and its levels."""
    run_of_ones = thrift.varint(page.values << 1) + b"\1"
    encoding = Encoding.PLAIN if page.kind == PageType.DICTIONARY else page.encoding
    return Page(PageType.DATA, page.values, encoding), with_size(run_of_ones)


class PageWriter:
    """Collects a chunk's pages. Their headers have no statistics, and claim no order of the values."""

    def __init__(self, codec: int, checksummed: bool) -> None:
        self.codec, self.checksummed = codec, checksummed
        self.parts: list[Buffer] = []
        self.size = self.raw_size = 0
        # For each page: its kind, its encoding, its count of values, and where it ends.
        self.pages: list[tuple[int, int, int, int]] = []

    def add(self, page: Page, levels: Buffer, payload: Buffer) -> None:
        """Add a page that is like `page` but for its contents, which are given uncompressed."""
        raw_size = len(levels) + len(payload)
        if self.codec == Codec.UNCOMPRESSED:
            body, size = [levels, payload], raw_size
        else:
            if page.kind == PageType.DATA and len(levels):
                levels, payload = b"", b"".join((levels, payload))
            body = [levels, compress(payload, self.codec)]
            size = len(levels) + len(body[1])
        crc = checksum(*body) if self.checksummed else None
        self._add(page, body, raw_size, size, crc, self.codec != Codec.UNCOMPRESSED)

    def copy(self, page: Page) -> None:
        """Add a page of the same codec as it is."""
        self._add(page, [page.body], page.raw_size, len(page.body), page.crc, page.compressed)

    def _add(
        self, page: Page, body: list[Buffer], raw_size: int, size: int, crc: int | None, compressed: bool
    ) -> None:
        template = _header_template(
            page.kind,
            page.values,
            page.encoding,
            page.level_encoding,
            page.level_bytes,
            page.nulls,
            compressed,
            crc is not None,
        )
        sizes = (zigzag(raw_size), zigzag(size))
        header = template % (sizes if crc is None else (*sizes, zigzag(crc)))
        self.parts += (header, *body)
        self.size += len(header) + size
        self.raw_size += len(header) + raw_size
        self.pages.append((page.kind, page.encoding, page.values, self.size))


@lru_cache(maxsize=1024)
def _header_template(
    kind: int,
    values: int,
    encoding: int,
    level_encoding: int,
    level_bytes: int,
    nulls: int,
    compressed: bool,
    checksummed: bool,
) -> bytes:
    """A page's header, with blanks for its two sizes and for any checksum."""
    blank = (thrift.I32, thrift.BLANK)
    header = {
        PageHeader.TYPE: i32(kind),
        PageHeader.UNCOMPRESSED_SIZE: blank,
        PageHeader.COMPRESSED_SIZE: blank,
    }
    if checksummed:
        header[PageHeader.CRC] = blank
    if kind == PageType.DICTIONARY:
        details = {DictionaryPageHeader.NUM_VALUES: i32(values), DictionaryPageHeader.ENCODING: i32(encoding)}
    elif kind == PageType.DATA:
        details = {
            DataPageHeader.NUM_VALUES: i32(values),
            DataPageHeader.ENCODING: i32(encoding),
            DataPageHeader.DEFINITION_LEVEL_ENCODING: i32(level_encoding),
            DataPageHeader.REPETITION_LEVEL_ENCODING: i32(Encoding.RLE),
        }
    else:
        details = {
            DataPageHeaderV2.NUM_VALUES: i32(values),
            DataPageHeaderV2.NUM_NULLS: i32(nulls),
            DataPageHeaderV2.NUM_ROWS: i32(values),
            DataPageHeaderV2.ENCODING: i32(encoding),
            DataPageHeaderV2.DEFINITION_LEVELS_SIZE: i32(level_bytes),
            DataPageHeaderV2.REPETITION_LEVELS_SIZE: i32(0),
            DataPageHeaderV2.IS_COMPRESSED: thrift.boolean(compressed),
        }
    return thrift.template(header | {DETAILS_OF_KIND[kind]: thrift.struct(details)})


def writable_codec(codec: int) -> int:
    """The nearest codec that can be written."""
    codec = Codec.LZ4_RAW if codec == Codec.HADOOP_LZ4 else codec
    return codec if codec in CODECS else Codec.UNCOMPRESSED


def compress(data: Buffer, codec: int) -> Buffer:
    return data if codec == Codec.UNCOMPRESSED else _codec(codec).compress(data)


def decompress(data: memoryview, size: int, codec: int) -> memoryview:
    try:
        if codec != Codec.UNCOMPRESSED and not size:
            return memoryview(b"")
        if codec == Codec.SNAPPY:  # the usual codec, for which cramjam takes half of PyArrow's time
            raw = np.empty(size, np.uint8).data
            data = raw[: cramjam.snappy.decompress_raw_into(data, raw)]
        elif codec != Codec.UNCOMPRESSED:
            data = memoryview(_codec(codec).decompress(data, size, asbytes=True))
    except OSError, pa.ArrowException, cramjam.DecompressionError:
        raise Damaged("a page cannot be decompressed") from None
    if len(data) != size:
        raise Damaged("a page is not the size that its header says")
    return data


def _codec(codec: int) -> pa.Codec:
    """This thread's own, since zlib's keeps state."""
    made = vars(_per_thread)
    name = CODECS[codec]
    if name not in made:
        made[name] = pa.Codec(name, LEVELS.get(codec))
    return made[name]
