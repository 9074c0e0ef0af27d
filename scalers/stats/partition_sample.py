"""Measuring each partition of a batch, from an evenly spread sample of its rows."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from scalers import floats, keys, ragged
from scalers.column_types import Feature
from scalers.encoded import EncodedValues
from scalers.ragged import Array
from scalers.stats import moments, variation
from scalers.stats.batch import Batch, as_features
from scalers.stats.counts import CountView
from scalers.stats.groups import Groups, number_keys
from scalers.stats.numbers import RAW, Numbers
from scalers.stats.variation import LEVELS, WHOLE, PartitionView, Variation

# The rows drawn for a cell. Their noise stays well under the default limits of a check.
_NUMBER_DRAWS, _GROUP_DRAWS, CATEGORY_DRAWS = 1024, 128, 2048
_DRAWS_PER_WEIGHTED_ROW = 8
_VALUES_AT_ONCE = 1 << 17  # which stay in cache
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Runs(NamedTuple):
    """Some partitions of a batch: each one's id, and where its rows start and stop."""

    ids: Array
    starts: Array
    stops: Array

    @staticmethod
    def of(ids: Sequence[int], sizes: Sequence[int], last_id: int) -> Runs:
        """From each file's partition and rows. A partition that comes up twice keeps its first run."""
        every, offsets = np.array(ids, np.int64), ragged.offsets_of(np.array(sizes, np.int64))
        edges = np.flatnonzero(np.diff(every, prepend=-1, append=-1))
        distinct, first = np.unique(every[edges[:-1]], return_index=True)
        first = first[distinct <= last_id]
        return Runs(every[edges[first]], offsets[edges[first]], offsets[edges[first + 1]])

    def among(self, kept: Array | None) -> Runs:
        """The runs once only the rows that are true in `kept` are left."""
        if kept is None or not len(self.ids):
            return self
        before = ragged.offsets_of(kept)
        starts, stops = before[self.starts], before[self.stops]
        return Runs(self.ids[starts < stops], starts[starts < stops], stops[starts < stops])


NO_RUNS = Runs.of([], [], -1)


class _Sample(NamedTuple):
    """Rows drawn from some cells, cell after cell. `rows` has each cell's full size, or weight."""

    keys: pl.DataFrame
    rows: Array
    positions: Array
    offsets: Array

    @property
    def rows_per_draw(self) -> Array:
        return np.asarray(self.rows / np.diff(self.offsets))


def _draw(cells: pl.DataFrame, starts: Array, stops: Array, weights: Array | None, most: int) -> _Sample:
    """Draw from each range in proportion to weight, so that all of a cell's draws count alike."""
    sizes = stops - starts
    draws = np.minimum(sizes if weights is None else sizes * _DRAWS_PER_WEIGHTED_ROW, most)
    offsets, cell = ragged.offsets_of(draws), np.repeat(np.arange(len(draws)), draws)
    number = np.arange(offsets[-1]) - offsets[cell]
    # An irrational step within each stretch keeps the draws from following a cycle in the rows.
    jitter = (number + 1) * _GOLDEN_RATIO
    share = (number + jitter - np.floor(jitter)) / draws[cell]
    if weights is None:
        positions = starts[cell] + (share * sizes[cell]).astype(np.intp)
        return _Sample(cells, sizes.astype(np.float64), positions, offsets)
    totals = np.array([weights[start:stop].sum() for start, stop in zip(starts, stops, strict=True)])
    before = np.r_[0, weights.cumsum()]
    positions = before.searchsorted(before[starts][cell] + share * totals[cell], "right") - 1
    return _Sample(cells, totals, positions.clip(starts[cell], stops[cell] - 1), offsets)


