"""Trees as a list of NumPy calls, in which a node that they share is computed once."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from scalers.formula.numpy_backend import FUNCTIONS
from scalers.formula.tree import Expr, walk

# The nodes that NumPy can compute straight into an array that is given.
_UFUNCS = {op: getattr(np, op) for op in ("add", "subtract", "multiply", "divide", "minimum", "maximum")}


class _Call(NamedTuple):
    """Values go by their node's place in the program.

    Attributes:
        spent: The values that no later call needs.
        roots: The numbers of the roots that it computes.
        ufunc: Its function, if that can store the one root that it is without a copy.
    """

    place: int
    function: Callable[..., Any]
    args: list[int]
    spent: list[int]
    roots: list[int]
    ufunc: np.ufunc | None


class Program:
    """Run it with NumPy's warnings switched off. `width` is that of its widest matrix."""

    def __init__(
        self, roots: Sequence[Expr], functions: Mapping[str, Callable[..., Any]] = FUNCTIONS
    ) -> None:
        nodes = walk(roots)
        places = {node: place for place, node in enumerate(nodes)}
        last_use = {places[arg]: place for place, node in enumerate(nodes) for arg in node.args}
        self._roots = [places[root] for root in roots]
        self._start: list[Any] = [None] * len(nodes)
        self._columns, self._calls, self.width = [], [], 1
        numbers: dict[int, list[int]] = {}
        for number, place in enumerate(self._roots):
            numbers.setdefault(place, []).append(number)
        self._uncomputed = [(at, place) for at, place in enumerate(self._roots) if not nodes[place].args]
        for place, node in enumerate(nodes):
            if node.op == "constant":
                self._start[place] = np.asarray(node.data)[()]
            elif node.op == "column":
                self._columns.append((place, node.data))
            else:
                function = functions[node.op] if node.data is None else partial(functions[node.op], node.data)
                args, own = [places[arg] for arg in node.args], numbers.get(place, [])
                spent = [each for each in (*args, place) if last_use.get(each, place) == place]
                ufunc = _UFUNCS.get(node.op) if len(own) == 1 and place in spent else None
                self._calls.append(_Call(place, function, args, spent, own, ufunc))
                if node.op == "matrix":
                    self.width = max(self.width, node.data[1])

    def run(self, columns: Mapping[str, Any]) -> list[Any]:
        """The value of each root."""
        values = self._with_columns(columns)
        for place, function, args, _, _, _ in self._calls:
            if len(args) == 2:
                values[place] = function(values[args[0]], values[args[1]])
            else:
                values[place] = function(*[values[arg] for arg in args])
        return [values[place] for place in self._roots]

    def store(self, columns: Mapping[str, Any], targets: Sequence[Any]) -> None:
        """Write each root into its array, or give it to its function, holding no value longer than needed."""
        values = self._with_columns(columns)
        for number, place in self._uncomputed:
            _put(targets[number], values[place])
        for place, function, args, spent, roots, ufunc in self._calls:
            if ufunc:
                ufunc(values[args[0]], values[args[1]], out=targets[roots[0]], casting="unsafe")
            else:
                values[place] = function(*map(values.__getitem__, args))
                for number in roots:
                    _put(targets[number], values[place])
            for each in spent:
                values[each] = None

    def _with_columns(self, columns: Mapping[str, Any]) -> list[Any]:
        values = self._start.copy()
        for place, name in self._columns:
            values[place] = columns[name]
        return values


def _put(target: Any, value: Any) -> None:
    if isinstance(target, np.ndarray):
        target[...] = value
    else:
        target(value)
