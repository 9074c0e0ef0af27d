"""The parts of a condition that a scan can use, even if it takes only `column < value`."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import polars as pl
from sqlglot import exp

from scalers.dataset.where.compiler import Compiler
from scalers.dataset.where.operands import TIMESTAMP, Operand, typed_like
from scalers.errors import ScalersError

_OPERATORS: dict[type[exp.Expr], str] = {exp.EQ: "==", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_MIRRORED = {"==": "==", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


class Comparison(NamedTuple):
    """`operator` is ==, <, <=, > or >=, and `value` a Python value of the column's own type."""

    column: str
    operator: str
    value: Any


def implied_comparisons(tree: exp.Expr, types: Mapping[str, pl.DataType]) -> Iterator[Comparison]:
    for column, operator, constant in _sides(tree):
        if isinstance(column, exp.Column) and column.name in types and not constant.find(exp.Column):
            value = _value_as(constant, types[column.name])
            if value is not None:
                yield Comparison(column.name, operator, value)


def _sides(tree: exp.Expr) -> list[tuple[exp.Expr, str, exp.Expr]]:
    if operator := _OPERATORS.get(type(tree)):
        return [(tree.this, operator, tree.expression), (tree.expression, _MIRRORED[operator], tree.this)]
    if isinstance(tree, exp.Between) and not tree.args.get("symmetric"):
        return [(tree.this, ">=", tree.args["low"]), (tree.this, "<=", tree.args["high"])]
    return []


def _value_as(constant: exp.Expr, dtype: pl.DataType) -> Any:
    """A constant in a column's type; None unless every library would compare the two alike."""
    if isinstance(dtype, pl.Datetime):
        accepted: list[pl.DataType] = [pl.Date(), TIMESTAMP]
    elif dtype in (pl.String, pl.Boolean, pl.Date):
        accepted = [dtype]
    elif dtype.is_integer():
        accepted = [pl.Int64()]
    elif dtype != pl.Float64:
        return None
    try:
        operand: Operand = Compiler({}).value(constant)
        operand = typed_like(operand, TIMESTAMP if isinstance(dtype, pl.Datetime) else dtype)
        if not (operand.kind == "number" if dtype == pl.Float64 else operand.dtype in accepted):
            return None
        given = pl.select(operand.expr).to_series()
        converted = given.cast(dtype)
        if dtype.is_temporal() and not converted.cast(given.dtype).equals(given):
            return None
        return converted.item()
    except ScalersError, pl.exceptions.PolarsError:
        return None
