"""The dictionary route: map a chunk's values where they lie, without decoding its rows.

A dictionary page is a bare array of numbers, and so is a plain data page after its null levels.
Only those arrays change. Dictionary indices and levels are carried over as bytes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from scalers.parquet import thrift
from scalers.parquet.chunk import Chunk, statistics
from scalers.parquet.format import (
    MAGIC,
    Codec,
    ColumnMetaData,
    DataPageHeader,
    DataPageHeaderV2,
    DictionaryPageHeader,
    Encoding,
    OffsetIndex,
    PageHeader,
    PageLocation,
    PageType,
    SchemaElement,
    Statistics,
    Type,
)
from scalers.parquet.pages import CODECS, DETAILS, Buffer, Compressor, Page, checksum, read_pages
from scalers.parquet.schema import Column
from scalers.parquet.thrift import Damaged, Struct, get_int
from scalers.stats.ragged import Array
from scalers.stats.values import unscale_decimal

PHYSICAL = {"float32": Type.FLOAT, "float64": Type.DOUBLE}

_STORED = {Type.INT32: "<i4", Type.INT64: "<i8", Type.FLOAT: "<f4", Type.DOUBLE: "<f8"}
_INDICES = (Encoding.PLAIN_DICTIONARY, Encoding.RLE_DICTIONARY)
_STALE = {
    PageType.DATA: DataPageHeader.STATISTICS,
    PageType.DATA_V2: DataPageHeaderV2.STATISTICS,
    PageType.DICTIONARY: DictionaryPageHeader.IS_SORTED,
}
_CARRIED = (ColumnMetaData.ENCODINGS, ColumnMetaData.NUM_VALUES, ColumnMetaData.ENCODING_STATS)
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
    source: Chunk,
    data: bytes,
    stored: Stored,
    name: bytes,
    dtype: str,
    function: Callable[[Array], Array | None],
) -> Chunk | None:
    """The chunk with `function` applied to its values.

    None if a page has another encoding, or if `function` declines by returning None.
    """
    if source.codec != Codec.UNCOMPRESSED and source.codec not in CODECS:
        return None
    pages = list(read_pages(data, get_int(source.meta, ColumnMetaData.NUM_VALUES)))
    holds = [_holds_values(page, stored) for page in pages]
    if not pages or None in holds:
        return None
    if sum(page.raw_size for page in pages) > 2 * get_int(
        source.meta, ColumnMetaData.UNCOMPRESSED_SIZE
    ) + len(data):
        raise Damaged("pages are larger than their column chunk")

    in_values = sum(page.raw_size for page, plain in zip(pages, holds, strict=True) if plain)
    in_indices = sum(page.raw_size for page in pages) - in_values
    in_values = in_values * np.dtype(dtype).itemsize // stored.dtype.itemsize
    bare = in_values > in_indices and in_values + in_indices <= len(data) * _NEAR_ENOUGH
    codec = Codec.UNCOMPRESSED if bare else source.codec
    reader, writer = Compressor(source.codec), Compressor(codec)

    output = _Output()
    bounds = []
    for page, plain in zip(pages, holds, strict=True):
        page.details.pop(_STALE[page.kind], None)
        if not plain and codec == source.codec:
            output.add(page, [page.body], page.raw_size, changed=False)
            continue
        levels, payload = _open(page, reader, stored.optional and plain is True)
        if plain:
            mapped = function(_numbers(page, payload, stored))
            if mapped is None:
                return None
            if len(mapped):
                bounds += [mapped.min(), mapped.max()]
            payload = mapped.view(np.uint8).data
        output.add(page, _close(page, levels, payload, writer), len(levels) + len(payload), changed=True)

    known = thrift.get_struct(source.meta, ColumnMetaData.STATISTICS)
    nulls = get_int(known, Statistics.NULL_COUNT, -1) if stored.optional else 0
    ends = np.array(bounds or [np.nan], dtype)
    # A dictionary may hold values that no row uses, so its bounds are safe but not sure to be met.
    exact = pages[0].kind != PageType.DICTIONARY
    meta = {number: source.meta[number] for number in _CARRIED if number in source.meta}
    meta[ColumnMetaData.TYPE] = thrift.i32(PHYSICAL[dtype])
    meta[ColumnMetaData.PATH] = thrift.listing(thrift.BINARY, [thrift.binary(name)[1]])
    meta[ColumnMetaData.CODEC] = thrift.i32(codec)
    meta[ColumnMetaData.STATISTICS] = statistics(ends.min(), ends.max(), nulls if nulls >= 0 else None, exact)
    return output.chunk(meta, source.has_offset_index)


def _holds_values(page: Page, stored: Stored) -> bool | None:
    """True for a page of plain values, False for one of dictionary indices, else None."""
    if page.kind == PageType.DICTIONARY:
        return get_int(page.details, DictionaryPageHeader.ENCODING) in (Encoding.PLAIN, *_INDICES) or None
    if page.kind not in DETAILS:
        return None
    v2 = page.kind == PageType.DATA_V2
    encoding = get_int(page.details, DataPageHeaderV2.ENCODING if v2 else DataPageHeader.ENCODING)
    if encoding in _INDICES:
        return False
    sized_levels = (
        v2 or not stored.optional or get_int(page.details, DataPageHeader.DEFINITION_ENCODING) == Encoding.RLE
    )
    return (encoding == Encoding.PLAIN and sized_levels) or None


def _open(page: Page, reader: Compressor, has_levels: bool) -> tuple[Buffer, Buffer]:
    """A page's levels and what follows them, both uncompressed."""
    page.verify()
    if page.kind == PageType.DATA_V2:
        split = get_int(page.details, DataPageHeaderV2.DEFINITION_LENGTH) + get_int(
            page.details, DataPageHeaderV2.REPETITION_LENGTH
        )
        if not 0 <= split <= min(len(page.body), page.raw_size):
            raise Damaged("a page's levels are larger than the page")
        if page.details.get(DataPageHeaderV2.IS_COMPRESSED, (thrift.TRUE,))[0] == thrift.FALSE:
            return page.body[:split], page.body[split:]
        return page.body[:split], reader.decompress(page.body[split:], page.raw_size - split)
    raw = reader.decompress(page.body, page.raw_size)
    split = 4 + int.from_bytes(raw[:4], "little") if has_levels and page.kind == PageType.DATA else 0
    if split > len(raw):
        raise Damaged("a page's levels are larger than the page")
    return raw[:split], raw[split:]


