"""Making the quantile summary of one batch of values, by sorting them."""

from itertools import pairwise

import numpy as np

from scalers import ragged
from scalers.ragged import Array
from scalers.stats.moments import Finite
from scalers.stats.summary import EXACT_IN_FLOAT32, Summary, fair_share, kept_ranks


def summarise(column: Finite, budget: int, overwrite: bool = False) -> Summary:
    """Summarise a batch in at most `budget` points. With `overwrite` its values may be left sorted."""
    if not column.offsets[-1]:
        return Summary.empty(len(column.offsets) - 1)
    runs = _sorted(column, overwrite).runs()
    marks = [_first_of_each_value(run) for run in runs]
    distinct = [ragged.count_true(opens, run.offsets) for run, opens in zip(runs, marks, strict=True)]
    most = fair_share(np.concatenate(distinct), budget)
    counts = np.float32 if column.weights is None and len(column.values) < EXACT_IN_FLOAT32 else np.float64
    parts = []
    for run, opens, sizes in zip(runs, marks, distinct, strict=True):
        if sizes.max() <= most:
            edges = np.flatnonzero(opens)
            first, after = edges[:-1], edges[1:]
        else:
            first, after = _rows_of_values(run, opens, _chosen_rows(run, opens, sizes, most))
        parts.append(_summary(run, first, after, counts))
    return Summary.join(parts)


def _first_of_each_value(column: Finite) -> Array:
    """For sorted groups, which rows open a value. One more mark follows the last row."""
    opens = np.ones(len(column.values) + 1, bool)
    np.not_equal(column.values[1:], column.values[:-1], out=opens[1:-1])
    opens[column.offsets] = True
    return opens


def _chosen_rows(column: Finite, opens: Array, distinct: Array, most: int) -> Array:
    """A row of each value; but in a group with over `most` values, its ends and the rows at `kept_ranks`."""
    offsets, running, over = column.offsets, column.weights, np.flatnonzero(distinct > most)
    starts, lasts = offsets[over], offsets[over + 1] - 1
    if running is None:
        rows = starts[:, None] + kept_ranks(lasts + 1.0 - starts, distinct[over], most).astype(np.intp)
    else:
        ranks = kept_ranks(running[lasts], distinct[over], most)
        rows = ragged.search(running, offsets, over[:, None], ranks) + 1
    chosen, others = np.zeros(offsets[-1], bool), ragged.pick(offsets, np.flatnonzero(distinct <= most))[1]
    chosen[others] = opens[others]
    chosen[np.minimum(rows, lasts[:, None])] = chosen[starts] = chosen[lasts] = True
    return np.flatnonzero(chosen)


def _rows_of_values(column: Finite, opens: Array, rows: Array) -> tuple[Array, Array]:
    """For each distinct value among these rows, its own first row and the one after its last."""
    values, offsets = column.values, column.offsets
    first, after = rows, rows + 1
    if len(tied := np.flatnonzero(~(opens.take(first) & opens.take(after)))):
        x, repeats = values.take(rows), np.zeros(len(rows), bool)
        repeats[1:] = (x[1:] == x[:-1]) & ~opens.take(rows[1:])
        tied = tied[~repeats[tied]]
        group = offsets.searchsorted(rows[tied], "right") - 1
        first[tied] = ragged.search(values, offsets, group, x[tied], "left") + 1
        after[tied] = ragged.search(values, offsets, group, x[tied]) + 1
        first, after = first[~repeats], after[~repeats]
    return first, after


def _summary(column: Finite, first: Array, after: Array, counts: type[np.floating]) -> Summary:
    """The values that fill these stretches of rows, with counts of the given type."""
    values, running, offsets = column.values, column.weights, first.searchsorted(column.offsets)
    if running is None:
        start = np.repeat(column.offsets[:-1], np.diff(offsets))
        below, upto = first - start, after - start
    else:
        below, upto = running[first - 1], running[after - 1]
        below[offsets[:-1][np.diff(offsets) > 0]] = 0
    kept = values if len(first) == len(values) else values.take(first, mode="wrap")
    return Summary(offsets, kept.astype(np.float64), below.astype(counts), upto.astype(counts))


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
