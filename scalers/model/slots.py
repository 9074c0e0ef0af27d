"""A step's statistics, as the cells that it is fitted on: the whole data, then each group or window."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from scalers import column_types, keys, ragged
from scalers.column_types import Feature
from scalers.errors import DataError, LimitError
from scalers.formula.fitted_step import history_of
from scalers.key_table import KeyTable
from scalers.ragged import Array
from scalers.stats.cells import CellCounts, Cells, Need
from scalers.stats.counts import CountView
from scalers.stats.groups import sorting_order
from scalers.stats.numbers import View
from scalers.stats.statistics import Statistics
from scalers.stats.summary import MOST_POINTS, Summary
from scalers.stats.windows import windows
from scalers.steps import Step
from scalers.threads import cores

MOST_WINDOW_COUNTS = 50_000_000
MOST_WINDOW_POINTS = 1_000_000_000

_AT_ONCE = 1 << 19
_WINDOW_VALUES_AT_ONCE = 1 << 21
_VALUES_IN_A_CELL = 32


class Piece(NamedTuple):
    """Features that are fitted together, each with the whole data's cell and then those of `groups`."""

    features: Sequence[Feature]
    groups: slice


def count_view(step: Step, column: str | None) -> CountView:
    settings = step.settings
    return CountView(
        column, settings.by, settings.as_of, step.target_column, settings.fold_by, settings.folds
    )


