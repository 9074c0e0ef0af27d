"""Measures of numbers. Each compares the training data with sets of rows: new data, or partitions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scalers.column_types import Feature
from scalers.ragged import Array
from scalers.reports.drift import measures
from scalers.reports.drift.measures import BEYOND_CHANCE, Measure, Reading
from scalers.stats import moments
from scalers.stats.numbers import Numbers
from scalers.stats.summary import Summary
from scalers.stats.variation import LEVELS

_FEWEST_FOR_A_STD = 10
_FEWEST_NEW_IN_GROUP = 5
# Something that should come this many times fails to come once in 22,000 times.
_SURE_TO_COME = 10


class Profile(NamedTuple):
    """Arrays with the axes feature and set of rows. `rows` and `values` are counts before any weighting."""

    rows: Array
    values: Array
    missing: Array
    mean: Array
    std: Array
    min: Array
    max: Array

    @staticmethod
    def of(numbers: Numbers, features: Sequence[Feature], rows_per_weight: float) -> Profile:
        found = numbers.moments_of(features)
        count = found[moments.COUNT]
        return Profile(
            np.broadcast_to(numbers.rows * rows_per_weight, count.shape),
            count * rows_per_weight,
            moments.missing(numbers.rows, found) / numbers.rows,
            *np.where(count > 0, found[[moments.MEAN, moments.STD, moments.MIN, moments.MAX]], np.nan),
        )

    def take(self, sets: Array) -> Profile:
        return Profile(*(field[:, sets] for field in self))


def of_moments(old: Profile, new: Profile) -> dict[Measure, Reading]:
    error = np.sqrt(1 / old.values + 1 / new.values)
    shift = _shift(old, new, old.std)
    is_constant = new.std <= _rounding(old.mean)
    ratio = np.where((old.std == 0) & is_constant, 1, new.std / old.std)
    std_chance = BEYOND_CHANCE * error / np.sqrt(2)
    may_fall = (new.values < _FEWEST_FOR_A_STD) | _may_lack_rare_values(old, new, shift)
    return {
        measures.MISSING: measures.share_change(old.missing, old.rows, new.missing, new.rows),
        measures.SHIFT: Reading(shift, BEYOND_CHANCE * error),
        measures.STD_GREW: Reading(ratio, std_chance),
        measures.STD_FELL: Reading(ratio, np.where(may_fall, np.inf, std_chance)),
    }


def _shift(old: Profile, new: Profile, unit: Array) -> Array:
    """In stds. A constant column has none to measure by, so any change beyond rounding is infinite."""
    moved = new.mean - old.mean
    shift: Array = np.where(abs(moved) <= _rounding(old.mean), 0, moved / unit)
    return shift


def _rounding(value: Array) -> Array:
    return np.asarray(4 * np.spacing(abs(value)))


def _may_lack_rare_values(old: Profile, new: Profile, shift: Array) -> Array:
    """Whether the training std may rest on values so rare that the new rows have none by chance.

    Such values are at least (std / reach)² of the rows, and at least shift² (Cantelli's inequality).
    Without them a column is constant only if it is sparse, and then it rests at 0 or at an end.
    """
    reach = np.maximum(old.max - old.mean, old.mean - old.min)
    least_share = np.maximum((old.std / reach) ** 2, shift**2)
    is_at_rest = (new.mean == 0) | (new.mean == old.min) | (new.mean == old.max)
    return np.asarray((least_share * new.values < _SURE_TO_COME) & ((new.std > 0) | is_at_rest))


def group_shift(old: Profile, new: Profile, whole_std: Array, tested: int) -> Reading:
    """How far each group's mean moved, in its own stds, or the whole data's if it had no spread."""
    unit = np.where(old.std > 0, old.std, whole_std)
    is_large = (old.values >= _FEWEST_FOR_A_STD) & (new.values >= _FEWEST_NEW_IN_GROUP)
    # An outlier raises its group's std along with its mean, so it cannot count as over two standard errors.
    error = np.fmax(new.std / unit / 2, 1) * np.sqrt(1 / old.values + 1 / new.values)
    # Bonferroni's correction, and then Student's t by Wallace's approximation.
    z_squared, freedom = BEYOND_CHANCE**2 + 2 * np.log(max(tested, 1)), old.values + new.values - 2
    errors = np.sqrt(freedom * np.expm1(z_squared / (freedom - 0.5)))
    return Reading(np.where(is_large, _shift(old, new, unit), np.nan), errors * error)


def distance_chance(old_values: Array, new_values: Array) -> Array:
    return np.asarray((BEYOND_CHANCE + 0.5) / 2 * np.sqrt(1 / old_values + 1 / new_values))


def kolmogorov_smirnov(a: Summary, b: Summary) -> float:
    gaps = []
    for one, other in ((a, b), (b, a)):
        below, upto = other.counts(one.values)
        total, other_total = float(one.upto[-1]), float(other.upto[-1])
        gaps += [
            np.abs(mine.astype(np.float64) / total - theirs / other_total).max()
            for mine, theirs in ((one.below, below), (one.upto, upto))
        ]
    return float(max(gaps))


def distances_of_quantiles(summary: Summary, quantiles: Array) -> Array:
    """The Kolmogorov-Smirnov distance of each set whose values at the `LEVELS` are a row of `quantiles`."""
    below, upto = (
        count.reshape(quantiles.shape) / summary.upto[-1]
        for count in summary.counts(np.nan_to_num(quantiles).ravel())
    )
    gaps = np.maximum(below - LEVELS, LEVELS - upto).max(axis=1) + LEVELS[0]
    distance: Array = np.where(np.isnan(quantiles[:, 0]), np.nan, gaps.clip(0, 1))
    return distance
