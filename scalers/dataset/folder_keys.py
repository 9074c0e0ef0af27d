"""A key that is both in a folder's name and in the file: under SOURCE, the folder decides."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scalers import spellings
from scalers.dataset.listing import DataFile
from scalers.dataset.partitions import keys_in, parent
from scalers.errors import DataError


def key_values(
    name: str, files: Sequence[DataFile], rows: Sequence[int], stored: pl.Series | None
) -> pl.Series:
    """The column `name` for `rows` rows of each file in turn, given the stored one if there is any.

    A key that is not stored is its folder's text, or null. A stored column is returned as it is,
    but it is an error for it to contradict a folder under SOURCE. A time agrees with its date.
    """
    folders = pl.Series([dict(file.keys).get(name) for file in files], dtype=pl.String)
    owners = np.repeat(np.arange(len(files), dtype=np.uint32), rows)
    if stored is None:
        return folders.gather(owners)
    binding = np.array([_is_under_source(file, name) for file in files])
    if binding.any():
        wrong = np.flatnonzero(binding[owners] & ~_agrees(stored, folders, owners).to_numpy())
        if len(wrong):
            row = int(wrong[0])
            file = files[int(owners[row])]
            raise DataError(
                f"{file.name} stores {name} = {_show(stored[row])}, but its folder says "
                f"{_show(dict(file.keys)[name])}",
                "move the rows to the folder that they belong in, or drop or rename the stored column",
            )
    return stored


def overruled_keys(file: DataFile, names: Iterable[str], types: Mapping[str, str]) -> frozenset[str]:
    """The keys among `names` whose stored values may rightly differ from the file's folders.

    Those are keys above SOURCE, and times in a date's folder. `types` has each stored column's type.
    """
    keys = dict(file.keys)
    return frozenset(
        name
        for name in names
        if name in keys
        and name in types
        and (not _is_under_source(file, name) or (types[name] == "timestamp" and _is_date(keys[name])))
    )


@lru_cache(maxsize=4096)
def _is_date(text: str | None) -> bool:
    """Whether a folder's value may be a date. Null may stand beside dates."""
    return text is None or not spellings.parse(pl.Series([text]), pl.Date()).has_nulls()


def _is_under_source(file: DataFile, name: str) -> bool:
    return name in dict(keys_in(parent(file.relative)))


def _agrees(stored: pl.Series, folders: pl.Series, owners: NDArray[np.uint32]) -> pl.Series:
    """Whether each stored value is the one that its file's folder spells."""
    if stored.dtype.is_nested() or stored.dtype == pl.Object:
        return pl.repeat(False, len(stored), eager=True)
    if isinstance(stored.dtype, pl.BaseExtension):
        stored = stored.ext.storage()
    if (
        stored.dtype == pl.Binary
        and (stored.bin.size() == 16).all()
        and folders.str.contains(spellings.UUID).any()
    ):
        stored, folders = stored.bin.encode("hex"), folders.str.to_lowercase().str.replace_all("-", "")
    if isinstance(stored.dtype, pl.Categorical | pl.Enum | pl.Null | pl.Binary):
        stored = spellings.as_text(stored)
    elif isinstance(stored.dtype, pl.Duration):
        stored = stored.to_physical()
    elif stored.dtype.is_float():
        stored = stored.fill_nan(None)

    def spelt(dtype: pl.DataType) -> pl.Series:
        return spellings.parse(folders, dtype).gather(owners)

    agrees = (stored == spelt(stored.dtype)).fill_null(False)
    if agrees.all():
        return agrees
    missing = stored.is_null()
    if stored.dtype == pl.String:
        missing |= stored == ""  # Hive and Spark put empty text in the folder for null
        agrees |= spellings.instants(stored) == spellings.instants(folders).gather(owners)
    if isinstance(stored.dtype, pl.Datetime):
        dates = spelt(pl.Date())
        in_utc = stored.cast(pl.Datetime(stored.dtype.time_unit))
        agrees |= (stored.dt.date() == dates) | (in_utc.dt.date() == dates)
        # Some writers name the folder by the clock in the column's own zone.
        agrees |= stored.dt.replace_time_zone(None) == spelt(in_utc.dtype)
    spells_null = folders.is_null() | folders.is_in(["", "nan", "NaN", "NULL"])
    return (agrees | (missing & spells_null.gather(owners))).fill_null(False)


def _show(value: object) -> str:
    return "null" if value is None else repr(value) if isinstance(value, str) else str(value)
