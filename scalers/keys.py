"""The one answer to "are these two values the same key?", for groups, categories and periods.

Keys of one type are the same if they are equal, and all missing values are one key. Keys of two
types are compared in a third that both convert to without loss: see `shared_type` and `convert`.
A pandas period is the whole number that Parquet stores for it, and an interval is its text.
A frame of keys names its columns by position, since Polars reads some names as patterns.
"""

import sys
import uuid
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from scalers.errors import DataError, MixedTypesError
from scalers.spellings import UUID, parse

NO_KEYS = pl.DataFrame()

_PLAIN_VALUES = (str, int, float, bytes, Decimal, date, time, timedelta)


def key_frame(columns: Sequence[pl.Series]) -> pl.DataFrame:
    """The columns as keys, each in its canonical type."""
    return pl.DataFrame([canonical(column.alias("")).alias(f"key{at}") for at, column in enumerate(columns)])


def canonical(column: pl.Series) -> pl.Series:
    """The column in the one type that stands for its kind, with null for every missing value."""
    if isinstance(column.dtype, pl.BaseExtension):
        column = column.ext.storage()
    dtype = column.dtype
    if dtype.is_nested() or dtype == pl.Object:
        raise DataError(f"cannot group by a column of type {dtype}")
    if isinstance(dtype, pl.Categorical | pl.Enum | pl.Null | pl.Int128 | pl.UInt128):
        return column.cast(pl.String)
    if dtype.is_integer() and dtype != pl.UInt64:
        return column.cast(pl.Int64)
    if dtype.is_float():
        column = column if dtype == pl.Float64 else column.cast(pl.Float32)
        return column.fill_nan(None) + 0.0  # which turns -0.0 into 0.0
    if isinstance(dtype, pl.Datetime | pl.Duration):
        if isinstance(dtype, pl.Datetime) and dtype.time_zone:
            column = column.dt.convert_time_zone("UTC")
        needs_nanoseconds = dtype.time_unit == "ns" and (column.to_physical() % 1000 != 0).any()
        return column if needs_nanoseconds else column.dt.cast_time_unit("us")
    return column


def is_missing(value: object) -> bool:
    """Whether a Python value is None, NaN, `pd.NA` or `NaT`."""
    if value is None or value is getattr(sys.modules.get("pandas"), "NA", None):
        return True
    if isinstance(value, Decimal):
        return value.is_nan()  # a signalling NaN cannot be compared
    return isinstance(value, float | date | np.generic) and bool(value != value)


def from_values(values: Sequence[Any]) -> pl.Series:
    """Python values, such as a row's, as a column."""
    plain = [_plain_value(value) for value in values]
    if plain and all(isinstance(value, np.generic) for value in plain):
        return pl.Series(np.array(plain))
    plain = [value.item() if isinstance(value, np.generic) else value for value in plain]
    kinds = {type(value) for value in plain if value is not None}
    try:
        return pl.Series(plain, dtype=pl.Float64 if kinds == {int, float} else None)
    except TypeError, OverflowError, ValueError, pl.exceptions.PolarsError:
        names = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise DataError(f"keys of type {names} cannot be matched") from None


def _plain_value(value: Any) -> Any:
    if is_missing(value):
        return None
    if isinstance(value, uuid.UUID):
        return value.bytes
    if type(value).__module__.startswith("pandas"):
        if type(value).__name__ == "Period":
            return value.ordinal
        if type(value).__name__ == "Interval":
            return _interval_text(value)
        if getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0):
            return value.to_numpy()
    if isinstance(value, np.datetime64 | np.timedelta64):
        unit = "ns" if np.datetime_data(value.dtype)[0] == "ns" else "us"
        return value.astype(f"{value.dtype.char}8[{unit}]")
    if isinstance(value, np.str_ | np.bytes_):
        return value.item()
    if not isinstance(value, (*_PLAIN_VALUES, np.generic)):
        raise DataError(f"a {type(value).__name__} cannot be a group's key or a category")
    return value


def _interval_text(interval: Any) -> str:
    """pandas turns (0, 5] into (0.0, 5.0] where a column has gaps."""
    ends = interval.left, interval.right
    if all(isinstance(end, float) and end.is_integer() for end in ends):
        interval = type(interval)(*map(int, ends), interval.closed)
    return str(interval)


def shared_type(types: Sequence[pl.DataType]) -> pl.DataType:
    """The type in which keys of these canonical types are compared. Text is read as the others."""
    typed = set(types) - {pl.String()}
    if typed <= {pl.Binary()} and pl.String in types:
        return pl.String()
    if len(typed) == 1:
        return typed.pop()
    if all(dtype.is_numeric() or dtype == pl.Boolean for dtype in typed):
        if any(dtype.is_float() for dtype in typed):
            return pl.Float64()
        if typed <= {pl.Int64(), pl.Boolean()}:
            return pl.Int64()
        return pl.Decimal(38, max(getattr(dtype, "scale", 0) for dtype in typed))
    has_nanoseconds = any(getattr(dtype, "time_unit", None) == "ns" for dtype in typed)
    if all(isinstance(dtype, pl.Date | pl.Datetime) for dtype in typed):
        is_zoned = any(getattr(dtype, "time_zone", None) for dtype in typed)
        return pl.Datetime("ns" if has_nanoseconds else "us", "UTC" if is_zoned else None)
    if all(isinstance(dtype, pl.Duration) for dtype in typed):
        return pl.Duration("ns")
    raise DataError(
        f"keys of types {' and '.join(sorted(map(str, typed)))} cannot be matched",
        "give the column the same type everywhere",
    )


