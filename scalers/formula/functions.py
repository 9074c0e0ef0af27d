"""The functions of a formula. Given plain numbers or arrays they compute at once, as NumPy's do."""

from typing import Any

from scalers.formula.numpy_backend import FUNCTIONS
from scalers.formula.tree import Expr, as_flag, as_number, call


def _apply(op: str, *operands: Any) -> Any:
    if any(isinstance(operand, Expr) for operand in operands):
        return call(op, *operands)
    return FUNCTIONS[op](*operands)


def where(condition: Any, then: Any, otherwise: Any) -> Any:
    """`then` where the condition holds, and `otherwise` elsewhere."""
    if any(isinstance(operand, Expr) for operand in (condition, then, otherwise)):
        return Expr("where", as_flag(condition), as_number(then), as_number(otherwise))
    return FUNCTIONS["where"](condition, then, otherwise)


def is_missing(x: Any) -> Any:
    """Whether x is null or NaN."""
    return Expr("is_missing", x) if isinstance(x, Expr) else FUNCTIONS["is_missing"](x)


def minimum(a: Any, b: Any) -> Any:
    """The smaller of two values; missing if either is."""
    return _apply("minimum", a, b)


def maximum(a: Any, b: Any) -> Any:
    """The larger of two values; missing if either is."""
    return _apply("maximum", a, b)


def clip(x: Any, lower: Any, upper: Any) -> Any:
    """x held between two bounds."""
    return minimum(maximum(x, lower), upper)


def sign(x: Any) -> Any:
    """−1, 0 or 1."""
    return _apply("sign", x)


def floor(x: Any) -> Any:
    """The largest whole number that is at most x."""
    return _apply("floor", x)


def sqrt(x: Any) -> Any:
    """The square root; missing for x below 0."""
    return _apply("sqrt", x)


def exp(x: Any) -> Any:
    """e to the power x."""
    return _apply("exp", x)


def expm1(x: Any) -> Any:
    """exp(x) − 1, to full precision near 0."""
    return _apply("expm1", x)


def log(x: Any) -> Any:
    """The natural logarithm; missing for x below 0."""
    return _apply("log", x)


def log1p(x: Any) -> Any:
    """log(1 + x), to full precision near 0."""
    return _apply("log1p", x)


def tanh(x: Any) -> Any:
    """The hyperbolic tangent."""
    return _apply("tanh", x)


def probit(share: Any) -> Any:
    """The standard normal score below which this share of values lies."""
    return _apply("probit", share)


def normal_cdf(score: Any) -> Any:
    """The share of standard normal values that lie below this score."""
    return _apply("normal_cdf", score)