class PartitionSampler:
    """Give it each block of a batch, then call `finish`. With no runs it does nothing."""

    def __init__(
        self,
        runs: Runs,
        batch: Batch,
        *,
        counts: Mapping[str | None, Sequence[CountView]],
        key_columns: Mapping[str, pl.Series],
        weights: Array | None,
    ) -> None:
        self._runs, self._weights = runs, weights
        self._summarised = {name for name, needs_summary in batch.request[RAW].items() if needs_summary}
        self._counts = counts if len(runs.ids) else {}
        self._columns: dict[PartitionView, set[str]] = {}
        for view, columns in batch.request.items() if len(runs.ids) else ():
            if columns or view == RAW:
                self._columns.setdefault(PartitionView(view.by), set()).update(columns)
        self._samples: dict[PartitionView, _Sample] = {}
        for view_of_partition in self._columns:
            if by := view_of_partition.by:
                groups = batch.groups.get(by) or Groups.of([key_columns[name] for name in by], batch.rows)
                self._samples[view_of_partition] = self._draw_groups(groups)
            else:
                self._samples[WHOLE] = self._draw_partitions(_NUMBER_DRAWS)
        self._found = {view: [_no_features(each.keys, each.rows)] for view, each in self._samples.items()}

    def add(self, names: Sequence[str], block: pl.DataFrame) -> None:
        """Measure a block, whose columns are `names` in order."""
        for view, sample in self._samples.items():
            if chosen := [at for at, name in enumerate(names) if name in self._columns[view]]:
                drawn = (block if len(chosen) == block.width else block[:, chosen])[sample.positions]
                self._add_drawn(view, [names[at] for at in chosen], drawn)
        for at, name in enumerate(names):
            if name in self._counts:
                self._count(name, block.to_series(at).gather(self._category_sample.positions))

    def add_encoded(self, name: str, column: EncodedValues) -> None:
        for view, sample in self._samples.items():
            if name in self._columns[view]:
                self._add_drawn(view, [name], column.gather(sample.positions).alias("0").to_frame())
        if name in self._counts:
            self._count(name, column.gather(self._category_sample.positions))

    def finish(self) -> dict[PartitionView, Variation]:
        return {view: Variation.side_by_side(parts) for view, parts in self._found.items()}

    @cached_property
    def _category_sample(self) -> _Sample:
        return self._draw_partitions(CATEGORY_DRAWS)

    def _draw_partitions(self, most: int) -> _Sample:
        ids, starts, stops = self._runs
        return _draw(pl.DataFrame({"key0": ids}), starts, stops, self._weights, most)

    def _draw_groups(self, groups: Groups) -> _Sample:
        """From the largest groups of each partition."""
        assert groups.ids is not None
        cells, rows, owners = [], [], []
        for partition, start, stop in zip(*self._runs, strict=True):
            own = groups.ids[start:stop]
            sizes = np.bincount(own)
            largest = np.sort(np.argsort(-sizes, kind="stable")[: variation.MOST_GROUPS])
            largest = largest[sizes[largest] > 0]
            is_large = np.zeros(len(sizes), bool)
            is_large[largest] = True
            kept = np.flatnonzero(is_large.take(own))
            rows.append(start + kept[own[kept].argsort(kind="stable")])
            cells.append(np.array([largest, sizes[largest]]))
            owners += [partition] * len(largest)
        (chosen, sizes), order = np.hstack(cells), np.concatenate(rows)
        offsets = ragged.offsets_of(sizes)
        weights = None if self._weights is None else self._weights[order]
        cell_keys = keys.key_frame([pl.Series(np.array(owners)), *groups.keys[chosen]])
        sample = _draw(cell_keys, offsets[:-1], offsets[1:], weights, _GROUP_DRAWS)
        return sample._replace(positions=order[sample.positions])

    def _add_drawn(self, view: PartitionView, names: Sequence[str], drawn: pl.DataFrame) -> None:
        step = max(1, _VALUES_AT_ONCE // drawn.height)
        for features, frame in as_features(names, drawn):
            columns = frame.get_columns()
            for at in range(0, len(features), step):
                self._found[view].append(
                    self._measure(view, features[at : at + step], columns[at : at + step])
                )

    def _measure(self, view: PartitionView, features: list[Feature], drawn: list[pl.Series]) -> Variation:
        sample = self._samples[view]
        values = np.array([floats.numbers(column) for column in drawn], np.float64)
        # All the features are measured at once, as if they were more cells of one column.
        offsets = ragged.offsets_of(np.tile(np.diff(sample.offsets), len(features)))
        found = moments.of_groups(moments.finite(values.ravel(), offsets, None))
        found = found.reshape(-1, len(features), len(sample.rows))
        found[: moments.MIN] *= sample.rows_per_draw
        cells = Numbers(sample.keys, sample.rows, features, found, {})
        if view != WHOLE or self._summarised.isdisjoint(feature.column for feature in features):
            return Variation.without_quantiles(cells)
        sizes = np.diff(sample.offsets)
        quantiles = np.empty((len(features), len(sizes), len(LEVELS)))
        # Neighbouring cells of one size are sorted in one call.
        for start, stop in pairwise(np.flatnonzero(np.diff(sizes, prepend=0, append=0))):
            own = values[:, sample.offsets[start] : sample.offsets[stop]].reshape(-1, sizes[start])
            quantiles[:, start:stop] = variation.quantiles_of_rows(own).reshape(
                len(features), stop - start, -1
            )
        quantiles[[feature.column not in self._summarised for feature in features]] = np.nan
        return Variation(cells, quantiles)

    def _count(self, name: str, drawn: pl.Series) -> None:
        sample, view = self._category_sample, PartitionView(counted=name)
        if all(each.presence_only for each in self._counts[name]):
            drawn = keys.canonical(drawn).is_not_null().replace(False, None)
        categories, category = number_keys(keys.key_frame([drawn]))
        partition = np.repeat(np.arange(len(sample.rows)), np.diff(sample.offsets))
        pairs, draws = np.unique(partition * categories.height + category, return_counts=True)
        partition, category = np.divmod(pairs, categories.height)
        cell_keys = pl.DataFrame(
            {"key0": self._runs.ids[partition], "key1": categories.to_series().gather(category)}
        )
        self._found[view] = [_no_features(cell_keys, draws * sample.rows_per_draw[partition]).trimmed(view)]


def _no_features(cells: pl.DataFrame, rows: Array) -> Variation:
    return Variation.without_quantiles(Numbers(cells, rows, [], moments.empty(0, len(rows)), {}))
