"""The dictionary route: map a chunk's values where they lie, without decoding its rows.

A dictionary page is a bare array of numbers, and so is a plain data page after its null levels.
Only those arrays change. Dictionary indices and levels are carried over as bytes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from scalers.parquet import thrift
from scalers.parquet.chunk import EncodedChunk, PageSpan, SourceChunk, statistics
from scalers.parquet.format import Codec, ColumnMetaData, Encoding, PageType, SchemaElement, Type
from scalers.parquet.new_column import NewColumn
from scalers.parquet.pages import CODECS, Buffer, Compressor, Page, checksum, compressor, read_pages
from scalers.parquet.schema import Column
from scalers.parquet.thrift import Damaged, get_int
from scalers.stats.ragged import Array
from scalers.stats.values import unscale_decimal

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
    source: SourceChunk,
    data: bytes,
    stored: Stored,
    column: NewColumn,
    function: Callable[[Array], Array | None],
) -> EncodedChunk | None:
    """The chunk with `function` applied to its values.

    None if a page has another encoding, or if `function` declines by returning None.
    """
    old_codec = source.codec
    if old_codec != Codec.UNCOMPRESSED and old_codec not in CODECS:
        return None
    pages = read_pages(data, source.values)
    in_values = in_indices = 0
    for page in pages:
        if page.holds_values and _has_known_levels(page, stored):
            in_values += page.raw_size
        elif not page.holds_values and page.encoding in _INDICES:
            in_indices += page.raw_size
        else:
            return None
    if in_values + in_indices > 2 * source.raw_size + len(data):
        raise Damaged("pages are larger than their column chunk")
    if not pages:
        return None

    in_values = in_values * (column.type.bit_width // 8) // stored.dtype.itemsize
    bare = in_values > in_indices and in_values + in_indices <= len(data) * _NEAR_ENOUGH
    codec = Codec.UNCOMPRESSED if bare else old_codec
    reader = compressor(old_codec)
    parts: list[Buffer] = []
    ends: list[np.number] = []
    locations = []
    total = raw_total = rows = 0
    for page in pages:
        if not page.holds_values and codec == old_codec:
            body, raw_size, size = [page.body], page.raw_size, len(page.body)
            header = page.header(raw_size, size, page.crc, page.compressed)
        else:
            levels, payload = _open(page, reader, stored.optional and page.holds_values)
            if page.holds_values:
                if (mapped := function(_numbers(page, payload, stored))) is None:
                    return None
                if len(mapped):
                    ends += (mapped[mapped.argmin()], mapped[mapped.argmax()])
                payload = mapped.data.cast("B") if len(mapped) else b""
            raw_size = len(levels) + len(payload)
            body = _close(page, levels, payload, compressor(codec)) if codec else [levels, payload]
            size = sum(map(len, body)) if codec else raw_size
            header = page.header(raw_size, size, None if page.crc is None else checksum(*body), bool(codec))
        parts += (header, *body)
        if page.kind != PageType.DICTIONARY:
            locations.append(PageSpan(total, len(header) + size, rows))
            rows += page.values
        total += len(header) + size
        raw_total += len(header) + raw_size

    # A dictionary may hold values that no row uses, so its bounds are safe but not sure to be met.
    exact = pages[0].kind != PageType.DICTIONARY
    encodings = sorted({Encoding.RLE, *(page.encoding for page in pages)})
    metadata = {
        ColumnMetaData.TYPE: column.elements[0][SchemaElement.TYPE],
        ColumnMetaData.ENCODINGS: thrift.listing(thrift.I32, [*map(thrift.zigzag, encodings)]),
        ColumnMetaData.PATH: column.path,
        ColumnMetaData.CODEC: thrift.i32(codec),
        ColumnMetaData.NUM_VALUES: thrift.i64(source.values),
        ColumnMetaData.STATISTICS: statistics(np.array(ends), source.nulls if stored.optional else 0, exact),
    }
    return EncodedChunk(
        data=parts,
        size=total,
        raw_size=raw_total,
        metadata=metadata,
        first_data_page=locations[0].start,
        page_index=locations if source.is_indexed else None,
    )


def _has_known_levels(page: Page, stored: Stored) -> bool:
    """Whether the start of its values can be found."""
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
    if page.kind == PageType.DATA_V2:
        return [levels, writer.compress(payload)]
    return [writer.compress(b"".join((levels, payload)) if len(levels) else payload)]
