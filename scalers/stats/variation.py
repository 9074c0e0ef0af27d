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

from scalers import keys
from scalers.column_types import Feature
from scalers.ragged import Array
from scalers.stats import moments
from scalers.stats.numbers import Numbers, View

MOST_PARTITIONS = 200
MOST_GROUPS = 16
MOST_CATEGORIES = 64
LARGEST_ID = 2**63 - 1
LEVELS = (np.arange(32) + 0.5) / 32

_FEWEST_PARTITIONS_KEPT = 32
_MOST_CELLS = 1 << 16
_MIXED_COPIES = 64
# The moments that a check reads.
_STORED = [moments.COUNT, moments.INFINITE, moments.MEAN, moments.STD]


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
    def without_quantiles(cells: Numbers) -> Variation:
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
    def merge(view: PartitionView, parts: Sequence[Variation]) -> Variation:
        partitions = np.concatenate([np.unique(part.ids) for part in parts])
        if len(np.unique(partitions)) == len(partitions):
            return _one_after_another(view, parts).trimmed(view)
        merged = Variation.without_quantiles(Numbers.merge(view.numbers, [part.cells for part in parts]))
        merged = merged.trimmed(view)
        if not any(part.quantiles.size for part in parts):
            return merged
        return Variation(merged.cells, _merge_quantiles(parts, merged))

    @staticmethod
    def side_by_side(parts: Sequence[Variation]) -> Variation:
        """The features of several parts that have the same cells, and no feature in common."""
        cells = Numbers.side_by_side([part.cells for part in parts])
        if not any(part.quantiles.size for part in parts):
            return Variation.without_quantiles(cells)
        return Variation(cells, np.concatenate([part.quantiles_of(part.cells.features) for part in parts]))

    def only(self, columns: set[str]) -> Variation:
        cells = self.cells.only(columns)
        return Variation(cells, self.quantiles[[self.cells.positions[each] for each in cells.features]])

    def trimmed(self, view: PartitionView) -> Variation:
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
        """In few columns, since a cache pays for each one in every partition."""
        cells = self.cells
        return {
            **{column.name: column for column in cells.keys},
            "columns": pl.Series([feature.column for feature in cells.features], dtype=pl.String),
            "dimensions": pl.Series([feature.dimension for feature in cells.features], dtype=pl.Int32),
            "numbers": pl.Series(np.concatenate([cells.rows, cells.moments[_STORED], self.quantiles], None)),
        }

    @staticmethod
    def from_columns(view: PartitionView, columns: Mapping[str, pl.Series]) -> Variation:
        cell_keys = pl.DataFrame({f"key{at}": columns[f"key{at}"] for at in range(len(view.numbers.keys))})
        features = list(map(Feature, columns["columns"], columns["dimensions"], strict=True))
        found = moments.empty(len(features), cell_keys.height)
        ends = np.cumsum([cell_keys.height, found[_STORED].size])
        rows, stored, quantiles = np.split(columns["numbers"].to_numpy(), ends)
        found[_STORED] = stored.reshape(found[_STORED].shape)
        cells = Numbers(cell_keys, rows, features, found, {})
        return Variation(cells, quantiles.reshape(*found.shape[1:], len(LEVELS) if len(quantiles) else 0))


def quantiles_of_rows(values: Array) -> Array:
    """The finite values of each row of a matrix at the `LEVELS`; NaN if it has none. It sorts the matrix."""
    is_finite = np.isfinite(values)
    if is_finite.all():
        values.sort(axis=1)
        return values[:, (values.shape[1] * LEVELS).astype(np.intp)]
    values[~is_finite] = np.nan
    values.sort(axis=1)
    return np.take_along_axis(values, (is_finite.sum(axis=1)[:, None] * LEVELS).astype(np.intp), axis=1)


def _one_after_another(view: PartitionView, parts: Sequence[Variation]) -> Variation:
    """Parts that share no partition, whose keys need no matching."""
    features = list(dict.fromkeys(feature for part in parts for feature in part.cells.features))
    cells = Numbers(
        pl.concat(keys.unify([part.cells.keys for part in parts], view.numbers.keys), rechunk=True),
        np.concatenate([part.cells.rows for part in parts]),
        features,
        np.concatenate([part.cells.moments_of(features) for part in parts], axis=2),
        {},
    )
    if not any(part.quantiles.size for part in parts):
        return Variation.without_quantiles(cells)
    return Variation(cells, np.concatenate([part.quantiles_of(features) for part in parts], axis=1))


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