def _numbers(page: Page, payload: Buffer, stored: Stored) -> Array:
    count, size = page.values, stored.dtype.itemsize
    if page.kind == PageType.DATA_V2:
        count -= get_int(page.details, DataPageHeaderV2.NUM_NULLS)
    elif page.kind == PageType.DATA and stored.optional:
        count = min(count, len(payload) // size)  # only the levels know how many are null
    if not 0 <= count * size <= len(payload):
        raise Damaged("a page holds fewer values than its header says")
    return stored.numbers(payload[: count * size])


def _close(page: Page, levels: Buffer, payload: Buffer, writer: Compressor) -> list[Buffer]:
    if page.kind == PageType.DATA_V2:
        page.details[DataPageHeaderV2.IS_COMPRESSED] = (thrift.TRUE if writer else thrift.FALSE, b"")
        return [levels, writer.compress(payload)]
    if not writer:
        return [levels, payload]
    return [writer.compress(b"".join((levels, payload)) if len(levels) else payload)]


class _Output:
    """The pages of a new chunk, as if it stood first in a file."""

    def __init__(self) -> None:
        self.parts: list[Buffer] = []
        self.locations: list[tuple[int, int, int]] = []
        self.size = self.raw_size = self.rows = 0

    def add(self, page: Page, body: list[Buffer], raw_size: int, changed: bool) -> None:
        size, header = sum(map(len, body)), page.header
        header[DETAILS[page.kind]] = thrift.struct(page.details)
        if changed:
            header[PageHeader.UNCOMPRESSED_SIZE] = thrift.i32(raw_size)
            header[PageHeader.COMPRESSED_SIZE] = thrift.i32(size)
            if PageHeader.CRC in header:
                header[PageHeader.CRC] = thrift.i32(checksum(*body))
        written = thrift.write_struct(header)
        if page.kind != PageType.DICTIONARY:
            self.locations.append((len(MAGIC) + self.size, len(written) + size, self.rows))
            self.rows += page.values
        self.parts += [written, *body]
        self.size += len(written) + size
        self.raw_size += len(written) + raw_size

    def chunk(self, meta: Struct, indexed: bool) -> Chunk:
        first_data_page = self.locations[0][0]
        meta[ColumnMetaData.UNCOMPRESSED_SIZE] = thrift.i64(self.raw_size)
        meta[ColumnMetaData.DATA_PAGE_OFFSET] = thrift.i64(first_data_page)
        if first_data_page > len(MAGIC):
            meta[ColumnMetaData.DICTIONARY_PAGE_OFFSET] = thrift.i64(len(MAGIC))
        chunk = Chunk({}, meta, len(MAGIC), self.size, self.parts)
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
