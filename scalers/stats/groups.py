"""Sorting rows into groups, and lining up the groups of several parts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from scalers import keys
from scalers.key_table import differ, integer_span
from scalers.ragged import Array, offsets_of

_REMIX = np.uint64(0x9E3779B97F4A7C15)  # odd, so that distinct hashes stay distinct
_WORTH_PREFIXES = 1 << 12
_PREFIX_BYTES = 8


@dataclass(frozen=True)
class Groups:
    """A batch's distinct keys, sorted, and each row's place among them. With no keys, one group."""

    keys: pl.DataFrame
    ids: Array | None
    offsets: Array

    @staticmethod
    def of(columns: Sequence[pl.Series], rows: int) -> "Groups":
        if not columns:
            return Groups(keys.NO_KEYS, None, np.array([0, rows]))
        distinct, ids = number_keys(keys.key_frame(columns))
        return Groups(distinct, ids.astype(np.min_scalar_type(distinct.height)), offsets_of(np.bincount(ids)))

    @property
    def count(self) -> int:
        return max(self.keys.height, 1)

    def arrange(self, values: Array) -> Array:
        """The values group after group."""
        if self.ids is None:
            return values
        arranged = np.empty_like(values)
        arranged[self._places] = values  # twice as fast as gathering, which waits for each read
        return arranged

    @cached_property
    def _places(self) -> Array:
        assert self.ids is not None
        # NumPy sorts 16 bits by radix, so wider ids are sorted a half at a time.
        order = self.ids.astype(np.uint16, copy=False).argsort(kind="stable")
        if self.ids.itemsize > 2:
            order = order[(self.ids[order] >> 16).astype(np.uint16).argsort(kind="stable")]
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return places


def number_keys(frame: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    """The distinct rows of a frame of keys, sorted, and each row's place among them."""
    if frame.width > 1:  # pairs of places are integers, which are far quicker to number than rows
        *others, name = frame.columns
        (left, left_ids), (right, right_ids) = number_keys(frame[others]), number_keys(frame[[name]])
        pairs, ids = number_keys(pl.DataFrame({"pair": left_ids * right.height + right_ids}))
        left_rows, right_rows = np.divmod(pairs.to_series().to_numpy(), max(right.height, 1))
        return left[left_rows].hstack(right[right_rows]), ids
    if frame.dtypes == [pl.Date]:
        days, ids = number_keys(frame.cast(pl.Int64))
        return days.cast(pl.Date), ids
    if span := integer_span(frame, frame.height):
        is_present = np.bincount(span.offsets) > 0
        distinct = pl.Series(frame.columns[0], np.flatnonzero(is_present) + span.low).to_frame()
        return distinct, span.offsets if is_present.all() else (is_present.cumsum() - 1).take(span.offsets)
    distinct, ids = distinct_rows(frame)
    order = sorting_order(distinct.to_series())
    places = np.empty(len(order), np.intp)
    places[order] = np.arange(len(order))
    return distinct[order], places.take(ids, mode="wrap")


def distinct_rows(frame: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    """The distinct rows of a frame of keys, in no order, and each row's place among them."""
    last = _last_equal_rows(frame.rechunk())
    is_last = np.zeros(frame.height, bool)
    is_last[last] = True
    kept = np.flatnonzero(is_last)
    places = np.empty(frame.height, np.intp)
    places[kept] = np.arange(len(kept))
    mask = pl.Series(is_last)
    return pl.DataFrame([_unshared(column.filter(mask)) for column in frame]), places.take(last, mode="wrap")


def _unshared(column: pl.Series) -> pl.Series:
    """Filtered text still holds the bytes of all the rows that it came from, until it is made anew."""
    if column.dtype not in (pl.String, pl.Binary):
        return column
    return column + pl.Series([""]).cast(column.dtype)


def _last_equal_rows(frame: pl.DataFrame) -> Array:
    """For each row, the last one that has its key. For many keys, Polars takes three times as long."""
    last = _last_equal_hashes(frame.hash_rows().to_numpy())
    differs = np.flatnonzero(differ(frame, frame, last))
    if len(differs):  # two keys have one hash
        last[differs] = differs[_last_equal_rows(frame[differs])]
    return last


def _last_equal_hashes(hashes: Array) -> Array:
    """Each row writes its number to its slot of a table. Those overwritten by another hash try again."""
    bits = (2 * len(hashes)).bit_length()
    slots, table = (hashes >> np.uint64(64 - bits)).view(np.int64), np.empty(1 << bits, np.uint32)
    table[slots] = np.arange(len(hashes), dtype=np.uint32)
    last = table.take(slots, mode="wrap").astype(np.intp)
    del slots, table
    lost = np.flatnonzero(hashes.take(last, mode="wrap") != hashes)
    if len(lost):
        last[lost] = lost[_last_equal_hashes(hashes[lost] * _REMIX)]
    return last


def sorting_order(values: pl.Series) -> Array:
    """`arg_sort` of distinct keys. Text is sorted by its first bytes as a number, at four times the speed."""
    if values.dtype != pl.String or len(values) < _WORTH_PREFIXES:
        return values.arg_sort().to_numpy()
    padded = values.fill_null("").cast(pl.Binary) + pl.Series([bytes(_PREFIX_BYTES)])
    prefixes = padded.bin.head(_PREFIX_BYTES).bin.reinterpret(dtype=pl.UInt64, endianness="big").to_numpy()
    order = prefixes.argsort()
    ties_next = np.diff(prefixes[order]) == 0
    is_tied = np.append(ties_next, False) | np.append(False, ties_next)
    tied = order[is_tied]
    order[is_tied] = tied[values.gather(tied).arg_sort().to_numpy()]
    return order


def union(frames: Sequence[pl.DataFrame], names: Sequence[str]) -> tuple[pl.DataFrame, list[Array]]:
    """All distinct keys, sorted, and where the rows of each frame stand among them."""
    first = frames[0]
    if all(frame.schema == first.schema and frame.equals(first) for frame in frames[1:]):
        return first, [np.arange(first.height if first.width else 1)] * len(frames)
    distinct, places = number_keys(pl.concat(keys.unify(frames, names)))
    return distinct, np.split(places, np.cumsum([frame.height for frame in frames[:-1]]))
