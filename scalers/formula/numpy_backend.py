"""The NumPy back end: a table from node to call, which `program.py` runs a tree with.

Numbers are arrays or NumPy scalars, with NaN for missing. Keys are Polars series.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from scalers import floats, keys, ragged
from scalers.errors import DataError
from scalers.forks import use_polars
from scalers.key_table import KeyTable
from scalers.ragged import Array, Lists

_WORTH_BISECTING = 1 << 12
_SHORT_LIST = 40  # up to this length, comparing with every value is quicker than a search
_SAFE_NORMS = (1e-140, 1e140)


def _probit(share: Array) -> Any:
    from scipy.special import ndtri  # slow to import, and only the normal output needs it

    return ndtri(share)


def _normal_cdf(score: Array) -> Any:
    from scipy.special import ndtr

    return ndtr(score)


def _is_missing(x: Any) -> Any:
    if not isinstance(x, pl.Series):
        return x != x
    if not x.has_nulls() and not x.dtype.is_float():
        return np.zeros(len(x), bool)
    use_polars()
    return (x.fill_nan(None) if x.dtype.is_float() else x).is_null().to_numpy()


def _number(x: Array | pl.Series) -> Array:
    """A column of a matrix is copied, since every operation on it would be slow."""
    return (floats.numbers(x) if isinstance(x, pl.Series) else x).astype(np.float64, order="C", copy=False)


def _matrix(named_width: tuple[str, int], x: Array | pl.Series) -> Array:
    if isinstance(x, pl.Series):
        name, width = named_width
        return _number(floats.elements(x, name, width)[0]).reshape(len(x), width)
    return x.astype(np.float64, copy=False)


def as_series(*values: Any) -> list[pl.Series]:
    """Keys or numbers as columns of one length. One value may stand for every row."""
    use_polars()
    columns = [value if isinstance(value, pl.Series) else pl.Series(np.ravel(value)) for value in values]
    rows = next((len(column) for column in columns if len(column) != 1), 1)
    return [column if len(column) == rows else column.new_from_index(0, rows) for column in columns]


def _gather(values: Array, position: Any) -> Any:
    return values.take(np.asarray(position, np.intp), mode="clip")


def _gather_key(values: pl.Series, position: Any) -> pl.Series:
    [positions] = as_series(np.asarray(position, np.int64))
    return values.gather(positions.set(positions < 0, None))


def _coalesce(name: str, first: Any, second: pl.Series) -> pl.Series:
    """The result has the type of the first."""
    column, second = as_series(first, second)
    if column.dtype == pl.Null:
        return second
    if column.dtype.is_float():
        column = column.fill_nan(None)
    dtype = pl.Categorical() if isinstance(column.dtype, pl.Enum) else column.dtype
    column = column.cast(dtype)
    fill = second.cast(dtype, strict=False) if dtype.is_float() else keys.convert(second, _plain_type(dtype))
    if fill.null_count() > second.null_count() and column.has_nulls():
        raise DataError(
            f"the value {second.drop_nulls()[0]!r} cannot fill column {name!r} of type {column.dtype}",
            "give the column the type that it had in the fit",
        )
    return column.zip_with(column.is_not_null(), fill.cast(dtype))


def _plain_type(dtype: pl.DataType) -> pl.DataType:
    return pl.String() if isinstance(dtype, pl.Categorical) else dtype


def _search(lists: Lists, position: Any, x: Any) -> Any:
    position, x = np.asarray(position, np.intp), np.asarray(x)
    if (
        position.ndim == 0
        and x.size > _WORTH_BISECTING
        and lists.offsets[position + 1] - lists.offsets[position] <= _SHORT_LIST
    ):
        counts = np.zeros_like(x, np.uint8)
        for value in lists.values[lists.offsets[position] : lists.offsets[position + 1]]:
            counts += (value <= x).view(np.uint8)
        return counts.astype(np.intp)
    search = ragged.bisect if x.size > _WORTH_BISECTING else ragged.search
    return search(lists.values, lists.offsets, position, x) + (1 - lists.offsets[position])


def _norm(kind: str, *parts: Any) -> Any:
    """Of one matrix, for each row; or of several columns."""
    if len(parts) == 1 and np.ndim(parts[0]) == 2:
        return _row_norms(parts[0], kind)[:, None]
    columns = np.array(np.broadcast_arrays(*parts))
    return _row_norms(columns.reshape(len(parts), -1).T, kind).reshape(columns.shape[1:])


def _row_norms(x: Array, kind: str) -> Array:
    norms = _plain_norms(x, kind)
    # These rows hold NaN, are zero, or may have overflowed or underflowed on the way.
    doubtful = np.flatnonzero(~((norms > _SAFE_NORMS[0]) & (norms < _SAFE_NORMS[1])))
    if len(doubtful):
        rows = np.where(np.isnan(x[doubtful]), 0, x[doubtful])
        largest = _plain_norms(rows, "max")
        is_extreme = (
            np.isfinite(largest) & (largest > 0) & ((largest < _SAFE_NORMS[0]) | (largest > _SAFE_NORMS[1]))
        )
        unit = np.where(is_extreme, largest, 1)
        norms[doubtful] = np.where(largest > 0, unit * _plain_norms(rows / unit[:, None], kind), 1)
    return norms


def _plain_norms(x: Array, kind: str) -> Array:
    if kind == "l2":
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", x, x)))
    return np.asarray(np.einsum("ij->i", np.abs(x)) if kind == "l1" else np.abs(x).max(axis=1))


def _lookup(table: KeyTable, *values: Any) -> Array:
    return table.find(as_series(*values))


# A node that has data gets it as its first argument. Operators are quicker than NumPy's functions
# on the scalars of one row.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("sign", "floor", "sqrt", "tanh", "exp", "expm1", "log", "log1p")},
    **{name: getattr(np, name) for name in ("power", "minimum", "maximum", "where")},
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": operator.abs,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "and": operator.and_,
    "or": operator.or_,
    "not": np.logical_not,
    "probit": _probit,
    "normal_cdf": _normal_cdf,
    "is_missing": _is_missing,
    "number": _number,
    "matrix": _matrix,
    "per_row": lambda x: np.asarray(x)[..., None],
    "lookup": _lookup,
    "rank": lambda table, key: table.rank(*as_series(key)),
    "fold": lambda folds, key: folds.of(*as_series(key)),
    "gather": _gather,
    "gather_key": _gather_key,
    "coalesce": _coalesce,
    "search": _search,
    "norm": _norm,
}
