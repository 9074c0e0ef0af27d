"""All the statistics of some rows, and how those of several parts merge."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import polars as pl

from scalers.stats import counts, moments
from scalers.stats.counts import Counts, CountView
from scalers.stats.numbers import RAW, Numbers, View
from scalers.stats.variation import PartitionView, Variation
from scalers.threads import parallel_map


class Statistic(Protocol):
    """What every kind of statistic can do. Its view says what was measured."""

    @staticmethod
    def merge(view: Any, parts: Sequence[Any]) -> Any:
        """The statistic of the rows of all the parts, whatever their order and grouping."""

    def to_columns(self) -> dict[str, pl.Series]:
        """As Arrow columns of any lengths."""

    @staticmethod
    def from_columns(view: Any, columns: Mapping[str, pl.Series]) -> Any:
        """The reverse of `to_columns`."""


@dataclass(frozen=True)
class Statistics:
    """It is false if it has no rows."""

    numbers: dict[View, Numbers] = field(default_factory=dict)
    counts: dict[CountView, Counts] = field(default_factory=dict)
    variation: dict[PartitionView, Variation] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return RAW in self.numbers

    @property
    def raw(self) -> Numbers:
        return self.numbers[RAW]

    def counts_of(self, column: str) -> pl.DataFrame | None:
        """A column's values, null too, with their counts over the whole data; None if it was not counted."""
        views = [view for view in self.counts if view.column == column and not view.presence_only]
        return self.counts[min(views, key=lambda view: len(view.key_names))].totals() if views else None

    def present_in(self, column: str) -> float | None:
        """How many rows have a value in a counted column; None if it was not counted."""
        for view, counted in self.counts.items():
            if view.column == column:
                return float(counted.sums["count"].filter(counted.values.is_not_null()).sum())
        return None

    def missing_by_column(self) -> dict[str, float]:
        """How many values of each measured column are null or NaN."""
        total, missing = float(self.raw.rows[0]), dict[str, float]()
        for feature, count in zip(
            self.raw.features, moments.missing(self.raw.rows, self.raw.moments)[:, 0], strict=True
        ):
            missing[feature.column] = missing.get(feature.column, 0) + float(count)
        for name in {view.column for view in self.counts} - missing.keys():
            if name is not None:
                rest = total - (self.present_in(name) or 0)
                missing[name] = rest if rest > total * 1e-12 else 0
        return missing

    @classmethod
    def merge(cls, parts: Sequence[Statistics]) -> Self:
        numbers = {
            view: _merged(Numbers, view, [part.numbers[view] for part in parts if view in part.numbers])
            for view in dict.fromkeys(view for part in parts for view in part.numbers)
        }

        def merge_counts(view: CountView) -> Counts:
            # In a part that lacks the column, every row counts as missing.
            found = (part.counts.get(view) or part.counts.get(view._replace(column=None)) for part in parts)
            return _merged(Counts, view, [each for each in found if each is not None])

        views = list(dict.fromkeys(view for part in parts for view in part.counts))
        counted = dict(zip(views, parallel_map(merge_counts, views), strict=True))
        counts.refuse_too_many(counted)
        variation = {view: _merged(Variation, view, each) for view, each in _variation_of(parts).items()}
        return cls(numbers, counted, variation)

    @classmethod
    def side_by_side(cls, parts: Sequence[Statistics]) -> Self:
        """The statistics of parts that have the same rows and other columns."""
        numbers = {
            view: Numbers.side_by_side([part.numbers[view] for part in parts if view in part.numbers])
            for view in dict.fromkeys(view for part in parts for view in part.numbers)
        }
        counted = {view: each for part in parts for view, each in part.counts.items()}
        variation = {view: Variation.side_by_side(each) for view, each in _variation_of(parts).items()}
        return cls(numbers, counted, variation)

    def split(self, shards: int) -> list[Statistics]:
        """Shards that merge on their own. The first has all but the counts."""
        each = {view: counted.split(shards) for view, counted in self.counts.items()}
        return [
            replace(Statistics() if at else self, counts={view: parts[at] for view, parts in each.items()})
            for at in range(shards)
        ]

    @classmethod
    def join(cls, shards: Sequence[Statistics]) -> Self:
        """The reverse of `split`."""
        counted = {
            view: Counts.concat(view, [each.counts[view] for each in shards]) for view in shards[0].counts
        }
        counts.refuse_too_many(counted)
        return cls(shards[0].numbers, counted, shards[0].variation)

    def only(self, columns: set[str]) -> Statistics:
        return Statistics(
            {view: numbers.only(columns) for view, numbers in self.numbers.items()},
            {
                view: each
                for view, each in self.counts.items()
                if view.column is None or view.column in columns
            },
            {
                view: each.only(columns)
                for view, each in self.variation.items()
                if view.counted is None or view.counted in columns
            },
        )


def _variation_of(parts: Sequence[Statistics]) -> dict[PartitionView, list[Variation]]:
    views = dict.fromkeys(view for part in parts for view in part.variation)
    return {view: [part.variation[view] for part in parts if view in part.variation] for view in views}


def _merged[T](kind: type[Statistic], view: Any, parts: Sequence[T]) -> T:
    return parts[0] if len(parts) == 1 else kind.merge(view, parts)


def fan_in(is_grouped: bool) -> int:
    """How many parts to merge at once. More keeps summaries finer, but groups make parts large."""
    return 2 if is_grouped else 4


def fold[T](parts: Iterable[T], merge: Callable[[Sequence[T]], T], fan_in: int) -> T:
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
