"""Methods that work by rank."""

from collections.abc import Collection, Mapping
from typing import Any, Literal

import numpy as np

from scalers import formula, ragged
from scalers.errors import LimitError
from scalers.formula import Expr
from scalers.formula.fitted_step import Missing
from scalers.formula.stored import MISSING
from scalers.ragged import Lists
from scalers.stats.summary import Summary
from scalers.steps.step import NUMBERS, InputTypes, Step
from scalers.steps.step_statistics import StepStatistics

MOST_QUANTILES = 100_000
MOST_KNOTS = 50_000_000

# A quantile this near to a value, as a share of the way to the next one, differs from it by rounding.
_ROUNDING = 1e-9

# The share of rows, and the normal score, at which scikit-learn cuts off the normal output.
_OUTERMOST_SHARE = 1e-7 - 2**-52
_OUTERMOST_SCORE = 5.1993


class Quantile(Step, frozen=True, kw_only=True, tag="quantile"):
    """A value's rank among the training rows, interpolated between fitted quantiles.

    Null and NaN stay as they are. Equal values share their middle rank, and values beyond the training
    range get the rank of its end.

    Args:
        n_quantiles: How many quantiles are kept; never more than there are rows.
        output_distribution: `uniform` gives a share from 0 to 1, and `normal` a score within ±5.2.

    >>> import polars as pl, scalers
    >>> scalers.fit(pl.DataFrame({"x": [1, 10, 1000]}), scalers.Quantile()).transform_one({"x": 505})
    {'x': 0.75}
    """

    n_quantiles: int = 1000
    output_distribution: Literal["uniform", "normal"] = "uniform"

    @property
    def needs_quantiles(self) -> bool:
        return True

    def validate(self) -> None:
        self.require(
            2 <= self.n_quantiles <= MOST_QUANTILES, f"n_quantiles must be from 2 to {MOST_QUANTILES:,}"
        )

    def parameters(self, stats: StepStatistics) -> Mapping[str, Any]:
        # As in scikit-learn, there are no more quantiles than rows.
        rows = np.maximum(stats.cells.rows, stats.summary.sizes)
        sizes = np.clip(rows, 2, self.n_quantiles).astype(np.int64)
        refuse_too_many_knots(int(sizes.sum()))
        offsets = ragged.offsets_of(sizes)
        cell = ragged.owners(offsets)
        shares = ragged.positions(offsets) * (1 / (sizes - 1))[cell]
        shares[offsets[1:] - 1] = 1
        quantiles = Lists(offsets, stats.summary.percentiles(shares * 100, cell))
        ranks = tie_ranks(quantiles)
        _join_near_ties(quantiles, ranks, stats.summary)
        return {"quantiles": quantiles, "ranks": ranks}

    def forward(self, x: Expr, p: Any) -> Any:
        last = p.quantiles.size - 1
        at = formula.maximum(p.quantiles.count_upto(x) - 1, 0)
        low = p.quantiles[at]
        step = p.quantiles[formula.minimum(at + 1, last)] - low
        between = formula.minimum(at + (x - low) / formula.where(step > 0, step, 1), last)
        share = formula.where(x <= low, p.ranks[at], between) / last
        if self.output_distribution == "uniform":
            return share
        return formula.probit(formula.clip(share, _OUTERMOST_SHARE, 1 - _OUTERMOST_SHARE))

    def inverse(self, y: Expr, p: Any) -> Any:
        if self.output_distribution == "normal":
            y = formula.where(abs(y) >= _OUTERMOST_SCORE, y > 0, formula.normal_cdf(y))
        last = p.quantiles.size - 1
        rank = formula.clip(y, 0, 1) * last
        at = formula.where(rank > 0, formula.floor(rank), 0)
        low = p.quantiles[at]
        return low + (p.quantiles[formula.minimum(at + 1, last)] - low) * (rank - at)


def tie_ranks(quantiles: Lists) -> Lists:
    """Equal quantiles share their middle rank, but a minimum has the first and a maximum the last."""
    offsets = quantiles.offsets
    opens = np.append(True, np.diff(quantiles.values) != 0)
    opens[offsets[:-1]] = True
    first = np.flatnonzero(opens)
    sizes = np.diff(first, append=len(opens))
    runs = first.searchsorted(offsets)
    middle = first - np.repeat(offsets[:-1], np.diff(runs)) + (sizes - 1) / 2
    middle[runs[1:] - 1] = quantiles.sizes - 1
    middle[runs[:-1]] = 0
    return Lists(offsets, np.repeat(middle, sizes))


