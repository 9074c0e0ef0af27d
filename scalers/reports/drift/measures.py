"""The kinds of change, and the one rule by which each is judged."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scalers.ragged import Array
from scalers.reports.drift.limits import DEFAULTS

# A change counts only if it is this many standard errors, which chance gives once in 16,000 times.
BEYOND_CHANCE = 4.0
FEWEST_PARTITIONS = 10
MOST_NAMED = 10


class Measure(NamedTuple):
    """`field` is its column in the result's table, and `limit` the setting that bounds it.

    A ratio has a `direction`: 1 if it is judged for growing, and -1 for falling.
    """

    field: str
    reason: str
    limit: str
    direction: int = 0

    def size(self, value: Array) -> Array:
        return np.maximum(self.direction * np.log(value), 0) if self.direction else np.abs(value)


SHIFT = Measure("shift", "mean moved", "max_shift")
STD_GREW = Measure("std_ratio", "std grew", "max_std_ratio", 1)
STD_FELL = Measure("std_ratio", "std fell", "max_std_ratio", -1)
MISSING = Measure("missing_change", "missing share moved", "max_missing_change")
DISTANCE = Measure("distance", "distribution changed", "max_distance")
GROUP_SHIFT = Measure("group_shift", "group mean moved", "max_shift")
UNSEEN = Measure("unseen", "unseen categories", "max_unseen")
UNSEEN_GROUPS = Measure("unseen", "unseen groups", "max_unseen")
CATEGORY_CHANGE = Measure("category_change", "category shares moved", "max_category_change")

FIELDS = ("shift", "std_ratio", "missing_change", "distance", "group_shift", "unseen", "category_change")


class Reading(NamedTuple):
    """A measure, NaN where it has no value, and the size that chance could give it.

    The axes are column and set of rows. For one column, the first may be left out.
    """

    value: Array
    chance: Array


class Example(NamedTuple):
    """A group with its means, or a category with its shares, in the training data and the new."""

    name: str
    training: float
    new: float


class Finding(NamedTuple):
    """A measure of the new data. `usual` is its range over the training partitions, if it was recorded.

    `severity` is its size over that of the `limit`.
    """

    measure: Measure
    value: float
    usual: tuple[float, float] | None
    limit: float
    severity: float
    examples: Sequence[Example] = ()

    @property
    def flagged(self) -> bool:
        return self.severity > 1


class Judge(NamedTuple):
    """Holds the limits that the user gave for each of some columns, and the partitions on record."""

    given: Sequence[Mapping[str, float]]
    partitions: int

    def __call__(
        self,
        measure: Measure,
        new: Reading,
        usual: Reading | None,
        examples: Callable[[int, Array], Sequence[Example]] | None = None,
    ) -> dict[int, Finding]:
        """By position, the finding for the worst set of rows of each column that has a value.

        `examples` is given a column's position and its flagged sets, the worst first.
        """
        values = np.atleast_2d(new.value)
        if not values.size:
            return {}
        floors = np.array([[given.get(measure.limit, DEFAULTS[measure.limit])] for given in self.given])
        floors = np.log(floors) if measure.direction else floors
        limits = np.maximum(floors, new.chance)
        low = high = np.full(len(values), np.nan)
        if usual is not None and usual.value.size and self.partitions >= FEWEST_PARTITIONS:
            seen = np.atleast_2d(usual.value)
            low, high = np.fmin.reduce(seen, axis=1), np.fmax.reduce(seen, axis=1)
            widest = _severities(measure, seen, np.maximum(floors, usual.chance)).max(axis=1)
            widened = limits * np.maximum(widest * self._margin, 1)[:, None]
            if measure is not GROUP_SHIFT:  # groups differ too much in size to share one range
                widened = np.maximum(widened, _widest_of_ordinary_size(measure, usual))
            is_given = np.array([[measure.limit in given] for given in self.given])
            limits = np.where(is_given, limits, widened)
        severities = np.where(np.isnan(values), -1, _severities(measure, values, limits))
        limits = np.exp(measure.direction * limits) if measure.direction else limits
        worst = np.arange(len(values)), severities.argmax(axis=1)
        rows = np.column_stack([values[worst], low, high, limits[worst], severities[worst]]).tolist()
        findings = {}
        for at, (value, least, most, limit, severity) in enumerate(rows):
            named: Sequence[Example] = ()
            if examples and severity > 1:
                flagged = np.argsort(-severities[at], kind="stable")[: (severities[at] > 1).sum()]
                named = examples(at, flagged[:MOST_NAMED])
            if not math.isnan(value):
                span = None if math.isnan(least) else (least, most)
                findings[at] = Finding(measure, value, span, limit, severity, named)
        return findings

    @property
    def _margin(self) -> float:
        """The widest of a few partitions says less of the next one than the widest of many does.

        For a normal measure, this puts the limit near four standard deviations at any count.
        """
        return 1 + BEYOND_CHANCE / math.sqrt(self.partitions)


def _widest_of_ordinary_size(measure: Measure, usual: Reading) -> Array:
    """What partitions showed, however little the new rows leave to chance. Far smaller ones do not count."""
    sizes, chances = np.broadcast_arrays(np.atleast_2d(measure.size(usual.value)), usual.chance)
    is_ordinary = chances <= 2 * np.median(np.nan_to_num(chances, nan=np.inf), axis=1, keepdims=True)
    return np.asarray(np.fmax.reduce(np.where(is_ordinary, sizes, 0), axis=1, keepdims=True, initial=0))


def _severities(measure: Measure, values: Array, limits: Array) -> Array:
    return np.asarray(np.fmax(measure.size(values) / limits, 0))


def share_change(old: Array | float, old_rows: Array | float, new: Array, new_rows: Array) -> Reading:
    """How a share of the rows moved. Chance comes from the G-test, which also suits shares near 0."""
    pooled = (old * old_rows + new * new_rows) / (old_rows + new_rows)
    g_statistic = 2 * (old_rows * _divergence(old, pooled) + new_rows * _divergence(new, pooled))
    change = new - old
    return Reading(change, np.where(g_statistic > 0, abs(change) * BEYOND_CHANCE / np.sqrt(g_statistic), 0))


def _divergence(share: Array | float, expected: Array) -> Array:
    one, other = (
        np.where((p > 0) & (q > 0), p * np.log(p / q), 0)
        for p, q in ((share, expected), (1 - share, 1 - expected))
    )
    return np.asarray(one + other)
