"""Many short arrays stored end to end, worked on with no Python loop over short ones.

Segment `i` of a flat array is `flat[offsets[i]:offsets[i + 1]]`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Side = Literal["left", "right"]

LONG = 512

_VALUES_IN_CACHE = 1 << 17


class Padded(NamedTuple):
    """Some segments as the rows of a matrix. A short row repeats its last position."""

    segments: Array
    positions: Array
    real: Array


def blocks(count: int) -> list[slice]:
    """Work on these one by one stays in cache, and its temporary arrays need no fresh pages of memory."""
    step = _VALUES_IN_CACHE // 2
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def offsets_of(sizes: Array) -> Array:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def owners(offsets: Array) -> Array:
    """The segment that each position belongs to."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def count_true(flags: Array, offsets: Array) -> Array:
    """How many flags of each segment are true."""
    packed = np.packbits(flags, bitorder="little")
    byte, bit = np.divmod(offsets, 8)
    in_whole_bytes = offsets_of(np.bitwise_count(packed))[byte]
    in_last_byte = np.bitwise_count(np.append(packed, np.uint8(0))[byte] & ((1 << bit) - 1))
    return np.asarray(np.diff(in_whole_bytes + in_last_byte))


def runs(offsets: Array) -> list[tuple[int, int]]:
    """The segments, cut into runs whose items fit in the cache: each run's first segment, and its end."""
    cuts = np.flatnonzero(np.diff(offsets[:-1] // _VALUES_IN_CACHE)) + 1
    return list(pairwise([0, *cuts.tolist(), len(offsets) - 1]))


def pick(offsets: Array, segments: Array) -> tuple[Array, Array]:
    """The offsets of the chosen segments once laid end to end, and where their items come from."""
    sizes = np.diff(offsets)[segments]
    picked = offsets_of(sizes)
    return picked, np.arange(picked[-1]) + np.repeat(offsets[segments] - picked[:-1], sizes)


def search(flat: Array, offsets: Array, segment: Array | int, x: Array, side: Side = "right") -> Array:
    """The last position in each sorted segment that holds at most `x`; its start - 1 if none does.

    With the `side` "left", it is the last that holds less than `x`.
    """
    if np.size(segment) == 1:
        only = np.ravel(segment)[0]
        start, stop = offsets[only : only + 2]
        return np.asarray(flat[start:stop].searchsorted(x, side) + (start - 1))
    if np.shape(segment)[:1] == x.shape[:1] and x.size > LONG and np.size(segment) == len(x):
        # Long runs that search one segment are quicker one run at a time.
        owner = np.ravel(segment)
        edges = np.flatnonzero(np.diff(owner, prepend=-1, append=-1))
        if x.size > LONG * len(edges):
            found = [search(flat, offsets, owner[a], x[a:b], side) for a, b in pairwise(edges)]
            return np.concatenate(found)
    return bisect(flat, offsets, segment, x, side)


def bisect(flat: Array, offsets: Array, segment: Array | int, x: Array, side: Side = "right") -> Array:
    """`search` for all of `x` at once. If that is in no order, this is over twice as fast as NumPy's.

    Its steps are arithmetic, where a branch would be mispredicted every other time.
    """
    starts, precedes = offsets[segment], np.less_equal if side == "right" else np.less
    sizes = offsets[segment + 1] - starts
    found = np.broadcast_to(starts, np.broadcast_shapes(starts.shape, x.shape)).copy()
    most = int(sizes.max(initial=0))
    left = most if (alike := most == sizes.min(initial=most)) else sizes
    for _ in range((most - 1).bit_length() if most else 0):
        half = left >> 1
        probed = flat[half:].take(found, mode="clip") if alike else flat.take(found + half, mode="clip")
        found += precedes(probed, x) * half
        left = left - half
    return np.asarray(
        found - ~(precedes(flat.take(found, mode="clip"), x) & (left > 0)) if most else found - 1
    )


def padded(offsets: Array) -> Iterator[Padded]:
    """Every segment that is not empty, in matrices of segments of about equal size.

    A row's width is its size rounded up to three binary digits. It depends on no other segment, so
    neither do the last bits of a sum along it.
    """
    sizes = np.diff(offsets)
    unit = 1 << np.maximum(np.frexp(sizes)[1] - 3, 0).astype(np.int64)
    widths = -(-sizes // unit) * unit
    for width in np.unique(widths[sizes > 0]).tolist():
        alike, steps = np.flatnonzero(widths == width), np.arange(width)
        rows = max(1, _VALUES_IN_CACHE // width)
        for first in range(0, len(alike), rows):
            segments = alike[first : first + rows]
            size = sizes[segments, None]
            positions = offsets[segments, None] + np.minimum(steps, size - 1)
            yield Padded(segments, positions, steps < size)


@dataclass(frozen=True, eq=False)
class Lists:
    """Lists of numbers, end to end."""

    offsets: Array
    values: Array

    @staticmethod
    def of(*lists: Array) -> Lists:
        values = np.concatenate(lists) if lists[1:] else lists[0]
        return Lists(offsets_of(np.array([len(each) for each in lists])), values)

    @staticmethod
    def concat(parts: Sequence[Lists]) -> Lists:
        sizes = np.concatenate([part.sizes for part in parts])
        return Lists(offsets_of(sizes), np.concatenate([part.values for part in parts]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, lists: slice) -> Lists:
        start, stop, _ = lists.indices(len(self))
        offsets = self.offsets[start : stop + 1]
        return Lists(offsets - offsets[0], self.values[offsets[0] : offsets[-1]])

    @property
    def sizes(self) -> Array:
        return np.diff(self.offsets)

    def take(self, lists: Array) -> Lists:
        offsets, at = pick(self.offsets, lists)
        return Lists(offsets, self.values[at])


def positions(offsets: Array) -> Array:
    """Each item's place within its own segment."""
    return np.asarray(np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets)))
