"""The dictionary route: map a chunk's values where they lie, without decoding its rows.

A dictionary page is a bare array of numbers, and so is a plain data page after its null levels.
Only those arrays change. Dictionary indices and levels are carried over as bytes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from scalers.parquet import thrift
from scalers.parquet.chunk import Chunk, Original, statistics
from scalers.parquet.format import (
    MAGIC,
    Codec,
    ColumnMetaData,
    Encoding,
    OffsetIndex,
    PageLocation,
    PageType,
    SchemaElement,
    Type,
)
from scalers.parquet.pages import CODECS, Buffer, Compressor, Page, checksum, compressor, read_pages
from scalers.parquet.schema import Column
from scalers.parquet.thrift import Damaged, Struct, get_int
from scalers.stats.ragged import Array
from scalers.stats.values import unscale_decimal

PHYSICAL = {"float32": (Type.FLOAT, 4), "float64": (Type.DOUBLE, 8)}

_STORED = {Type.INT32: "<i4", Type.INT64: "<i8", Type.FLOAT: "<f4", Type.DOUBLE: "<f8"}
_INDICES = (Encoding.PLAIN_DICTIONARY, Encoding.RLE_DICTIONARY)
# Output this close to the source's size is not worth the time that compressing takes.
_NEAR_ENOUGH = 1.05


class Stored(NamedTuple):
    """How a column's plain values lie in a page."""

    dtype: np.dtype[Any]
    scale: int | None
    optional: bool

    @staticmethod
    def of(column: Column) -> "Stored | None":
        """None for a column whose values are not numbers of at most 8 bytes, one in each row."""
        leaf = column.elements[0]
        physical, length = get_int(leaf, SchemaElement.TYPE, -1), get_int(leaf, SchemaElement.TYPE_LENGTH, 0)
        scale = column.decimal[1] if column.type == "decimal" else None
        if not column.flat or column.type == "null" or not 0 <= (scale or 0) <= 38:
            return None
        if physical in _STORED:
            code = (
                _STORED[physical].replace("i", "u") if column.type.startswith("uint") else _STORED[physical]
            )
        elif physical == Type.FIXED_LEN_BYTE_ARRAY and column.type == "float16":
            code = "<f2"
        elif physical == Type.FIXED_LEN_BYTE_ARRAY and scale is not None and 0 < length <= 8:
            code = f"V{length}"
        else:
            return None
        return Stored(np.dtype(code), scale, column.optional)

    def numbers(self, data: Buffer) -> Array:
        values = np.frombuffer(data, self.dtype)
        if self.dtype.kind == "V":  # big-endian two's complement, widened by a signed shift
            size = self.dtype.itemsize
            wide = np.zeros((len(values), 8), np.uint8)
            wide[:, :size] = values.view(np.uint8).reshape(-1, size)
            values = wide.view(">i8")[:, 0] >> (8 * (8 - size))
        return values if self.scale is None else unscale_decimal(values, self.scale)


def repage(
    source: Original,
    data: bytes,
    stored: Stored,
    name: str,
    dtype: str,
    function: Callable[[Array], Array | None],
) -> Chunk | None:
    """The chunk with `function` applied to its values.

    None if a page has another encoding, or if `function` declines by returning None.
    """
    if source.codec != Codec.UNCOMPRESSED and source.codec not in CODECS:
        return None
    pages = list(read_pages(data, source.values))
    in_values = in_indices = 0
    for page in pages:
        if not _is_understood(page, stored):
            return None
        if _holds_values(page):
            in_values += page.raw_size
        else:
            in_indices += page.raw_size
    if in_values + in_indices > 2 * source.raw_size + len(data):
        raise Damaged("pages are larger than their column chunk")
    if not pages:
        return None

    physical, size = PHYSICAL[dtype]
    in_values = in_values * size // stored.dtype.itemsize
    bare = in_values > in_indices and in_values + in_indices <= len(data) * _NEAR_ENOUGH
    codec = Codec.UNCOMPRESSED if bare else source.codec
    reader, writer = compressor(source.codec), compressor(codec)
    output, lows, highs = _Output(), [], []
    for page in pages:
        holds_values = _holds_values(page)
        if not holds_values and codec == source.codec:
            output.add(
                page,
                page.header(page.raw_size, len(page.body), page.crc, page.compressed),
                [page.body],
                page.raw_size,
            )
            continue
        levels, payload = _open(page, reader, stored.optional and holds_values)
        if holds_values:
            if (mapped := function(_numbers(page, payload, stored))) is None:
                return None
            if len(mapped):
                lows.append(np.minimum.reduce(mapped))
                highs.append(np.maximum.reduce(mapped))
            payload = mapped.data.cast("B") if len(mapped) else b""
        body, raw_size = _close(page, levels, payload, writer), len(levels) + len(payload)
        crc = None if page.crc is None else checksum(*body)
        output.add(page, page.header(raw_size, sum(map(len, body)), crc, bool(writer)), body, raw_size)

    low, high = (lows[0], highs[0]) if len(lows) == 1 else (np.min(lows or np.nan), np.max(highs or np.nan))
    # A dictionary may hold values that no row uses, so its bounds are safe but not sure to be met.
    exact = pages[0].kind != PageType.DICTIONARY
    meta = {
        ColumnMetaData.TYPE: thrift.i32(physical),
        ColumnMetaData.ENCODINGS: (thrift.LIST, source.encodings),
        ColumnMetaData.PATH: thrift.texts(name),
        ColumnMetaData.CODEC: thrift.i32(codec),
        ColumnMetaData.NUM_VALUES: thrift.i64(source.values),
        ColumnMetaData.STATISTICS: statistics(low, high, source.nulls if stored.optional else 0, exact),
    }
    if source.page_counts:
        meta[ColumnMetaData.ENCODING_STATS] = (thrift.LIST, source.page_counts)
    return output.chunk(meta, source.has_offset_index)


