"""Reading the values of dictionary pages and plain data pages: numbers in place, the rest by PyArrow."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from scalers.floats import unscale_decimal
from scalers.parquet import decode
from scalers.parquet.excerpt import file_of_pages
from scalers.parquet.format import Codec, PageType, SchemaElement, Type
from scalers.parquet.pages import PageWriter, unpack, with_levels
from scalers.parquet.schema import Column
from scalers.parquet.shapes import Page
from scalers.parquet.thrift import Damaged, get_int
from scalers.ragged import Array

_STORED = {Type.INT32: "<i4", Type.INT64: "<i8", Type.FLOAT: "<f4", Type.DOUBLE: "<f8"}
_NUMBERS = ("int", "uint", "float", "decimal")


class PlainValues(NamedTuple):
    """The values of some pages end to end, without nulls; and each page's levels and count of values."""

    values: Array | pl.Series
    levels: list[bytes]
    counts: list[int]


class NumberLayout(NamedTuple):
    """How a numeric column's plain values lie in a page. `scale` is a decimal's."""

    dtype: np.dtype[Any]
    scale: int | None

    @staticmethod
    def of(column: Column) -> NumberLayout | None:
        """None for a column whose values are not numbers of at most 8 bytes."""
        leaf = column.elements[0]
        physical, length = get_int(leaf, SchemaElement.TYPE, -1), get_int(leaf, SchemaElement.TYPE_LENGTH, 0)
        scale = column.decimal[1] if column.type == "decimal" else None
        if not column.type.startswith(_NUMBERS) or not 0 <= (scale or 0) <= 38:
            return None
        if physical in _STORED:
            code = _STORED[physical]
            code = code.replace("i", "u") if column.type.startswith("uint") else code
        elif physical == Type.FIXED_LEN_BYTE_ARRAY and column.type == "float16":
            code = "<f2"
        elif physical == Type.FIXED_LEN_BYTE_ARRAY and scale is not None and 0 < length <= 8:
            code = f"V{length}"
        else:
            return None
        return NumberLayout(np.dtype(code), scale)


def read_numbers(pages: Sequence[Page], codec: int, column: Column, layout: NumberLayout) -> PlainValues:
    """The values as an array, with decimals as floats."""
    size, all_levels, counts, filled = layout.dtype.itemsize, [], [], 0
    # Each page is copied while it is in the cache, and its memory then serves the next.
    joined = np.empty(sum([page.raw_size for page in pages]) // size, layout.dtype) if pages[1:] else None
    for page in pages:
        levels, payload = unpack(page, codec, column.optional)
        count = page.values - page.nulls
        if page.kind == PageType.DATA and column.optional:
            count = min(count, len(payload) // size)  # only the levels know how many are null
        if not 0 <= count * size <= len(payload):
            raise Damaged("a page holds fewer values than its header says")
        values = np.frombuffer(payload, layout.dtype, count)
        if joined is not None:
            joined[filled : filled + count] = values
        all_levels.append(bytes(levels))
        counts.append(count)
        filled += count
    values = values if joined is None else joined[:filled]
    if layout.dtype.kind == "V":  # big-endian two's complement, widened by a signed shift
        wide = np.zeros((len(values), 8), np.uint8)
        wide[:, :size] = values.view(np.uint8).reshape(-1, size)
        values = wide.view(">i8")[:, 0] >> (8 * (8 - size))
    return PlainValues(
        values if layout.scale is None else unscale_decimal(values, layout.scale), all_levels, counts
    )


def read_series(pages: Sequence[Page], codec: int, column: Column) -> PlainValues:
    """The values as a series of the column's own type. PyArrow reads them as a file of plain pages."""
    writer, all_levels = PageWriter(Codec.UNCOMPRESSED, checksummed=False), []
    for page in pages:
        levels, payload = unpack(page, codec, column.optional)
        all_levels.append(bytes(levels))
        if page.kind == PageType.DICTIONARY:  # it is a data page but for the levels
            if page.values > len(payload):
                raise Damaged("a page holds fewer values than its header says")
            page, levels = with_levels(page)
        if page.values:
            writer.add(page, levels if column.optional else b"", payload)
    counts = [page.values for page in pages]
    [values] = decode.by_arrow(file_of_pages([writer], column.elements[0]), sum(counts), [column])
    if values.has_nulls():
        present = np.append(0, values.is_not_null().to_numpy().cumsum())
        counts = np.diff(present[np.cumsum([0, *counts])]).tolist()
        values = values.drop_nulls()
    return PlainValues(values, all_levels, counts)
