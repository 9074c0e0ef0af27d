"""Sorting rows into groups, and lining up the groups of several parts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from scalers import keys, short_text
from scalers.key_hashes import distinct_keys
from scalers.ragged import Array, offsets_of


@dataclass(frozen=True)
class Groups:
    """A batch's distinct keys, sorted, and each row's place among them. With no keys, one group."""

    keys: pl.DataFrame
    ids: Array | None
    offsets: Array

    @staticmethod
    def of(columns: Sequence[pl.Series], rows: int) -> Groups:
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


def number_keys(frame: pl.DataFrame, sort: bool = True) -> tuple[pl.DataFrame, Array]:
    """The distinct rows of a frame of keys, sorted or in no order, and each row's place among them."""
    first, *others = frame.get_columns()
    values, ids = _number_column(first, sort)
    distinct = [values]
    for column in others:  # pairs of places are integers, which are far quicker to number than rows
        values, own_ids = _number_column(column, sort)
        pairs, ids = _number_column(pl.Series(ids * len(values) + own_ids), sort)
        earlier, own = np.divmod(pairs.to_numpy(), max(len(values), 1))
        distinct = [*(each[earlier] for each in distinct), values[own]]
    return pl.DataFrame(distinct), ids


def _number_column(column: pl.Series, sort: bool) -> tuple[pl.Series, Array]:
    if column.dtype in (pl.Int64, pl.Date) and len(column) and not column.has_nulls():
        numbers = column.to_physical().to_numpy()
        low = int(numbers.min())
        if int(numbers.max()) - low < len(numbers):  # in so narrow a range they need no hashing
            offsets = np.subtract(numbers, low, dtype=np.intp)
            is_present = np.bincount(offsets) > 0
            distinct = pl.Series(column.name, np.flatnonzero(is_present) + low).cast(column.dtype)
            return distinct, offsets if is_present.all() else (is_present.cumsum() - 1).take(offsets)
    distinct, ids = distinct_keys(column)
    if not sort:
        return distinct, ids
    order = sorting_order(distinct)
    places = np.empty(len(order), np.intp)
    places[order] = np.arange(len(order))
    return distinct[order], places.take(ids, mode="wrap")


def sorting_order(values: pl.Series) -> Array:
    """`arg_sort` of distinct keys."""
    numbers = short_text.all_as_numbers(values)
    return (values if numbers is None else pl.Series(numbers)).arg_sort().to_numpy()


def union(frames: Sequence[pl.DataFrame], names: Sequence[str]) -> tuple[pl.DataFrame, list[Array]]:
    """All distinct keys, sorted, and where the rows of each frame stand among them."""
    first = frames[0]
    if all(frame.schema == first.schema and frame.equals(first) for frame in frames[1:]):
        return first, [np.arange(first.height if first.width else 1)] * len(frames)
    distinct, places = number_keys(pl.concat(keys.unify(frames, names)))
    return distinct, np.split(places, np.cumsum([frame.height for frame in frames[:-1]]))
