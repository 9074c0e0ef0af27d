"""Statistics laid out by cell, which is one feature in one group or window. Steps are fitted on these."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from scalers import keys, ragged
from scalers.ragged import Array
from scalers.stats import moments
from scalers.stats.counts import COUNT, add_up
from scalers.stats.groups import number_keys
from scalers.stats.summarise import summarise
from scalers.stats.summary import Summary

type Through = tuple[str, ...]

NO_BUDGET = 1 << 60


class Need(NamedTuple):
    """A statistic that a step is fitted on, and the NumPy functions that values first go through."""

    kind: Literal["moments", "summary", "counts"]
    through: Through = ()


@dataclass(frozen=True)
class CellCounts:
    """Each cell's entries, sorted by code and then by fold. A code is a position in `categories`.

    The categories are sorted, with null first if it is among them. `sums` has a column for each entry.
    """

    categories: pl.Series
    offsets: Array
    codes: Array
    folds: Array
    sums: Array

    @staticmethod
    def of(values: pl.Series, cells: Array, folds: Array, sums: Array, size: int) -> CellCounts:
        """From entries in any order, which may repeat."""
        distinct, codes = number_keys(keys.key_frame([values]))
        return CellCounts(distinct.to_series(), np.array([0, len(codes)]), codes, folds, sums).moved(
            cells, size
        )

    @property
    def cells(self) -> Array:
        return ragged.owners(self.offsets)

    @property
    def is_present(self) -> Array:
        """Which entries are not those of the missing value."""
        return self.codes >= self.categories.null_count()

    def moved(self, cells: Array, size: int) -> CellCounts:
        """The counts with each entry in the given cell, out of `size`."""
        fold_count = int(self.folds.max(initial=0)) + 1
        width = len(self.categories) * fold_count
        entries, ids = np.unique(cells * width + self.codes * fold_count + self.folds, return_inverse=True)
        codes, folds = np.divmod(entries % width, fold_count)
        offsets = entries.searchsorted(np.arange(size + 1) * width)
        return CellCounts(self.categories, offsets, codes, folds, add_up(ids, len(entries), self.sums))

    def take(self, cells: Array) -> CellCounts:
        offsets, at = ragged.pick(self.offsets, cells)
        return CellCounts(self.categories, offsets, self.codes[at], self.folds[at], self.sums[:, at])

    @staticmethod
    def concat(parts: Sequence[CellCounts]) -> CellCounts:
        """The cells of parts that have the same categories, one after another."""
        return CellCounts(
            parts[0].categories,
            ragged.offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])),
            np.concatenate([part.codes for part in parts]),
            np.concatenate([part.folds for part in parts]),
            np.concatenate([part.sums for part in parts], axis=1),
        )

    def add(self, other: CellCounts) -> CellCounts:
        return CellCounts.concat([self, other]).moved(
            np.append(self.cells, other.cells), len(self.offsets) - 1
        )

    def without_folds(self) -> CellCounts:
        if not self.folds.any():
            return self
        return replace(self, folds=np.zeros_like(self.folds)).moved(self.cells, len(self.offsets) - 1)

    def total(self, weights: Array) -> Array:
        """The sum in each cell of a number for each entry."""
        return np.bincount(self.cells, weights, len(self.offsets) - 1)

    def present(self) -> Array:
        """How many of each cell's rows have a value."""
        return self.total(self.sums[COUNT] * self.is_present)


@dataclass(frozen=True)
class Cells:
    """`moments` have the axes field and cell."""

    rows: Array
    moments: dict[Through, Array]
    summaries: dict[Through, Summary]
    counts: CellCounts | None = None

    @staticmethod
    def of_points(values: Array, offsets: Array, weights: Array, needs: Collection[Need]) -> Cells:
        """The numbers' statistics, from weighted values that lie cell after cell."""
        found = Cells(np.bincount(ragged.owners(offsets), weights, len(offsets) - 1), {}, {})
        for through in {(), *(need.through for need in needs)}:
            column = moments.finite(apply_functions(values, through), offsets, weights)
            found.moments[through] = moments.of_groups(column)
            if Need("summary", through) in needs:
                found.summaries[through] = summarise(column, NO_BUDGET)
        return found

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, cells: Array) -> Cells:
        return Cells(
            self.rows[cells],
            {through: found.take(cells, axis=1) for through, found in self.moments.items()},
            {through: summary.take(cells) for through, summary in self.summaries.items()},
            self.counts and self.counts.take(cells),
        )

    @staticmethod
    def concat(parts: Sequence[Cells]) -> Cells:
        first = parts[0]
        return Cells(
            np.concatenate([part.rows for part in parts]),
            {through: np.hstack([part.moments[through] for part in parts]) for through in first.moments},
            {
                through: Summary.join([part.summaries[through] for part in parts])
                for through in first.summaries
            },
            first.counts and CellCounts.concat([part.counts for part in parts if part.counts]),
        )

    def add(self, other: Cells) -> Cells:
        """Each cell merged with the other's cell at the same place."""
        return Cells(
            self.rows + other.rows,
            {
                through: moments.combine(np.stack([found, other.moments[through]], axis=1))
                for through, found in self.moments.items()
            },
            {
                through: Summary.merge([summary, other.summaries[through]], NO_BUDGET)
                for through, summary in self.summaries.items()
            },
            self.counts and other.counts and self.counts.add(other.counts),
        )

    def merged(self, runs: int) -> Cells:
        """One cell for each of `runs` runs of equal length."""
        length = len(self) // runs
        summaries = {
            through: summarise(
                moments.Finite(each.values, each.offsets[::length], each.masses(), 0.0), NO_BUDGET
            )
            for through, each in self.summaries.items()
        }
        return Cells(
            self.rows.reshape(runs, length).sum(axis=1),
            {
                through: moments.combine(found.reshape(-1, runs, length).transpose(0, 2, 1))
                for through, found in self.moments.items()
            },
            summaries,
            self.counts and self.counts.moved(self.counts.cells // length, runs),
        )


@np.errstate(all="ignore")  # a value outside a function's domain is refused elsewhere
def apply_functions(values: Array, through: Through) -> Array:
    for function in through:
        values = getattr(np, function)(values, dtype=np.float64)
    return values
