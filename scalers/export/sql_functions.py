"""SQL's version of the functions that formulas are written in."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
from sqlglot import exp

from scalers import ragged
from scalers.export.expressions import Query, Sql, call, case, number, text, total
from scalers.fitted.step_fit import StepFit
from scalers.steps.functions import Value
from scalers.steps.knots import Knots, Piece

_LARGEST = sys.float_info.max
_SERIES_BELOW = 1e-4

# Acklam's approximation of the normal quantile, with a relative error of 1.2e-9.
_CENTRE = (
    (
        -39.69683028665376,
        220.9460984245205,
        -275.9285104469687,
        138.3577518672690,
        -30.66479806614716,
        2.506628277459239,
    ),
    (-54.47609879822406, 161.5858368580409, -155.6989798598866, 66.80131188771972, -13.28068155288572, 1.0),
)
_TAIL = (
    (
        -0.007784894002430293,
        -0.3223964580411365,
        -2.400758277161838,
        -2.549732539343734,
        4.374664141464968,
        2.938163982698783,
    ),
    (0.007784695709041462, 0.3224671290700398, 2.445134137142996, 3.754408661907416, 1.0),
)
_TAIL_SHARE = 0.02425


@dataclass
class Row:
    """The values that share a norm, at the current stage of their formula."""

    values: Sequence[Sql]
    norms: dict[str, Sql] = field(default_factory=dict)


@dataclass
class SqlFunctions:
    """For one feature. NaN has become null by now. What is constant is computed here, not in SQL."""

    query: Query
    fit: StepFit
    feature: int
    slot: Sql | None
    grouped_parameter: Callable[[str, int], Sql]
    row: Row = field(default_factory=lambda: Row(()))

    def parameter(self, name: str) -> Value:
        values = self.fit.parameters[name]
        assert not isinstance(values, Knots)
        whole = float(values[self.feature * self.fit.slots])
        return (
            whole
            if self.slot is None
            else call(exp.Coalesce, self.grouped_parameter(name, self.feature), whole)
        )

    def piece(self, x: Sql) -> Piece:
        knots = self.fit.parameters["quantiles"]
        assert isinstance(knots, Knots)
        knots = knots.take(self.feature * self.fit.slots + np.arange(self.fit.slots))
        slots = ragged.owners(knots.offsets)
        at = np.unique(knots.find(knots.values, slots))
        slots, lows = slots[at], knots.values[at]
        starts = np.where(np.diff(slots, prepend=-1) > 0, -_LARGEST, lows)
        ends = np.where(np.diff(slots, append=self.fit.slots) > 0, _LARGEST, np.roll(lows, -1))
        table = np.column_stack([slots, starts, ends, *knots.piece(at, slots)])
        finite: Sql = self.keep(self.minimum(self.maximum(x, -_LARGEST), float(np.nextafter(_LARGEST, 0))))

        def matches(fields: list[Sql]) -> Sql:
            slot, start, end = (value.cast("DOUBLE") for value in fields[:3])
            inside = (finite >= start) & (finite < end)
            return inside if self.slot is None else inside & slot.equals(self.slot)

        found = self.query.lookup(([*map(number, row)] for row in table.tolist()), table.shape[1], matches)
        return Piece(*(self.keep(value.cast("DOUBLE")) for value in found[3:]))

    def row_norm(self, x: Sql, norm: str) -> Value:
        if norm not in self.row.norms:
            sizes = [call(exp.Coalesce, self.abs(value), 0.0) for value in self.row.values]
            largest = self.keep(call(exp.Greatest, *sizes) if sizes[1:] else sizes[0])
            # In units of the largest value, so that squares cannot overflow.
            unit = self.keep(case((largest > 0.0) & (largest <= _LARGEST), largest, 1.0))
            shares = [size / unit for size in sizes]
            lengths = {
                "max": largest,
                "l1": unit * total(shares),
                "l2": unit * call(exp.Sqrt, total([share * share for share in shares])),
            }
            self.row.norms[norm] = self.keep(case(largest > 0.0, lengths[norm], 1.0))
        return self.row.norms[norm]

    def result(self, x: Sql, divisor: Value) -> Value:
        return x / divisor

    def keep(self, x: Value) -> Value:
        return self.query.name(x) if isinstance(x, Sql) else x

    def where(self, condition: Value, then: Value, otherwise: Value) -> Value:
        return (
            case(condition, then, otherwise)
            if isinstance(condition, Sql)
            else then
            if condition
            else otherwise
        )

    def fill(self, x: Sql, replacement: Value) -> Value:
        return call(exp.Coalesce, x, replacement)

    # LEAST and GREATEST would turn a null into the bound.
    def minimum(self, x: Value, bound: Value) -> Value:
        x = self.keep(x)
        return self.where(x > bound, bound, x)

    def maximum(self, x: Value, bound: Value) -> Value:
        x = self.keep(x)
        return self.where(x < bound, bound, x)

    def abs(self, x: Value) -> Value:
        return call(exp.Abs, x) if isinstance(x, Sql) else abs(x)

    def sign(self, x: Sql) -> Value:
        return call(exp.Sign, x)

    def exp(self, x: Value) -> Value:
        """PostgreSQL fails where a result underflows or overflows."""
        if not isinstance(x, Sql):
            return float(np.exp(x))
        x = self.keep(self.maximum(x, -700.0))
        return case(x > 709.0, text("Infinity").cast("DOUBLE"), call(exp.Exp, x))

    # Few engines have these two, and near 0 the plain formulas lose every digit.
    def expm1(self, x: Sql) -> Value:
        x = self.keep(x)
        return case(
            self.abs(x) < _SERIES_BELOW, x * _polynomial((1 / 24, 1 / 6, 1 / 2, 1.0), x), self.exp(x) - 1.0
        )

    def log1p(self, x: Value) -> Value:
        if not isinstance(x, Sql):
            return float(np.log1p(x))
        x = self.keep(x)
        return case(
            self.abs(x) < _SERIES_BELOW,
            x * _polynomial((-1 / 4, 1 / 3, -1 / 2, 1.0), x),
            call(exp.Ln, x + 1.0),
        )

    def probit(self, x: Sql) -> Value:
        x = self.keep(x)
        offset, share = self.keep(x - 0.5), self.keep(self.minimum(x, 1.0 - x))
        squared, depth = self.keep(offset * offset), self.keep(call(exp.Sqrt, -2.0 * call(exp.Ln, share)))
        centre = offset * _polynomial(_CENTRE[0], squared) / _polynomial(_CENTRE[1], squared)
        tail = -self.sign(offset) * _polynomial(_TAIL[0], depth) / _polynomial(_TAIL[1], depth)
        return case(share < _TAIL_SHARE, tail, centre)


def _polynomial(coefficients: Sequence[float], x: Sql) -> Sql:
    return reduce(
        lambda value, coefficient: value * x + coefficient,
        coefficients[2:],
        coefficients[0] * x + coefficients[1],
    )
