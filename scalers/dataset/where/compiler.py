"""From a condition's syntax tree to a Polars expression that means what it does in DuckDB."""

import operator
import re
from collections.abc import Mapping

import polars as pl
from sqlglot import exp

from scalers.dataset.where import arithmetic
from scalers.dataset.where.comparisons import Operator, compare, is_between, is_in
from scalers.dataset.where.functions import call
from scalers.dataset.where.operands import Operand, Refusal, require, typed_like, unify
from scalers.dataset.where.syntax import sql_of
from scalers.errors import ConfigError

COMPARISONS: dict[type[exp.Expr], Operator] = {
    exp.EQ: operator.eq,
    exp.NEQ: operator.ne,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
}
_NULL = Operand(pl.lit(None), pl.Null(), "NULL")


def compile_condition(tree: exp.Expr, columns: Mapping[str, Operand]) -> pl.Expr:
    return Compiler(columns).truth(tree)


class Compiler:
    def __init__(self, columns: Mapping[str, Operand]) -> None:
        self.columns = columns

    def truth(self, node: exp.Expr) -> pl.Expr:
        operand = typed_like(self.value(node), pl.Boolean())
        if operand.kind not in ("boolean", "null"):
            raise ConfigError(f"`where` condition {sql_of(node)} is not true or false")
        return operand.cast(pl.Boolean()).expr

    def value(self, node: exp.Expr) -> Operand:
        if (predicate := self._predicate(node)) is not None:
            return Operand(~predicate if node.args.get("negate") else predicate, pl.Boolean())
        match node:
            case exp.Paren():
                return self.value(node.this)
            case exp.Column():
                return self.columns[node.name]
            case exp.Null():
                return _NULL
            case exp.Boolean():
                return Operand(pl.lit(node.this), pl.Boolean(), sql_of(node))
            case exp.Literal() if node.is_string:
                return Operand(pl.lit(node.name), pl.String(), sql_of(node), quoted=node.name)
            case exp.Literal():
                return Operand.number(node.name.replace("_", ""))
            case exp.Neg() if node.this.is_number and isinstance(node.this, exp.Literal):
                return Operand.number(f"-{node.this.name}")
            case exp.Neg():
                return arithmetic.multiply(Operand.number("-1"), self.value(node.this))
            case exp.Add() | exp.Sub():
                return self._sum(node)
            case exp.Mul():
                return arithmetic.multiply(self.value(node.left), self.value(node.right))
            case exp.Div():
                return arithmetic.divide(self.value(node.left), self.value(node.right))
            case exp.Mod() | exp.IntDiv():
                operation = operator.mod if isinstance(node, exp.Mod) else operator.floordiv
                return arithmetic.whole_division(self.value(node.left), operation, self.value(node.right))
            case exp.Cast() if not isinstance(node, exp.TryCast):
                return arithmetic.cast(self.value(node.this), node.to)
            case exp.Interval():
                return arithmetic.duration(node)
            case exp.Case():
                return self._case(node.this, node.args["ifs"], node.args.get("default"))
            case exp.If():
                return self._case(None, [node], node.args.get("false"))
        return call(node, self.value)

    def _predicate(self, node: exp.Expr) -> pl.Expr | None:
        """The expression for a node that is true or false by its very form."""
        if test := COMPARISONS.get(type(node)):
            return compare(self.value(node.this), test, self.value(node.expression))
        match node:
            case exp.And():
                return pl.all_horizontal(self.truth(part) for part in node.flatten())
            case exp.Or():
                return pl.any_horizontal(self.truth(part) for part in node.flatten())
            case exp.Not():
                return ~self.truth(node.this)
            case exp.Between() if not node.args.get("symmetric"):
                return is_between(*(self.value(node.args[name]) for name in ("this", "low", "high")))
            case exp.In() if node.expressions:
                return is_in(self.value(node.this), [self.value(item) for item in node.expressions])
            case exp.Is() if isinstance(node.expression, exp.Null):
                return self.value(node.this).expr.is_null()
            case exp.Is() if isinstance(node.expression, exp.Boolean):
                return self.truth(node.this).eq_missing(node.expression.this)
            case exp.NullSafeEQ() | exp.NullSafeNEQ():
                left, right = self.value(node.left), self.value(node.right)
                same = compare(left, operator.eq, right).fill_null(left.expr.is_null() & right.expr.is_null())
                return same if isinstance(node, exp.NullSafeEQ) else ~same
            case exp.Like() | exp.ILike():
                return self._like(node, escape="")
            case exp.Escape() if isinstance(node.this, exp.Like | exp.ILike):
                matches = self._like(node.this, escape=node.expression.name)
                return ~matches if node.this.args.get("negate") else matches
        return None

    def _sum(self, node: exp.Add | exp.Sub) -> Operand:
        adds = isinstance(node, exp.Add)
        if isinstance(interval := node.right.unnest(), exp.Interval):
            return arithmetic.shift(self.value(node.left), interval, sign=1 if adds else -1)
        if adds and isinstance(interval := node.left.unnest(), exp.Interval):
            return arithmetic.shift(self.value(node.right), interval, sign=1)
        operation = operator.add if adds else operator.sub
        return arithmetic.add_or_subtract(self.value(node.left), operation, self.value(node.right))

    def _case(self, subject: exp.Expr | None, branches: list[exp.If], default: exp.Expr | None) -> Operand:
        outcomes = [self.value(branch.args["true"]) for branch in branches]
        *outcomes, otherwise = unify([*outcomes, _NULL if default is None else self.value(default)])
        result = otherwise.expr
        for branch, outcome in reversed(list(zip(branches, outcomes, strict=True))):
            if subject is None:
                chosen = self.truth(branch.this)
            else:
                chosen = compare(self.value(subject), operator.eq, self.value(branch.this))
            result = pl.when(chosen).then(outcome.expr).otherwise(result)
        return Operand(result, otherwise.dtype, digits=max(each.digits for each in [*outcomes, otherwise]))

    def _like(self, node: exp.Like | exp.ILike, escape: str) -> pl.Expr:
        if (pattern := self.value(node.expression).quoted) is None:
            raise Refusal("LIKE takes a pattern in quotes")
        tokens = re.findall(f"{re.escape(escape)}.|." if escape else ".", pattern, re.DOTALL)
        regex = "".join({"%": ".*", "_": "."}.get(token) or pl.escape_regex(token[-1]) for token in tokens)
        flags = "(?si)" if isinstance(node, exp.ILike) else "(?s)"
        return require(self.value(node.this), pl.String()).expr.str.contains(f"{flags}^{regex}$")
