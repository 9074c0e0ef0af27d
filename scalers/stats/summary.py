"""The mergeable quantile summary: some of a column's values, each with its place among the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scalers import ragged
from scalers.errors import LimitError
from scalers.ragged import Array

MOST_POINTS = 20_000
FEWEST_POINTS = 200

_TAIL = 0.01
_WIDE_GAP = 0.8
EXACT_IN_FLOAT32 = 1 << 24


@dataclass(frozen=True)
class Summary:
    """For each group, sorted distinct `values`, the count `below` each and the count `upto` it.

    Keeping both counts makes ties exact. Rows that fall between two kept values are taken to be
    spread evenly between them. Counts are float32 while that holds whole numbers exactly.
    """

    offsets: Array
    values: Array
    below: Array
    upto: Array

    @staticmethod
    def empty(groups: int) -> Summary:
        none = np.empty(0, np.float32)
        return Summary(np.zeros(groups + 1, np.int64), np.empty(0), none, none)

    @staticmethod
    def merge(parts: Sequence[Summary], budget: int) -> Summary:
        """One summary of the rows of all the parts, which must have the same groups."""
        small = all(part.upto.dtype == np.float32 for part in parts)
        while len(parts) > 1:
            pairs = [a._add(b) for a, b in zip(parts[::2], parts[1::2], strict=False)]
            parts = [*pairs, *parts[2 * len(pairs) :]]
        return parts[0].thin(budget, small and parts[0].upto.max(initial=0) < EXACT_IN_FLOAT32)

    @staticmethod
    def join(parts: Sequence[Summary]) -> Summary:
        """The groups of all the parts, one after another."""
        if len(parts) == 1:
            return parts[0]
        return Summary(
            ragged.offsets_of(np.concatenate([part.sizes for part in parts])),
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.below for part in parts]),
            np.concatenate([part.upto for part in parts]),
        )

    @property
    def sizes(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]

    def take(self, groups: Array) -> Summary:
        if np.array_equal(groups, np.arange(len(self.offsets) - 1)):
            return self
        offsets, at = ragged.pick(self.offsets, groups)
        return Summary(offsets, self.values[at], self.below[at], self.upto[at])

    def slice(self, start: int, stop: int) -> Summary:
        """Some consecutive groups."""
        first, end = self.offsets[start], self.offsets[stop]
        offsets = self.offsets[start : stop + 1] - first
        return Summary(offsets, self.values[first:end], self.below[first:end], self.upto[first:end])

    def place(self, positions: Array, groups: int) -> Summary:
        """The same groups at `positions` among a larger number, the rest empty."""
        ordered = self.take(np.argsort(positions, kind="stable"))
        sizes = np.zeros(groups, np.int64)
        sizes[positions] = self.sizes
        return Summary(ragged.offsets_of(sizes), ordered.values, ordered.below, ordered.upto)

    def percentiles(self, percent: Array | float, group: Array | None = None) -> Array:
        """A percentile of each group, interpolated with NumPy's arithmetic so that ties agree."""
        group = np.arange(len(self.offsets) - 1) if group is None else group
        first, last = self.offsets[group], self.offsets[group + 1] - 1
        total = self.upto[last].astype(np.float64)
        # A row is one unit wide, unless fractional weights make the outermost ones narrower.
        row = np.minimum(np.minimum(self.upto[first], total - self.below[last]), 1)
        rank = (total - row) * (percent / 100)
        at = ragged.search(self.below, self.offsets, group, rank)
        after = np.minimum(at + 1, last)
        leaves = np.maximum(self.upto[at] - row, self.below[at])
        room = self.below[after] - leaves
        part = np.clip((rank - leaves) / np.where(room > 0, room, np.inf), 0, 1)
        low, high = self.values[at], self.values[after]
        step = high - low
        return np.asarray(np.where(part < 0.5, low + step * part, high - step * (1 - part)))

    def averaged_percentiles(self, percent: Array, group: Array) -> Array:
        """Percentiles by NumPy's method `averaged_inverted_cdf`: a value, or the middle of two."""
        first, last = self.offsets[group], self.offsets[group + 1] - 1
        upto = self.upto.astype(np.float64)
        rank = upto[last] * (percent / 100)
        passed = ragged.search(upto, self.offsets, group, rank)
        after = np.minimum(passed + 1, last)
        is_between = (passed >= first) & (upto[passed] == rank)
        low, high = self.values[np.where(is_between, passed, after)], self.values[after]
        is_in_gap = self.below[after] > rank
        return np.where(is_in_gap, self.percentiles(percent, group), high - (high - low) / 2)

    def mapped(self, values: Array) -> Summary | None:
        """The summary with other values in the place of its own; None unless they keep their order."""
        opens = np.zeros(len(values) + 1, bool)
        opens[self.offsets] = True
        if not np.isfinite(values).all() or ((values[1:] < values[:-1]) & ~opens[1:-1]).any():
            return None
        opens[1:-1] |= values[1:] > values[:-1]
        edges = np.flatnonzero(opens)
        first, last = edges[:-1], edges[1:] - 1
        return Summary(edges.searchsorted(self.offsets), values[first], self.below[first], self.upto[last])

    def counts(self, x: Array, group: Array | int = 0, at: Array | None = None) -> tuple[Array, Array]:
        """How many rows lie below `x` and up to it. `at` has the last point that is not above it."""
        at = ragged.search(self.values, self.offsets, group, x) if at is None else at
        started = at >= self.offsets[group]
        low, upto = self.values.take(at, mode="clip"), self.upto.take(at, mode="clip").astype(np.float64)
        if (between := self._between()).any():
            with np.errstate(all="ignore"):
                part = (x - low) / (self.values.take(at + 1, mode="clip") - low)
            upto += between.take(at, mode="clip") * np.fmin(np.fmax(part, 0), 1)
        upto *= started
        below, equal = upto.copy(), np.flatnonzero(started & (x == low))
        below[equal] = self.below[at[equal]]
        return below, upto

    def masses(self) -> Array:
        """The rows that each value stands for: its own, and half of those on either side of it."""
        between = self._between() / 2
        mass = self.upto - self.below + between
        mass[1:] += between[:-1]
        return np.asarray(mass)

    def rank_error(self) -> float:
        """The largest share of a group's rows that lies between two kept values; 0 if exact."""
        # Not `_between`, whose float64 takes twice as long.
        if (between := self.below[1:] - self.upto[:-1]).max(initial=0) <= 0:
            return 0.0
        filled = self.sizes > 0
        widest = np.maximum.reduceat(
            np.append(between, between.dtype.type(0)), self.offsets[:-1][filled]
        ).astype(np.float64)
        return float(np.max(widest / self.upto[self.offsets[1:][filled] - 1], initial=0))

    def _between(self) -> Array:
        # A group's first `below` is 0, so the step from one group to the next is negative.
        between = np.zeros(len(self.upto))
        np.subtract(self.below[1:], self.upto[:-1], out=between[:-1], dtype=np.float64)
        return np.asarray(np.maximum(between, 0, out=between))

    def _add(self, other: Summary) -> Summary:
        if not len(self.values) or not len(other.values):
            return self if len(self.values) else other
        ours, group = (0 if len(self.offsets) == 2 else ragged.owners(each.offsets) for each in (self, other))
        at = ragged.search(self.values, self.offsets, group, other.values)
        known = (at >= self.offsets[group]) & (self.values.take(at, mode="clip") == other.values)
        their_below, their_upto = self.counts(other.values, group, at)
        # Where their points stand among ours also says where ours stand among theirs.
        passed = np.bincount(at + 1 - known, minlength=len(self.values) + 1)[:-1].cumsum()
        below, upto = other.counts(self.values, ours, passed - 1)
        new = np.flatnonzero(~known)
        slots = at[new] + 1 + np.arange(len(new))
        free = np.ones(len(self.values) + len(new), bool)
        free[slots] = False
        kept = np.flatnonzero(free)

        def interleave(mine: Array, theirs: Array) -> Array:
            both = np.empty(len(free))
            both[kept], both[slots] = mine, theirs[new]
            return both

        return Summary(
            self.offsets + new.searchsorted(other.offsets),
            interleave(self.values, other.values),
            interleave(self.below + below, other.below + their_below),
            interleave(self.upto + upto, other.upto + their_upto),
        )

    def _near(self, ranks: Array, groups: Array, most: int) -> Array:
        """The points to keep for these ranks, which come in a row for each of `groups`."""
        last = self.offsets[groups + 1, None] - 1
        at = ragged.search(self.below, self.offsets, groups[:, None], ranks)
        after = np.minimum(at + 1, last)
        start, end = self.upto[at], self.below[after]
        # A wide gap keeps both its ends. Else one across a stretch with no values, as between two
        # humps, would widen at every level of the tree.
        wide = (end - start > _WIDE_GAP * self.upto[last] / most) & (ranks > start)
        return np.concatenate(
            [np.where(ranks - start > end - ranks, after, at).ravel(), at[wide], after[wide]]
        )

    def thin(self, budget: int, small: bool) -> Summary:
        """Keep the values found at chosen ranks. A value that many rows share is always found.

        `small` says that float32 holds the counts.
        """
        sizes, offsets, most = self.sizes, self.offsets, fair_share(self.sizes, budget)
        kept: Any = np.s_[:]
        if len(over := np.flatnonzero(sizes > most)):
            last = offsets[over + 1] - 1
            keep = np.repeat(sizes <= most, sizes)
            ranks = kept_ranks(self.upto[last].astype(np.float64), sizes[over], most)
            keep[self._near(ranks, over, most)] = True
            keep[offsets[over]] = keep[last] = True
            kept = np.flatnonzero(keep)
            offsets = kept.searchsorted(offsets)
        counts = np.float32 if small else np.float64
        values = self.values[kept].astype(np.float64)
        return Summary(offsets, values, self.below[kept].astype(counts), self.upto[kept].astype(counts))


