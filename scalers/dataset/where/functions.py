"""The SQL functions that `where` knows, by their names in DuckDB."""

import operator
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from inspect import signature

import numpy as np
import polars as pl
from sqlglot import exp

from scalers.dataset.where.arithmetic import by_numpy, number, real, to_date
from scalers.dataset.where.comparisons import compare
from scalers.dataset.where.operands import TIMESTAMP, Operand, Refusal, require, unify
from scalers.dataset.where.syntax import sql_of
from scalers.errors import ConfigError, suggest

_Unary = Callable[[pl.Expr], pl.Expr]

_DATE_PARTS: dict[str, _Unary] = {
    "year": lambda time: time.dt.year(),
    "quarter": lambda time: time.dt.quarter(),
    "month": lambda time: time.dt.month(),
    "week": lambda time: time.dt.week(),
    "day": lambda time: time.dt.day(),
    "dayofyear": lambda time: time.dt.ordinal_day(),
    "dayofweek": lambda time: time.dt.weekday() % 7,
    "isodow": lambda time: time.dt.weekday(),
    "hour": lambda time: time.dt.hour(),
    "minute": lambda time: time.dt.minute(),
    "second": lambda time: time.dt.second(),
}
_PERIODS = {"year": "y", "quarter": "q", "month": "mo", "week": "w", "day": "d", "hour": "h", "minute": "m"}
# Other spellings, and the names that sqlglot gives some functions.
_ALIASES = {
    "dow": "dayofweek",
    "weekday": "dayofweek",
    "doy": "dayofyear",
    "dayofmonth": "day",
    "dayofweekiso": "isodow",
    "weekofyear": "week",
    "extract": "date_part",
    "datepart": "date_part",
    "datetrunc": "date_trunc",
    "timestamptrunc": "date_trunc",
    "startswith": "starts_with",
    "endswith": "ends_with",
    "regexplike": "regexp_matches",
    "dpipe": "||",
    "pow": "power",
    "splitpart": "split_part",
    "timetostr": "strftime",
}


def call(node: exp.Expr, value: Callable[[exp.Expr], Operand]) -> Operand:
    """Apply the function that a node names to its arguments, which `value` compiles."""
    name = node.name.lower() if isinstance(node, exp.Anonymous) else node.key
    if isinstance(node, exp.Trim):
        name = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(node.text("position"), name)
    function = _FUNCTIONS.get(_ALIASES.get(name, name))
    arguments = _arguments(node)
    if function is None or not _takes(function, len(arguments)):
        hint = suggest(name, _FUNCTIONS) if function is None and isinstance(node, exp.Func) else None
        if isinstance(node, exp.BitwiseAnd | exp.BitwiseOr | exp.BitwiseNot):
            hint = "it is SQL, so write AND, OR and NOT in place of &, | and ~"
        raise ConfigError(f"`where` does not support {sql_of(node)}", hint)
    return function(*map(value, arguments))


def _arguments(node: exp.Expr) -> list[exp.Expr]:
    """In the order of the call, with a unit such as YEAR as text."""
    names = ["unit", "this"] if isinstance(node, exp.DateTrunc | exp.TimestampTrunc) else node.arg_types
    given = [node.args.get(name) for name in names]
    flat = [item for each in given for item in (each if isinstance(each, list) else [each])]
    nodes = [item for item in flat if isinstance(item, exp.Expr) and not isinstance(item, exp.Identifier)]
    return [exp.Literal.string(item.name) if isinstance(item, exp.Var) else item for item in nodes]


def _takes(function: Callable[..., Operand], count: int) -> bool:
    try:
        signature(function).bind(*range(count))
    except TypeError:
        return False
    return count > 0


def _text(operand: Operand) -> pl.Expr:
    return require(operand, pl.String()).expr


def _double(operand: Operand) -> pl.Expr:
    return number(operand).cast(pl.Float64()).expr


def _integer(operand: Operand) -> int:
    if not operand.dtype.is_integer() or not operand.label.isdigit():
        raise Refusal(f"{operand.label} must be a whole number, 0 or more")
    return int(operand.label)


def _either(combine: Callable[[list[pl.Expr]], pl.Expr], *operands: Operand) -> Operand:
    """A function that returns one of its arguments."""
    alike = unify(operands)
    result = Operand(combine([each.expr for each in alike]), alike[0].dtype)
    if any(each.folders is not None for each in alike) and all(each.is_untyped for each in alike):
        texts = [pl.Series([each.quoted]) if each.folders is None else each.folders for each in alike]
        return replace(result, label=alike[0].label, folders=pl.concat(texts).unique())
    return replace(result, digits=max(each.digits for each in alike))


def _extreme(combine: Callable[[list[pl.Expr]], pl.Expr], *operands: Operand) -> Operand:
    result = _either(combine, *operands)
    if result.folders is not None:
        raise Refusal(f"{result.label} has no type to be ordered by", "cast it, as in CAST(day AS DATE)")
    return result


def _nullif(value: Operand, missing: Operand) -> Operand:
    equal = compare(value, operator.eq, missing).fill_null(False)
    return replace(value, expr=pl.when(~equal).then(value.expr), quoted=None)


def _same_type(function: _Unary, operand: Operand) -> Operand:
    """A function that leaves a whole number whole."""
    operand = number(operand)
    operand = operand.cast(pl.Int128()) if operand.dtype.is_integer() else operand
    return Operand(function(operand.expr), operand.dtype, digits=operand.digits + 1)


def _round(operand: Operand, places: Operand | None = None) -> Operand:
    decimals = 0 if places is None else _integer(places)
    return _same_type(lambda x: x.round(decimals, mode="half_away_from_zero"), operand)


