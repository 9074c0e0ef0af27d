"""Count, range, mean and standard deviation of finite values: from a batch, and merged.

Moments are an array whose first axis holds the `FIELDS`. They keep the standard deviation, not a
sum of squares, which would overflow at 1e154. `residual` is what rounding took from `mean`: without
it, merging the parts of a column such as 1e9 ± 1 would cost the standard deviation seven digits.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from scalers import ragged
from scalers.ragged import Array

FIELDS = ("count", "infinite", "negative_infinite", "min", "max", "mean", "residual", "std")
COUNT, INFINITE, NEGATIVE_INFINITE, MIN, MAX, MEAN, RESIDUAL, STD = range(len(FIELDS))

_SAFE_TO_SQUARE = (1e-140, 1e140)
_SAFE_MEAN_TO_STD = 1e3
_SAFE_SHIFT_TO_STD = 16


class Finite(NamedTuple):
    """A column's finite values, group after group, with their weights.

    `infinite` counts each group's infinite values, and then those of them that are negative.
    """

    values: Array
    offsets: Array
    weights: Array | None
    infinite: Array | float

    def runs(self) -> list[Finite]:
        """Some consecutive groups at a time, so that the work on them stays in cache."""
        parts = []
        for first, stop in ragged.runs(self.offsets):
            rows = slice(self.offsets[first], self.offsets[stop])
            parts.append(
                Finite(
                    self.values[rows],
                    self.offsets[first : stop + 1] - rows.start,
                    None if self.weights is None else self.weights[rows],
                    self.infinite[:, first:stop] if isinstance(self.infinite, np.ndarray) else self.infinite,
                )
            )
        return parts


def empty(*shape: int) -> Array:
    """The moments of no values."""
    moments = np.zeros((len(FIELDS), *shape))
    moments[MIN], moments[MAX] = np.inf, -np.inf
    return moments


def of_frame(frame: pl.DataFrame) -> tuple[Array, Array]:
    """The moments of each column, from one lazy Polars query, and which of them can be trusted.

    The others hold NaN or inf, or values too large, small or close together: see `of_groups`.
    A column in one chunk, on the in-memory engine, gives the same bits on any number of threads.
    """
    frame = frame.clone()
    frame.columns = [str(position) for position in range(frame.width)]
    query = frame.rechunk().lazy().select(_aggregations(tuple(dtype == pl.Float32 for dtype in frame.dtypes)))
    row = query.collect(engine="in-memory", optimizations=pl.QueryOptFlags.none()).row(0)
    moments = empty(frame.width)
    moments[COUNT] = frame.height - np.array(frame.null_count().row(0))
    moments[[MIN, MAX, MEAN, STD]] = np.array(row, np.float64).reshape(-1, 4).T
    trusted = np.isfinite(moments).all(axis=0)
    moments = _settle(moments)
    narrow = (np.abs(moments[MEAN]) / _SAFE_MEAN_TO_STD > moments[STD]) & (moments[MIN] < moments[MAX])
    return moments, trusted & ~narrow & ~_extreme(moments[MIN], moments[MAX])


@lru_cache(maxsize=16)
def _aggregations(is_float32: tuple[bool, ...]) -> list[pl.Expr]:
    """Column after column, so that each is still in cache for its later aggregations."""
    listed = []
    for position, is_narrow in enumerate(is_float32):
        column = pl.col(str(position))
        wide = column.cast(pl.Float64) if is_narrow else column
        listed += [column.min(), column.max(), wide.mean(), wide.std(ddof=0)]
    return [aggregation.alias(str(at)) for at, aggregation in enumerate(listed)]


def finite(values: Array, offsets: Array, weights: Array | None) -> Finite:
    """Leave NaN and inf out of values that are arranged by group."""
    if values.dtype.kind != "f" or (keep := np.isfinite(values)).all():
        return Finite(values, offsets, weights, 0.0)
    infinite = np.flatnonzero(np.isinf(values))
    group = offsets.searchsorted(infinite, "right") - 1
    weight = np.ones(len(infinite)) if weights is None else weights[infinite]
    counted = np.array(
        [np.bincount(group, each, len(offsets) - 1) for each in (weight, weight * (values[infinite] < 0))]
    )
    kept = np.flatnonzero(keep)
    weights = None if weights is None else weights.take(kept)
    return Finite(values.take(kept, mode="wrap"), kept.searchsorted(offsets), weights, counted)


def of_groups(column: Finite) -> Array:
    """The moments of each group, from the deviations of values that lie side by side.

    For groups this is three times as fast as Polars' `group_by`, once its order is fixed.
    """
    return np.concatenate([_of_run(run) for run in column.runs()], axis=1)


def _of_run(column: Finite) -> Array:
    sizes = np.diff(column.offsets)
    moments = empty(len(sizes))
    moments[INFINITE:MIN] = column.infinite
    x, weights = column.values, column.weights
    if not len(x):
        return moments
    filled = slice(None) if sizes.all() else np.flatnonzero(sizes)
    sizes, starts = sizes[filled], column.offsets[:-1][filled]
    count = sizes if weights is None else np.add.reduceat(weights, starts)

    def average(terms: Array) -> Array:
        return np.asarray(np.add.reduceat(terms if weights is None else terms * weights, starts) / count)

    def around(pivot: Array) -> tuple[Array, Array]:
        pivots = np.repeat(pivot, sizes) if len(sizes) > 1 else None
        shift = average(deviation := np.subtract(x, pivot if pivots is None else pivots, out=pivots))
        return shift, average(np.square(deviation, out=deviation)) - shift**2

    low, high = (end.reduceat(x, starts).astype(np.float64) for end in (np.minimum, np.maximum))
    unit = None
    if _extreme(low, high).any():
        unit = np.ldexp(0.5, np.frexp(np.maximum(-low, high))[1])  # a power of two divides exactly
        x = x / np.repeat(unit, sizes)
    # Any value of a group lies near enough to its mean, unless it is an outlier.
    pivot = x[starts].astype(np.float64)
    shift, variance = around(pivot)
    is_far = shift**2 > _SAFE_SHIFT_TO_STD**2 * variance
    if is_far.any():
        pivot = np.where(is_far, pivot + shift, pivot)  # so that one group never changes another's bits
        shift, variance = around(pivot)
    found = np.array([*_add_exactly(pivot, shift), np.sqrt(np.maximum(variance, 0))])
    moments[COUNT, filled], moments[MIN, filled], moments[MAX, filled] = count, low, high
    moments[MEAN:, filled] = found if unit is None else found * unit
    return moments


@np.errstate(all="ignore")
def combine(parts: Array) -> Array:
    """Merge along the axis after the fields: Chan's formula, for any number of parts."""
    merged = np.empty((len(FIELDS), *parts.shape[2:]))
    merged[:MIN] = parts[:MIN].sum(axis=1)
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


def _add_exactly(a: Array, b: Array) -> tuple[Array, Array]:
    """A rounded sum, and what rounding took from it (Knuth's two-sum)."""
    rounded = a + b
    part = rounded - a
    return rounded, (a - (rounded - part)) + (b - part)


def _extreme(low: Array, high: Array) -> Array:
    size = np.maximum(-low, high)
    return np.asarray((size > _SAFE_TO_SQUARE[1]) | ((size < _SAFE_TO_SQUARE[0]) & (size > 0)))


def _settle(moments: Array) -> Array:
    """Give a constant its own value as mean, which a rounded sum may miss."""
    constant = moments[MIN] == moments[MAX]
    moments[MEAN, constant] = moments[MIN, constant]
    moments[RESIDUAL, constant] = moments[STD, constant] = 0
    return moments


def missing(rows: Array, moments: Array) -> Array:
    """The rows that are null or NaN. What fractional weights leave by rounding is none."""
    rest = rows - moments[COUNT] - moments[INFINITE]
    without_rounding: Array = np.where(rest > rows * 1e-12, rest, 0)
    return without_rounding