def fair_share(sizes: Array, budget: int) -> int:
    """The most points that a group may keep, when small groups keep all theirs."""
    if np.minimum(sizes, MOST_POINTS).sum() <= budget:
        return MOST_POINTS
    ascending = np.sort(sizes)
    left = budget - ragged.offsets_of(ascending)[:-1]
    share = int((left // np.arange(len(sizes), 0, -1)).max())
    if share < FEWEST_POINTS:
        raise LimitError(
            f"the quantile summaries of {len(sizes):,} groups do not fit in their memory budget",
            "group by coarser keys, fit fewer columns at a time, or use a method that needs no "
            "quantiles, such as standard",
        )
    return share


def kept_ranks(total: Array, distinct: Array, points: int) -> Array:
    """Ranks in even steps, and in both tails steps that shrink geometrically to single rows."""
    in_tail = points // 16
    outermost = np.minimum(1 / np.maximum(total, distinct), _TAIL)[:, None]
    tail = outermost * (_TAIL / outermost) ** np.linspace(0, 1, in_tail)
    even = np.arange(1, points - 2 * in_tail - 1) * (1 / (points - 2 * in_tail - 1))
    shares = np.hstack([tail, np.broadcast_to(even, (len(total), len(even))), 1 - tail])
    return np.asarray(shares * total[:, None])
