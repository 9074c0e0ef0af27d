"""The ONNX back end: a table from node to call.

Numbers are doubles with NaN for missing, and flags are booleans. A key is a tensor of its column's
`Form`, with floats widened to doubles. Vectors stay whole, since ONNX broadcasts as NumPy does.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from onnx import TensorProto

from scalers.export import special
from scalers.export.onnx import columns
from scalers.export.onnx.columns import Form
from scalers.export.onnx.graph import Graph, Tensor
from scalers.formula.tree import Expr, walk
from scalers.key_table import KeyTable
from scalers.ragged import Array, Lists

_OPERATORS = {
    **{name: name.capitalize() for name in ("sign", "floor", "sqrt", "tanh", "exp", "log")},
    **{name: name.capitalize() for name in ("less", "equal", "and", "or", "not", "where")},
    "negative": "Neg",
    "absolute": "Abs",
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "minimum": "Min",
    "maximum": "Max",
    "less_equal": "LessOrEqual",
}


class KeyColumn(NamedTuple):
    """The form of a key, and the name of the column that an error about it should give."""

    name: str
    form: Form


class Backend:
    """Adds trees to a graph. `keys` describes each of their nodes that is a key.

    `substitutes` has nodes to add in place of others.
    """

    def __init__(
        self, graph: Graph, keys: Mapping[Expr, KeyColumn], substitutes: Mapping[Expr, Expr]
    ) -> None:
        self.graph, self._keys, self._substitutes = graph, keys, substitutes
        self._tensors: dict[Expr, Tensor] = {}

    def tensor(self, node: Expr) -> Tensor:
        node = self._substitutes.get(node, node)
        if node not in self._tensors:
            args = [self.tensor(arg) for arg in node.args]
            if node.op in _OPERATORS:
                self._tensors[node] = self.graph.call(_OPERATORS[node.op], *args)
            elif node.op in special.FORMULAS:
                self._tensors[node] = self.tensor(special.FORMULAS[node.op](*node.args))
            else:
                self._tensors[node] = _CALLS[node.op](self, node, *args)
        return self._tensors[node]

    def form(self, node: Expr) -> Form:
        return self._keys[node].form if node.kind == "key" else columns.DOUBLE

    def missing(self, form: Form) -> Tensor:
        return self.graph.constant(form.missing, object if form.element == TensorProto.STRING else None)

    def _constant(self, node: Expr) -> Tensor:
        return self.graph.constant(node.data) if node.kind == "flag" else self.graph.number(node.data)

    def _column(self, node: Expr) -> Tensor:
        name: str = node.data
        return self._as_double(name) if self.form(node) == columns.FLOAT else name

    def _number(self, node: Expr, key: Tensor) -> Tensor:
        if self.form(node.args[0]).element != TensorProto.INT64:
            return key
        is_missing = self._is_missing(node, key)
        return self.graph.call("Where", is_missing, self.graph.number(np.nan), self._as_double(key))

    def _per_row(self, node: Expr, x: Tensor) -> Tensor:
        return self.graph.as_column(x)

    def _is_missing(self, node: Expr, x: Tensor) -> Tensor:
        """Of the node's first argument."""
        form = self.form(node.args[0])
        if form.element in (TensorProto.STRING, TensorProto.INT64):
            return self.graph.call("Equal", x, self.missing(form))
        return self.graph.call("IsNaN", x)

    def _coalesce(self, node: Expr, first: Tensor, second: Tensor) -> Tensor:
        return self.graph.call("Where", self._is_missing(node, first), second, first)

    def _gather(self, node: Expr, position: Tensor) -> Tensor:
        values = self.graph.constant(node.data, np.float64)
        return self.graph.call("Gather", values, self._index(position, 0, len(node.data) - 1))

    def _gather_key(self, node: Expr, position: Tensor) -> Tensor:
        values = self._encoded(node.data.clone().extend_constant(None, 1), node)  # so -1 is missing
        index = self._index(position, -1, len(values) - 1)
        return self.graph.call("Gather", self.graph.constant(values), index)

    def _lookup(self, node: Expr, *values: Tensor) -> Tensor:
        """Each column's key is numbered, and then its pair with the number of the columns before it."""
        graph = self.graph
        found, numbers = graph.integer(0), np.zeros(len(node.data), np.int64)
        for at, (arg, x, table) in enumerate(zip(node.args, values, node.data.frame, strict=True)):
            distinct = table.unique(maintain_order=True)
            position = self._position(x, self._encoded(distinct, arg), arg)
            if len(values) == 1:
                return self._as_double(position)
            span = len(distinct) + 1  # leaves room for -1, so that no unknown pair equals a known one
            pairs = numbers * span + _positions(table, distinct)
            known = pl.Series(pairs).unique(maintain_order=True)
            pair = graph.call("Add", graph.call("Mul", found, graph.integer(span)), position)
            found = graph.position_among(pair, known.to_numpy()) if at else position
            numbers = _positions(pl.Series(pairs), known)
        return self._as_double(found)

    def _position(self, x: Tensor, known: Array, key: Expr) -> Tensor:
        if pl.Series(known.tolist()).n_unique() < len(known):
            name = self._keys[key].name
            raise columns.refusal(f"two keys of column {name!r} are the same as {self.form(key).meaning}")
        if not len(known):  # which LabelEncoder refuses
            return self.graph.integer(-1)
        return self.graph.position_among(x, known)

    def _rank(self, node: Expr, key: Tensor) -> Tensor:
        # A missing key is NaN or the least integer, so no period is less than it.
        periods = self._encoded(node.data.frame.to_series(), node.args[0])
        return self._bisect(Lists.of(periods), self.graph.integer(0), "Less", key)

    def _search(self, node: Expr, position: Tensor, x: Tensor) -> Tensor:
        lists = Lists(node.data.offsets, node.data.values.astype(np.float64))
        return self._bisect(lists, self._index(position, 0, len(lists) - 1), "LessOrEqual", x)

    def _bisect(self, lists: Lists, index: Tensor, comparison: str, x: Tensor) -> Tensor:
        """How many of a sorted list's values meet the comparison with x, in steps that halve."""
        graph = self.graph
        values = graph.constant(np.insert(lists.values, 0, 0))  # so that a count is its last value's index
        start = graph.call("Gather", graph.integer(lists.offsets[:-1]), index)
        end = graph.call("Gather", graph.integer(lists.offsets[1:]), index)
        found = start
        for exponent in reversed(range(int(lists.sizes.max()).bit_length())):
            probe = graph.call("Min", graph.call("Add", found, graph.integer(2**exponent)), end)
            is_met = graph.call(comparison, graph.call("Gather", values, probe), x)
            found = graph.call("Where", is_met, probe, found)
        return self._as_double(graph.call("Sub", found, start))

    def _norm(self, node: Expr, *parts: Tensor) -> Tensor:
        graph, zero, one = self.graph, self.graph.number(0), self.graph.number(1)
        is_vector = any(each.op == "matrix" for each in walk(node.args))
        matrix = parts[0] if is_vector else graph.call("Concat", *map(graph.as_column, parts), axis=-1)
        sizes = graph.call("Where", graph.call("IsNaN", matrix), zero, graph.call("Abs", matrix))
        last_axis = graph.integer([1])  # given -1 and no rows, onnxruntime 1.22 reduces nothing
        norm = largest = graph.call("ReduceMax", sizes, last_axis)
        if node.data != "max":
            # In units of the largest, no square overflows or underflows.
            unit = graph.call("Where", graph.call("IsInf", largest), one, largest)
            shares = graph.call("Div", sizes, unit)
            terms = graph.call("Mul", shares, shares) if node.data == "l2" else shares
            total = graph.call("ReduceSum", terms, last_axis)
            norm = graph.call("Mul", unit, graph.call("Sqrt", total) if node.data == "l2" else total)
        norm = graph.call("Where", graph.call("Less", zero, largest), norm, one)
        return norm if is_vector else graph.call("Squeeze", norm, last_axis)

    def _encoded(self, table: pl.Series, key: Expr) -> Array:
        return columns.encode(table, self.form(key), self._keys[key].name if key.kind == "key" else "")

    def _index(self, position: Tensor, least: int, most: int) -> Tensor:
        """A position that is in range even in the rows whose result is not used."""
        graph = self.graph
        return graph.call(
            "Clip", graph.cast(position, TensorProto.INT64), graph.integer(least), graph.integer(most)
        )

    def _as_double(self, x: Tensor) -> Tensor:
        return self.graph.cast(x, TensorProto.DOUBLE)


_CALLS: dict[str, Callable[..., Tensor]] = {
    "constant": Backend._constant,
    "column": Backend._column,
    "number": Backend._number,
    "matrix": Backend._number,
    "per_row": Backend._per_row,
    "is_missing": Backend._is_missing,
    "coalesce": Backend._coalesce,
    "gather": Backend._gather,
    "gather_key": Backend._gather_key,
    "lookup": Backend._lookup,
    "rank": Backend._rank,
    "search": Backend._search,
    "norm": Backend._norm,
}


def _positions(values: pl.Series, distinct: pl.Series) -> Array:
    return KeyTable([distinct]).find([values])


def fitted_keys(node: Expr) -> Sequence[tuple[Expr, pl.Series]]:
    """The fitted keys that a node holds, each with the node whose values they meet."""
    if node.op in ("lookup", "rank"):
        return list(zip(node.args, node.data.frame, strict=True))
    return [(node, node.data)] if node.op == "gather_key" else []
