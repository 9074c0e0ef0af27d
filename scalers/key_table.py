"""Finding keys among known ones. A table is indexed once, so a call's time follows its own rows."""

import threading
from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from scalers import keys
from scalers.errors import DataError
from scalers.forks import use_polars
from scalers.key_hashes import HashIndex
from scalers.ragged import Array

_MOST_IN_DICT = 1 << 21
_MOST_REMEMBERED = 1 << 16
_WHOLE_IN_FLOAT: dict[pl.DataType, int] = {pl.Float32(): 2**24, pl.Float64(): 2**53}
_FINAL_TYPES: dict[type, pl.DataType] = {str: pl.String(), int: pl.Int64(), bool: pl.Boolean()}


class KeyTable:
    """Distinct keys of one column or several, in canonical types. A key's position is its row."""

    def __init__(self, columns: Sequence[pl.Series]) -> None:
        self.frame = pl.DataFrame([column.alias(f"key{at}") for at, column in enumerate(columns)])
        self._indexes: dict[object, tuple[HashIndex, Array | None]] = {}
        self._indexing = threading.Lock()
        self._remembered: dict[tuple[Any, ...], int] = {}

    def __len__(self) -> int:
        return self.frame.height

    def __reduce__(self) -> tuple[Any, ...]:
        return KeyTable, (self.frame.get_columns(),)

    def find(self, columns: Sequence[pl.Series]) -> Array:
        """The position of each row's key, or -1. Keys that cannot be compared are an error."""
        use_polars()
        converted, is_lost, has_bytes = [], None, []
        for column, known in zip(columns, self.frame, strict=True):
            if isinstance(column.dtype, pl.Duration) and known.dtype == pl.Int64:
                column = column.to_physical()  # as artifacts of format 1 store a duration
            column = keys.canonical(column.alias(""))
            converted.append(_comparable(column, known).alias(""))
            has_bytes.append(converted[-1].dtype == pl.String and pl.Binary in (column.dtype, known.dtype))
            if has_bytes[-1]:
                converted[-1] = keys.respell_uuids(converted[-1])
            if converted[-1].null_count() > column.null_count():
                lost = (converted[-1].is_null() & column.is_not_null()).to_numpy()
                is_lost = lost if is_lost is None else is_lost | lost
        with self._indexing:  # else each thread would build its own
            index, positions = self._index(tuple([each.dtype for each in converted]), tuple(has_bytes))
        found = index.find(converted)
        if positions is not None:
            found = positions[found]
        return found if is_lost is None else np.where(is_lost, -1, found)

    def find_one(self, *values: Any) -> int:
        """`find` for the Python values of one row. The usual cases need no Polars."""
        try:
            return self._remembered[values]
        except KeyError, TypeError:
            pass
        if (position := self._find_plain(values)) is None:
            for value, dtype in zip(values, self.frame.dtypes, strict=True):
                if isinstance(value, timedelta) and dtype == pl.Int64:
                    raise DataError(f"the key {value!r} cannot be matched with whole numbers", "fit again")
            position = int(self.find([keys.from_values([value]) for value in values])[0])
            if position < 0 and any(map(_may_be_float32, values)):
                narrow = (float(str(np.float32(v))) if _may_be_float32(v) else v for v in values)
                position = int(self.find([keys.from_values([value]) for value in narrow])[0])
        # A float equals its narrower twin in a dict, but need not be the same key.
        if len(self._remembered) < _MOST_REMEMBERED and not any(
            isinstance(v, float | np.generic) for v in values
        ):
            self._remembered[values] = position
        return position

    def rank(self, column: pl.Series) -> Array:
        """How many of these sorted periods lie strictly before each value; 0 for a missing one."""
        use_polars()
        known, column = self.frame.to_series(), keys.canonical(column.alias(""))
        if column.dtype.is_integer() and known.dtype == pl.Date:
            column = column.cast(pl.String)  # such as 20260131
        periods = keys.convert(column, known.dtype)
        if len(lost := column.filter(periods.is_null() & column.is_not_null())):
            raise DataError(
                f"the period {lost[0]} cannot be compared with the fitted ones, which are {known.dtype}",
                "give the `as_of` column the type that it had in the fit",
            )
        if column.dtype.is_temporal() != known.dtype.is_temporal() and column.dtype != pl.String:
            keys.shared_type([column.dtype, known.dtype])  # refuses a number in place of a date
        fitted = known.to_physical().to_numpy()
        ranks: Array = fitted.searchsorted(periods.to_physical().fill_null(fitted[0]).to_numpy())
        return ranks

    def _find_plain(self, values: tuple[Any, ...]) -> int | None:
        """The position, if each value is missing or of its column's own simple type."""
        plain = tuple(None if keys.is_missing(value) else value for value in values)
        for value, dtype in zip(plain, self.frame.dtypes, strict=True):
            if value is not None and _FINAL_TYPES.get(type(value)) != dtype:
                return None
        return self._positions.get(plain, -1) if len(self) <= _MOST_IN_DICT else None

    @cached_property
    def _positions(self) -> dict[tuple[Any, ...], int]:
        rows = zip(*(column.to_list() for column in self.frame), strict=True)
        return {row: position for position, row in enumerate(rows)}

    def _index(
        self, types: tuple[pl.DataType, ...], has_bytes: tuple[bool, ...]
    ) -> tuple[HashIndex, Array | None]:
        """An index of the keys that these types can hold, with their positions and then -1.

        `has_bytes` marks the columns in which text meets bytes, so that a UUID has one spelling.
        """
        if (types, has_bytes) not in self._indexes:
            columns = zip(map(keys.convert, self.frame, types, strict=True), has_bytes, strict=True)
            converted = pl.DataFrame(
                [keys.respell_uuids(each) if marked else each for each, marked in columns]
            )
            positions = None
            if converted.schema != self.frame.schema or any(has_bytes):
                pairs = zip(converted, self.frame, strict=True)
                usable = np.all([(new.is_null() == old.is_null()).to_numpy() for new, old in pairs], axis=0)
                converted, positions = converted.filter(usable), np.append(np.flatnonzero(usable), -1)
                keys.refuse_collisions(self.frame.filter(usable), converted)
                if not converted.height:
                    raise DataError(
                        f"keys of type {' and '.join(map(str, types))} cannot be matched with the fitted "
                        f"ones, such as {', '.join(map(repr, self.frame.row(-1)))}",
                        "give the column the type that it had in the fit",
                    )
            self._indexes[types, has_bytes] = HashIndex(converted.get_columns()), positions
        return self._indexes[types, has_bytes]


