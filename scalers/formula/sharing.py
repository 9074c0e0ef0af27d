"""Work that several sets of outputs have in common, such as looking up each row's group.

Outputs that are computed apart would each repeat it, so it is cut out of their trees, computed once,
and given to them as columns.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from scalers.formula.bind import Check
from scalers.formula.evaluate import Column
from scalers.formula.plan import Output
from scalers.formula.program import Program
from scalers.formula.tree import Expr, walk


class SharedWork:
    """`remainders` are the sets of outputs, reading what `compute` gives in place of the shared nodes."""

    def __init__(self, sets: Sequence[Sequence[Output]]) -> None:
        # With one input for each set, and none twice, there is no need to search.
        inputs = Counter(
            name for outputs in sets for name in {name for each in outputs for name in each.inputs}
        )
        may_share = max(inputs.values(), default=0) > 1
        self._shared = _shared_nodes(sets) if may_share else set()
        self._names: dict[Expr, str] = {}
        self._copies: dict[Expr, Expr] = {}
        self._checks: dict[Check, Check] = {}
        self.remainders = [list(map(self._remainder, outputs)) for outputs in sets] if self._shared else sets
        roots = list(self._names)
        self._program = Program(roots)
        self.inputs = list(dict.fromkeys(node.data for node in walk(roots) if node.op == "column"))

    @np.errstate(all="ignore")
    def compute(self, columns: Mapping[str, Column]) -> dict[str, Column]:
        """The shared values by name, given the columns that `inputs` names."""
        return dict(zip(self._names.values(), self._program.run(columns), strict=True))

    def _remainder(self, output: Output) -> Output:
        for check in output.checks:
            if check not in self._checks:
                shown = tuple(map(self._copy, check.shown))
                self._checks[check] = replace(check, condition=self._copy(check.condition), shown=shown)
        return replace(
            output,
            value=self._copy(output.value),
            blank=None if output.blank is None else self._copy(output.blank),
            checks=tuple(self._checks[check] for check in output.checks),
        )

    def _copy(self, node: Expr) -> Expr:
        if node not in self._copies:
            if node in self._shared:
                self._names[node] = f"\0shared {id(node)}"
                copy = Expr("column", data=self._names[node])
                copy.kind = node.kind
            else:
                copy = Expr(node.op, *map(self._copy, node.args), data=node.data) if node.args else node
            self._copies[node] = copy
        return self._copies[node]


def _shared_nodes(sets: Sequence[Sequence[Output]]) -> set[Expr]:
    """The nodes that are computed from a column, and that more than one set needs."""
    users: Counter[Expr] = Counter()
    for outputs in sets:
        from_a_column: set[Expr] = set()
        for node in walk(root for output in outputs for root in output.roots):
            if node.op == "column" or not from_a_column.isdisjoint(node.args):
                from_a_column.add(node)
        users.update(node for node in from_a_column if node.args)
    return {node for node, count in users.items() if count > 1}