def _join_near_ties(quantiles: Lists, ranks: Lists, summary: Summary) -> None:
    """Move each quantile that misses a tied value by rounding alone onto it, and keep that value's rank.

    NumPy's arithmetic gives quantiles such as 0, 0, 1e-17. An export, whose logarithms differ in their
    last digit, could not tell on which side of the third a value lies.
    """
    knots, offsets, owner = quantiles.values, quantiles.offsets, ragged.owners(quantiles.offsets)
    gaps, spans = np.diff(knots), knots[offsets[1:] - 1] - knots[offsets[:-1]]
    close = np.flatnonzero((gaps > 0) & (gaps <= _ROUNDING * spans[owner[1:]]))
    if not len(close):
        return
    at = np.union1d(close, close + 1)
    cell = owner[at]
    below = ragged.search(summary.values, summary.offsets, cell, knots[at])
    low, high = summary.values[below], summary.values[np.minimum(below + 1, summary.offsets[cell + 1] - 1)]
    nearest = np.where(knots[at] - low < high - knots[at], low, high)
    value = np.where(abs(nearest - knots[at]) <= _ROUNDING * (high - low), nearest, knots[at])

    before = ragged.search(knots, offsets, cell, value)
    is_knot = knots[before] == value
    step = np.where(is_knot, 1, gaps.take(before, mode="clip"))
    between = before - offsets[cell] + (value - knots[before]) / step
    ranks.values[at], knots[at] = np.where(is_knot, ranks.values[before], between), value


class Bins(Step, frozen=True, kw_only=True, tag="bins"):
    """The number of the bin that x falls in, from 0, as an int32.

    Null and NaN give null. A value on an edge goes to the upper bin, and one beyond the training range
    to the outermost. Equal edges merge, which is reported. The inverse gives each bin's center.

    Args:
        n_bins: How many bins.
        strategy: `quantile` gives bins of equal counts, and `uniform` of equal widths.

    >>> import polars as pl, scalers
    >>> frame = pl.DataFrame({"x": [1, 2, 30, 400, None]})
    >>> scalers.fit(frame, scalers.Bins(n_bins=2)).transform(frame)["x"].to_list()
    [0, 0, 1, 1, None]
    """

    n_bins: int = 5
    strategy: Literal["quantile", "uniform"] = "quantile"

    @property
    def needs_quantiles(self) -> bool:
        return self.strategy == "quantile"

    @property
    def input_types(self) -> InputTypes:
        return NUMBERS._replace(vectors=False)

    @property
    def missing(self) -> Missing:
        return "null" if self.fill is None else "filled"

    def output_type(self, types: Collection[str]) -> str:
        return self.dtype or "int32"

    def validate(self) -> None:
        self.require(2 <= self.n_bins <= MOST_QUANTILES, f"n_bins must be from 2 to {MOST_QUANTILES:,}")

    def parameters(self, stats: StepStatistics) -> Mapping[str, Any]:
        cells, size = len(stats.cells), self.n_bins + 1
        refuse_too_many_knots(cells * size)
        if self.strategy == "uniform":
            edges = np.arange(size) * ((stats.max - stats.min) / self.n_bins)[:, None] + stats.min[:, None]
            edges[:, -1] = stats.max
        else:
            percent, cell = np.tile(np.linspace(0, 100, size), cells), np.repeat(np.arange(cells), size)
            edges = stats.summary.averaged_percentiles(percent, cell).reshape(cells, size)
        is_kept = np.diff(edges, axis=1, prepend=-np.inf) != 0
        stats.reports["merged_bins"] = ~is_kept.all(axis=1)
        is_kept[:, -1] |= is_kept.sum(axis=1) == 1  # a constant has one bin, of no width
        return {"edges": Lists(ragged.offsets_of(is_kept.sum(axis=1)), edges[is_kept])}

    def forward(self, x: Expr, p: Any) -> Any:
        number = formula.clip(p.edges.count_upto(x) - 1, 0, p.edges.size - 2)
        return formula.where(formula.is_missing(x), MISSING, number)

    def inverse(self, y: Expr, p: Any) -> Any:
        at = formula.where(y > 0, formula.minimum(formula.floor(y + 0.5), p.edges.size - 2), 0)
        return (p.edges[at] + p.edges[at + 1]) * 0.5


def refuse_too_many_knots(count: int) -> None:
    if count > MOST_KNOTS:
        raise LimitError(
            f"groups × columns × quantiles is over the limit of {MOST_KNOTS:,}",
            "lower n_quantiles or n_bins, or group by coarser keys",
        )
