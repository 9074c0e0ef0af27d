"""The nodes that few engines have, written with those that all have."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scalers import ragged
from scalers.formula import clip, exp, expm1, floor, is_missing, log, minimum, sqrt, where
from scalers.formula.stored import MISSING
from scalers.formula.tree import Expr, constant
from scalers.ragged import Lists

_WIDEST_SEARCH = 11
_MOST_ARGUMENTS = 50

# Numerators and denominators, from the highest power down. Those of the normal quantile are from
# Wichura's algorithm AS 241 (1988), and that of the normal tail is Hart's number 5666 (1968).
_PROBIT_CENTER = (
    (2509.0809287301227, 33430.57558358813, 67265.7709270087, 45921.95393154987,
     13731.69376550946, 1971.5909503065513, 133.14166789178438, 3.3871328727963665),
    (5226.495278852854, 28729.085735721943, 39307.89580009271, 21213.794301586597,
     5394.196021424751, 687.1870074920579, 42.31333070160091, 1.0),
)  # fmt: skip
_PROBIT_NEAR = (
    (0.0007745450142783414, 0.022723844989269184, 0.2417807251774506, 1.2704582524523684,
     3.6478483247632045, 5.769497221460691, 4.630337846156546, 1.4234371107496835),
    (1.0507500716444169e-09, 0.0005475938084995345, 0.015198666563616457, 0.14810397642748008,
     0.6897673349851, 1.6763848301838038, 2.053191626637759, 1.0),
)  # fmt: skip
_PROBIT_FAR = (
    (2.0103343992922881e-07, 2.7115555687434876e-05, 0.0012426609473880784, 0.026532189526576124,
     0.29656057182850487, 1.7848265399172913, 5.463784911164114, 6.657904643501103),
    (2.0442631033899397e-15, 1.421511758316446e-07, 1.8463183175100548e-05, 0.0007868691311456133,
     0.014875361290850615, 0.1369298809227358, 0.599832206555888, 1.0),
)  # fmt: skip
_NORMAL_TAIL = (
    (0.0352624965998911, 0.700383064443688, 6.37396220353165, 33.912866078383,
     112.079291497871, 221.213596169931, 220.206867912376),
    (0.0883883476483184, 1.75566716318264, 16.064177579207, 86.7807322029461,
     296.564248779674, 637.333633378831, 793.826512519948, 440.413735824752),
)  # fmt: skip


def _polynomial(coefficients: Sequence[float], x: Expr) -> Any:
    value: Any = coefficients[0]
    for coefficient in coefficients[1:]:
        value = value * x + coefficient
    return value


def _ratio(polynomials: Sequence[Sequence[float]], x: Expr) -> Any:
    return _polynomial(polynomials[0], x) / _polynomial(polynomials[1], x)


def _probit(share: Expr) -> Any:
    offset, outside = share - 0.5, minimum(share, 1 - share)
    depth = sqrt(-log(where(outside > 0, outside, 1)))
    tail = where(depth <= 5, _ratio(_PROBIT_NEAR, depth - 1.6), _ratio(_PROBIT_FAR, depth - 5))
    tail = where(outside > 0, tail, where(outside == 0, np.inf, MISSING))
    center = offset * _ratio(_PROBIT_CENTER, 0.180625 - offset * offset)
    return where(abs(offset) <= 0.425, center, where(offset < 0, -tail, tail))


def _normal_cdf(score: Expr) -> Any:
    size = minimum(abs(score), 37)
    tail = exp(size * size * -0.5) * _ratio(_NORMAL_TAIL, size)
    return where(score > 0, 1 - tail, tail)


def _log1p(x: Expr) -> Any:
    """The second term makes up for the rounding of 1 + x."""
    rounded = 1 + x
    return log(rounded) - where(abs(x) < 0.5, (rounded - 1 - x) / rounded, 0)


def _expm1(x: Expr) -> Any:
    """The last term makes up for the rounding of exp(x)."""
    rounded = exp(x)
    return rounded - 1 + where(abs(x) < 0.5, rounded * (x - log(rounded)), 0)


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
    "minimum": lambda x, bound: _bound(x, bound, bound < x),
    "maximum": lambda x, bound: _bound(x, bound, x < bound),
    "log1p": _log1p,
    "expm1": _expm1,
    "tanh": _tanh,
    "power": _power,
    "probit": _probit,
    "normal_cdf": _normal_cdf,
    "norm": _norm,
    "search": _search,
}