def _logarithm(first: Operand, second: Operand | None = None) -> Operand:
    """log(x), log10(x) or log2(x); sqlglot puts the base of the last two first."""
    base, x = ("10", first) if second is None else (first.label, second)
    if base not in ("2", "10"):
        raise Refusal("a logarithm's base must be 2 or 10", "use ln")
    return by_numpy(np.log2 if base == "2" else np.log10, number(x).cast(pl.Float64()))


def _float_test(test: _Unary, operand: Operand) -> Operand:
    return _boolean(test(_double(operand) if operand.with_nan is None else operand.with_nan))


def _strftime(time: Operand, form: Operand) -> Operand:
    if form.quoted is None or "%" in re.sub("%[YmdHMSj]", "", form.quoted):
        raise Refusal("strftime takes a format in quotes, with %Y, %m, %d, %j, %H, %M and %S")
    return _string(require(time, TIMESTAMP).cast(TIMESTAMP).expr.dt.strftime(form.quoted))


def _split_part(text: Operand, separator: Operand, place: Operand) -> Operand:
    if _integer(place) == 0:
        raise Refusal("the first part of a text is number 1")
    part = _text(text).str.split(_text(separator)).list.get(_integer(place) - 1, null_on_oob=True)
    return _string(pl.when(_text(text).is_not_null()).then(part.fill_null("")))


def _replace(text: Operand, old: Operand, new: Operand) -> Operand:
    if not old.quoted or new.quoted is None:
        raise Refusal("replace takes the old and the new text in quotes")
    return _string(_text(text).str.replace_all(old.quoted, new.quoted, literal=True))


def _date_part(part: Operand, time: Operand) -> Operand:
    name = (part.quoted or "").lower()
    return _part_of(_ALIASES.get(name, name), time)


def _part_of(name: str, time: Operand) -> Operand:
    if name not in _DATE_PARTS:
        raise Refusal(f"{name!r} is not a part of a date", suggest(name, _DATE_PARTS))
    if time.dtype != pl.Time:
        time = require(time, TIMESTAMP).cast(TIMESTAMP)
    return Operand(_DATE_PARTS[name](time.expr).cast(pl.Int64), pl.Int64(), digits=6)


def _date_trunc(period: Operand, time: Operand) -> Operand:
    if (name := (period.quoted or "").lower()) not in _PERIODS:
        raise Refusal(f"{period.label} is not a period", suggest(name, _PERIODS))
    return Operand(require(time, TIMESTAMP).cast(TIMESTAMP).expr.dt.truncate(f"1{_PERIODS[name]}"), TIMESTAMP)


def _substring(text: Operand, start: Operand, length: Operand | None = None) -> Operand:
    if _integer(start) == 0:
        raise Refusal("the first letter of a text is number 1")
    return _string(_text(text).str.slice(_integer(start) - 1, None if length is None else _integer(length)))


def _string(expr: pl.Expr) -> Operand:
    return Operand(expr, pl.String())


def _boolean(expr: pl.Expr) -> Operand:
    return Operand(expr, pl.Boolean())


_FUNCTIONS: dict[str, Callable[..., Operand]] = {
    "coalesce": partial(_either, pl.coalesce),
    "greatest": partial(_extreme, pl.max_horizontal),
    "least": partial(_extreme, pl.min_horizontal),
    "nullif": _nullif,
    "abs": partial(_same_type, pl.Expr.abs),
    "floor": partial(_same_type, pl.Expr.floor),
    "ceil": partial(_same_type, pl.Expr.ceil),
    "sign": partial(_same_type, pl.Expr.sign),
    "round": _round,
    "sqrt": lambda x: real(_double(x).sqrt()),
    "exp": lambda x: real(_double(x).exp()),
    "ln": lambda x: real(_double(x).log()),
    "power": lambda x, y: real(_double(x).pow(_double(y))),
    "log": _logarithm,
    "isnan": partial(_float_test, pl.Expr.is_nan),
    "isinf": partial(_float_test, pl.Expr.is_infinite),
    "isfinite": partial(_float_test, pl.Expr.is_finite),
    "date": to_date,
    "date_part": _date_part,
    "date_trunc": _date_trunc,
    **{name: partial(_part_of, name) for name in _DATE_PARTS},
    "lower": lambda text: _string(_text(text).str.to_lowercase()),
    "upper": lambda text: _string(_text(text).str.to_uppercase()),
    "trim": lambda text: _string(_text(text).str.strip_chars(" ")),
    "ltrim": lambda text: _string(_text(text).str.strip_chars_start(" ")),
    "rtrim": lambda text: _string(_text(text).str.strip_chars_end(" ")),
    "length": lambda text: Operand(_text(text).str.len_chars().cast(pl.Int64), pl.Int64(), digits=10),
    "left": lambda text, count: _string(_text(text).str.head(_integer(count))),
    "right": lambda text, count: _string(_text(text).str.tail(_integer(count))),
    "substring": _substring,
    "split_part": _split_part,
    "replace": _replace,
    "strftime": _strftime,
    "||": lambda first, second: _string(_text(first) + _text(second)),
    "concat": lambda *texts: _string(pl.concat_str(map(_text, texts), ignore_nulls=True)),
    "starts_with": lambda text, start: _boolean(_text(text).str.starts_with(_text(start))),
    "ends_with": lambda text, end: _boolean(_text(text).str.ends_with(_text(end))),
    "contains": lambda text, part: _boolean(_text(text).str.contains(_text(part), literal=True)),
    "regexp_matches": lambda text, pattern: _boolean(_text(text).str.contains(_text(pattern))),
}
