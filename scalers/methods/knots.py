"""Fitted quantiles, between which a value's rank is interpolated."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from scalers.stats import ragged
from scalers.stats.ragged import Array

_WORTH_BISECTING = 1 << 12


class Piece(NamedTuple):
    """The stretch from one knot to the next. Ranks count knots, from 0 to `last`."""

    low: Any
    width: Any
    rank_at_low: Any
    rank_after_low: Any
    last: Any


@dataclass(frozen=True)
class Knots:
    """For each cell, at least two quantiles at even steps from its minimum to its maximum."""

    offsets: Array
    values: Array

    def take(self, cells: Array) -> "Knots":
        offsets, at = ragged.pick(self.offsets, cells)
        return Knots(offsets, self.values[at])

    def find(self, x: Array, cell: Array | int) -> Array:
        """The last knot that is not above `x`, or else the cell's first."""
        search = ragged.bisect if x.size > _WORTH_BISECTING else ragged.search
        return np.maximum(search(self.values, self.offsets, cell, x), self.offsets[cell])

    def piece(self, at: Array, cell: Array | int) -> Piece:
        start = self.offsets[cell]
        last = self.offsets[cell + 1] - 1 - start
        return Piece(self.values[at], self._widths[at], self._tie_ranks[at], at - start, last)

    def value_at(self, share: Array, cell: Array | int) -> Array:
        """The value whose rank is this share of the last."""
        start, end = self.offsets[cell], self.offsets[cell + 1]
        rank = np.clip(share, 0, 1) * (end - 1 - start)
        whole = np.nan_to_num(rank).astype(np.intp)
        return np.asarray(self.values[start + whole] + self._steps[start + whole] * (rank - whole))

    @cached_property
    def _steps(self) -> Array:
        steps = np.append(np.diff(self.values), 0)
        steps[self.offsets[1:] - 1] = 0
        return steps

    @cached_property
    def _widths(self) -> Array:
        return np.where(self._steps > 0, self._steps, 1)

    @cached_property
    def _tie_ranks(self) -> Array:
        """Equal knots share their middle rank, but a minimum has the first and a maximum the last."""
        fresh = np.append(True, np.diff(self.values) != 0)
        fresh[self.offsets[:-1]] = True
        first = np.flatnonzero(fresh)
        sizes = np.diff(first, append=len(fresh))
        runs = first.searchsorted(self.offsets)
        middle = first - np.repeat(self.offsets[:-1], np.diff(runs)) + (sizes - 1) / 2
        middle[runs[1:] - 1] = np.diff(self.offsets) - 1
        middle[runs[:-1]] = 0
        return np.repeat(middle, sizes)
