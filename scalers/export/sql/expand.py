"""The nodes that few engines have, written with those that all have."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scalers import ragged
from scalers.export import special
from scalers.formula import clip, exp, expm1, floor, is_missing, log, sqrt, where
from scalers.formula.stored import MISSING
from scalers.formula.tree import Expr, constant
from scalers.ragged import Lists

_WIDEST_SEARCH = 11
_MOST_ARGUMENTS = 50


def _tanh(x: Expr) -> Any:
    grown = expm1(clip(x, -20, 20) * 2)
    return grown / (grown + 2)


def _power(base: Expr, exponent: Expr) -> Any:
    """Engines fail where the result is not a real number, or is out of range."""
    if exponent.op == "constant" and exponent.data == 2:
        return base * base
    nonzero = where(base == 0, 1, abs(base))
    digits = exponent * log(nonzero)
    size = Expr("power_if", abs(digits) < 708, nonzero, exponent, exp(digits))
    size = where(base == 0, where(exponent > 0, 0, where(exponent < 0, np.inf, MISSING)), size)
    size = where((exponent == 0) | (abs(base) == 1), 1, size)
    is_whole, is_even = floor(exponent) == exponent, floor(exponent * 0.5) * 2 == exponent
    return where(base < 0, where(is_even, size, where(is_whole, -size, MISSING)), size)


def _bound(x: Expr, bound: Expr, is_beyond: Expr) -> Any:
    return where(is_missing(bound), MISSING, where(is_beyond, bound, x))


def _total(terms: Sequence[Expr]) -> Expr:
    """A balanced sum, since parsers limit how deep brackets go."""
    middle = len(terms) // 2
    return _total(terms[:middle]) + _total(terms[middle:]) if middle else terms[0]


def _greatest(sizes: Sequence[Expr]) -> Expr:
    if len(sizes) > _MOST_ARGUMENTS:
        starts = range(0, len(sizes), _MOST_ARGUMENTS)
        return _greatest([_greatest(sizes[start : start + _MOST_ARGUMENTS]) for start in starts])
    return Expr("greatest", *sizes) if len(sizes) > 1 else sizes[0]


def _norm(kind: str, *parts: Expr) -> Any:
    sizes = [where(is_missing(part), 0, abs(part)) for part in parts]
    norm = _total(sizes) if kind == "l1" else _greatest(sizes)
    if kind == "l2":  # in units of the largest, so that squares cannot overflow
        unit = where((norm > 0) & (norm < np.inf), norm, 1)
        shares = [Expr("quotient", size, unit) for size in sizes]
        norm = unit * sqrt(_total([share * share for share in shares]))
    return where(norm > 0, norm, 1)


def _search(lists: Lists, position: Expr, x: Expr) -> Expr:
    """A search tree with wide nodes, so that it takes few look-ups and holds each number once.

    Each level splits the block that the one before chose. It compares x with the last number of each
    part but the last, and so counts the parts that x has passed.
    """
    longest, levels = int(lists.sizes.max()), 1
    while _WIDEST_SEARCH**levels <= longest:
        levels += 1
    parts = next(parts for parts in range(2, _WIDEST_SEARCH + 1) if parts**levels > longest)
    padded = np.append(lists.values, np.nan)
    passed: Expr | None = None
    for level in reversed(range(levels)):
        part_size = parts**level
        offsets = ragged.offsets_of(lists.sizes // (part_size * parts) + 1)
        owner, starts = ragged.owners(offsets), ragged.positions(offsets) * part_size * parts
        block = position
        if passed is not None:
            block = passed if len(lists) == 1 else passed + Expr("gather", position, data=offsets[:-1])
        terms = []
        for part in range(1, parts):
            last = starts + part * part_size - 1
            ends = padded[np.where(last < lists.sizes[owner], lists.offsets[owner] + last, -1)]
            terms.append(where(Expr("gather", block, data=ends) <= x, 1, 0))
        passed = _total(terms) if passed is None else passed * parts + _total(terms)
    return constant(0.0) if passed is None else passed


# A node that has data gets it as its first argument.
EXPANSIONS: dict[str, Callable[..., Expr]] = {
    **special.FORMULAS,
    "minimum": lambda x, bound: _bound(x, bound, bound < x),
    "maximum": lambda x, bound: _bound(x, bound, x < bound),
    "tanh": _tanh,
    "power": _power,
    "norm": _norm,
    "search": _search,
}
