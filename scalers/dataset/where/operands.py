"""The typed values in a condition, and DuckDB's rules for bringing them to one type."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Literal

import polars as pl

from scalers import spellings
from scalers.errors import DataError

type Kind = Literal["null", "boolean", "number", "text", "date", "time of day", "duration", "other"]

MOST_DIGITS = 38
TIMESTAMP = pl.Datetime("us")


class Refusal(DataError):
    """Why a condition has no answer. `Condition` adds which one it is."""


@dataclass(frozen=True)
class Operand:
    """An expression and its type. Times have no zone, and are in UTC; NaN has become null.

    Two kinds of text take the type of what they meet: a quoted literal, whose text is `quoted`, and a
    partition key, whose distinct values are `folders`. `digits` bounds the digits of an exact number
    before its point. `with_nan` is a float as it was, for the functions that ask about NaN.
    """

    expr: pl.Expr
    dtype: pl.DataType
    label: str = "a value"
    quoted: str | None = None
    folders: pl.Series | None = None
    digits: int = 20
    with_nan: pl.Expr | None = None

    @staticmethod
    def column(name: str, expr: pl.Expr, dtype: pl.DataType, folders: pl.Series | None = None) -> Operand:
        if isinstance(dtype, pl.BaseExtension):
            expr, dtype = expr.ext.storage(), pl.Series(dtype=dtype).ext.storage().dtype
        if isinstance(dtype, pl.Categorical | pl.Enum):
            expr, dtype = expr.cast(pl.String), pl.String()
        if dtype == pl.String and folders is not None:
            distinct = folders.cast(pl.String).drop_nulls().unique().sort()
            return Operand(expr, dtype, f"the partition key {name!r}", folders=distinct)
        label = f"the column {name!r}"
        if dtype.is_float():
            wide = pl.Float64() if dtype == pl.Float64 else pl.Float32()
            return Operand(expr.cast(wide).fill_nan(None), wide, label, with_nan=expr.cast(wide))
        if isinstance(dtype, pl.Datetime):
            plain = pl.Datetime("ns") if dtype.time_unit == "ns" else TIMESTAMP
            return Operand(expr if dtype == plain else expr.cast(plain), plain, label)
        if isinstance(dtype, pl.Decimal):
            return Operand(expr, dtype, label, digits=(dtype.precision or MOST_DIGITS) - dtype.scale)
        return Operand(expr, dtype, label, digits=_INTEGER_DIGITS.get(type(dtype), 20))

    @staticmethod
    def number(text: str) -> Operand:
        whole, point, places = text.partition(".")
        if "e" in text.lower() or len(whole + places) > MOST_DIGITS:
            return Operand(pl.lit(float(text), pl.Float64), pl.Float64(), text)
        if point:
            dtype = pl.Decimal(MOST_DIGITS, len(places))
            return Operand(pl.lit(Decimal(text), dtype), dtype, text, digits=len(whole))
        integer = pl.Int64() if len(whole) <= 18 else pl.Int128()
        return Operand(pl.lit(int(text), integer), integer, text, digits=len(whole))

    @property
    def kind(self) -> Kind:
        return "number" if self.dtype.is_numeric() else _KINDS.get(type(self.dtype), "other")

    @property
    def is_untyped(self) -> bool:
        return self.quoted is not None or self.folders is not None

    @property
    def scale(self) -> int:
        return self.dtype.scale if isinstance(self.dtype, pl.Decimal) else 0

    def cast(self, dtype: pl.DataType) -> Operand:
        if dtype == self.dtype:
            return self
        return Operand(self.expr.cast(dtype), dtype, self.label, digits=self.digits)


_KINDS: dict[type, Kind] = {
    pl.Null: "null",
    pl.Boolean: "boolean",
    pl.String: "text",
    pl.Date: "date",
    pl.Datetime: "date",
    pl.Time: "time of day",
    pl.Duration: "duration",
}
_INTEGER_DIGITS: dict[type, int] = {
    **dict.fromkeys([pl.Boolean, pl.Int8, pl.UInt8, pl.Int16, pl.UInt16], 5),
    **dict.fromkeys([pl.Int32, pl.UInt32], 10),
    **dict.fromkeys([pl.Int64, pl.UInt64], 19),  # the largest has 20, but products of two still fit
    **dict.fromkeys([pl.Int128, pl.UInt128], MOST_DIGITS),
}


def exact_type(scale: int) -> pl.DataType:
    return pl.Decimal(MOST_DIGITS, scale) if scale else pl.Int128()


def read_as(text: Operand, dtype: pl.DataType) -> Operand:
    """Text as a value of another type. Text that is not one is refused."""
    if text.quoted is not None:
        parsed = _parse(pl.Series([text.quoted]), dtype, text)
        return _constant(parsed.fill_nan(None) if dtype.is_float() else parsed, text)
    if text.folders is None:
        parse = partial(_parse, dtype=dtype, source=text)
        expr = text.expr.map_batches(parse, dtype, is_elementwise=True)
    else:
        folders = text.folders.filter(text.folders != "")  # some writers spell null so
        parsed = _parse(folders, dtype, text)
        expr = text.expr.replace_strict(folders, parsed, default=None, return_dtype=dtype)
    return Operand(expr.fill_nan(None) if dtype.is_float() else expr, dtype, text.label, digits=19)


def typed_like(operand: Operand, dtype: pl.DataType) -> Operand:
    """A literal or a key in the type that it takes beside a value of `dtype`. Others stay as they are."""
    if not operand.is_untyped or dtype in (pl.String, pl.Null):
        return operand
    if operand.folders is not None and dtype.is_numeric():
        return read_as(operand, _first_fitting(operand.folders, [pl.Int128(), pl.Float64()]))
    if operand.folders is not None and isinstance(dtype, pl.Date | pl.Datetime):
        return read_as(operand, _first_fitting(operand.folders, [pl.Date(), pl.Datetime("ns"), TIMESTAMP]))
    return read_as(operand, pl.Int128() if dtype.is_integer() else dtype)


def require(operand: Operand, dtype: pl.DataType) -> Operand:
    """An operand of the same kind as `dtype`."""
    operand = operand.cast(dtype) if operand.kind == "null" else typed_like(operand, dtype)
    wanted = Operand(pl.lit(None), dtype).kind
    if operand.kind != wanted:
        raise Refusal(f"{operand.label} is {_describe(operand)}, where {_a(wanted)} is needed")
    return operand


def unify(operands: Sequence[Operand]) -> list[Operand]:
    """The operands in one type that holds them all."""
    typed = [operand for operand in operands if not operand.is_untyped and operand.kind != "null"]
    if typed:
        operands = [typed_like(operand, typed[0].dtype) for operand in operands]
    dtype = _common_type([operand for operand in operands if operand.kind != "null"])
    return [operand.cast(dtype) for operand in operands]


def _common_type(operands: Sequence[Operand]) -> pl.DataType:
    dtypes = {operand.dtype for operand in operands}
    kinds = {operand.kind for operand in operands}
    if "other" not in kinds and len(dtypes) <= 1:
        return next(iter(dtypes), pl.Null())
    if kinds <= {"number", "boolean"}:
        for real in (pl.Float64(), pl.Float32()):
            if real in dtypes:
                return real
        return exact_type(max(operand.scale for operand in operands))
    if kinds == {"date"}:
        return pl.Datetime("ns") if pl.Datetime("ns") in dtypes else TIMESTAMP
    if kinds == {"duration"}:
        return pl.Duration("ns") if pl.Duration("ns") in dtypes else pl.Duration("us")
    if dtypes == {pl.Binary()}:
        return pl.Binary()
    hint = "put a date in quotes, as in '2026-10-01'" if kinds == {"date", "number"} else None
    raise Refusal(", and ".join(f"{operand.label} is {_describe(operand)}" for operand in operands[:3]), hint)


def _first_fitting(text: pl.Series, dtypes: list[pl.DataType]) -> pl.DataType:
    """The first type that all the text spells, or else the last."""
    text = text.filter(text != "")
    return next((dtype for dtype in dtypes[:-1] if not spellings.parse(text, dtype).has_nulls()), dtypes[-1])


def _constant(value: pl.Series, text: Operand) -> Operand:
    # Through the physical value, since Python's times have no nanoseconds.
    literal = value.to_physical().item() if value.dtype.is_temporal() else value.item()
    return Operand(pl.lit(literal).cast(value.dtype), value.dtype, text.label, digits=len(text.label))


def _parse(text: pl.Series, dtype: pl.DataType, source: Operand) -> pl.Series:
    label = source.label
    wanted = Operand(pl.lit(None), dtype)
    if wanted.kind in ("duration", "other") and dtype != pl.Binary:
        raise Refusal(f"{label} cannot be read as {_describe(wanted)}")
    parsed = text.cast(dtype) if dtype == pl.Binary else spellings.parse(text, dtype)
    wrong = text.filter(parsed.is_null() & text.is_not_null())
    if wrong.is_empty():
        return parsed
    kind = "a whole number" if dtype.is_integer() else _describe(wanted)
    if source.folders is not None:
        raise Refusal(
            f"{label} is read as {kind}, but one folder has {wrong[0]!r}",
            "put the value that it is compared with in single quotes",
        )
    if source.quoted is not None:
        hint = f"for a time of day, write TIMESTAMP {label}" if dtype == pl.Date and ":" in label else None
        raise Refusal(f"{label} is not {kind} that fits the type {dtype}", hint)
    raise Refusal(f"`where` reads {label} as {kind}, but it holds {wrong[0]!r}")


def _describe(operand: Operand) -> str:
    return f"of type {operand.dtype}" if operand.kind == "other" else _a(operand.kind)


def _a(kind: Kind) -> str:
    return kind if kind in ("text", "null") else f"a {kind}"
