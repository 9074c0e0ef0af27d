"""Putting fitted parameters in the place of their names, and working out what is then constant."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from scalers import ragged
from scalers.formula.numpy_backend import FUNCTIONS
from scalers.formula.tree import ARITHMETIC, Expr, constant, walk
from scalers.key_table import KeyTable
from scalers.ragged import Array, Lists

# For each cell a number, a list of numbers or a key; or categories that all cells share.
type ParameterValues = Array | Lists | pl.Series | KeyTable

# The second arguments that change nothing. Adding 0 is not among them, since it turns -0.0 into 0.0.
_NEUTRAL = {"subtract": 0, "multiply": 1, "divide": 1}


@dataclass(frozen=True, eq=False)
class Check:
    """Rows that meet `condition` are counted under the report `kind`, or else refused.

    `columns` has one name, or one for each column of a matrix. The message holds {column} and
    {value} in the place of the column's name and of the first such row's `shown` values.
    """

    condition: Expr
    columns: tuple[str, ...]
    kind: str | None = None
    message: str = ""
    hint: str | None = None
    shown: tuple[Expr, ...] = ()


def cells_of(values: ParameterValues, cells: slice | Array) -> ParameterValues:
    """A parameter for some of its cells."""
    if isinstance(values, KeyTable):
        return values
    if isinstance(values, Lists) and not isinstance(cells, slice):
        return values.take(cells)
    return values[cells]  # type: ignore[index]


class Binder:
    """Binds formulas for one column, or one matrix. `cell` is each row's place in the parameters.

    `checks` collects those of the formulas.
    """

    def __init__(self, cell: Expr, columns: tuple[str, ...], fold: Expr | None = None) -> None:
        self.cell, self.columns, self.fold = cell, columns, fold
        self.checks: list[Check] = []
        # The nodes that depend on nothing but one position, with their value at each.
        self._tabled: dict[Expr, tuple[Expr, Array]] = {}

    def ungrouped(self) -> Binder:
        """For parameters that have one cell, which all rows share."""
        binder = Binder(constant(0), self.columns, self.fold)
        binder.checks = self.checks
        return binder

    def bind(
        self,
        formula: Expr,
        parameters: Mapping[str, ParameterValues],
        x: Expr,
        row_norm: Callable[[str, Expr], Expr] = lambda kind, x: Expr("norm", x, data=kind),
    ) -> Expr:
        """The formula, applied to `x`."""
        bound: dict[Expr, Expr] = {}
        for node in walk([formula]):
            args = [bound[arg] for arg in node.args]
            if node.op == "constant":
                bound[node] = node
            elif node.op == "input":
                bound[node] = x
            elif node.op in ARITHMETIC:
                bound[node] = self.call(node.op, *args)
            elif node.op == "number":
                bound[node] = self.number(args[0])
            elif node.op == "row_norm":
                bound[node] = row_norm(node.data, args[0])
            elif node.op == "row_fold":
                bound[node] = constant(0) if self.fold is None else self.fold
            elif node.op == "check":
                kind, message, hint = node.data
                shown = () if kind else (args[2],)
                self.checks.append(Check(args[1], self.columns, kind, message or "", hint, shown))
                bound[node] = args[0]
            else:
                bound[node] = getattr(self, f"_{node.op}")(parameters[node.data], *args)
        return bound[formula]

    def call(self, op: str, *args: Expr) -> Expr:
        """An arithmetic node, computed now as far as its arguments allow."""
        if op == "where" and _is_scalar(args[0]):
            return args[1] if args[0].data else args[2]
        if op in _NEUTRAL and _is_scalar(args[1]) and args[1].data == _NEUTRAL[op]:
            return args[0]
        with np.errstate(all="ignore"):
            if all(arg.op == "constant" for arg in args):
                return constant(np.asarray(FUNCTIONS[op](*(np.asarray(arg.data) for arg in args)))[()])
            node = Expr(op, *args)
            tables = [self._tabled.get(arg) for arg in args if not _is_scalar(arg)]
            if len({(id(each[0]), len(each[1])) if each else None for each in tables}) > 1 or not tables[0]:
                return node
            values = FUNCTIONS[op](*(arg.data if _is_scalar(arg) else self._tabled[arg][1] for arg in args))
        if node.kind == "flag":  # a table holds numbers only
            self._tabled[node] = tables[0][0], values
            return node
        return self.gather(values, tables[0][0])

    def gather(self, values: Array, position: Expr) -> Expr:
        if position.op == "constant":
            return constant(values[np.asarray(position.data, np.intp)])
        node = Expr("gather", position, data=values)
        self._tabled[node] = position, values
        return node

    def number(self, x: Expr) -> Expr:
        if x.kind != "key":
            return x
        if x.op == "coalesce":
            first, second = map(self.number, x.args)
            return self.call("where", Expr("is_missing", first), second, first)
        if x.op == "gather_key":  # with NaN in front, for negative positions
            values = np.append(np.nan, np.array(x.data.to_list(), np.float64))
            shifted = self.call("add", x.args[0], constant(1))
            return self.gather(values, self.call("maximum", shifted, constant(0)))
        return Expr("number", x)

    def _parameter(self, values: Array) -> Expr:
        return self.gather(values, self.cell)

    def _size(self, lists: Lists) -> Expr:
        return self.gather(lists.sizes, self.cell)

    def _item(self, lists: Lists, position: Expr) -> Expr:
        if len(lists) > 1:
            position = self.call("add", position, self.gather(lists.offsets[:-1], self.cell))
        return self.gather(lists.values, position)

    def _count_upto(self, lists: Lists, x: Expr) -> Expr:
        return Expr("search", self.cell, x, data=lists)

    def _find(self, values: KeyTable | Lists, x: Expr) -> Expr:
        if isinstance(values, KeyTable):
            return Expr("lookup", x, data=values)
        places, span = ragged.positions(values.offsets), int(values.values.max()) + 2
        if np.array_equal(values.values, places):  # so x is its own position, if the list reaches it
            return self.call("where", self.call("less", x, self._size(values)), x, constant(-1))
        # One number stands for the pair of cell and x, where x is at least -1.
        pairs = ragged.owners(values.offsets) * span + values.values.astype(np.int64)
        within = self.call("where", self.call("less", x, constant(span - 1)), x, constant(-1))
        pair = self.call("add", within, self.call("multiply", self.cell, constant(span)))
        found = Expr("lookup", pair, data=KeyTable([pl.Series(pairs)]))
        return self.gather(np.append(-1, places), self.call("add", found, constant(1)))

    def _category(self, categories: KeyTable, position: Expr) -> Expr:
        return Expr("gather_key", position, data=categories.frame.to_series())

    def _fill(self, values: pl.Series, x: Expr) -> Expr:
        filled = Expr("coalesce", x, Expr("gather_key", self.cell, data=values), data="".join(self.columns))
        return filled if x.kind == "key" else self.number(filled)


def _is_scalar(node: Any) -> bool:
    return bool(node.op == "constant" and np.ndim(node.data) == 0)
