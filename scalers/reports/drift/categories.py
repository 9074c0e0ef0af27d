"""Measures of categories and of groups' keys, for new data or for each partition."""

from typing import NamedTuple

import numpy as np
import polars as pl

from scalers.key_table import KeyTable
from scalers.ragged import Array
from scalers.reports.drift import measures
from scalers.reports.drift.measures import BEYOND_CHANCE, MOST_NAMED, Example, Reading
from scalers.reports.text import key_names

# Rarer categories count together as one, or the noise of each would add up.
_COMMON_SHARE, _COMMON_ROWS = 0.01, 10
# A move is named if it is this share of the largest.
_WORTH_NAMING = 0.2


class Tally(NamedTuple):
    """The rows of each key in one or more sets of rows. `sets` has each key's set, and `totals` its rows."""

    keys: pl.DataFrame
    rows: Array
    sets: Array
    totals: Array

    @staticmethod
    def of_one_set(keys: pl.DataFrame, rows: Array) -> Tally:
        return Tally(keys, rows, np.zeros(len(rows), np.intp), np.array([rows.sum()]))

    @property
    def is_present(self) -> Array:
        return np.asarray(np.logical_and.reduce([column.is_not_null().to_numpy() for column in self.keys]))

    @property
    def missing(self) -> Array:
        return np.asarray(self.sum(self.rows * ~self.is_present) / self.totals)

    def sum(self, terms: Array) -> Array:
        return np.bincount(self.sets, terms, len(self.totals))


class KnownKeys:
    """The training data's keys, to compare others with. Shares are of the rows that have a key."""

    def __init__(self, tally: Tally) -> None:
        self.tally, self._table = tally, KeyTable(tally.keys.get_columns())
        present = tally.rows * tally.is_present
        self._present = max(float(present.sum()), 1)
        # The extra entry serves the position -1.
        self._shares = np.append(present / self._present, 0)
        # By Good and Turing's estimate, new keys come as often as the keys that were seen once did.
        self._expected_unseen = float(present[present < 1.5].sum() / self._present)

    def find(self, keys: pl.DataFrame) -> Array:
        """Each key's position, or -1."""
        return self._table.find(keys.get_columns())

    def find_in_other_partitions(self, partitions: Tally, draws: float) -> Array:
        """As `find`, but a key that lies mostly in one partition is unseen there, as it would be if new.

        The rows of each partition were counted from at most `draws` of them.
        """
        found = self.find(partitions.keys)
        rows_per_draw = np.maximum(partitions.totals / draws, 1)[partitions.sets]
        at_least = partitions.rows - 2 * np.sqrt(partitions.rows * (rows_per_draw - 1))
        return np.where(at_least > self.tally.rows[found] / 2, -1, found)

    def missing_change(self, new: Tally) -> Reading:
        return measures.share_change(self.tally.missing, self.tally.totals, new.missing, new.totals)

    def unseen(self, new: Tally, found: Array) -> Reading:
        """How far the share of rows with unseen keys lies above the expected one."""
        rows = new.rows * new.is_present
        present = new.sum(rows)
        share = new.sum(rows * (found < 0)) / present
        growth, chance = measures.share_change(self._expected_unseen, self._present, share, present)
        return Reading(np.maximum(growth, 0), chance)

    def total_variation(self, new: Tally, found: Array) -> Reading:
        """The share of the rows that would have to change keys to match the training data.

        Rows with unseen keys are left to `unseen`, beyond as many as were expected.
        """
        is_known = new.is_present & (found >= 0)
        present = new.totals * (1 - new.missing)
        known = present - new.sum(new.rows * (new.is_present & ~is_known))
        counted = np.fmin(present, known / (1 - self._expected_unseen))
        counted[counted < 0.5] = np.nan
        old, now = self._shares[found], new.rows / counted[new.sets]
        was_common = old >= _COMMON_SHARE
        is_common = is_known & (was_common | ((now >= _COMMON_SHARE) & (new.rows >= _COMMON_ROWS)))
        old, now = old * is_common, now * is_common
        common = self._shares[self._shares >= _COMMON_SHARE]
        gone = common.sum() - new.sum(old * was_common)
        rest = abs(new.sum(old) + gone - new.sum(now))
        # The mean that chance gives, and a tail above it by McDiarmid's inequality.
        spread = np.sqrt(common).sum() + new.sum(np.sqrt(now) * ~was_common) + 1
        errors = spread / np.sqrt(2 * np.pi) + BEYOND_CHANCE / 2
        change = np.where(np.isnan(counted), np.nan, (new.sum(abs(now - old)) + gone + rest) / 2)
        return Reading(change.clip(0, 1), errors * np.sqrt(1 / self._present + 1 / counted))

    def side_by_side(self, new: Tally, found: Array) -> Shares:
        """The shares of every key that either side has, for new data of one set."""
        rows = new.rows * new.is_present
        now = rows / max(float(rows.sum()), 1)
        known, is_unseen = len(self.tally.rows), found < 0
        return Shares(
            self.tally.keys,
            new.keys.filter(is_unseen),
            np.r_[self._shares[:known], np.zeros(is_unseen.sum())],
            np.r_[np.bincount(found[~is_unseen], now[~is_unseen], known), now[is_unseen]],
        )


class Shares(NamedTuple):
    """The known keys and then the unseen ones, with their shares of the training rows and of the new."""

    known: pl.DataFrame
    unseen: pl.DataFrame
    training: Array
    new: Array

    def commonest(self) -> list[Example]:
        return self._largest(np.maximum(self.training, self.new * (self.new >= _COMMON_SHARE)))

    def commonest_unseen(self) -> list[Example]:
        return self._largest(self.new * (self.training == 0))

    def most_moved(self) -> list[Example]:
        moves = abs(self.new - self.training) * (self.training > 0)
        return self._largest(moves * (moves >= moves.max() * _WORTH_NAMING))

    def _largest(self, scores: Array) -> list[Example]:
        order = np.argsort(-scores, kind="stable")[:MOST_NAMED]
        examples = []
        for at in order[scores[order] > 0].tolist():
            key = self.known[at] if at < self.known.height else self.unseen[at - self.known.height]
            examples.append(Example(key_names(key)[0], float(self.training[at]), float(self.new[at])))
        return examples
