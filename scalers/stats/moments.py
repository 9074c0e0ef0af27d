"""Count, range, mean and standard deviation of finite values: from a batch, and merged.

Moments are an array whose first axis holds the `FIELDS`. They keep the standard deviation, not a
sum of squares, which would overflow at 1e154. `residual` is what rounding took from `mean`: without
it, merging the parts of a column such as 1e9 ± 1 would cost the standard deviation seven digits.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from scalers.stats.ragged import Array, offsets_of

FIELDS = ("count", "infinite", "min", "max", "mean", "residual", "std")
COUNT, INFINITE, MIN, MAX, MEAN, RESIDUAL, STD = range(len(FIELDS))

_SAFE_TO_SQUARE = (1e-140, 1e140)
_SAFE_MEAN_TO_STD = 1e3


class Finite(NamedTuple):
    """A column's finite values, group after group, with their weights."""

    values: Array
    offsets: Array
    weights: Array | None
    infinite: Array | float


def empty(*shape: int) -> Array:
    """The moments of no values."""
    moments = np.zeros((len(FIELDS), *shape))
    moments[MIN], moments[MAX] = np.inf, -np.inf
    return moments


def of_frame(frame: pl.DataFrame) -> tuple[Array, Array]:
    """The moments of each column by one Polars query, and which of them can be trusted.

    The others hold NaN or inf, or values too large, small or close together: see `of_groups`.
    """
    each = pl.all()
    query = frame.rechunk().lazy().cast({pl.Float32: pl.Float64})
    query = query.select(
        each.min().name.prefix("min"),
        each.max().name.prefix("max"),
        each.mean().name.prefix("mean"),
        each.std(ddof=0).name.prefix("std"),
    )
    # One chunk on the in-memory engine gives the same bits on any number of threads.
    row = query.collect(engine="in-memory", optimizations=pl.QueryOptFlags.none()).row(0)
    moments = empty(frame.width)
    moments[COUNT] = frame.height - np.array(frame.null_count().row(0))
    moments[[MIN, MAX, MEAN, STD]] = np.array(row, np.float64).reshape(4, -1)
    trusted = np.isfinite(moments).all(axis=0)
    moments = _settle(moments)
    narrow = (np.abs(moments[MEAN]) / _SAFE_MEAN_TO_STD > moments[STD]) & (moments[MIN] < moments[MAX])
    return moments, trusted & ~narrow & ~_extreme(moments[MIN], moments[MAX])


def finite(values: Array, offsets: Array, weights: Array | None) -> Finite:
    """Leave NaN and inf out of values that are arranged by group."""
    if values.dtype.kind != "f" or (keep := np.isfinite(values)).all():
        return Finite(values, offsets, weights, 0.0)
    infinite = np.flatnonzero(np.isinf(values))
    group = offsets.searchsorted(infinite, "right") - 1
    counted = np.bincount(group, None if weights is None else weights[infinite], len(offsets) - 1)
    kept = np.flatnonzero(keep)
    weights = None if weights is None else weights.take(kept)
    return Finite(values.take(kept), kept.searchsorted(offsets), weights, counted)


def of_groups(column: Finite) -> Array:
    """The moments of each group, in two passes over values that lie side by side.

    For groups this is three times as fast as Polars' `group_by`, once its order is fixed.
    """
    sizes = np.diff(column.offsets)
    moments = empty(len(sizes))
    moments[INFINITE] = column.infinite
    filled = np.flatnonzero(sizes)
    if not len(filled):
        return moments
    sizes = sizes[filled]
    starts = offsets_of(sizes)[:-1]
    x, weights = column.values, column.weights

    def total(terms: Array) -> Array:
        return np.add.reduceat(terms if weights is None else terms * weights, starts)

    low = np.minimum.reduceat(x, starts).astype(np.float64)
    high = np.maximum.reduceat(x, starts).astype(np.float64)
    x, unit = x.astype(np.float64, copy=False), np.ones(1)
    if _extreme(low, high).any():
        unit = np.ldexp(0.5, np.frexp(np.maximum(-low, high))[1])  # a power of two divides exactly
        x = x / np.repeat(unit, sizes)
    count = sizes if weights is None else np.add.reduceat(weights, starts)
    rough = total(x) / count
    deviation = np.repeat(rough, sizes)
    np.subtract(x, deviation, out=deviation)
    shift = total(deviation) / count
    variance = total(np.square(deviation, out=deviation)) / count - shift**2
    mean, residual = _add_exactly(rough, shift)
    std = np.sqrt(np.maximum(variance, 0))
    found = (count, low, high, mean * unit, residual * unit, std * unit)
    for field, values in zip((COUNT, MIN, MAX, MEAN, RESIDUAL, STD), found, strict=True):
        moments[field, filled] = values
    return _settle(moments)


@np.errstate(all="ignore")
def combine(parts: Array) -> Array:
    """Merge along the axis after the fields: Chan's formula, for any number of parts."""
    merged = np.empty((len(FIELDS), *parts.shape[2:]))
    merged[[COUNT, INFINITE]] = parts[[COUNT, INFINITE]].sum(axis=1)
    merged[MIN], merged[MAX] = parts[MIN].min(axis=0), parts[MAX].max(axis=0)
    share = parts[COUNT] / np.where(merged[COUNT] > 0, merged[COUNT], 1)
    anchor = np.take_along_axis(parts[MEAN], share.argmax(axis=0)[None], axis=0)[0]
    apart = np.where(share > 0, (parts[MEAN] - anchor) + parts[RESIDUAL], 0)
    shift = (share * apart).sum(axis=0)
    apart = np.where(share > 0, apart - shift, 0)
    unit = np.maximum(parts[STD], np.abs(apart)).max(axis=0)
    unit[unit == 0] = 1
    squares = (parts[STD] / unit) ** 2 + (apart / unit) ** 2
    merged[STD] = unit * np.sqrt((share * squares).sum(axis=0))
    merged[MEAN], merged[RESIDUAL] = _add_exactly(anchor, shift)
    return merged


def _add_exactly(large: Array, small: Array) -> tuple[Array, Array]:
    rounded = large + small
    return rounded, small - (rounded - large)


def _extreme(low: Array, high: Array) -> Array:
    size = np.maximum(-low, high)
    return np.asarray((size > _SAFE_TO_SQUARE[1]) | ((size < _SAFE_TO_SQUARE[0]) & (size > 0)))


def _settle(moments: Array) -> Array:
    """Give a constant its own value as mean, which a rounded sum may miss."""
    constant = moments[MIN] == moments[MAX]
    moments[MEAN, constant] = moments[MIN, constant]
    moments[RESIDUAL, constant] = moments[STD, constant] = 0
    return moments