def _may_be_float32(value: Any) -> bool:
    """Python has one float, so a row's 0.10000000149011612 may have come from the float32 0.1."""
    return type(value) is float and not value.is_integer() and float(np.float32(value)) == value


def _comparable(column: pl.Series, known: pl.Series) -> pl.Series:
    """Canonical keys in the type in which they are compared with the known ones."""
    if column.dtype == known.dtype:
        return column
    if column.null_count() == len(column):
        return keys.convert(column, known.dtype)
    if known.null_count() == len(known):
        return column
    if column.dtype.is_float() and known.dtype.is_float():
        return keys.convert(column, pl.Float32())
    dtype = keys.shared_type([column.dtype, known.dtype])
    if column.dtype.is_float() and known.dtype.is_integer():
        if len(rounded := column.filter(column.abs() >= _WHOLE_IN_FLOAT[column.dtype])):
            raise DataError(
                f"the key {rounded[0]} is a float too large to name one whole number",
                "give the column an integer type",
            )
        dtype = known.dtype
    converted = keys.convert(column, dtype)
    if column.dtype == pl.String:
        _refuse_unread_dates(column.filter(converted.is_null()).drop_nulls(), dtype)
    return converted


def _refuse_unread_dates(unread: pl.Series, dtype: pl.DataType) -> None:
    """A date in another spelling may well be a known key, also one such as 20260131 or a pandas period."""
    if dtype == pl.Date:  # a time of day is understood, and is no date
        unread = unread.filter(keys.convert(unread, pl.Datetime("us")).is_null())
    elif not dtype.is_temporal():
        unread = unread.filter(unread.str.contains(r"^\d{4}[-/Q]\d"))
    if len(unread):
        raise DataError(
            f"the key {unread[0]!r} cannot be read as {dtype}, which the fitted ones are",
            "give the column the type that it had in the fit",
        )
