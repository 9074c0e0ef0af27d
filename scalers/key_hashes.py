"""Finding equal keys by their hashes, a whole column at a time.

Polars' joins and Enum casts build their table anew for each call, and its `group_by` takes twice as long
on many distinct keys. Keys are rows of some columns, which must already be in their canonical types.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import polars as pl

from scalers import short_text
from scalers.ragged import Array, blocks

type Columns = Sequence[pl.Series]

_ODD = np.uint64(0x9E3779B97F4A7C15)  # multiplying by an odd number keeps distinct numbers distinct
_EMPTY = -1
_PLACES_PER_KEY, _MOST_SPARSE_PLACES = 32, (1 << 20) - 1


class HashIndex:
    """A hash table of distinct keys, with quadratic probing."""

    def __init__(self, known: Columns) -> None:
        self._known, count = [column.rechunk() for column in known], len(known[0])
        self._is_short_text = len(known) == 1 and short_text.all_as_numbers(known[0]) is not None
        # A second try takes ten times as long as the first, so the table is sparse while memory allows.
        self._bits = max(min(_PLACES_PER_KEY * count, _MOST_SPARSE_PLACES), 2 * count, 1).bit_length()
        self._table = np.full(1 << self._bits, _EMPTY, np.int32)
        hashes = self._hashes_of(known)
        self._hashes = np.append(hashes, np.uint64(0))  # the last is for `_EMPTY`
        places, pending, tries = _places(hashes, self._bits), np.arange(count, dtype=np.int32), 0
        while len(pending):
            occupants = self._table.take(places)
            self._table[places] = np.where(occupants == _EMPTY, pending, occupants)
            displaced, tries = np.flatnonzero(self._table.take(places) != pending), tries + 1
            pending, places = pending.take(displaced), (places.take(displaced) + tries) % len(self._table)

    def find(self, wanted: Columns) -> Array:
        """The row of each wanted key among the known ones, or -1. The types must be the same."""
        hashes = self._hashes_of(wanted)
        places = _places(hashes, self._bits)
        found, wrong = self._guess(wanted, hashes, places)
        pending, tries = wrong, 0
        while len(pending):
            tries += 1
            hashes, places = hashes.take(wrong), places.take(wrong) + tries
            keys = [] if self._is_short_text else [_rows(each, pending) for each in wanted]
            found[pending], wrong = self._guess(keys, hashes, places)
            pending = pending.take(wrong)
        return found

    def _guess(self, wanted: Columns, hashes: Array, places: Array) -> tuple[Array, Array]:
        """The known key at each place, or -1; and the rows where that is another key."""
        guesses = self._table.take(places, mode="wrap").astype(np.intp)
        differs = self._hashes.take(guesses, mode="wrap") != hashes
        if not self._is_short_text and len(self._known[0]):  # two keys may have one hash
            for column, known in zip(wanted, self._known, strict=True):
                differs |= _differ(column, _rows(known, np.maximum(guesses, 0)))
        return guesses, np.flatnonzero(differs & (guesses != _EMPTY))

    def _hashes_of(self, keys: Columns) -> Array:
        if self._is_short_text:
            return _mixed(short_text.as_numbers(keys[0]))
        # `DataFrame.hash_rows` would wait for Polars' threads.
        return reduce(lambda left, right: left * _ODD + right, [each.hash().to_numpy() for each in keys])


def distinct_keys(column: pl.Series) -> tuple[pl.Series, Array]:
    """A column's distinct keys, in no order, and each row's place among them."""
    column = column.rechunk()
    numbers = short_text.all_as_numbers(column)
    last = _last_equal_keys(column) if numbers is None else _last_equal_hashes(_mixed(numbers))
    is_kept, ranks = np.empty(len(last), bool), np.empty(len(last), np.uint32)
    for rows in blocks(len(last)):
        is_kept[rows] = last[rows] == np.arange(rows.start, rows.stop)
    kept = np.flatnonzero(is_kept)
    ranks[kept] = np.arange(len(kept), dtype=np.uint32)
    places = last  # which is overwritten, to spare an array
    for rows in blocks(len(last)):
        places[rows] = ranks.take(last[rows], mode="wrap")
    distinct = _rows(column, kept)
    return _unshared(distinct) if numbers is None else distinct, places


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
    table = np.empty(1 << bits, np.uint32)
    last, is_lost = np.empty(len(hashes), np.intp), np.empty(len(hashes), bool)
    for rows in blocks(len(hashes)):
        table[_places(hashes[rows], bits)] = np.arange(rows.start, rows.stop, dtype=np.uint32)
    for rows in blocks(len(hashes)):
        last[rows] = table.take(_places(hashes[rows], bits), mode="wrap")
        is_lost[rows] = hashes.take(last[rows], mode="wrap") != hashes[rows]
    del table
    lost = np.flatnonzero(is_lost)
    if len(lost):
        last[lost] = lost[_last_equal_hashes(hashes[lost] * _ODD)]
    return last


def _mixed(numbers: Array) -> Array:
    """Hashes that are equal only where the numbers are. They take the numbers' memory."""
    for rows in blocks(len(numbers)):
        numbers[rows] ^= numbers[rows] >> np.uint64(32)
        numbers[rows] *= _ODD
    return numbers


def _places(hashes: Array, bits: int) -> Array:
    return (hashes >> np.uint64(64 - bits)).view(np.intp)


def _rows(column: pl.Series, rows: Array) -> pl.Series:
    return column[pl.Series(rows.astype(np.uint32))]


def _differ(column: pl.Series, other: pl.Series) -> Array:
    # The operator takes a tenth of the method's time on a short column.
    has_nulls = column.has_nulls() or other.has_nulls()
    return (column.ne_missing(other) if has_nulls else column != other).to_numpy()
