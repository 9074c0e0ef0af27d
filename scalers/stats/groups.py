"""Group keys: sorting rows into groups, and matching keys that differ in type.

A frame of keys names its columns by position, since Polars reads some names as patterns.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_
from typing import NamedTuple

import numpy as np
import polars as pl

from scalers.errors import DataError
from scalers.stats.ragged import Array, offsets_of

NO_KEYS = pl.DataFrame()

_ROWS_PER_KEY = 64
_SAMPLED_EVERY = 17  # a prime, so that keys which repeat in turn are seldom passed over
_WORTH_SAMPLING = 1 << 16


@dataclass(frozen=True)
class Groups:
    """A batch's distinct keys, sorted, and each row's place among them. With no keys, one group."""

    keys: pl.DataFrame
    ids: Array | None
    offsets: Array

    @staticmethod
    def of(columns: Sequence[pl.Series], rows: int) -> "Groups":
        if not columns:
            return Groups(NO_KEYS, None, np.array([0, rows]))
        keys = key_frame(columns)
        if dense := _dense(keys, rows):
            numbers = dense.from_low()
            present = np.flatnonzero(sizes := np.bincount(numbers))
            ranks = ((sizes > 0).cumsum() - 1).astype(np.min_scalar_type(len(present)))
            ids = numbers.astype(ranks.dtype) if len(present) == len(sizes) else ranks.take(numbers)
            return Groups(key_frame([pl.Series(present + dense.low)]), ids, offsets_of(sizes[present]))
        distinct, ids = _distinct(keys)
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


def key_frame(columns: Sequence[pl.Series]) -> pl.DataFrame:
    """The key columns, each in the one type that stands for its kind."""
    return pl.DataFrame([_plain(column.alias(f"key{i}")) for i, column in enumerate(columns)])


def union(frames: Sequence[pl.DataFrame]) -> tuple[pl.DataFrame, list[Array]]:
    """All distinct keys, sorted, and where the rows of each frame stand among them."""
    first = frames[0]
    if all(frame.schema == first.schema and frame.equals(first) for frame in frames[1:]):
        return first, [np.arange(first.height if first.width else 1)] * len(frames)
    schema = {name: _shared_type([frame[name] for frame in frames]) for name in first.columns}
    converted = [_convert(frame, schema) for frame in frames]
    for frame, (keys, readable) in zip(frames, converted, strict=True):
        if not readable.all():
            raise DataError(
                f"the group {describe(frame.filter(~readable))} is text, unlike the other keys",
                "store the `by` columns with one type in every file",
            )
        _refuse_collisions(frame, keys)
    merged = pl.concat([keys for keys, _ in converted]).unique().sort(first.columns)
    numbered = merged.with_row_index("row")
    return merged, [_rows_in(numbered, keys) for keys, _ in converted]


def locate(keys: pl.DataFrame, known: pl.DataFrame) -> Array:
    """The row of `known` that each key matches, or -1."""
    numbered, readable = known.with_row_index("row"), None
    if keys.schema != known.schema:
        schema = {name: _shared_type([keys[name], known[name]]) for name in keys.columns}
        keys, readable = _convert(keys, schema)
        converted, usable = _convert(known, schema)
        _refuse_collisions(known.filter(usable), converted.filter(usable))
        numbered = converted.with_row_index("row").filter(usable)
    rows = _rows_in(numbered, keys)
    return rows if readable is None else np.where(readable.to_numpy(), rows, -1)


def describe(keys: pl.DataFrame, row: int = 0) -> str:
    return ", ".join(repr(key) for key in keys.row(row))


def parse(text: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Text as another type, with null where it is not one."""
    if dtype == pl.Boolean:
        truth = {"true": True, "false": False}
        return text.str.to_lowercase().replace_strict(truth, default=None, return_dtype=dtype)
    if isinstance(dtype, pl.Date | pl.Datetime):
        spaced = pl.first().str.replace("T", " ").str.strip_suffix("Z")
        formats = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M", "%Y-%m-%d", "%Y%m%d")
        times = (spaced.str.to_datetime(form, time_unit="us", strict=False) for form in formats)
        return text.to_frame().select(pl.coalesce(times)).to_series().cast(dtype)
    parsed = text.cast(dtype, strict=False)
    if dtype.is_integer() and parsed.null_count() > text.null_count():  # such as "7.0"
        real = text.cast(pl.Float64, strict=False)
        whole = real.set(real != real.floor(), None).cast(dtype, strict=False)
        return parsed.zip_with(parsed.is_not_null(), whole)
    return parsed


class _Dense(NamedTuple):
    """Integer keys in a narrow range, which need no hashing."""

    numbers: Array
    low: int
    span: int

    def from_low(self) -> Array:
        return self.numbers - self.low if self.low else self.numbers


def _dense(keys: pl.DataFrame, widest: int) -> _Dense | None:
    if keys.dtypes != [pl.Int64] or not keys.height or keys.to_series().has_nulls():
        return None
    numbers = keys.to_series().to_numpy()
    low = int(numbers.min())
    return _Dense(numbers, low, span) if (span := int(numbers.max()) - low + 1) <= widest else None


