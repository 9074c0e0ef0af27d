"""The training data or the new data, in the forms that the measures of drift take."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from scalers.column_types import Feature
from scalers.reports.drift.categories import Tally
from scalers.reports.drift.numbers import Profile
from scalers.stats import moments
from scalers.stats.groups import number_keys
from scalers.stats.numbers import Numbers, View
from scalers.stats.statistics import Statistics
from scalers.stats.variation import WHOLE, PartitionView


class Side(NamedTuple):
    """Some statistics, and their rows before any weighting, which decide what chance can do."""

    statistics: Statistics
    rows: int

    @property
    def rows_per_weight(self) -> float:
        return self.rows / float(self.statistics.raw.rows[0])

    def profile(self, numbers: Numbers, features: Sequence[Feature]) -> Profile:
        return Profile.of(numbers, features, self.rows_per_weight)

    def partitions(self, view: PartitionView = WHOLE) -> int:
        """How many are on record."""
        record = self.statistics.variation.get(view)
        return len(np.unique(record.ids)) if record else 0

    def groups(self, by: tuple[str, ...]) -> Numbers:
        """Each group's numbers, over all its periods, from whichever steps measured them."""
        views = [view for view in self.statistics.numbers if view.by == by and not view.through]
        if views == [View(by)]:
            return self.statistics.numbers[View(by)]
        return Numbers.side_by_side([_over_periods(self.statistics.numbers[view], len(by)) for view in views])

    def tally(self, view: PartitionView) -> Tally:
        """The rows of each group, or of each category."""
        if view.counted is None:
            groups = self.groups(view.by)
            return Tally.of_one_set(groups.keys, groups.rows * self.rows_per_weight)
        counts = self.statistics.counts_of(view.counted)
        if counts is None:
            keys, present = pl.Series([True]), np.array([self.statistics.present_in(view.counted) or 0])
        else:
            counts = counts.drop_nulls("category")
            keys, present = counts["category"], counts["count"].to_numpy()
        present = present * self.rows_per_weight
        missing = max(round(self.rows - present.sum(), 3), 0)
        return Tally.of_one_set(keys.extend_constant(None, 1).to_frame(), np.append(present, missing))

    def tally_of_partitions(self, view: PartitionView) -> Tally | None:
        """The rows of the largest groups, or the commonest categories, in each partition on record."""
        record, whole = self.statistics.variation.get(view), self.statistics.variation.get(WHOLE)
        if not record or not whole:
            return None
        ids, kept, _ = np.intersect1d(whole.ids, record.ids, return_indices=True)
        is_kept = np.isin(record.ids, ids)
        return Tally(
            pl.DataFrame(record.labels).filter(is_kept),
            record.cells.rows[is_kept] * self.rows_per_weight,
            ids.searchsorted(record.ids[is_kept]),
            whole.cells.rows[kept] * self.rows_per_weight,
        )


def _over_periods(numbers: Numbers, key_count: int) -> Numbers:
    """The count, mean and std of the groups that the first keys make."""
    keys, ids = number_keys(numbers.keys[:, :key_count])
    found = moments.empty(len(numbers.features), keys.height)
    for at in range(len(numbers.features)):
        count, mean, std = numbers.moments[[moments.COUNT, moments.MEAN, moments.STD], at]
        total = np.bincount(ids, count)
        share = count / np.where(total > 0, total, 1)[ids]
        centre = np.bincount(ids, share * mean)
        centre += np.bincount(ids, share * (mean - centre[ids]))
        variance = np.bincount(ids, share * (std**2 + (mean - centre[ids]) ** 2))
        found[[moments.COUNT, moments.MEAN, moments.STD], at] = total, centre, np.sqrt(variance)
    return Numbers(keys, np.bincount(ids, numbers.rows), numbers.features, found, {})
