"""Keeping a value on a bin's edge or on a quantile, in an engine whose logarithms round differently.

Edges and quantiles are often training values. If another engine's logarithm of such a value is lower
in its last digit, a plain comparison puts the row in the bin below.
"""

from collections.abc import Sequence

import numpy as np

from scalers.errors import ConfigError
from scalers.formula.plan import Plan
from scalers.formula.tree import Expr, walk
from scalers.ragged import Lists

# Nodes whose last digits depend on the engine, and those whose values do not depend on such digits.
_ROUNDED = {"log", "log1p", "exp", "expm1", "tanh", "power", "probit", "normal_cdf"}
_DISCRETE = {"gather", "floor", "sign", "search", "lookup"}
_TOLERANCE = 1e-12


def tolerant_comparisons(plan: Plan) -> dict[Expr, Expr]:
    """For each node that compares a rounded number with edges or quantiles, the node to export instead.

    A plan that looks up a rounded number among categories is refused.
    """
    nodes = walk(root for output in plan.outputs for root in output.roots)
    rounded = _rounded(nodes)
    tolerances: dict[Expr, Expr] = {}
    replacements = {}
    for node in nodes:
        if node.op == "search" and node.args[1] in rounded:
            position, x = node.args
            tolerance = tolerances.setdefault(x, (abs(x) + _typical_size(node.data)) * _TOLERANCE)
            replacements[node] = Expr("search", position, x + tolerance, data=node.data)
        elif node.op == "lookup" and rounded.intersection(node.args):
            name = next(each.data for each in walk(rounded.intersection(node.args)) if each.op == "column")
            raise ConfigError(
                f"column {name!r}: its categories are logarithms or powers, "
                "whose last digits differ between engines",
                "encode the column itself, or put bins before the encoder",
            )
    for node in nodes:
        if node.op == "less_equal" and node.args[0] in tolerances:
            x, bound = node.args
            replacements[node] = x - tolerances[x] <= bound
    return replacements


def _rounded(nodes: Sequence[Expr]) -> set[Expr]:
    """`nodes` has each node after its arguments."""
    rounded: set[Expr] = set()
    for node in nodes:
        is_continuous = node.kind != "flag" and node.op not in _DISCRETE
        if node.op in _ROUNDED or (is_continuous and rounded.intersection(node.args)):
            rounded.add(node)
    return rounded


def _typical_size(knots: Lists) -> float:
    sizes = np.abs(knots.values[knots.values != 0])
    return float(np.median(sizes)) if len(sizes) else 1.0
