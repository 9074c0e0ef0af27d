"""Finding equal keys by their hashes, a whole column at a time.

Polars' joins and Enum casts build their table anew for each call, and its `group_by` takes twice as long
on many distinct keys. Keys are rows of some columns, which must already be in their canonical types.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import polars as pl

from scalers import short_text
from scalers.ragged import Array

Columns: TypeAlias = Sequence[pl.Series]

_ODD = np.uint64(0x9E3779B97F4A7C15)  # multiplying by an odd number keeps distinct numbers distinct
_EMPTY = -1


class HashIndex:
    """A hash table of distinct keys, with linear probing."""

    def __init__(self, known: Columns) -> None:
        self._known, count = [column.rechunk() for column in known], len(known[0])
        self._is_short_text = _numbers_of(known) is not None
        # A small table is kept sparse, so that nearly every key is found at the first try.
        self._bits = max(min(64 * count, 1 << 17), 2 * count, 1).bit_length()
        self._table = np.full(1 << self._bits, _EMPTY, np.int32)
        hashes = self._hashes_of(known)
        self._hashes = np.append(hashes, np.uint64(0))  # the last is for `_EMPTY`
        places, pending = _places(hashes, self._bits), np.arange(count, dtype=np.int32)
        while len(pending):
            free = self._table[places] == _EMPTY
            self._table[places[free]] = pending[free]
            displaced = self._table[places] != pending
            pending, places = pending[displaced], (places[displaced] + 1) % len(self._table)

    def find(self, wanted: Columns) -> Array:
        """The row of each wanted key among the known ones, or -1. The types must be the same."""
        hashes = self._hashes_of(wanted)
        places = _places(hashes, self._bits)
        found = self._table.take(places, mode="wrap").astype(np.intp)

        def next_guesses(rows: Array) -> Array:
            places[rows] += 1
            found[rows] = guesses = self._table.take(places[rows], mode="wrap")
            return guesses

        pending = np.flatnonzero(self._hashes.take(found, mode="wrap") != hashes)
        while len(pending := pending[found[pending] != _EMPTY]):
            pending = pending[self._hashes[next_guesses(pending)] != hashes[pending]]
        if not self._is_short_text and len(self._known[0]):  # two keys may have one hash
            pending = self._mismatches(wanted, found)
            while len(pending):
                pending = pending[self._mismatches(_rows(wanted, pending), next_guesses(pending))]
        return found

    def _hashes_of(self, keys: Columns) -> Array:
        return _mixed(short_text.as_numbers(keys[0])) if self._is_short_text else _hashes(keys)

    def _mismatches(self, wanted: Columns, guesses: Array) -> Array:
        """The rows whose guess is a known key, but another one."""
        differs = _differ(wanted, _rows(self._known, np.maximum(guesses, 0)))
        return np.flatnonzero(differs & (guesses != _EMPTY))


def distinct_rows(frame: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    """The distinct rows of a frame of keys, in no order, and each row's place among them."""
    columns = [column.rechunk() for column in frame]
    numbers = _numbers_of(columns)
    last = _last_equal_rows(columns) if numbers is None else _last_equal_hashes(_mixed(numbers))
    kept = np.flatnonzero(last == np.arange(len(last)))
    places = np.empty(len(last), np.intp)
    places[kept] = np.arange(len(kept))
    distinct = _rows(columns, kept)
    if numbers is None:
        distinct = list(map(_unshared, distinct))
    return pl.DataFrame(distinct), places.take(last, mode="wrap")


def _unshared(column: pl.Series) -> pl.Series:
    """Some rows of long text still hold the bytes of all the rows, until they are made anew."""
    if column.dtype not in (pl.String, pl.Binary):
        return column
    return column + pl.Series([""]).cast(column.dtype)


def _last_equal_rows(keys: Columns) -> Array:
    """For each row, the last one that has its key."""
    last = _last_equal_hashes(_hashes(keys))
    differs = np.flatnonzero(_differ(keys, _rows(keys, last)))
    if len(differs):  # two keys have one hash
        last[differs] = differs[_last_equal_rows(_rows(keys, differs))]
    return last


def _last_equal_hashes(hashes: Array) -> Array:
    """Each row writes its number to its place in a table. Those overwritten by another hash try again."""
    bits = len(hashes).bit_length() + 1
    places, table = _places(hashes, bits), np.empty(1 << bits, np.uint32)
    table[places] = np.arange(len(hashes), dtype=np.uint32)
    last = table.take(places, mode="wrap").astype(np.intp)
    del places, table
    lost = np.flatnonzero(hashes.take(last, mode="wrap") != hashes)
    if len(lost):
        last[lost] = lost[_last_equal_hashes(hashes[lost] * _ODD)]
    return last


def _numbers_of(keys: Columns) -> Array | None:
    return short_text.all_as_numbers(keys[0]) if len(keys) == 1 else None


def _mixed(numbers: Array) -> Array:
    """Hashes that are equal only where the numbers are. They take the numbers' memory."""
    numbers ^= numbers >> np.uint64(32)
    numbers *= _ODD
    return numbers


def _hashes(keys: Columns) -> Array:
    # `DataFrame.hash_rows` would wait for Polars' threads.
    hashes = keys[0].hash().to_numpy()
    for column in keys[1:]:
        hashes = hashes * _ODD + column.hash().to_numpy()
    return hashes


def _places(hashes: Array, bits: int) -> Array:
    return (hashes >> np.uint64(64 - bits)).view(np.intp)


def _rows(keys: Columns, rows: Array) -> list[pl.Series]:
    positions = pl.Series(rows.astype(np.uint32))
    return [column[positions] for column in keys]


def _differ(keys: Columns, others: Columns) -> Array:
    differs = np.zeros(len(keys[0]), bool)
    for column, other in zip(keys, others, strict=True):
        # The operator takes a tenth of the method's time on a short column.
        has_nulls = column.has_nulls() or other.has_nulls()
        differs |= (column.ne_missing(other) if has_nulls else column != other).to_numpy()
    return differs
