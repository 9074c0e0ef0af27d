"""The functions that onnxruntime and SQL engines lack for doubles, as formulas of those that they have."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from scalers import formula
from scalers.formula import Expr, where
from scalers.ragged import Array

# Enough for errors near 1e-14, since both interpolated functions are smooth.
_DEGREE = 24

# The range of log(-log p), for p from one half down to the smallest double.
_DEPTHS = (float(np.log(np.log(2))), float(np.log(745)))


def _log1p(x: Expr) -> Any:
    # The quotient takes back the error of rounding 1 + x.
    rounded = 1 + x
    is_plain = (rounded == 1) | (x == np.inf)
    return where(is_plain, x, formula.log(rounded) * (x / (rounded - 1)))


def _expm1(x: Expr) -> Any:
    # The last term takes back the error of rounding exp(x).
    rounded = formula.exp(x)
    return rounded - 1 + where(abs(x) < 0.5, rounded * (x - formula.log(rounded)), 0)


def _probit(share: Expr) -> Any:
    tail = formula.minimum(share, 1 - share)
    low, high = _DEPTHS
    depth = formula.log(-formula.log(tail))
    size = _polynomial(_score_at_depth, (depth - low) * (2 / (high - low)) - 1)
    return formula.sign(share - 0.5) * where(tail == 0, np.inf, size)


def _score_at_depth(t: Array) -> Any:
    from scipy.special import ndtri_exp

    low, high = _DEPTHS
    return -ndtri_exp(-np.exp(low + (t + 1) / 2 * (high - low)))


def _normal_cdf(score: Expr) -> Any:
    size = formula.minimum(abs(score), 40)  # beyond that the tail is 0, and the square may overflow
    nearness = 4 / (size + 4)
    tail = formula.exp(size * size * -0.5) * nearness * _polynomial(_scaled_tail, 2 * nearness - 1)
    return where(score == 0, 0.5, where(score < 0, tail, 1 - tail))


def _scaled_tail(t: Array) -> Any:
    from scipy.special import erfcx

    nearness = (t + 1) / 2
    return erfcx((4 / nearness - 4) / np.sqrt(2)) / 2 / nearness


def _polynomial(function: Callable[[Array], Array], t: Expr) -> Any:
    """A smooth function of t from -1 to 1, by Horner's rule."""
    result, *lower = _coefficients(function)
    for coefficient in lower:
        result = result * t + coefficient
    return result


@cache
def _coefficients(function: Callable[[Array], Any]) -> list[Any]:
    """Those of the polynomial through its Chebyshev points, the highest first."""
    return list(chebyshev.cheb2poly(chebyshev.chebinterpolate(function, _DEGREE))[::-1])


FORMULAS: dict[str, Callable[[Expr], Expr]] = {
    "log1p": _log1p,
    "expm1": _expm1,
    "probit": _probit,
    "normal_cdf": _normal_cdf,
}
