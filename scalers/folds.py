"""A row's fold. It must be the same through every interface, or a row's target would leak into it."""

import zlib
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from scalers import keys
from scalers.errors import DataError
from scalers.forks import use_polars
from scalers.ragged import Array


class Folds(NamedTuple):
    """`is_text` says that the fit's data stored the key as text.

    A key is taken as the fit saw it, however it comes later. So the folder `id=7` and the number 7
    share a fold, as do a date and its midnight, and the stored text "7" and the number 7 given for it.
    """

    number: int
    is_text: bool

    def of(self, column: pl.Series) -> Array:
        """Each key's fold, or -1 if it is missing."""
        use_polars()
        column = keys.canonical(column.alias(""))
        numbers = _checksums(column) if self.is_text else _whole_numbers(column)
        whole = (numbers.fill_null(0) if numbers.has_nulls() else numbers).to_numpy()
        folds: Array = (whole - whole // self.number * self.number).astype(
            np.int64
        )  # five times as fast as `%`
        if numbers.has_nulls():
            folds[numbers.is_null().to_numpy()] = -1
        return folds


def _whole_numbers(column: pl.Series) -> pl.Series:
    """A whole number itself, a date's days since 1970, and for any other key a checksum."""
    dtype = column.dtype
    if dtype.is_integer():
        return column
    if dtype in (pl.Boolean, pl.Date):
        return column.to_physical().cast(pl.Int64)
    if dtype.is_numeric():
        whole = keys.convert(column, pl.Int64())
        if whole.null_count() > column.null_count():
            raise DataError("`fold_by` holds numbers that are not whole", "use an id, a date or text")
        return whole
    if dtype == pl.String:
        spelt = (keys.convert(column, each) for each in (pl.Int64(), pl.Boolean(), pl.Datetime("us", "UTC")))
        return _first_present(*map(_whole_numbers, spelt), _checksums(column))
    if dtype == pl.Binary:
        return _checksums(column)
    # Times are mostly whole seconds, so their own remainders would all be 0.
    checksums = _checksums(column.to_physical())
    if isinstance(dtype, pl.Datetime):
        return _first_present(_whole_numbers(keys.convert(column, pl.Date())), checksums)
    return checksums


def _first_present(*columns: pl.Series) -> pl.Series:
    return reduce(lambda first, other: first.zip_with(first.is_not_null(), other), columns)


def _checksums(column: pl.Series) -> pl.Series:
    """The CRC-32 of each key's text."""
    if column.dtype.is_float():  # pandas turns whole numbers into floats where one is missing
        column = _whole_numbers(column)
    text = keys.convert(column, pl.String())
    distinct = text.drop_nulls().unique()
    checksums = pl.Series([zlib.crc32(key.encode()) for key in distinct], dtype=pl.Int64)
    return text.replace_strict(distinct, checksums, default=None, return_dtype=pl.Int64)
