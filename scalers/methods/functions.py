"""The few functions that formulas are written in, and NumPy's version of them."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np

from scalers.methods.knots import Knots, Piece
from scalers.stats.ragged import Array

# A NumPy array or an SQL expression. Both have Python's arithmetic and ordering operators.
Value: TypeAlias = Any


class Functions(Protocol):
    """All that a forward formula may use. A missing value stays missing through each but `fill`."""

    def parameter(self, name: str) -> Value:
        """The fitted parameter for each value's column and group."""

    def piece(self, x: Value) -> Piece:
        """The stretch between fitted quantiles in which each value lies."""

    def row_norm(self, x: Value, norm: str) -> Value:
        """The norm of each row's values that are not missing, or 1 where it is 0."""

    def keep(self, x: Value) -> Value:
        """`x`, computed once however often it is used."""

    def result(self, x: Value, divisor: Value) -> Value:
        """`x / divisor` as the last thing that an operation does, so it may go straight to the output."""

    def where(self, condition: Value, then: Value, otherwise: Value) -> Value: ...
    def fill(self, x: Value, replacement: Value) -> Value: ...
    def minimum(self, x: Value, bound: Value) -> Value: ...
    def maximum(self, x: Value, bound: Value) -> Value: ...
    def abs(self, x: Value) -> Value: ...
    def sign(self, x: Value) -> Value: ...
    def exp(self, x: Value) -> Value: ...
    def expm1(self, x: Value) -> Value: ...
    def log1p(self, x: Value) -> Value: ...
    def probit(self, x: Value) -> Value: ...


class ArrayFunctions:
    """`Functions` on float64 arrays. `cell` broadcasts against them, and picks their parameters.

    `out` is where the formula's result is wanted, if there is such a place.
    """

    __slots__ = ("cell", "out", "parameters")

    where: Any = staticmethod(np.where)
    minimum: Any = np.minimum
    maximum: Any = np.maximum
    abs: Any = np.abs
    sign: Any = np.sign
    exp: Any = np.exp
    expm1: Any = np.expm1
    log1p: Any = np.log1p

    def __init__(self, parameters: Mapping[str, Any], cell: Array | int, out: Array | None = None) -> None:
        self.parameters, self.cell, self.out = parameters, cell, out

    def result(self, x: Array, divisor: Value) -> Value:
        return np.divide(x, divisor, self.out)

    def parameter(self, name: str) -> Value:
        return self.parameters[name][self.cell]

    def derived(self, function: Callable[..., list[Array]], *names: str) -> list[Array]:
        """A function of some parameters, computed for each cell or each value, whichever are fewer."""
        tables = [self.parameters[name] for name in names]
        if len(tables[0]) < np.size(self.cell):
            return [table[self.cell] for table in function(*tables)]
        return function(*(table[self.cell] for table in tables))

    def piece(self, x: Array) -> Piece:
        knots: Knots = self.parameters["quantiles"]
        return knots.piece(knots.find(x, self.cell), self.cell)

    def quantile(self, share: Array) -> Value:
        return self.parameters["quantiles"].value_at(share, self.cell)

    def row_norm(self, x: Array, norm: str) -> Value:
        size = _norms(x, norm)
        if len(rest := _doubtful(size)):
            rows = x[rest]
            rows[np.isnan(rows)] = 0
            size[rest] = _norms(rows, norm)
            rest, rows = rest[still := _doubtful(size[rest])], rows[still]
        if len(rest):
            largest = _norms(rows, "max")
            unit = np.where(np.isfinite(largest) & (largest > 0), largest, 1)
            size[rest] = np.where(largest > 0, unit * _norms(rows / unit[:, None], norm), 1)
        return size[:, None]

    def keep(self, x: Array) -> Value:
        return x

    def fill(self, x: Array, replacement: Value) -> Value:
        return np.where(np.isnan(x), replacement, x)

    def probit(self, x: Array) -> Value:
        from scipy.special import ndtri  # slow to import, and only the normal output needs it

        return ndtri(x)

    def normal_cdf(self, x: Array) -> Value:
        from scipy.special import ndtr

        return ndtr(x)


def _doubtful(norms: Array) -> Array:
    """The rows that hold NaN, are zero, or may have overflowed or underflowed on the way."""
    return np.flatnonzero(~((norms > 1e-140) & (norms < 1e140)))


def _norms(x: Array, norm: str) -> Array:
    if norm == "l2":
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", x, x)))
    return np.asarray(np.einsum("ij->i", np.abs(x)) if norm == "l1" else np.abs(x).max(axis=1))
