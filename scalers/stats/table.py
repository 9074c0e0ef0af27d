"""The statistics of many columns and groups, and how two sets of them merge."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
import polars as pl

from scalers.errors import LimitError
from scalers.stats import groups, moments
from scalers.stats.ragged import Array
from scalers.stats.summary import Summary
from scalers.threads import parallel_map

T = TypeVar("T")

MOST_GROUPS = 2_000_000
MOST_CELLS = 10_000_000
SUMMARY_POINTS = 24_000_000

_CELLS_AT_ONCE = 1 << 18


class View(NamedTuple):
    """A way to look at columns: in groups, and through NumPy functions applied in order."""

    by: tuple[str, ...] = ()
    through: tuple[str, ...] = ()

    @property
    def whole(self) -> "View":
        return View((), self.through)


RAW = View()


class Feature(NamedTuple):
    """A column of numbers, or one dimension of a vector column."""

    column: str
    dimension: int | None = None

    def __str__(self) -> str:
        return self.column if self.dimension is None else f"{self.column}[{self.dimension}]"


@dataclass(frozen=True)
class Table:
    """One view's statistics. `moments` has the axes field, feature and group.

    A view of the whole data has one group and no key columns. `rows` counts each group's rows,
    so a feature that some part lacked shows as missing there.
    """

    keys: pl.DataFrame
    rows: Array
    features: list[Feature]
    moments: Array
    summaries: dict[Feature, Summary]

    @cached_property
    def positions(self) -> dict[Feature, int]:
        return {feature: position for position, feature in enumerate(self.features)}

    def moments_of(self, features: Sequence[Feature]) -> Array:
        """The moments of these features; empty ones for those that the table lacks."""
        at = np.array([self.positions.get(feature, -1) for feature in features], np.intp)
        if (at >= 0).all():
            return self.moments[:, at]
        found = moments.empty(len(features), len(self.rows))
        found[:, at >= 0] = self.moments[:, at[at >= 0]]
        return found


Statistics: TypeAlias = dict[View, Table]


def missing(rows: Array, found: Array) -> Array:
    """The rows that are null or NaN. What fractional weights leave by rounding is none."""
    rest = rows - found[moments.COUNT] - found[moments.INFINITE]
    return np.where(rest > rows * 1e-12, rest, 0)


def refuse_too_many(view: View, group_count: int, feature_count: int) -> None:
    if group_count > MOST_GROUPS or group_count * feature_count > MOST_CELLS:
        raise LimitError(
            f"grouping by {', '.join(map(repr, view.by))} makes at least {group_count:,} groups of "
            f"{feature_count:,} columns; the limits are {MOST_GROUPS:,} groups and {MOST_CELLS:,} "
            "groups × columns",
            "is one of the keys an id? Group by coarser keys, or fit fewer columns at a time",
        )


def merge(parts: Sequence[Statistics]) -> Statistics:
    """The statistics of the rows of all the parts."""
    views = dict.fromkeys(view for part in parts for view in part)
    return {view: _merge(view, [part[view] for part in parts if view in part]) for view in views}


def _merge(view: View, parts: list[Table]) -> Table:
    if len(parts) == 1:
        return parts[0]
    keys, places = groups.union([part.keys for part in parts])
    size = keys.height if view.by else 1
    features = list(dict.fromkeys(feature for part in parts for feature in part.features))
    refuse_too_many(view, size, len(features))
    rows = np.zeros(size)
    for part, place in zip(parts, places, strict=True):
        rows[place] += part.rows

    merged = np.empty((len(moments.FIELDS), len(features), size))
    step = max(1, _CELLS_AT_ONCE // (size * len(parts)))
    for start in range(0, len(features), step):
        some = features[start : start + step]
        stacked = moments.empty(len(parts), len(some), size)
        for number, (part, place) in enumerate(zip(parts, places, strict=True)):
            stacked[:, number][:, :, place] = part.moments_of(some)
        merged[:, start : start + step] = moments.combine(stacked)

    # A summary of only some of the parts would mislead, so one that any part lacks is dropped.
    summarised = [
        feature
        for feature in dict.fromkeys(feature for part in parts for feature in part.summaries)
        if all(feature in part.summaries or feature not in part.positions for part in parts)
    ]

    def merge_summaries(feature: Feature) -> Summary:
        placed = [
            part.summaries[feature].place(place, size)
            for part, place in zip(parts, places, strict=True)
            if feature in part.summaries
        ]
        return Summary.merge(placed, SUMMARY_POINTS // len(summarised))

    summaries = dict(zip(summarised, parallel_map(merge_summaries, summarised), strict=True))
    return Table(keys, rows, features, merged, summaries)


def side_by_side(tables: list[Table]) -> Table:
    """The features of several tables of the same rows in one, each once."""
    features = [feature for table in tables for feature in table.features]
    once = list({feature: at for at, feature in enumerate(features)}.values())
    joined = (
        np.concatenate([table.moments for table in tables], axis=1)[:, once]
        if tables[1:]
        else tables[0].moments
    )
    summaries = {feature: summary for table in tables for feature, summary in table.summaries.items()}
    return replace(tables[0], features=[features[at] for at in once], moments=joined, summaries=summaries)


def fan_in(views: Iterable[View]) -> int:
    """How many parts to merge at once. More keeps summaries finer, but groups make parts large."""
    return 2 if any(view.by for view in views) else 4


def fold(parts: Iterable[T], merge: Callable[[Sequence[T]], T], fan_in: int) -> T:
    """Merge parts in a balanced tree as they come, holding few at a time."""
    levels: list[list[T]] = []
    for part in parts:
        for level in levels:
            level.append(part)
            if len(level) < fan_in:
                break
            part = merge(level)
            level.clear()
        else:
            levels.append([part])
    rest = [part for level in reversed(levels) for part in level]
    return rest[0] if len(rest) == 1 else merge(rest)