def convert(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Canonical keys in another type, with null where that type has no equal value."""
    source = column.dtype
    if source == dtype:
        return column
    if column.null_count() == len(column):
        return pl.Series(column.name, dtype=dtype).extend_constant(None, len(column))
    if source == pl.Binary:
        distinct = column.drop_nulls().unique()
        texts = pl.Series([_bytes_as_text(key) for key in distinct], dtype=pl.String)
        return column.replace_strict(distinct, texts, default=None, return_dtype=pl.String)
    if source == pl.String:
        return _from_text(column, dtype)
    if (source, dtype) == (pl.Float32(), pl.Float64()):
        # A float32 0.1 is the key 0.1, but a whole number keeps all its digits.
        spelt = column.cast(pl.String).cast(dtype)
        return column.cast(dtype).zip_with(column == column.floor(), spelt)
    converted = column.cast(dtype, strict=False)
    is_equal = converted.cast(source, strict=False) == column
    if (source, dtype) == (pl.Float64(), pl.Float32()):
        is_equal |= convert(converted, source) == column
    return converted.zip_with(is_equal.fill_null(False), converted.clear(1))


def _from_text(text: pl.Series, dtype: pl.DataType) -> pl.Series:
    if dtype == pl.Float32:
        return convert(parse(text, pl.Float64()), dtype)
    if isinstance(dtype, pl.Binary):
        return text.cast(dtype)
    return parse(text, dtype)


def _bytes_as_text(key: bytes) -> str:
    """Impala and Hive store text as plain bytes, and many writers store a UUID so."""
    with suppress(UnicodeDecodeError):
        if (text := key.decode()).isprintable() or len(key) != 16:
            return text
    return str(uuid.UUID(bytes=key)) if len(key) == 16 else key.decode(errors="backslashreplace")


def respell_uuids(text: pl.Series) -> pl.Series:
    """Text in which each UUID is spelt as `convert` spells one that came as bytes."""
    uuids = text.filter(text.str.contains(UUID)).unique()
    return text.replace(
        uuids, pl.Series([_bytes_as_text(uuid.UUID(each).bytes) for each in uuids], dtype=pl.String)
    )


def unify(frames: Sequence[pl.DataFrame], names: Sequence[str]) -> list[pl.DataFrame]:
    """Frames of keys, whose columns have these names in the data, converted to shared types."""
    unified = [frame.clone() for frame in frames]
    for at, name in enumerate(names):
        columns = [frame.to_series(at) for frame in frames]
        if len({column.dtype for column in columns}) == 1:
            continue
        present = [column.dtype for column in columns if column.null_count() < len(column)]
        try:
            dtype = shared_type(present or [columns[0].dtype])
        except DataError as error:
            raise MixedTypesError(f"column {name!r}: {error.message}", error.hint, name) from None
        for frame, column in zip(unified, columns, strict=True):
            converted = convert(column, dtype)
            lost = column.filter(converted.is_null() & column.is_not_null())
            if len(lost):
                raise MixedTypesError(
                    f"column {name!r} holds {lost[0]!r} in some files, which cannot be matched with "
                    f"the {dtype} values of the others",
                    "store the column with one type in every file",
                    name,
                )
            frame.replace_column(at, converted)
            refuse_collisions(column.to_frame(), converted.to_frame())
    return unified


def refuse_collisions(original: pl.DataFrame, converted: pl.DataFrame) -> None:
    """Refuse a conversion that makes two keys one."""
    if original.schema == converted.schema and original.equals(converted):
        return
    distinct = original.to_struct().is_first_distinct()
    original, converted = original.filter(distinct), converted.filter(distinct)
    repeated = converted.is_duplicated()
    if repeated.any():
        order = converted.filter(repeated).select(pl.arg_sort_by(converted.columns, maintain_order=True))
        twins = original.filter(repeated)[order.to_series()]
        first, second = (", ".join(map(repr, twins.row(row))) for row in (0, 1))
        raise DataError(
            f"the keys {first} and {second} collide when they are read as "
            f"{', '.join(map(str, converted.dtypes))}",
            "give the keys as text",
        )


def infer_type(text: pl.Series) -> pl.Series:
    """Text, such as folders' values, as dates, whole numbers or times if all of it spells those."""
    if text.dtype != pl.String:
        return text
    distinct = text.unique()
    for dtype in (pl.Date(), pl.Int64(), pl.Datetime("us")):
        parsed = parse(distinct, dtype)
        if parsed.null_count() == distinct.null_count() and parsed.n_unique() == len(distinct):
            return text.replace_strict(distinct, parsed, return_dtype=dtype)
    return text


def describe(names: Sequence[str], values: Sequence[object]) -> str:
    return ", ".join(f"{name} = {value!r}" for name, value in zip(names, values, strict=True))
