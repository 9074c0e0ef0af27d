"""Reading the values of dictionary pages and plain data pages: numbers in place, the rest by PyArrow."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from scalers.parquet import decode
from scalers.parquet.excerpt import file_of_pages
from scalers.parquet.format import Codec, PageType, SchemaElement, Type
from scalers.parquet.pages import Buffer, PageWriter, with_levels
from scalers.parquet.schema import Column
from scalers.parquet.shapes import Page
from scalers.parquet.thrift import Damaged, get_int
from scalers.stats.ragged import Array
from scalers.stats.values import unscale_decimal

_STORED = {Type.INT32: "<i4", Type.INT64: "<i8", Type.FLOAT: "<f4", Type.DOUBLE: "<f8"}
_NUMBERS = ("int", "uint", "float", "decimal")


class PlainPage(NamedTuple):
    """A page whose payload is a bare array of its values that are not null."""

    page: Page
    levels: Buffer
    payload: Buffer


class NumberLayout(NamedTuple):
    """How a numeric column's plain values lie in a page. `scale` is a decimal's."""

    dtype: np.dtype[Any]
    scale: int | None

    @staticmethod
    def of(column: Column) -> "NumberLayout | None":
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


def read_numbers(pages: Sequence[PlainPage], layout: NumberLayout, optional: bool) -> tuple[Array, list[int]]:
    """The pages' values end to end, decimals as floats, and how many each page has."""
    size, counts, arrays = layout.dtype.itemsize, [], []
    for page, _, payload in pages:
        count = page.values - page.nulls
        if page.kind == PageType.DATA and optional:
            count = min(count, len(payload) // size)  # only the levels know how many are null
        if not 0 <= count * size <= len(payload):
            raise Damaged("a page holds fewer values than its header says")
        counts.append(count)
        arrays.append(np.frombuffer(payload, layout.dtype, count))
    values = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    if layout.dtype.kind == "V":  # big-endian two's complement, widened by a signed shift
        wide = np.zeros((len(values), 8), np.uint8)
        wide[:, :size] = values.view(np.uint8).reshape(-1, size)
        values = wide.view(">i8")[:, 0] >> (8 * (8 - size))
    return values if layout.scale is None else unscale_decimal(values, layout.scale), counts


def read_series(pages: Sequence[PlainPage], column: Column) -> tuple[pl.Series, list[int]]:
    """The pages' values end to end, in the column's own type, and how many each page has."""
    writer = PageWriter(Codec.UNCOMPRESSED, checksummed=False)
    for page, levels, payload in pages:
        if page.kind == PageType.DICTIONARY:  # it is a data page but for the levels, a run of ones
            if page.values > len(payload) * 8:
                raise Damaged("a page holds fewer values than its header says")
            page, levels = with_levels(page)
            levels = levels if column.optional else b""
        if page.values:
            writer.add(page, levels, payload)
    counts = [each.page.values for each in pages]
    file = file_of_pages(writer, column.elements[0])
    values = decode.column_by_arrow(file, sum(counts), column)
    if values.has_nulls():
        present = np.append(0, values.is_not_null().to_numpy().cumsum())
        counts = np.diff(present[np.cumsum([0, *counts])]).tolist()
        values = values.drop_nulls()
    return values, counts
