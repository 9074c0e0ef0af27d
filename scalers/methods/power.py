"""Yeo-Johnson and Box-Cox, in a form that neither overflows nor collapses.

The textbook ((1 + x)^λ - 1) / λ overflows on years (λ is near 180) and rounds to one number on
others. So the power is taken of (1 + x) / (1 + pivot), where the pivot is the geometric mean. That
differs by a shift and a factor, which standardising removes. It also cancels the likelihood's
Jacobian term, so the most likely λ is simply the one that gives the least variance.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from scalers.methods.functions import ArrayFunctions, Functions, Value
from scalers.methods.operations import Affine, Operation
from scalers.methods.step import Domain, Parameters, Sample, Step, spread_between
from scalers.stats import ragged
from scalers.stats.ragged import Array

_NUMPY = ArrayFunctions({}, 0)
_LARGEST_EXPONENT = 700.0


class Logs(NamedTuple):
    """All of the transform that does not depend on λ.

    Yeo-Johnson treats -x with 2 - λ as it treats x with λ, so values are mirrored to put the
    pivot on the positive side.
    """

    side: Value
    of_pivot: Value
    from_pivot: Value
    past_zero: Value


@dataclass(frozen=True)
class PowerCurve(Operation):
    has_gaps: ClassVar[bool] = True
    signed: bool

    def forward(self, x: Value, f: Functions) -> Value:
        return self.bend(self.logs(x, f.parameter("pivot"), f), f.parameter("lambda"), f)

    def logs(self, x: Value, pivot: Value, f: Functions) -> Logs:
        if not self.signed:
            return Logs(1.0, 0.0, _log_ratio(x, pivot, 0.0, f), 0.0)
        side, size = f.keep(f.where(pivot < 0, -1.0, 1.0)), f.abs(pivot)
        x = f.keep(x * side)
        near = f.keep(f.maximum(x, 0.0))
        past_zero = f.log1p(f.maximum(-x, 0.0))
        return Logs(side, f.log1p(size), _log_ratio(near, size, 1.0, f), past_zero)

    def bend(self, logs: Logs, power: Value, f: Functions) -> Value:
        if not self.signed:
            return _box_cox(logs.from_pivot, power, f)
        power = f.keep(f.where(logs.side < 0, 2.0 - power, power))
        factor = f.exp(f.minimum(-power * logs.of_pivot, _LARGEST_EXPONENT))
        far = _box_cox(logs.past_zero, 2.0 - power, f) * factor
        return (_box_cox(logs.from_pivot, power, f) - far) * logs.side

    def inverse(self, y: Value, f: ArrayFunctions) -> Value:
        if not self.signed:
            return f.parameter("pivot") * f.exp(_undo_box_cox(y, f.parameter("lambda")))
        side, power, of_pivot, at_zero, factor = f.derived(_branches, "pivot", "lambda")
        y = y * side
        if not (far := y < at_zero).any():
            return side * np.expm1(_undo_box_cox(y, power) + of_pivot)
        log = _undo_box_cox(np.where(far, (at_zero - y) / factor, y), np.where(far, 2 - power, power))
        return np.where(far, -side, side) * np.expm1(log + of_pivot * ~far)


def _branches(pivot: Array, power: Array) -> list[Array]:
    """The side and power once mirrored, the pivot's log, what 0 gives, and the factor beyond it."""
    power, of_pivot = np.where(pivot < 0, 2 - power, power), np.log1p(np.abs(pivot))
    factor = np.exp(np.minimum(-power * of_pivot, _LARGEST_EXPONENT))
    return [np.where(pivot < 0, -1.0, 1.0), power, of_pivot, _box_cox(-of_pivot, power, _NUMPY), factor]


