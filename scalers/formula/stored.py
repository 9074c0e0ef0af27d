"""A step's formula as it is stored: in terms of its input and of its parameters' names."""

from typing import Any

from scalers.errors import LimitError
from scalers.formula.functions import maximum, where
from scalers.formula.tree import ARITHMETIC, STORED, Expr, Operand, as_flag, as_number, constant, walk

MOST_NODES = 2_000
DEEPEST = 100

INPUT = Expr("input")
# The row's fold, or the number of folds for a row that was in none.
ROW_FOLD = Expr("row_fold")
MISSING = constant(float("nan"))
LOST = -2

# For each node: its kind, the places of its arguments among the earlier nodes, and its data.
type Nodes = list[tuple[str, list[int], Any]]

_ARGUMENTS = {**ARITHMETIC, **STORED, "constant": 0}


class Parameter(Expr):
    """A fitted parameter of the row's column and group: a number, a sorted list or categories."""

    __slots__ = ()

    def __getitem__(self, position: Operand) -> Expr:
        """A list's number at a position, which must be in range."""
        return Expr("item", as_number(position), data=self.data)

    __iter__ = None  # else Python would iterate with `__getitem__`, for ever

    @property
    def size(self) -> Expr:
        """A list's length."""
        return Expr("size", data=self.data)

    def get(self, position: Expr, default: Operand) -> Expr:
        """A list's number at a position, or `default` at -1."""
        found: Expr = where(position < 0, default, self[maximum(position, 0)])
        return found

    def count_upto(self, x: Expr) -> Expr:
        """How many numbers of a sorted list are at most x."""
        return Expr("count_upto", as_number(x), data=self.data)

    def find(self, x: Expr) -> Expr:
        """The position of x among categories, or in a list of distinct positions; -1 if it is not there."""
        return Expr("find", x, data=self.data)

    def category(self, position: Expr) -> Expr:
        """The category at a position. It is missing at -1, and at `LOST` where one was not kept."""
        return Expr("category", position, data=self.data)

    def fill(self, x: Expr) -> Expr:
        """x in its own type, with this parameter where it is missing."""
        return Expr("fill", x, data=self.data)


class Parameters:
    """The `p` of a formula: each attribute is the parameter of that name."""

    def __getattr__(self, name: str) -> Parameter:
        if name.startswith("__"):
            raise AttributeError(name)
        return Parameter("parameter", data=name)

    __getitem__ = __getattr__


def row_norm(x: Expr, norm: str) -> Expr:
    """The norm of x over all the step's columns, or over a vector."""
    return Expr("row_norm", x, data=norm)


def reported(value: Expr, condition: Expr, kind: str) -> Expr:
    """`value`, with the rows that meet the condition counted under a kind of report."""
    return Expr("check", value, as_flag(condition), value, data=(kind, None, None))


def refused(value: Expr, condition: Expr, shown: Expr, message: str, hint: str | None = None) -> Expr:
    """`value`, unless a row meets the condition. The message may hold {column} and {value}."""
    return Expr("check", value, as_flag(condition), shown, data=(None, message, hint))


def to_nodes(formula: Expr) -> Nodes:
    """The formula as plain data. Constants are text, since JSON has no NaN or infinity."""
    try:
        ordered = walk([formula])
    except RecursionError:
        raise _too_large() from None
    places = {node: place for place, node in enumerate(ordered)}
    nodes = [
        (node.op, [places[arg] for arg in node.args], repr(node.data) if node.op == "constant" else node.data)
        for node in ordered
    ]
    _refuse_too_large(nodes)
    return nodes


def from_nodes(nodes: Nodes) -> Expr:
    """The reverse of `to_nodes`. Raises ValueError or LookupError for nodes that are no formula."""
    _refuse_too_large(nodes)
    made: list[Expr] = []
    for op, places, data in nodes:
        if _ARGUMENTS[op] != len(places):
            raise ValueError(f"{op} has the wrong number of arguments")
        if op == "constant":
            data = data == "True" if data in ("True", "False") else float(data)
        made.append(Expr(op, *(made[place] for place in places), data=data))
    return made[-1]


def _refuse_too_large(nodes: Nodes) -> None:
    depths: list[int] = []
    for _, places, _ in nodes[:MOST_NODES]:
        depths.append(1 + max((depths[place] for place in places), default=0))
    if len(nodes) > MOST_NODES or max(depths) > DEEPEST:
        raise _too_large()


def _too_large() -> LimitError:
    return LimitError(
        f"a formula may have at most {MOST_NODES:,} operations, nested at most {DEEPEST} deep",
        "simplify the formula, or fit a list parameter in place of many conditions",
    )
