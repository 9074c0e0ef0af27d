"""The statistics of one batch of rows, whose columns arrive a block at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import polars as pl

from scalers.stats import moments, values
from scalers.stats.groups import Groups
from scalers.stats.moments import Finite
from scalers.stats.ragged import Array
from scalers.stats.summarise import summarise, summarise_with_moments
from scalers.stats.summary import MOST_POINTS, Summary
from scalers.stats.table import SUMMARY_POINTS, Feature, Statistics, Table, View, refuse_too_many
from scalers.threads import parallel_map

# For each view, its columns, and whether each needs a summary besides its moments.
Wanted = Mapping[View, Mapping[str, bool]]

_DIMENSION_VALUES_AT_ONCE = 1 << 22
_SHORT_VALUES_AT_ONCE = 1 << 17
_WORTH_THREADS = 1 << 15


@dataclass
class Found:
    """The statistics of some features in one view."""

    features: list[Feature]
    moments: Array
    summaries: dict[Feature, Summary] = field(default_factory=dict)


class Batch:
    """Rows that share their groups and weights. `measure` takes blocks; `assemble` joins them.

    With `ranks_only`, no parameter rests on the last bits of a summarised column's moments, so they
    are taken while it is in cache to be sorted.
    """

    def __init__(
        self,
        rows: int,
        wanted: Wanted,
        keys: Mapping[str, pl.Series],
        weights: Array | None,
        widths: Mapping[str, int],
        ranks_only: bool,
    ) -> None:
        # Groups come first, since their moments add up to those of the whole for next to nothing.
        self.wanted = dict(sorted(wanted.items(), key=lambda item: not item[0].by))
        self.rows, self.ranks_only = rows, ranks_only
        self.short = rows <= MOST_POINTS and weights is None
        self.groups = {
            by: Groups.of([keys[name] for name in by], rows) for by in {view.by for view in wanted}
        }
        self.weights = {
            by: None if weights is None else groups.arrange(weights) for by, groups in self.groups.items()
        }
        self.added_up = {
            view
            for view, columns in wanted.items()
            if not view.by
            and set(columns) <= {name for of in wanted if of.by and of.whole == view for name in wanted[of]}
        }
        self.budgets = {}
        for view, columns in wanted.items():
            features = sum(widths.get(name, 1) for name in columns)
            refuse_too_many(view, self.groups[view.by].count, features)
            summarised = sum(widths.get(name, 1) for name, summary in columns.items() if summary)
            self.budgets[view] = SUMMARY_POINTS // max(summarised, 1)

    def measure(self, names: Sequence[str], block: pl.DataFrame) -> list[tuple[View, Found]]:
        """Measure a block, whose columns are `names` in order, in every view that wants them."""
        measured = []
        for features, frame in _as_features(names, block):
            known: dict[tuple[View, int], Array] = {}
            for view, columns in self.wanted.items():
                chosen = [i for i, feature in enumerate(features) if feature.column in columns]
                if chosen:
                    measured.append((view, self._measure(view, features, frame, chosen, known)))
        return measured

    def assemble(self, measured: Sequence[tuple[View, Found]]) -> Statistics:
        statistics = {}
        for view in self.wanted:
            offsets, weights = self.groups[view.by].offsets, self.weights[view.by]
            rows = np.diff(offsets) if weights is None else np.add.reduceat(weights, offsets[:-1])
            parts = [found for of, found in measured if of == view] or [
                Found([], moments.empty(0, len(rows)))
            ]
            statistics[view] = Table(
                self.groups[view.by].keys,
                rows.astype(np.float64),
                [feature for part in parts for feature in part.features],
                np.hstack([part.moments for part in parts]) if parts[1:] else parts[0].moments,
                {feature: summary for part in parts for feature, summary in part.summaries.items()},
            )
        return statistics

    def _measure(
        self,
        view: View,
        features: list[Feature],
        frame: pl.DataFrame,
        chosen: list[int],
        known: dict[tuple[View, int], Array],
    ) -> Found:
        groups, weights = self.groups[view.by], self.weights[view.by]
        summarised = self.wanted[view]
        found = Found([features[i] for i in chosen], moments.empty(len(chosen), groups.count))
        done = np.zeros(len(chosen), bool)
        if view in self.added_up:
            by_group = [known[view, i] for i in chosen]
            found.moments[:, :, 0] = np.hstack([moments.combine(m[:, :, None]) for m in by_group])
            done[:] = True
        elif (
            view == View()
            and weights is None
            and (self.short or not (self.ranks_only and all(summarised.values())))
        ):
            some = frame if len(chosen) == frame.width else frame[:, chosen]
            found.moments[:, :, 0], done = moments.of_frame(some)

        def finish(at: int) -> Summary | None:
            column, budget = self._finite(view, frame.to_series(chosen[at])), self.budgets[view]
            wanted = summarised[found.features[at].column]
            if wanted and self.ranks_only and not done[at]:
                summary, found.moments[:, at] = summarise_with_moments(column, budget)
                return summary
            if not done[at]:
                found.moments[:, at] = moments.of_groups(column)
            return summarise(column, budget) if wanted else None

        rest = [at for at, f in enumerate(found.features) if summarised[f.column] or not done[at]]
        if self.short and view == View() and self.rows <= self.budgets[view]:
            together, rest = [at for at in rest if done[at]], [at for at in rest if not done[at]]
            exact = _exact_summaries([frame.to_series(chosen[at]) for at in together], self.rows)
            found.summaries.update(zip((found.features[at] for at in together), exact, strict=True))
        for at, summary in zip(rest, parallel_map(finish, rest, self.rows >= _WORTH_THREADS), strict=True):
            if summary is not None:
                found.summaries[found.features[at]] = summary
        if view.by:
            known.update({(view.whole, i): found.moments[:, at] for at, i in enumerate(chosen)})
        return found

    def _finite(self, view: View, series: pl.Series) -> Finite:
        groups, weights = self.groups[view.by], self.weights[view.by]
        unplaced = not view.by and weights is None
        x = values.numbers(series.drop_nulls() if unplaced and series.has_nulls() else series)
        for function in view.through:
            x = getattr(np, function)(x, dtype=np.float64)
        return moments.finite(
            groups.arrange(x), np.array([0, len(x)]) if unplaced else groups.offsets, weights
        )


def _exact_summaries(columns: list[pl.Series], rows: int) -> Iterator[Summary]:
    """Short columns are summarised many at a time, as if they were the groups of a long one."""

    def together(some: list[pl.Series]) -> list[Summary]:
        x = np.concatenate([values.numbers(column) for column in some], dtype=np.float64)
        return summarise(moments.finite(x, np.arange(len(some) + 1) * rows, None), len(x)).split()

    step = max(1, _SHORT_VALUES_AT_ONCE // rows)
    return chain.from_iterable(
        parallel_map(together, [columns[at : at + step] for at in range(0, len(columns), step)])
    )


def _as_features(names: Sequence[str], block: pl.DataFrame) -> Iterator[tuple[list[Feature], pl.DataFrame]]:
    """The block as frames of plain numbers, with each vector spread over its dimensions."""
    scalars = []
    for position, dtype in enumerate(block.dtypes):
        if values.is_native(dtype):
            scalars.append(position)
            continue
        column = block.to_series(position)
        if values.is_vector(dtype):
            yield from _dimensions(names[position], column)
        elif dtype != pl.Null:
            converted = pl.Series(column.name, values.numbers(column), nan_to_null=True)
            block = block.clone().replace_column(position, converted)
            scalars.append(position)
    if scalars:
        frame = block if len(scalars) == block.width else block[:, scalars]
        yield [Feature(names[position]) for position in scalars], frame


def _dimensions(name: str, column: pl.Series) -> Iterator[tuple[list[Feature], pl.DataFrame]]:
    flat, width = values.elements(column, name)
    matrix = values.numbers(flat).reshape(len(column), width)
    step = max(16, _DIMENSION_VALUES_AT_ONCE // len(column))
    for start in range(0, width, step):
        features = [Feature(name, i) for i in range(start, min(start + step, width))]
        yield features, values.columns_of(matrix[:, start : start + step])
