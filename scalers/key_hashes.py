"""Finding equal keys by their hashes, a whole column at a time.

Polars' joins and Enum casts build their table anew for each call, and its `group_by` takes twice as long
on many distinct keys. Keys are rows of some columns, which must already be in their canonical types.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import polars as pl

from scalers import short_text
from scalers.ragged import Array

type Columns = Sequence[pl.Series]

_ODD = np.uint64(0x9E3779B97F4A7C15)  # multiplying by an odd number keeps distinct numbers distinct
_EMPTY = -1


class HashIndex:
    """A hash table of distinct keys, with linear probing."""

    def __init__(self, known: Columns) -> None:
        self._known, count = [column.rechunk() for column in known], len(known[0])
        self._is_short_text = len(known) == 1 and short_text.all_as_numbers(known[0]) is not None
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
                pending = pending[
                    self._mismatches([_rows(each, pending) for each in wanted], next_guesses(pending))
                ]
        return found

    def _hashes_of(self, keys: Columns) -> Array:
        if self._is_short_text:
            return _mixed(short_text.as_numbers(keys[0]))
        # `DataFrame.hash_rows` would wait for Polars' threads.
        return reduce(lambda left, right: left * _ODD + right, [each.hash().to_numpy() for each in keys])

    def _mismatches(self, wanted: Columns, guesses: Array) -> Array:
        """The rows whose guess is a known key, but another one."""
        guessed = [_rows(column, np.maximum(guesses, 0)) for column in self._known]
        return np.flatnonzero(
            reduce(np.logical_or, map(_differ, wanted, guessed, strict=True)) & (guesses != _EMPTY)
        )


def distinct_keys(column: pl.Series) -> tuple[pl.Series, Array]:
    """A column's distinct keys, in no order, and each row's place among them."""
    column = column.rechunk()
    numbers = short_text.all_as_numbers(column)
    last = _last_equal_keys(column) if numbers is None else _last_equal_hashes(_mixed(numbers))
    kept = np.flatnonzero(last == np.arange(len(last)))
    places = np.empty(len(last), np.intp)
    places[kept] = np.arange(len(kept))
    distinct = _rows(column, kept)
    return _unshared(distinct) if numbers is None else distinct, places.take(last, mode="wrap")


def _unshared(column: pl.Series) -> pl.Series:
    """Some rows of long text still hold the bytes of all the rows, until they are made anew."""
    if column.dtype not in (pl.String, pl.Binary):
        return column
    return column + pl.Series([""]).cast(column.dtype)


def _last_equal_keys(column: pl.Series) -> Array:
    """For each row, the last one that has its key."""
    last = _last_equal_hashes(column.hash().to_numpy())
    differs = np.flatnonzero(_differ(column, _rows(column, last)))
    if len(differs):  # two keys have one hash
        last[differs] = differs[_last_equal_keys(_rows(column, differs))]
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


def _mixed(numbers: Array) -> Array:
    """Hashes that are equal only where the numbers are. They take the numbers' memory."""
    numbers ^= numbers >> np.uint64(32)
    numbers *= _ODD
    return numbers


def _places(hashes: Array, bits: int) -> Array:
    return (hashes >> np.uint64(64 - bits)).view(np.intp)


def _rows(column: pl.Series, rows: Array) -> pl.Series:
    return column[pl.Series(rows.astype(np.uint32))]


def _differ(column: pl.Series, other: pl.Series) -> Array:
    # The operator takes a tenth of the method's time on a short column.
    has_nulls = column.has_nulls() or other.has_nulls()
    return (column.ne_missing(other) if has_nulls else column != other).to_numpy()