class Power(Step, frozen=True, kw_only=True, tag="power"):
    """The power of x that is closest to normal, with λ fitted by maximum likelihood.

    Null and NaN pass through. Box-Cox needs values above 0. A constant column gives 0.
    """

    family: Literal["yeo-johnson", "box-cox"] = "yeo-johnson"
    standardize: bool = True

    @property
    def needs_summary(self) -> bool:
        return True

    @property
    def domain(self) -> Domain | None:
        return Domain("Box-Cox", 0) if self.family == "box-cox" else super().domain

    @property
    def curve(self) -> PowerCurve:
        return PowerCurve(signed=self.family == "yeo-johnson")

    def parameters(self, sample: Sample) -> Parameters:
        found = np.empty((4, len(sample.count)))
        varies, masses = spread_between(sample.min, sample.max) > 0, sample.summary.masses()
        for cells, positions, real in ragged.padded(sample.summary.offsets):
            weights = masses[positions] * real
            weights /= weights.sum(axis=1, keepdims=True)
            found[:, cells] = self._fit(sample.summary.values[positions], weights, varies[cells])
        return dict(zip(("lambda", "pivot", "center", "scale"), found, strict=True))

    def operations(self) -> list[Operation]:
        return [self.curve, Affine()]

    def _fit(self, x: Array, weights: Array, varies: Array) -> list[Array]:
        """λ, pivot, center and scale for each row of sorted, weighted values."""
        curve = self.curve
        textbook = np.full(len(x), 0.0 if curve.signed else 1.0)
        power, pivot = np.ones(len(x)), textbook.copy()
        if varies.any():
            power[varies], pivot[varies] = _most_likely(curve, x[varies], weights[varies])
        if not self.standardize:
            pivot = textbook
        y = curve.bend(curve.logs(x, pivot[:, None], _NUMPY), power[:, None], _NUMPY)
        if not self.standardize:
            # NaN refuses the fit, where the unstandardised result overflows or is one number.
            usable = ~varies | (spread_between(y[:, 0], y[:, -1]) > 0) & np.isfinite(y).all(axis=1)
            return [power, pivot, np.zeros(len(x)), np.where(usable, 1, np.nan)]
        mean, std = _mean_and_std(y, weights)
        return [power, pivot, np.where(varies, mean, y[:, 0]), np.where(varies, std, 0)]


def _most_likely(curve: PowerCurve, x: Array, weights: Array) -> tuple[Array, Array]:
    """The most likely λ of each row, and its pivot."""
    from scipy.optimize import elementwise  # slow to import, and only this fit needs it

    log = np.sign(x) * np.log1p(np.abs(x)) if curve.signed else np.log(x)
    middle = np.einsum("ij,ij->i", log, weights)
    pivot = np.sign(middle) * np.expm1(np.abs(middle)) if curve.signed else np.exp(middle)
    pivot = np.clip(pivot, x[:, 0], x[:, -1])
    logs = curve.logs(x, pivot[:, None], _NUMPY)
    # Searching in units of the logarithms' range suits narrow and wide data alike.
    reach = logs.from_pivot - logs.past_zero
    unit = 1 / np.ptp(reach, axis=1)

    def log_std(steps: Array, rows: Array) -> Array:
        at = rows.ravel().astype(np.intp)
        some = Logs(*(part[at] if np.ndim(part) else part for part in logs))
        y = curve.bend(some, (1 + steps.ravel() * unit[at])[:, None], _NUMPY)
        found = np.log(_mean_and_std(y, weights[at])[1] * unit[at]).reshape(steps.shape)
        return np.where(np.isfinite(found), found, 1e3 + np.abs(steps))

    rows = np.arange(len(x))
    start = np.zeros(len(x))
    around = elementwise.bracket_minimum(log_std, start, xl0=start - 4, xr0=start + 4, args=(rows,))
    best = elementwise.find_minimum(log_std, around.bracket, args=(rows,), tolerances={"xatol": 1e-8})
    return 1 + best.x * unit, pivot


def _mean_and_std(y: Array, weights: Array) -> tuple[Array, Array]:
    mean = np.einsum("ij,ij->i", y, weights)
    unit = np.abs(y[:, -1] - y[:, 0])
    deviation = (y - mean[:, None]) / unit[:, None]
    return mean, unit * np.sqrt(np.einsum("ij,ij,ij->i", deviation, deviation, weights))


def _log_ratio(x: Value, pivot: Value, shift: float, f: Functions) -> Value:
    """log((shift + x) / (shift + pivot)), to full precision whether the two are near or far."""
    apart = f.keep(x - pivot)
    return f.keep(f.sign(apart) * f.log1p(f.abs(apart) / (f.minimum(x, pivot) + shift)))


def _box_cox(log: Value, power: Value, f: Functions) -> Value:
    power = _off_zero(power, f)
    return f.expm1(log * power) / power


def _undo_box_cox(y: Array, power: Array) -> Value:
    power = _off_zero(power, _NUMPY)
    return np.log1p(y * power) / power


def _off_zero(power: Value, f: Functions) -> Value:
    """A tiny power gives the limit at 0, the logarithm, to the last bit."""
    return f.keep(f.where(f.abs(power) > 0, power, 2.0**-100))
