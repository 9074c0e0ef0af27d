"""Making the quantile summary of one batch of values, by sorting them."""

from functools import lru_cache
from itertools import pairwise

import numpy as np

from scalers import ragged
from scalers.ragged import Array
from scalers.stats.moments import Finite
from scalers.stats.summary import (
    EXACT_IN_FLOAT32,
    FEWEST_POINTS,
    MOST_POINTS,
    Summary,
    fair_share,
    kept_ranks,
)


def summarise(column: Finite, budget: int, overwrite: bool = False) -> Summary:
    """Summarise a batch in at most `budget` points. With `overwrite` its values may be left sorted."""
    offsets = column.offsets
    if not offsets[-1]:
        return Summary.empty(len(offsets) - 1)
    column = _sorted(column, overwrite)
    values, is_weighted = column.values, column.weights is not None
    small, most = not is_weighted and len(values) < EXACT_IN_FLOAT32, min(budget, MOST_POINTS)
    runs = column.runs()
    marks = [_first_of_each_value(run) for run in runs]
    if len(offsets) == 2 and not is_weighted and FEWEST_POINTS <= most < np.count_nonzero(marks[0]) - 1:
        return _picked(values, marks[0], most).thin(budget, small)
    distinct = [
        np.add.reduceat(fresh, run.offsets, dtype=np.int32)[:-1] * (np.diff(run.offsets) > 0)
        for run, fresh in zip(runs, marks, strict=True)
    ]
    most = fair_share(np.concatenate(distinct).astype(np.int64), budget)
    return Summary.join([_exact(*each).thin_each(most, small) for each in zip(runs, marks, strict=True)])


def _first_of_each_value(column: Finite) -> Array:
    """For sorted groups, which rows open a value. One more mark follows the last row."""
    fresh = np.ones(len(column.values) + 1, bool)
    np.not_equal(column.values[1:], column.values[:-1], out=fresh[1:-1])
    fresh[column.offsets] = True
    return fresh


def _exact(column: Finite, fresh: Array) -> Summary:
    """Every distinct value of groups from `_sorted`."""
    values, offsets, running = column.values, column.offsets, column.weights
    edges = np.arange(len(fresh)) if fresh.all() else np.flatnonzero(fresh)
    runs = edges.searchsorted(offsets)
    first, after = edges[:-1], edges[1:]
    if running is not None:
        below, upto = running[first - 1], running[after - 1]
        below[runs[:-1][np.diff(runs) > 0]] = 0
    elif len(offsets) > 2:
        start = np.repeat(offsets[:-1], np.diff(runs))
        below, upto = first - start, after - start
    else:
        below, upto = first, after
    return Summary(runs, values if len(first) == len(values) else values.take(first), below, upto)


def _picked(values: Array, fresh: Array, most: int) -> Summary:
    """What `Summary.thin` would keep of one sorted group, without counting the values that it drops."""
    below = _positions(len(values), most)
    kept, upto = values.take(below, mode="wrap"), below + 1
    if not fresh.all() and len(tied := np.flatnonzero(~(fresh.take(below) & fresh.take(upto)))):
        below = below.copy()
        once = np.append(True, kept[1:] != kept[:-1])
        tied = tied[once[tied]]
        below[tied], upto[tied] = (values.searchsorted(kept[tied], side) for side in ("left", "right"))
        kept, below, upto = kept[once], below[once], upto[once]
    return Summary(np.array([0, len(kept)]), kept, below, upto)


@lru_cache(maxsize=8)
def _positions(rows: int, most: int) -> Array:
    ranks = kept_ranks(np.array([rows], np.float64), np.array([0]), most)[0].astype(np.intp)
    marked = np.zeros(rows, bool)
    marked[np.minimum(ranks, rows - 1)] = marked[[0, -1]] = True
    return np.flatnonzero(marked)


def _sorted(column: Finite, overwrite: bool) -> Finite:
    """The values sorted within each group. In the place of any weights is their running total there."""
    values, weights = column.values, column.weights
    # NumPy sorts floats fastest.
    values = values.astype(np.result_type(values.dtype, np.float32), copy=not overwrite)
    if weights is None and len(column.offsets) - 1 <= max(1, len(values) // ragged.LONG):
        for start, stop in pairwise(column.offsets.tolist()):
            values[start:stop].sort()
        return column._replace(values=values)
    running = None if weights is None else np.empty(len(values))
    for _, positions, real in ragged.padded(column.offsets):
        rows, places = np.where(real, values[positions], np.inf), positions[real]
        if weights is None or running is None:
            rows.sort()
        else:
            order = rows.argsort()
            rows = np.take_along_axis(rows, order, 1)
            running[places] = np.take_along_axis(weights[positions], order, 1).cumsum(1)[real]
        values[places] = rows[real]
    return column._replace(values=values, weights=running)