class Slots:
    """`keys` has a sorted row for each group, or under `as_of` for each period of each group."""

    def __init__(self, step: Step, statistics: Statistics, types: dict[str, list[str]]) -> None:
        self.step, self.statistics, self.types = step, statistics, types
        self.needs, self.view = step.needs, View(tuple(step.by), (), step.as_of)
        self.keys, self._order = keys.NO_KEYS, np.empty(0, np.intp)
        if self.view.keys:
            self.keys, self._order = _in_order(self.view, statistics)

    @property
    def rows(self) -> Array:
        return self.statistics.numbers[self.view].rows[self._order]

    def pieces(self, features: Sequence[Feature]) -> Iterator[Piece]:
        """The work, cut so that a piece takes little memory."""
        if self.view.as_of is not None:
            for feature in features:
                yield from (Piece([feature], groups) for groups in self._runs_of_groups(feature))
            return
        points = max((self._points(feature, slice(None)).sum() for feature in features), default=0)
        per_core = (
            -(-len(features) // cores())
            if Need("summary", self.step.through) in self.needs
            else len(features)
        )
        size = max(1, min(_AT_ONCE // (self.keys.height + 1 + int(points)), per_core))
        yield from (Piece(features[at : at + size], slice(None)) for at in range(0, len(features), size))

    def cells(self, piece: Piece) -> Cells:
        """Feature after feature."""
        whole = self._numbers(View(), piece.features, np.array([0]))
        counts = self._counts(piece.features[0].column) if Need("counts") in self.needs else None
        if not self.view.keys:
            return Cells(whole.rows, whole.moments, whole.summaries, counts)
        order = self._order[piece.groups]
        groups = self._numbers(self.view, piece.features, order)
        if counts:
            whole = Cells(whole.rows, whole.moments, whole.summaries, counts.moved(counts.cells * 0, 1))
            groups = Cells(groups.rows, groups.moments, groups.summaries, counts.take(order))
        if self.view.as_of is not None:
            return Cells.concat([whole, windows(groups, self._places[piece.groups], self.step.window)])
        count = len(piece.features)
        places = np.column_stack([np.arange(count), count + np.arange(len(groups)).reshape(count, -1)])
        return Cells.concat([whole, groups]).take(places.ravel())

    def whole_windows(self, piece: Piece) -> Array:
        """Under `as_of`, for each of a piece's cells, the moments of all groups up to its period."""
        view, through = View(as_of=self.view.as_of), self.step.links[0].through
        periods, order = _in_order(view, self.statistics)
        found = windows(self._numbers(view, piece.features, order), np.arange(len(order)), self.step.window)
        own = KeyTable(periods.get_columns()).rank(self.keys.to_series(self.keys.width - 1)[piece.groups])
        whole = self._numbers(View(), piece.features, np.array([0]))
        return np.hstack([whole.moments[through], found.moments[through][:, own]])

    def _numbers(self, view: View, features: Sequence[Feature], groups: Array) -> Cells:
        found = Cells(np.tile(self.statistics.numbers[view].rows[groups], len(features)), {}, {})
        numeric = [need for need in self.needs if need.kind != "counts"]
        for through in {(), *(need.through for need in numeric)} if numeric else ():
            numbers = self.statistics.numbers[view._replace(through=through)]
            moments = numbers.moments_of(features, groups)
            found.moments[through] = moments.reshape(len(moments), -1)
            if Need("summary", through) in self.needs:
                empty = Summary.empty(len(numbers.rows))
                each = [numbers.summaries.get(feature, empty).take(groups) for feature in features]
                found.summaries[through] = Summary.join(each)
        return found

    def _counts(self, column: str) -> CellCounts:
        """With a cell for each group, in the statistics' own order; or with one cell."""
        view = count_view(self.step, column)
        counts = self.statistics.counts.get(view) or self.statistics.counts[view._replace(column=None)]
        values, sums = counts.values, counts.sums.to_numpy().T.astype(np.float64)
        if set(self.types[column]) <= {column_types.PARTITION_KEY, column_types.NULL}:
            values = keys.infer_type(values)
        zeros = np.zeros(len(values), np.intp)
        if counts.keys.width == 1:  # so the values are distinct already
            order = sorting_order(values)
            offsets = np.array([0, len(values)])
            return CellCounts(
                values.gather(order), offsets, np.arange(len(values)), zeros, sums.take(order, axis=1)
            )
        folds = counts.keys.to_series(len(view.keys)).to_numpy() if view.fold_by is not None else zeros
        if not view.keys:
            return CellCounts.of(values, zeros, folds, sums, 1)
        known = self.statistics.numbers[self.view].keys
        groups = KeyTable(known.get_columns()).find(counts.keys.get_columns()[: len(view.keys)])
        return CellCounts.of(values, groups, folds, sums, known.height)

    def _points(self, feature: Feature, groups: Array | slice) -> Array:
        """How many values the summaries of some groups hold."""
        throughs = [need.through for need in self.needs if need.kind == "summary"]
        each = (
            self.statistics.numbers[self.view._replace(through=through)].summaries for through in throughs
        )
        sizes = [summaries[feature].sizes[groups] for summaries in each if feature in summaries]
        return np.asarray(np.sum(sizes, axis=0))

    @cached_property
    def _starts(self) -> Array:
        """Each group's first row of `keys`, and at the end their number."""
        return history_of(self.keys).lists.offsets[1:]

    @cached_property
    def _places(self) -> Array:
        return ragged.positions(self._starts)

    def _runs_of_groups(self, feature: Feature) -> list[slice]:
        points = np.minimum(self._in_windows(self._points(feature, self._order)), MOST_POINTS)
        self._refuse_large_windows(points.sum(), MOST_WINDOW_POINTS, "quantile summaries", feature)
        if Need("counts") in self.needs:  # all windows share the categories, so they are one piece
            counts = self._counts(feature.column)
            entries = np.minimum(
                self._in_windows(np.diff(counts.offsets)[self._order]), len(counts.categories)
            )
            self._refuse_large_windows(entries.sum(), MOST_WINDOW_COUNTS, "counts", feature)
            return [slice(None)]
        bulk = ragged.offsets_of(points + _VALUES_IN_A_CELL)[self._starts] // _WINDOW_VALUES_AT_ONCE
        cuts = {0, *self._starts[1:][np.diff(bulk) > 0].tolist(), self.keys.height}
        return [slice(start, stop) for start, stop in pairwise(sorted(cuts))]

    def _in_windows(self, sizes: Array) -> Array:
        """For each row of `keys`, the sum of a size over its window."""
        totals = ragged.offsets_of(np.broadcast_to(sizes, self.keys.height).astype(np.int64))
        stops = np.arange(1, self.keys.height + 1)
        lengths = np.minimum(self._places + 1, self.step.window or self.keys.height)
        return np.asarray(totals[stops] - totals[stops - lengths])

    def _refuse_large_windows(self, size: int, limit: int, what: str, feature: Feature) -> None:
        if size > limit:
            raise LimitError(
                f"the {what} of column {feature.column!r} would hold up to {size:,} values over all windows; "
                f"the limit is {limit:,}",
                "use a shorter `window`, or longer periods such as weeks",
            )


def _in_order(view: View, statistics: Statistics) -> tuple[pl.DataFrame, Array]:
    """A view's keys with their periods in order of time, and each one's row in the statistics."""
    frame = statistics.numbers[view].keys
    if view.as_of is None:
        return frame, np.arange(frame.height)
    period = _as_periods(frame.to_series(frame.width - 1), view.as_of)
    if period.dtype == frame.dtypes[-1] and not period.has_nulls():
        return frame, np.arange(frame.height)
    ordered = frame.with_columns(period).with_row_index("row").drop_nulls(period.name).sort(frame.columns)
    return ordered.drop("row"), ordered["row"].to_numpy().astype(np.intp)


def _as_periods(values: pl.Series, name: str) -> pl.Series:
    periods = keys.infer_type(values)
    if periods.dtype.is_numeric() and not periods.dtype.is_integer():
        periods = keys.convert(periods, pl.Int64())
    is_ordered = periods.dtype.is_integer() or isinstance(periods.dtype, pl.Date | pl.Datetime)
    if not is_ordered or periods.null_count() > values.null_count() or periods.null_count() == len(periods):
        raise DataError(
            f"`as_of` needs dates, times or whole numbers, but {name!r} holds "
            f"{next(iter(values.drop_nulls()), None)!r}",
            "write each period in one way, such as 2026-01-31",
        )
    return periods


def widths_of(statistics: Statistics, columns: Collection[str]) -> dict[str, int]:
    """The length of each of these columns that is a vector."""
    return {
        column: dimension + 1
        for column, dimension in statistics.raw.features
        if dimension is not None and column in columns
    }