def _holds_values(page: Page) -> bool:
    return page.kind == PageType.DICTIONARY or page.encoding == Encoding.PLAIN


def _is_understood(page: Page, stored: Stored) -> bool:
    """Whether it holds dictionary indices, or plain values whose start can be found."""
    if page.encoding != Encoding.PLAIN:
        return page.encoding in _INDICES
    return page.kind != PageType.DATA or not stored.optional or page.level_encoding == Encoding.RLE


def _open(page: Page, reader: Compressor, has_levels: bool) -> tuple[Buffer, Buffer]:
    """A page's levels and what follows them, both uncompressed."""
    page.verify()
    if page.kind == PageType.DATA_V2:
        split = page.level_bytes
        if not 0 <= split <= min(len(page.body), page.raw_size):
            raise Damaged("a page's levels are larger than the page")
        rest = page.body[split:]
        return page.body[:split], reader.decompress(rest, page.raw_size - split) if page.compressed else rest
    raw = reader.decompress(page.body, page.raw_size)
    split = 4 + int.from_bytes(raw[:4], "little") if has_levels and page.kind == PageType.DATA else 0
    if split > len(raw):
        raise Damaged("a page's levels are larger than the page")
    return raw[:split], raw[split:]


def _numbers(page: Page, payload: Buffer, stored: Stored) -> Array:
    count, size = page.values - page.nulls, stored.dtype.itemsize
    if page.kind == PageType.DATA and stored.optional:
        count = min(count, len(payload) // size)  # only the levels know how many are null
    if not 0 <= count * size <= len(payload):
        raise Damaged("a page holds fewer values than its header says")
    return stored.numbers(payload[: count * size])


def _close(page: Page, levels: Buffer, payload: Buffer, writer: Compressor) -> list[Buffer]:
    if page.kind == PageType.DATA_V2 or not writer:
        return [levels, writer.compress(payload)]
    return [writer.compress(b"".join((levels, payload)) if len(levels) else payload)]


class _Output:
    """The pages of a new chunk, as if it stood first in a file."""

    def __init__(self) -> None:
        self.parts: list[Buffer] = []
        self.locations: list[tuple[int, int, int]] = []
        self.size = self.raw_size = self.rows = 0

    def add(self, page: Page, header: bytes, body: list[Buffer], raw_size: int) -> None:
        size = len(header) + sum(map(len, body))
        if page.kind != PageType.DICTIONARY:
            self.locations.append((len(MAGIC) + self.size, size, self.rows))
            self.rows += page.values
        self.parts += [header, *body]
        self.size += size
        self.raw_size += len(header) + raw_size

    def chunk(self, meta: Struct, indexed: bool) -> Chunk:
        first_data_page = self.locations[0][0]
        offsets = {ColumnMetaData.DATA_PAGE_OFFSET: first_data_page}
        if first_data_page > len(MAGIC):
            offsets[ColumnMetaData.DICTIONARY_PAGE_OFFSET] = len(MAGIC)
        chunk = Chunk({}, meta, offsets, len(MAGIC), self.size, self.raw_size, self.parts)
        if indexed:
            locations = [
                {
                    PageLocation.OFFSET: thrift.i64(at),
                    PageLocation.SIZE: thrift.i32(size),
                    PageLocation.FIRST_ROW: thrift.i64(row),
                }
                for at, size, row in self.locations
            ]
            chunk.offset_index = {OffsetIndex.PAGE_LOCATIONS: thrift.structs(locations)}
        return chunk
