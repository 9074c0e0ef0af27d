"""Columns as NumPy floats. Every interface converts here, so all of them see the same bits."""

from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from scalers import keys
from scalers.column_types import POLARS_NUMBERS
from scalers.errors import DataError
from scalers.forks import use_polars
from scalers.ragged import Array

_TRANSPOSED_AT_ONCE = 1 << 15
_SHORT = 1 << 15
_NATIVE = {type(dtype): name for name, dtype in POLARS_NUMBERS.items()}
_NUMBERS = (int, float, Decimal, np.integer, np.floating, np.bool_)
_NAN = np.float64("nan")


def is_number(value: object) -> bool:
    return isinstance(value, _NUMBERS) and not isinstance(value, np.timedelta64)


def number(value: Any) -> np.float64:
    """A Python value as a float, NaN if it is missing. Unlike NumPy, it reads no text, bytes or date."""
    if type(value) is float or type(value) is int:
        return np.float64(value)
    if keys.is_missing(value):
        return _NAN
    if not is_number(value):
        raise TypeError(f"a {type(value).__name__} is not a number")
    return np.float64(float(value))


def of_objects(values: Array) -> Array:
    """An array of Python values as floats: see `number`."""
    if set(map(type, values.flat)) <= {int, float, bool, type(None)}:
        return values.astype(np.float64)
    return np.fromiter(map(number, values.flat), np.float64, values.size).reshape(values.shape)


def is_vector(dtype: pl.DataType) -> bool:
    storage = dtype.ext_storage() if isinstance(dtype, pl.BaseExtension) else dtype
    return isinstance(storage, pl.List | pl.Array)


def is_native(dtype: pl.DataType) -> bool:
    """Whether Polars and NumPy both compute on this type as it is."""
    return type(dtype) in _NATIVE


def numpy_type(dtype: pl.DataType) -> str:
    return _NATIVE[type(dtype)]


def unscale_decimal(digits: Array, scale: int) -> Array:
    """Stored decimal digits as floats. Dividing, unlike multiplying by 0.01, rounds correctly."""
    return np.asarray(np.divide(digits, float(10**scale), dtype=np.float64))


def numbers(column: pl.Series) -> Array:
    """A numeric column, with NaN for null. It may be a read-only view, of any numeric type."""
    use_polars()
    dtype = column.dtype
    if isinstance(dtype, pl.Decimal):
        digits = column.to_physical()
        narrow = digits.cast(pl.Int64, strict=False)  # which becomes a float five times as fast
        fits = narrow.null_count() == digits.null_count()
        return unscale_decimal(numbers(narrow if fits else digits), dtype.scale)
    if is_native(dtype) and not column.has_nulls():
        if column.n_chunks() == 1:
            return column.to_numpy()
        if len(column) > _SHORT * column.n_chunks():  # NumPy asks for huge pages, which are quicker to fill
            return np.concatenate([chunk.to_numpy() for chunk in column.get_chunks()])
        return column.rechunk().to_numpy()  # `to_numpy` would join the chunks too, but holding the GIL
    floats = column if dtype == pl.Float32 else column.cast(pl.Float64)
    # For a long column this is nine times as fast as leaving the nulls to `to_numpy`.
    return (floats.fill_null(np.nan) if len(column) > _SHORT else floats).to_numpy()


def elements(column: pl.Series, name: str, width: int | None = None) -> tuple[pl.Series, int]:
    """A vector column's elements, row after row, and how many a row has. A null row gives nulls."""
    use_polars()
    if isinstance(column.dtype, pl.BaseExtension):
        column = column.ext.storage()
    if not is_vector(column.dtype) or column.null_count() == len(column):
        width = width or 0
        return pl.Series(dtype=pl.Float64).extend_constant(None, len(column) * width), width
    if isinstance(column.dtype, pl.Array):
        lengths = [column.dtype.size]
    else:
        lengths = column.list.len().drop_nulls().unique(maintain_order=True).to_list()
    width = width or lengths[0]
    if wrong := [length for length in lengths if length != width or not length]:
        raise DataError(
            f"column {name!r} holds a list of {wrong[0]} values, where {width or 'more'} are expected",
            "a vector column needs lists of one length, and not empty ones",
        )
    flat = column.drop_nulls().explode()
    if column.has_nulls():
        present = column.is_not_null().to_numpy()
        positions = pl.Series(np.repeat(present, width).cumsum() - 1)
        flat = flat.gather(positions.set(pl.Series(np.repeat(~present, width)), None))
    return flat, width


def columns_of(matrix: Array) -> pl.DataFrame:
    """A matrix as a frame whose columns are named by position."""
    use_polars()
    rows, width = matrix.shape
    transposed = matrix.T
    if not transposed.flags.c_contiguous:  # a few rows at a time stay in cache, at thrice the speed
        transposed = np.empty((width, rows), matrix.dtype)
        step = max(64, _TRANSPOSED_AT_ONCE // max(width, 1))
        for start in range(0, rows, step):
            transposed[:, start : start + step] = matrix[start : start + step].T
    whole = pl.Series(transposed.ravel())  # a slice takes a fifth as long as a new series
    return pl.DataFrame([whole.slice(at * rows, rows).alias(str(at)) for at in range(width)])
