"""Columns as NumPy floats. Every interface converts here, so all of them see the same bits."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from scalers.errors import DataError
from scalers.stats.ragged import Array

_TRANSPOSED_AT_ONCE = 1 << 15
_SHORT = 1 << 15
LONG_ROW = 1 << 11
_IN_CACHE = 1 << 19


def is_vector(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.List | pl.Array)


def is_native(dtype: pl.DataType) -> bool:
    """Whether Polars and NumPy both compute on this type as it is."""
    return type(dtype) in _NATIVE


_NATIVE = {
    *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
    *(pl.Float32, pl.Float64),
}


def unscale_decimal(digits: Array, scale: int) -> Array:
    """Stored decimal digits as floats. Dividing, unlike multiplying by 0.01, rounds correctly."""
    return np.asarray(np.divide(digits, float(10**scale), dtype=np.float64))


def numbers(column: pl.Series) -> Array:
    """A numeric column, with NaN for null. It may be a read-only view, of any numeric type."""
    dtype = column.dtype
    if isinstance(dtype, pl.Decimal):
        return unscale_decimal(column.to_physical().cast(pl.Float64).to_numpy(), dtype.scale)
    if is_native(dtype) and not column.has_nulls():
        if column.n_chunks() == 1:
            return column.to_numpy()
        return column.rechunk().to_numpy()  # `to_numpy` would join the chunks too, but holding the GIL
    floats = column if dtype == pl.Float32 else column.cast(pl.Float64)
    # For a long column this is nine times as fast as leaving the nulls to `to_numpy`.
    return (floats.fill_null(np.nan) if len(column) > _SHORT else floats).to_numpy()


def elements(column: pl.Series, name: str, width: int | None = None) -> tuple[pl.Series, int]:
    """A vector column's elements, row after row, and how many a row has. A null row gives nulls."""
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


def widened(matrix: Array) -> Iterator[Array]:
    """Views of a row-major matrix that fit in cache, each with several of its rows to a row."""
    rows, width = matrix.shape
    together = max(1, LONG_ROW // width)
    whole = rows - rows % together
    step = together * max(8, _IN_CACHE // (together * width))
    for start in range(0, whole, step):
        yield matrix[start : min(start + step, whole)].reshape(-1, together * width)
    if whole < rows:
        yield matrix[whole:]


def columns_of(matrix: Array) -> pl.DataFrame:
    """A matrix as a frame."""
    return pl.DataFrame([series.alias(str(at)) for at, series in enumerate(series_of(matrix))])


def series_of(matrix: Array) -> list[pl.Series]:
    """A matrix's columns. Transposing a few rows at a time stays in cache, at thrice the speed."""
    rows, width = matrix.shape
    if matrix.strides[0] == matrix.itemsize:
        transposed = matrix.T
    else:
        transposed = np.empty((width, rows), matrix.dtype)
        step = max(64, _TRANSPOSED_AT_ONCE // max(width, 1))
        for start in range(0, rows, step):
            transposed[:, start : start + step] = matrix[start : start + step].T
    if not transposed.flags.c_contiguous:
        return [*map(pl.Series, transposed)]
    whole = pl.Series(transposed.ravel())  # a slice takes a fifth as long as a new series
    return [whole.slice(at * rows, rows) for at in range(width)]
