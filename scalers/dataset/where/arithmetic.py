"""Arithmetic and casts. Integers and decimals are exact, and never wrap around."""

import operator
import re
from collections.abc import Sequence
from datetime import timedelta

import numpy as np
import polars as pl
from sqlglot import exp

from scalers.dataset.where.comparisons import Operator
from scalers.dataset.where.operands import (
    MOST_DIGITS,
    TIMESTAMP,
    Operand,
    Refusal,
    exact_type,
    read_as,
    require,
    typed_like,
    unify,
)

_INTERVAL_PART = re.compile(r"\s*([+-]?\d+)\s*([a-z]+?)s?\b")
_INTERVAL_UNITS = {
    "year": "y",
    "quarter": "q",
    "month": "mo",
    "week": "w",
    "day": "d",
    "hour": "h",
    "minute": "m",
    "second": "s",
    "millisecond": "ms",
    "microsecond": "us",
}
_CAST_TYPES: dict[str, pl.DataType] = {
    "BOOLEAN": pl.Boolean(),
    "TINYINT": pl.Int8(),
    "SMALLINT": pl.Int16(),
    "INT": pl.Int32(),
    "BIGINT": pl.Int64(),
    "INT128": pl.Int128(),
    "UTINYINT": pl.UInt8(),
    "USMALLINT": pl.UInt16(),
    "UINT": pl.UInt32(),
    "UBIGINT": pl.UInt64(),
    "FLOAT": pl.Float32(),
    "DOUBLE": pl.Float64(),
    "TEXT": pl.String(),
    "VARCHAR": pl.String(),
    "DATE": pl.Date(),
    "TIME": pl.Time(),
    **dict.fromkeys(["DATETIME", "TIMESTAMP", "TIMESTAMPNTZ", "TIMESTAMPTZ"], TIMESTAMP),
    "TIMESTAMP_NS": pl.Datetime("ns"),
}


def number(operand: Operand) -> Operand:
    return require(operand, pl.Int64() if operand.quoted is None else pl.Float64())


def real(expr: pl.Expr, dtype: pl.DataType | None = None) -> Operand:
    """The result of float arithmetic, in which NaN is missing too."""
    return Operand(expr.fill_nan(None), dtype or pl.Float64(), with_nan=expr)


def by_numpy(function: np.ufunc, *floats: Operand) -> Operand:
    """For the functions that Polars rounds otherwise than DuckDB does."""

    @np.errstate(all="ignore")
    def apply(columns: Sequence[pl.Series]) -> pl.Series:
        return pl.Series(function(*(column.to_numpy() for column in columns)))

    arguments, dtype = [operand.expr for operand in floats], floats[0].dtype
    result = pl.map_batches(arguments, apply, dtype, is_elementwise=True)
    return real(pl.when(argument.is_not_null() for argument in arguments).then(result), dtype)


def add_or_subtract(left: Operand, operation: Operator, right: Operand) -> Operand:
    if "null" in (left.kind, right.kind):  # a column that a file lacks, which may be of any type
        return left if left.kind == "null" else right
    if "date" in (left.kind, right.kind) or (left.folders is not None and _spells_dates(left.folders)):
        return _date_arithmetic(left, operation, right)
    left, right = unify([number(left), number(right)])
    if left.dtype.is_float():
        return real(operation(left.expr, right.expr), left.dtype)
    return _exact(left, operation, right, left.scale, digits=max(left.digits, right.digits) + 1)


def multiply(left: Operand, right: Operand) -> Operand:
    left, right = number(left), number(right)
    if left.dtype.is_float() or right.dtype.is_float():
        left, right = unify([left, right])
        return real(left.expr * right.expr, left.dtype)
    return _exact(left, operator.mul, right, left.scale + right.scale, digits=left.digits + right.digits)


def divide(left: Operand, right: Operand) -> Operand:
    left, right = unify([number(left), number(right)])
    dtype = pl.Float32() if left.dtype == pl.Float32 else pl.Float64()
    # Polars divides by a scalar through its reciprocal, so 49 / 49 != 1.
    return by_numpy(np.divide, left.cast(dtype), right.cast(dtype))


def whole_division(left: Operand, operation: Operator, right: Operand) -> Operand:
    """`//` or `%`, which round towards zero in SQL, but down in Polars."""
    left, right = unify([number(left), number(right)])
    if operation is operator.floordiv and not left.dtype.is_integer():
        raise Refusal("`//` takes whole numbers only", "write floor(a / b)")
    if left.dtype.is_float():
        return by_numpy(np.fmod, left, right)
    if left.scale:
        raise Refusal("`%` does not take decimals", "cast the value, as in CAST(x AS DOUBLE)")
    dividend, divisor = left.expr.cast(pl.Int128), right.expr.cast(pl.Int128)
    size = operation(dividend.abs(), divisor.abs())
    negative = dividend < 0 if operation is operator.mod else (dividend < 0) != (divisor < 0)
    return Operand(pl.when(negative).then(0 - size).otherwise(size), pl.Int128(), digits=left.digits)