def _distinct(keys: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    """The distinct keys, sorted, and each row's place among them. If they are few, a sample has most."""
    sample = keys.gather_every(_SAMPLED_EVERY).unique() if keys.height > _WORTH_SAMPLING else keys
    few = sample.height < keys.height // _ROWS_PER_KEY
    distinct = (sample if few else keys.unique()).sort(keys.columns)
    ids = _rows_in(distinct.with_row_index("row"), keys)
    if not len(rare := np.flatnonzero(ids < 0)):
        return distinct, ids
    others, other_ids = _distinct(keys[rare])
    distinct, (places, other_places) = union([distinct, others])
    ids = places.take(ids)
    ids[rare] = other_places.take(other_ids)
    return distinct, ids


def _plain(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if dtype.is_nested() or dtype == pl.Object:
        raise DataError(f"cannot group by a column of type {dtype}")
    if dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
        return column.cast(pl.Int64)
    if dtype.is_float():
        # Through text, so that a float32 0.1 is the same key as a float64 0.1.
        wide = column if dtype == pl.Float64 else column.cast(pl.String).cast(pl.Float64)
        return wide.fill_nan(None) + 0.0
    if isinstance(dtype, pl.Categorical | pl.Enum | pl.Null | pl.Int128 | pl.UInt128):
        return column.cast(pl.String)
    if isinstance(dtype, pl.Duration):  # only one of the two decoders knows it from an integer
        return column.to_physical()
    if isinstance(dtype, pl.Binary):  # Impala and Hive store text with no annotation
        distinct = column.drop_nulls().unique()
        texts = pl.Series([key.decode(errors="backslashreplace") for key in distinct], dtype=pl.String)
        return column.replace_strict(distinct, texts, default=None, return_dtype=pl.String)
    if isinstance(dtype, pl.Datetime):
        utc = column.dt.convert_time_zone("UTC") if dtype.time_zone else column
        return utc.dt.replace_time_zone(None).dt.cast_time_unit("us")
    return column


def _shared_type(columns: Sequence[pl.Series]) -> pl.DataType:
    types = {column.dtype for column in columns if column.null_count() < len(column)}
    typed = types - {pl.String()}
    if len(typed) < 2:
        return next(iter(typed or types), columns[-1].dtype)
    if all(dtype.is_integer() for dtype in typed):
        return pl.Decimal(38, 0)
    if all(dtype.is_numeric() or dtype == pl.Boolean for dtype in typed):
        return pl.Float64()
    if all(isinstance(dtype, pl.Date | pl.Datetime) for dtype in typed):
        return pl.Datetime("us")
    raise DataError(f"group keys of types {' and '.join(sorted(map(str, typed)))} cannot be matched")


def _convert(keys: pl.DataFrame, schema: dict[str, pl.DataType]) -> tuple[pl.DataFrame, pl.Series]:
    """The keys in other types, and which rows could be read as those."""
    columns, readable = [], pl.Series(np.ones(keys.height, bool))
    for column in keys:
        dtype = schema[column.name]
        if column.null_count() == len(column):
            converted = pl.Series(column.name, dtype=dtype).extend_constant(None, len(column))
        elif column.dtype == pl.String:
            converted = parse(column, dtype)
        else:
            converted = column.cast(dtype)
        readable &= converted.is_not_null() | column.is_null()
        columns.append(converted)
    return pl.DataFrame(columns), readable


def _refuse_collisions(original: pl.DataFrame, converted: pl.DataFrame) -> None:
    repeated = converted.is_duplicated()
    if repeated.any():
        order = converted.filter(repeated).select(pl.arg_sort_by(converted.columns, maintain_order=True))
        twins = original.filter(repeated)[order.to_series()]
        raise DataError(
            f"the groups {describe(twins)} and {describe(twins, 1)} collide when their keys are "
            f"read as {', '.join(map(str, converted.dtypes))}",
            "give the keys as text",
        )


def _rows_in(numbered: pl.DataFrame, keys: pl.DataFrame) -> Array:
    if dense := _dense(keys, keys.height // 4):  # look up each possible key once
        possible = key_frame([pl.Series(dense.low + np.arange(dense.span))])
        return _rows_in(numbered, possible).take(dense.from_low(), mode="wrap")
    if not 0 < numbered.height < keys.height // _ROWS_PER_KEY:
        return _joined_rows(numbered, keys)
    # Guessing by hash and checking the guess is thrice as fast as a join, which the few misses get.
    known = numbered.drop("row")
    table = np.zeros(1 << (known.height * _ROWS_PER_KEY).bit_length(), np.uint32)
    table[_hashes(known, len(table))] = np.arange(known.height)
    guesses = numbered[table.take(_hashes(keys, len(table)), mode="wrap")]
    rows = guesses["row"].to_numpy().astype(np.int64)
    missed = reduce(or_, (column.ne_missing(guesses[column.name]) for column in keys)).arg_true()
    rows[missed.to_numpy()] = _joined_rows(numbered, keys[missed])
    return rows


def _hashes(keys: pl.DataFrame, slots: int) -> Array:
    hashes = keys.hash_rows() if keys.width > 1 else keys.to_series().hash()
    return hashes.to_numpy().view(np.int64) & (slots - 1)


def _joined_rows(numbered: pl.DataFrame, keys: pl.DataFrame) -> Array:
    joined = keys.join(numbered, keys.columns, "left", nulls_equal=True, maintain_order="left")
    return joined["row"].cast(pl.Int64).fill_null(-1).to_numpy()
