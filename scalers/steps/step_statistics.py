"""The statistics that a step turns into parameters."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from scalers.errors import ConfigError
from scalers.formula.bind import ParameterValues
from scalers.ragged import Array, Lists
from scalers.stats.cells import CellCounts, Cells, Through
from scalers.stats.moments import COUNT, MAX, MEAN, MIN, STD
from scalers.stats.summary import Summary


class EarlierFit(NamedTuple):
    """What an older artifact's encoder fitted for a column."""

    parameters: Mapping[str, ParameterValues]
    indicators: tuple[str, ...] | None

    def value(self, name: str) -> Any:
        """A parameter of its one cell: a list of numbers, or a whole number."""
        values: Any = self.parameters[name]
        return values.values if isinstance(values, Lists) else int(values[0])


@dataclass(frozen=True)
class StepStatistics:
    """The statistics of some cells, each a column in one group or window. None is without values.

    `count`, `mean`, `std`, `min` and `max` are NumPy arrays with a number for each cell. They leave out
    null, NaN and infinite values, and are weighted if the fit is. `std` divides by `count`, and is 0
    where the values differ only by rounding.
    """

    cells: Cells
    through: Through
    # For each cell: the moments of all groups together, and the cell that lends it a scale.
    whole_moments: Array | None
    fallback: Array
    is_whole: Array
    column_of: Callable[[int], str]
    types: Collection[str] = ()
    weight: str | None = None
    earlier: EarlierFit | None = None
    # For a kind of report, the cells that it concerns.
    reports: dict[str, Array] = field(default_factory=dict)

    @property
    def count(self) -> Array:
        return self._moment(COUNT)

    @property
    def mean(self) -> Array:
        return self._moment(MEAN)

    @property
    def min(self) -> Array:
        return self._moment(MIN)

    @property
    def max(self) -> Array:
        return self._moment(MAX)

    @cached_property
    def std(self) -> Array:
        return spread_between(self.min, self.max, self._moment(STD))

    def quantile(self, q: float) -> Array:
        """Each cell's quantile for q from 0 to 1, interpolated linearly. It needs `needs_quantiles`."""
        if not 0 <= q <= 1:
            raise ConfigError(f"a quantile must be from 0 to 1, not {q!r}")
        return self.summary.percentiles(q * 100)

    @property
    def summary(self) -> Summary:
        if self.through not in self.cells.summaries:
            raise ConfigError("this step asks for a quantile", "set needs_quantiles = True in its class")
        return self.cells.summaries[self.through]

    @property
    def counts(self) -> CellCounts:
        assert self.cells.counts
        return self.cells.counts

    def _moment(self, field: int) -> Array:
        found: Array = self.cells.moments[self.through][field]
        return found.copy()  # a step may change it in place


def spread_between(low: Array, high: Array, spread: Array | None = None) -> Array:
    """A spread (by default high - low), or 0 where the two are at most 4 ulp apart."""
    half = np.maximum(np.abs(low), np.abs(high)) / 2  # the ulp of the largest float is infinite

    return np.where(high - low <= 8 * np.spacing(half), 0, high - low if spread is None else spread)
