"""Keeping a value on a bin's edge or on a quantile, in an engine whose logarithms round differently.

Edges and quantiles are often training values. If another engine's logarithm of such a value is lower
in its last digit, a plain comparison puts the row in the bin below.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from scalers import ragged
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

    A plan is refused if a last digit would still decide a result.
    """
    nodes = walk(root for output in plan.outputs for root in output.roots)
    rounded = _rounded(nodes)
    tolerances: dict[Expr, Expr] = {}
    replacements = {}
    for node in nodes:
        if node.op == "search" and node.args[1] in rounded:
            position, x = node.args
            size = _typical_size(node.data)
            if _has_near_ties(node.data, size):
                raise _refusal(
                    [x],
                    "some of its quantiles or edges differ only in the last digits of a logarithm or power",
                    "ranks need no log1p or power before them; or round the column, and fit again",
                )
            tolerance = tolerances.setdefault(x, (abs(x) + size) * _TOLERANCE)
            replacements[node] = Expr("search", position, x + tolerance, data=node.data)
        elif node.op == "lookup" and rounded.intersection(node.args):
            raise _refusal(
                rounded.intersection(node.args),
                "its categories are logarithms or powers, whose last digits differ between engines",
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


def _has_near_ties(knots: Lists, size: float) -> bool:
    gaps, is_one_list = np.diff(knots.values), np.diff(ragged.owners(knots.offsets)) == 0
    tolerances = (np.abs(knots.values[1:]) + size) * _TOLERANCE
    return bool((is_one_list & (gaps > 0) & (gaps <= 2 * tolerances)).any())


def _refusal(numbers: Iterable[Expr], cause: str, hint: str) -> ConfigError:
    name = next(node.data for node in walk(numbers) if node.op == "column")
    return ConfigError(f"column {name!r}: {cause}", hint)
