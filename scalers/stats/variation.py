"""How partitions varied: the statistics of each of a bounded sample of them.

The sample is the partitions with the smallest ids, which are hashes. So it is the same however the
rows were cut into parts, and a partition that is in it has its rows from every part.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from scalers.column_types import Feature
from scalers.ragged import Array
from scalers.stats import moments
from scalers.stats.numbers import Numbers, View

MOST_PARTITIONS = 200
MOST_GROUPS = 20
MOST_CATEGORIES = 64
LARGEST_ID = 2**63 - 1
LEVELS = (np.arange(32) + 0.5) / 32

_FEWEST_PARTITIONS_KEPT = 32
_MOST_CELLS = 1 << 16
_MIXED_COPIES = 64


class PartitionView(NamedTuple):
    """What is measured in each partition: its numbers, those of its groups, or a column's categories."""

    by: tuple[str, ...] = ()
    counted: str | None = None

    @property
    def numbers(self) -> View:
        return View(("partition", *self.by, *([] if self.counted is None else [self.counted])))

    @property
    def cells_per_partition(self) -> int:
        if self.counted is not None:
            return MOST_CATEGORIES
        return MOST_GROUPS if self.by else 1


WHOLE = PartitionView()


def partition_id(keys: Sequence[tuple[str, str | None]]) -> int:
    digest = hashlib.blake2b(ascii([tuple(key) for key in keys]).encode(), digest_size=8).digest()
    return int.from_bytes(digest) & LARGEST_ID


@dataclass(frozen=True)
class Variation:
    """A cell is a partition, or one of its largest groups or categories. The first key is the partition's id.

    `quantiles` has the axes feature, cell and level. It has no levels unless some feature has a
    summary, and is NaN for the others.
    """

    cells: Numbers
    quantiles: Array

    @staticmethod
    def without_quantiles(cells: Numbers) -> "Variation":
        return Variation(cells, np.empty((len(cells.features), len(cells.rows), 0)))

    @property
    def ids(self) -> Array:
        return self.cells.keys.to_series(0).to_numpy()

    @property
    def labels(self) -> list[pl.Series]:
        """Each cell's group or category."""
        return self.cells.keys.get_columns()[1:]

    def quantiles_of(self, features: Sequence[Feature]) -> Array:
        found = np.full((len(features), len(self.cells.rows), len(LEVELS)), np.nan)
        at = np.array([self.cells.positions.get(feature, -1) for feature in features], np.intp)
        if self.quantiles.size:
            found[at >= 0] = self.quantiles[at[at >= 0]]
        return found

    @staticmethod
    def merge(view: PartitionView, parts: Sequence["Variation"]) -> "Variation":
        merged = Variation.without_quantiles(Numbers.merge(view.numbers, [part.cells for part in parts]))
        merged = merged.trimmed(view)
        if not any(part.quantiles.size for part in parts):
            return merged
        return Variation(merged.cells, _merge_quantiles(parts, merged))

    @staticmethod
    def side_by_side(parts: Sequence["Variation"]) -> "Variation":
        """The features of several parts that have the same cells, and no feature in common."""
        cells = Numbers.side_by_side([part.cells for part in parts])
        if not any(part.quantiles.size for part in parts):
            return Variation.without_quantiles(cells)
        return Variation(cells, np.concatenate([part.quantiles_of(part.cells.features) for part in parts]))

    def only(self, columns: set[str]) -> "Variation":
        cells = self.cells.only(columns)
        return Variation(cells, self.quantiles[[self.cells.positions[each] for each in cells.features]])

    def trimmed(self, view: PartitionView) -> "Variation":
        """The largest cells of the first partitions. The wider the table, the fewer partitions."""
        cells = self.cells
        affordable = _MOST_CELLS // (max(len(cells.features), 1) * view.cells_per_partition)
        most = min(max(affordable, _FEWEST_PARTITIONS_KEPT), MOST_PARTITIONS)
        order = np.lexsort((-cells.rows, self.ids))
        _, starts, partition = np.unique(self.ids[order], return_index=True, return_inverse=True)
        rank = np.arange(len(order)) - starts[partition]
        kept = np.sort(order[(partition < most) & (rank < view.cells_per_partition)])
        if len(kept) == len(order):
            return self
        fewer = Numbers(cells.keys[kept], cells.rows[kept], cells.features, cells.moments[:, :, kept], {})
        return Variation(fewer, self.quantiles[:, kept])

    def to_columns(self) -> dict[str, pl.Series]:
        return {**self.cells.to_columns(), "quantiles": pl.Series(self.quantiles.ravel())}

    @staticmethod
    def from_columns(view: PartitionView, columns: Mapping[str, pl.Series]) -> "Variation":
        cells, quantiles = Numbers.from_columns(view.numbers, columns), columns["quantiles"].to_numpy()
        if not len(quantiles):
            return Variation.without_quantiles(cells)
        return Variation(cells, quantiles.reshape(len(cells.features), len(cells.rows), len(LEVELS)))


def quantiles_of_rows(values: Array) -> Array:
    """The finite values of each row of a matrix at the `LEVELS`; NaN if it has none."""
    is_finite = np.isfinite(values)
    ordered = np.sort(np.where(is_finite, values, np.nan), axis=1)
    ranks = (is_finite.sum(axis=1)[:, None] * LEVELS).astype(np.intp)
    return np.take_along_axis(ordered, ranks, axis=1)


def slim(found: Array) -> Array:
    """Moments without the fields that no measure of drift reads, so that they compress."""
    found[[moments.MIN, moments.MAX, moments.RESIDUAL]] = 0
    return found


def _merge_quantiles(parts: Sequence[Variation], merged: Variation) -> Array:
    """Where several parts have a partition, each one's quantiles count by its share of the rows."""
    features, ids = merged.cells.features, merged.ids
    quantiles = np.empty((len(features), len(ids), len(LEVELS)))
    pieces: dict[int, list[tuple[float, Array]]] = {}
    for part in parts:
        own = part.quantiles_of(features)
        for cell, (partition, rows) in enumerate(zip(part.ids.tolist(), part.cells.rows, strict=True)):
            pieces.setdefault(partition, []).append((rows, own[:, cell]))
    for cell, (partition, total) in enumerate(zip(ids.tolist(), merged.cells.rows, strict=True)):
        if len(pieces[partition]) == 1:
            quantiles[:, cell] = pieces[partition][0][1]
        else:
            copies = [
                np.tile(own, int(np.ceil(_MIXED_COPIES * rows / total))) for rows, own in pieces[partition]
            ]
            quantiles[:, cell] = quantiles_of_rows(np.hstack(copies))
    return quantiles
