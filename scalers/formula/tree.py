"""The expression tree.

A node's value is a *number* (float64, or missing), a *flag* (true or false, never missing) or a
*key* (a column's value in its own type). A position is a number that is whole and never missing.

A step's formula has the `ARITHMETIC` nodes, constants, and the nodes of `STORED`, which name its
input and its parameters. Compiling replaces the last by these, which are all that a back end sees:

| Node       | Arguments     | Data        | Value                                                     |
|------------|---------------|-------------|-----------------------------------------------------------|
| constant   |               | a number    | the number; NaN is missing                                |
| column     |               | a name      | the column, as a key                                      |
| number     | key           |             | the key as a number; a boolean is 0 or 1                  |
| lookup     | keys, numbers | a KeyTable  | the position of the arguments in the table, or -1         |
| rank       | key           | a KeyTable  | how many sorted periods lie before the key; 0 if missing  |
| fold       | key           | Folds       | the key's fold, or -1 if it is missing                    |
| gather     | position      | an array    | the array's number at that position, which is in range    |
| gather_key | position      | a Series    | the key at that position; missing if that is negative     |
| coalesce   | key, key      | its name    | the first, or the second where the first is missing       |
| search     | position, x   | Lists       | how many numbers of that sorted list are at most x        |
| norm       | numbers       | l1, l2, max | the norm of those that are not missing, or 1 if that is 0 |
| element    | column        | (at, width) | one number of a vector column                             |
| pack       | numbers       |             | a vector of the numbers                                   |

For NumPy a vector stays whole: `matrix` gives its rows, `per_row` lets a number of the row apply to
all its elements, and a constant may have a number for each element.
"""

from collections.abc import Iterable
from typing import Any, Literal, NoReturn

import numpy as np

from scalers.errors import ConfigError

type Kind = Literal["number", "flag", "key"]
type Operand = Expr | float

# Each node with the number of its arguments.
ARITHMETIC = {
    **dict.fromkeys(["negative", "absolute", "sign", "floor", "sqrt", "tanh"], 1),
    **dict.fromkeys(["exp", "expm1", "log", "log1p", "probit", "normal_cdf", "is_missing", "not"], 1),
    **dict.fromkeys(["add", "subtract", "multiply", "divide", "power", "minimum", "maximum"], 2),
    **dict.fromkeys(["less", "less_equal", "equal", "and", "or"], 2),
    "where": 3,
}
STORED = {
    **dict.fromkeys(["input", "parameter", "size", "row_fold"], 0),
    **dict.fromkeys(["number", "item", "count_upto", "find", "category", "fill", "row_norm"], 1),
    "check": 3,
}

_FLAGS = {"less", "less_equal", "equal", "and", "or", "not", "is_missing"}
_KEYS = {"input", "column", "category", "fill", "gather_key", "coalesce"}
_COMPARING_UFUNCS = {"greater": "__lt__", "greater_equal": "__le__", "not_equal": "__ne__"}


class Expr:
    """A node. Python's arithmetic and comparisons make new ones, as do `&`, `|` and `~`."""

    __slots__ = ("args", "data", "kind", "op")

    def __init__(self, op: str, *args: Expr, data: Any = None) -> None:
        self.op, self.args, self.data = op, args, data
        self.kind: Kind = "flag" if op in _FLAGS else "key" if op in _KEYS else "number"
        if op == "check":
            self.kind = args[0].kind
        elif op == "constant" and np.asarray(data).dtype == bool:
            self.kind = "flag"

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<Expr {self.op}>"

    def __bool__(self) -> NoReturn:
        raise ConfigError(
            "a formula cannot use `if`, `and`, `or`, `min` or `max` on a column's values",
            "use scalers.formula.where, minimum and maximum, and the operators & and |",
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Operand, **options: Any) -> Expr:
        """So that `np.log1p(x)` and `np.float64(2) * x` work as they read."""
        name = ufunc.__name__
        if name in _COMPARING_UFUNCS:
            flipped: Expr = getattr(as_number(operands[1]), _COMPARING_UFUNCS[name])(operands[0])
            return flipped
        if name not in ARITHMETIC or method != "__call__" or options:
            raise ConfigError(f"a formula cannot use numpy.{name}", "see scalers.formula for its functions")
        return call(name, *operands)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise ConfigError("a formula's values are not arrays", "use the functions of scalers.formula")

    def __float__(self) -> NoReturn:
        raise ConfigError("a formula cannot use `float` or `math`", "use the functions of scalers.formula")

    def __add__(self, other: Operand) -> Expr:
        return call("add", self, other)

    def __radd__(self, other: Operand) -> Expr:
        return call("add", other, self)

    def __sub__(self, other: Operand) -> Expr:
        return call("subtract", self, other)

    def __rsub__(self, other: Operand) -> Expr:
        return call("subtract", other, self)

    def __mul__(self, other: Operand) -> Expr:
        return call("multiply", self, other)

    def __rmul__(self, other: Operand) -> Expr:
        return call("multiply", other, self)

    def __truediv__(self, other: Operand) -> Expr:
        return call("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Expr:
        return call("divide", other, self)

    def __pow__(self, other: Operand) -> Expr:
        return call("power", self, other)

    def __rpow__(self, other: Operand) -> Expr:
        return call("power", other, self)

    def __neg__(self) -> Expr:
        return call("negative", self)

    def __abs__(self) -> Expr:
        return call("absolute", self)

    def __lt__(self, other: Operand) -> Expr:
        return call("less", self, other)

    def __le__(self, other: Operand) -> Expr:
        return call("less_equal", self, other)

    def __gt__(self, other: Operand) -> Expr:
        return call("less", other, self)

    def __ge__(self, other: Operand) -> Expr:
        return call("less_equal", other, self)

    def __eq__(self, other: Operand) -> Expr:  # type: ignore[override]
        return call("equal", self, other)

    def __ne__(self, other: Operand) -> Expr:  # type: ignore[override]
        return ~call("equal", self, other)

    def __and__(self, other: Expr) -> Expr:
        return Expr("and", as_flag(self), as_flag(other))

    def __or__(self, other: Expr) -> Expr:
        return Expr("or", as_flag(self), as_flag(other))

    def __invert__(self) -> Expr:
        return Expr("not", as_flag(self))


def constant(value: Any) -> Expr:
    return Expr("constant", data=value)


def call(op: str, *operands: Operand) -> Expr:
    """A node whose arguments are numbers."""
    return Expr(op, *map(as_number, operands))


def as_number(value: Operand) -> Expr:
    if not isinstance(value, Expr):
        if not isinstance(value, int | float | np.number):
            raise ConfigError(
                f"a formula cannot use a {type(value).__name__}",
                "use numbers, and take fitted values from the parameters `p`",
            )
        return constant(float(value))
    if value.kind == "flag":
        return Expr("where", value, constant(1.0), constant(0.0))
    return Expr("number", value) if value.kind == "key" else value


def as_flag(value: Operand) -> Expr:
    if isinstance(value, bool | np.bool_):
        return constant(bool(value))
    if not isinstance(value, Expr) or value.kind != "flag":
        raise ConfigError("a formula's condition must be a comparison, such as x > 0")
    return value


def walk(roots: Iterable[Expr]) -> list[Expr]:
    """Each node under these once, after its arguments."""
    ordered: dict[Expr, None] = {}

    def visit(node: Expr) -> None:
        if node not in ordered:
            for arg in node.args:
                visit(arg)
            ordered[node] = None

    for root in roots:
        visit(root)
    return list(ordered)
