"""The moments and summaries of one batch of rows, whose columns arrive a block at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from scalers import floats
from scalers.column_types import Feature
from scalers.ragged import Array
from scalers.stats import moments
from scalers.stats.cells import apply_functions
from scalers.stats.groups import Groups
from scalers.stats.moments import Finite
from scalers.stats.numbers import RAW, SUMMARY_POINTS, Numbers, View, refuse_too_many
from scalers.stats.summarise import summarise
from scalers.stats.summary import Summary
from scalers.threads import parallel_map

# For each view, its columns, and whether each needs a summary besides its moments.
type NumbersRequest = Mapping[View, Mapping[str, bool]]

_DIMENSION_VALUES_AT_ONCE = 1 << 22
_WORTH_THREADS = 1 << 15


@dataclass
class _BlockStatistics:
    """The statistics of one block's features in one view."""

    features: list[Feature]
    moments: Array
    summaries: dict[Feature, Summary] = field(default_factory=dict)


class Batch:
    """Rows that share their groups and weights. Give it each block with `add`, then call `finish`."""

    def __init__(
        self,
        request: NumbersRequest,
        *,
        rows: int,
        keys: Mapping[str, pl.Series],
        weights: Array | None,
        widths: Mapping[str, int],
    ) -> None:
        # Groups come first, since their moments add up to those of the whole for next to nothing.
        self.request = dict(sorted(request.items(), key=lambda item: not item[0].keys))
        self.rows = rows
        self.groups = {
            names: Groups.of([keys[name] for name in names], rows)
            for names in {view.keys for view in request}
        }
        self.weights = {
            names: None if weights is None else groups.arrange(weights)
            for names, groups in self.groups.items()
        }
        self.budgets = {}
        for view, columns in request.items():
            refuse_too_many(view, self.groups[view.keys].count, sum(widths.get(name, 1) for name in columns))
            summarised = sum(widths.get(name, 1) for name, needs_summary in columns.items() if needs_summary)
            self.budgets[view] = SUMMARY_POINTS // max(summarised, 1)
        self._blocks: dict[View, list[_BlockStatistics]] = {view: [] for view in request}

    def add(self, names: Sequence[str], block: pl.DataFrame) -> None:
        """Measure a block, whose columns are `names` in order, in every view that wants them."""
        for features, frame in as_features(names, block):
            by_group: dict[tuple[View, Feature], Array] = {}
            for view, columns in self.request.items():
                chosen = [at for at, feature in enumerate(features) if feature.column in columns]
                if chosen:
                    some = frame if len(chosen) == frame.width else frame[:, chosen]
                    found = self._measure(view, [features[at] for at in chosen], some, by_group)
                    self._blocks[view].append(found)
                    for at, feature in enumerate(found.features if view.keys else ()):
                        by_group[view.whole, feature] = found.moments[:, at]

    def add_tally(self, name: str, values: pl.Series, counts: Array) -> None:
        """Measure a column from its values and the rows of each. No view that wants it may have groups."""
        feature, offsets = Feature(name), np.array([0, len(values)])
        for view, columns in self.request.items():
            if name in columns:
                x = apply_functions(floats.numbers(values), view.through)
                column = moments.finite(x, offsets, counts.astype(np.float64))
                summaries = {feature: summarise(column, self.budgets[view])} if columns[name] else {}
                self._blocks[view].append(
                    _BlockStatistics([feature], moments.of_groups(column)[:, None], summaries)
                )

    def finish(self) -> dict[View, Numbers]:
        numbers = {}
        for view, blocks in self._blocks.items():
            groups, weights = self.groups[view.keys], self.weights[view.keys]
            rows = (
                np.diff(groups.offsets) if weights is None else np.add.reduceat(weights, groups.offsets[:-1])
            )
            parts = [
                Numbers(groups.keys, rows.astype(np.float64), block.features, block.moments, block.summaries)
                for block in blocks or [_BlockStatistics([], moments.empty(0, len(rows)))]
            ]
            numbers[view] = Numbers.side_by_side(parts)
        return numbers

    def _measure(
        self,
        view: View,
        features: list[Feature],
        frame: pl.DataFrame,
        by_group: Mapping[tuple[View, Feature], Array],
    ) -> _BlockStatistics:
        needs_summary, budget = self.request[view], self.budgets[view]
        found = _BlockStatistics(features, moments.empty(len(features), self.groups[view.keys].count))
        has_moments, trusted = np.zeros((2, len(features)), bool)
        if all((view, feature) in by_group for feature in features):
            added = [moments.combine(by_group[view, feature][:, :, None]) for feature in features]
            found.moments[:, :, 0], has_moments[:] = np.hstack(added), True
        elif view == RAW and self.weights[()] is None:
            found.moments[:, :, 0], trusted = moments.of_frame(frame)
            has_moments = trusted

        def finish(at: int) -> Summary | None:
            column = self._finite(view, frame.to_series(at), is_finite=bool(trusted[at]))
            if not has_moments[at]:
                found.moments[:, at] = moments.of_groups(column)
            is_copy = bool(view.keys)  # made to arrange it by group
            return (
                summarise(column, budget, overwrite=is_copy) if needs_summary[features[at].column] else None
            )

        rest = [
            at for at, feature in enumerate(features) if needs_summary[feature.column] or not has_moments[at]
        ]
        for at, summary in zip(rest, parallel_map(finish, rest, self.rows >= _WORTH_THREADS), strict=True):
            if summary is not None:
                found.summaries[features[at]] = summary
        return found

    def _finite(self, view: View, series: pl.Series, is_finite: bool) -> Finite:
        groups, weights = self.groups[view.keys], self.weights[view.keys]
        any_order = not view.keys and weights is None
        x = floats.numbers(series.drop_nulls() if any_order and series.has_nulls() else series)
        if is_finite:
            return Finite(x, np.array([0, len(x)]), None, 0.0)
        x = apply_functions(x, view.through)
        return moments.finite(
            groups.arrange(x), np.array([0, len(x)]) if any_order else groups.offsets, weights
        )


def as_features(names: Sequence[str], block: pl.DataFrame) -> Iterator[tuple[list[Feature], pl.DataFrame]]:
    """The block as frames of plain numbers, with each vector spread over its dimensions."""
    scalars = []
    for position, dtype in enumerate(block.dtypes):
        if floats.is_native(dtype):
            scalars.append(position)
            continue
        column = block.to_series(position)
        if floats.is_vector(dtype):
            yield from _dimensions(names[position], column)
        elif dtype != pl.Null:
            converted = pl.Series(column.name, floats.numbers(column), nan_to_null=True)
            block = block.clone().replace_column(position, converted)
            scalars.append(position)
    if scalars:
        frame = block if len(scalars) == block.width else block[:, scalars]
        yield [Feature(names[position]) for position in scalars], frame


def _dimensions(name: str, column: pl.Series) -> Iterator[tuple[list[Feature], pl.DataFrame]]:
    flat, width = floats.elements(column, name)
    matrix = floats.numbers(flat).reshape(len(column), width)
    step = max(16, _DIMENSION_VALUES_AT_ONCE // len(column))
    for start in range(0, width, step):
        features = [Feature(name, at) for at in range(start, min(start + step, width))]
        yield features, floats.columns_of(matrix[:, start : start + step])
