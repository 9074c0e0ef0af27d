"""The moments and quantile summaries of many numeric columns and groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from scalers.column_types import Feature
from scalers.errors import LimitError
from scalers.ragged import Array, offsets_of
from scalers.stats import groups, moments
from scalers.stats.summary import Summary
from scalers.threads import parallel_map

MOST_GROUPS, MOST_CELLS = 2_000_000, 10_000_000
MOST_PERIOD_GROUPS, MOST_PERIOD_CELLS = 10_000_000, 30_000_000
SUMMARY_POINTS = 24_000_000

_CELLS_AT_ONCE = 1 << 18
_SUMMARY_PARTS = ("offsets", "values", "below", "upto")


class View(NamedTuple):
    """A way to measure numbers: in groups and periods, and through NumPy functions applied in order."""

    by: tuple[str, ...] = ()
    through: tuple[str, ...] = ()
    as_of: str | None = None

    @property
    def keys(self) -> tuple[str, ...]:
        return self.by if self.as_of is None else (*self.by, self.as_of)

    @property
    def whole(self) -> View:
        return View(through=self.through)


# Each column as it stands, over the whole data.
RAW = View()


@dataclass(frozen=True)
class Numbers:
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

    def moments_of(self, features: Sequence[Feature], groups: Array | None = None) -> Array:
        """The moments of these features, in all groups or in some; empty ones for those that are not here."""
        at = np.array([self.positions.get(feature, -1) for feature in features], np.intp)
        present = at[at >= 0]
        own = self.moments[:, present] if groups is None else self.moments[:, present[:, None], groups]
        if len(present) == len(at):
            return own
        found = moments.empty(len(features), own.shape[2])
        found[:, at >= 0] = own
        return found

    @staticmethod
    def merge(view: View, parts: Sequence[Numbers]) -> Numbers:
        keys, places = groups.union([part.keys for part in parts], view.keys)
        size = keys.height if view.keys else 1
        features = list(dict.fromkeys(feature for part in parts for feature in part.features))
        refuse_too_many(view, size, len(features))
        rows = np.zeros(size)
        for part, place in zip(parts, places, strict=True):
            rows[place] += part.rows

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
        return Numbers(keys, rows, features, _merge_moments(parts, places, features, size), summaries)

    @staticmethod
    def side_by_side(parts: Sequence[Numbers]) -> Numbers:
        """The features of several parts that have the same rows, each once."""
        if len(parts) == 1:
            return parts[0]
        features = [feature for part in parts for feature in part.features]
        once = list({feature: at for at, feature in enumerate(features)}.values())
        joined = np.concatenate([part.moments for part in parts], axis=1)
        return replace(
            parts[0],
            features=[features[at] for at in once],
            moments=joined if len(once) == len(features) else joined[:, once],
            summaries={feature: summary for part in parts for feature, summary in part.summaries.items()},
        )

    def only(self, columns: set[str]) -> Numbers:
        features = [feature for feature in self.features if feature.column in columns]
        if len(features) == len(self.features):
            return self
        summaries = {feature: self.summaries[feature] for feature in features if feature in self.summaries}
        return Numbers(self.keys, self.rows, features, self.moments_of(features), summaries)

    def to_columns(self) -> dict[str, pl.Series]:
        columns = {
            **{column.name: column for column in self.keys},
            "rows": pl.Series(self.rows),
            "columns": pl.Series([feature.column for feature in self.features], dtype=pl.String),
            "dimensions": pl.Series([feature.dimension for feature in self.features], dtype=pl.Int32),
            **{
                name: pl.Series(field.ravel())
                for name, field in zip(moments.FIELDS, self.moments, strict=True)
            },
        }
        if self.summaries:
            summaries = self.summaries.values()
            columns["summarised"] = pl.Series([self.positions[feature] for feature in self.summaries])
            columns["summary_offsets"] = pl.Series(offsets_of(np.hstack([each.sizes for each in summaries])))
            for name in _SUMMARY_PARTS[1:]:
                columns[f"summary_{name}"] = _end_to_end([getattr(each, name) for each in summaries])
        return columns

    @staticmethod
    def from_columns(view: View, columns: Mapping[str, pl.Series]) -> Numbers:
        rows = columns["rows"].to_numpy()
        features = list(map(Feature, columns["columns"], columns["dimensions"], strict=True))
        fields = np.array([columns[name].to_numpy() for name in moments.FIELDS])
        summaries: dict[Feature, Any] = {}
        if "summarised" in columns:
            joined = Summary(*(columns[f"summary_{name}"].to_numpy() for name in _SUMMARY_PARTS))
            for number, position in enumerate(columns["summarised"]):
                summaries[features[position]] = joined.slice(number * len(rows), (number + 1) * len(rows))
        keys = pl.DataFrame([columns[f"key{at}"].alias(f"key{at}") for at in range(len(view.keys))])
        return Numbers(keys, rows, features, fields.reshape(len(fields), len(features), len(rows)), summaries)


def _end_to_end(arrays: Sequence[Array]) -> pl.Series:
    """As the chunks of one series, since summaries may be too large to copy."""
    dtype = np.result_type(*{array.dtype for array in arrays})
    return pl.concat([pl.Series(array.astype(dtype, copy=False)) for array in arrays], rechunk=False)


def refuse_too_many(view: View, group_count: int, feature_count: int) -> None:
    most_groups, most_cells, unit = MOST_GROUPS, MOST_CELLS, "groups"
    if view.as_of is not None:
        most_groups, most_cells, unit = MOST_PERIOD_GROUPS, MOST_PERIOD_CELLS, "groups × periods"
    if group_count > most_groups or group_count * feature_count > most_cells:
        raise LimitError(
            f"grouping by {', '.join(map(repr, view.keys))} makes at least {group_count:,} {unit} of "
            f"{feature_count:,} columns; the limits are {most_groups:,} {unit} and {most_cells:,} "
            f"{unit} × columns",
            "is one of the keys an id? Group by coarser keys, or fit fewer columns at a time",
        )


def _merge_moments(
    parts: Sequence[Numbers], places: Sequence[Array], features: list[Feature], size: int
) -> Array:
    """`places` has, for each part, where its groups stand among all `size`.

    Only a group that several parts have needs arithmetic. The others are copied.
    """
    # A pool holds each part's groups in turn, then an empty group, then the shared groups once combined.
    starts = offsets_of(np.array([len(place) for place in places]))
    empty = starts[-1]
    in_pool = np.full((len(parts), size), empty)  # for each part and group, where the pool has its moments
    for number, place in enumerate(places):
        in_pool[number, place] = np.arange(starts[number], starts[number + 1])
    shared = np.flatnonzero((in_pool < empty).sum(axis=0) > 1)
    to_combine, results = in_pool[:, shared], in_pool.min(axis=0)
    del in_pool
    results[shared] = empty + 1 + np.arange(len(shared))

    merged = np.empty((len(moments.FIELDS), len(features), size))
    step = max(1, _CELLS_AT_ONCE // (size * len(parts)))
    room = moments.empty(min(step, len(features)), empty + 1 + len(shared))
    for first in range(0, len(features), step):
        some = features[first : first + step]
        pool = room[:, : len(some)]
        for part, (start, stop) in zip(parts, pairwise(starts), strict=True):
            pool[:, :, start:stop] = part.moments_of(some)
        pool[:, :, empty + 1 :] = moments.combine(pool.take(to_combine, axis=2).swapaxes(1, 2))
        for field, values in zip(merged, pool, strict=True):  # one at a time, to hold less memory
            field[first : first + step] = values.take(results, axis=1)
    return merged