def shift(time: Operand, interval: exp.Interval, sign: int) -> Operand:
    """A date or time, moved by an INTERVAL."""
    time = require(time, TIMESTAMP)
    time = time.cast(TIMESTAMP) if time.dtype == pl.Date else time
    moved = time.expr
    for count, unit in _interval_parts(interval):
        moved = moved.dt.offset_by(f"{sign * count}{_INTERVAL_UNITS[unit]}")
    return Operand(moved, time.dtype)


def duration(interval: exp.Interval) -> Operand:
    parts = _interval_parts(interval)
    if any(unit in ("year", "quarter", "month") for _, unit in parts):
        raise Refusal("months and years have no fixed length", "write the interval in days")
    length = sum((timedelta(**{f"{unit}s": count}) for count, unit in parts), timedelta())
    return Operand(pl.lit(length), pl.Duration("us"))


def cast(operand: Operand, target: exp.DataType) -> Operand:
    if (dtype := _CAST_TYPES.get(target.this.name)) is None or target.expressions:
        raise Refusal(f"a cast to {target.sql()} is not supported")
    if dtype == pl.Date:
        return to_date(operand)
    if operand.kind == "text":
        return Operand(operand.expr, dtype, operand.label) if dtype == pl.String else read_as(operand, dtype)
    if operand.kind in ("number", "boolean") and dtype.is_integer():
        # DuckDB rounds a half to even for floats, and away from zero for decimals.
        if operand.dtype.is_float():
            return Operand(operand.expr.round(mode="half_to_even").cast(dtype), dtype)
        if operand.scale:
            return Operand(operand.expr.round(mode="half_away_from_zero").cast(dtype), dtype)
    if operand.kind == "number" and dtype == pl.Boolean:
        return Operand(operand.expr != 0, dtype)
    spelt_alike = operand.dtype.is_integer() or operand.dtype in (pl.Boolean, pl.Date, pl.Binary)
    if (
        operand.kind == "null"
        or operand.dtype == dtype
        or (dtype == pl.String and spelt_alike)
        or (dtype.is_numeric() and operand.kind in ("number", "boolean"))
        or (dtype.is_temporal() and isinstance(operand.dtype, pl.Datetime))
        or (isinstance(dtype, pl.Datetime) and operand.dtype == pl.Date)
    ):
        return operand.cast(dtype)
    raise Refusal(f"{operand.label}, of type {operand.dtype}, cannot be cast to {target.sql()}")


def to_date(operand: Operand) -> Operand:
    if operand.kind == "text" and operand.folders is None:
        operand = read_as(operand, TIMESTAMP)
    return require(operand, TIMESTAMP).cast(pl.Date())


def _exact(left: Operand, operation: Operator, right: Operand, scale: int, digits: int) -> Operand:
    if scale >= MOST_DIGITS or (digits > MOST_DIGITS and not scale):  # decimals fail as they overflow
        raise Refusal(f"the result could pass {MOST_DIGITS} digits", "cast a value to DOUBLE first")
    dtype = exact_type(scale)
    return Operand(operation(left.cast(dtype).expr, right.cast(dtype).expr), dtype, digits=digits)


def _interval_parts(interval: exp.Interval) -> list[tuple[int, str]]:
    """Each count and its unit, from the longest unit down."""
    text = f"{interval.name} {interval.text('unit')}".lower().strip()
    parts = [(int(count), unit) for count, unit in _INTERVAL_PART.findall(text)]
    if not parts or _INTERVAL_PART.sub("", text) or any(unit not in _INTERVAL_UNITS for _, unit in parts):
        raise Refusal(f"cannot read the interval {text!r}", "write whole units, as in INTERVAL '10 days'")
    return sorted(parts, key=lambda part: list(_INTERVAL_UNITS).index(part[1]))


def _spells_dates(folders: pl.Series) -> bool:
    return bool(folders.str.contains(r"^\d{4}\D\d\d?\D\d").any())


def _date_arithmetic(left: Operand, operation: Operator, right: Operand) -> Operand:
    """A date plus or minus a number of days, or the time between two dates."""
    if left.kind == "number" and operation is operator.add:
        left, right = right, left
    left, right = typed_like(left, pl.Date()), typed_like(right, pl.Date())
    if left.dtype == pl.Date and right.dtype.is_integer():
        days = operation(left.expr.cast(pl.Int64), right.expr.cast(pl.Int64))
        return Operand(days.cast(pl.Int32).cast(pl.Date), pl.Date())
    if left.dtype == right.dtype == pl.Date and operation is operator.sub:
        return Operand(left.expr.cast(pl.Int64) - right.expr.cast(pl.Int64), pl.Int64(), digits=10)
    if left.kind == right.kind == "date" and operation is operator.sub:
        return Operand(left.cast(TIMESTAMP).expr - right.cast(TIMESTAMP).expr, pl.Duration("us"))
    raise Refusal("only an INTERVAL can be added to a time, or taken from it", "write, say, INTERVAL '1 day'")
