"""Yeo-Johnson and Box-Cox, in a form that neither overflows nor collapses.

The textbook ((1 + x)^λ - 1) / λ overflows on years (λ is near 180) and rounds to one number on
others. So the power is taken of (1 + x) / (1 + pivot), where the pivot is the geometric mean. That
differs by a shift and a factor, which standardising removes. It also cancels the likelihood's
Jacobian term, so the most likely λ is simply the one that gives the least variance.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from scalers import formula, ragged
from scalers.errors import DataError
from scalers.formula import Expr, exp, expm1, log1p, maximum, minimum, where
from scalers.formula.stored import reported
from scalers.ragged import Array
from scalers.steps.linear import Linear
from scalers.steps.step import Domain
from scalers.steps.step_statistics import StepStatistics, spread_between

_LARGEST_EXPONENT = 700.0


class Logs(NamedTuple):
    """All of the transform that does not depend on λ.

    Yeo-Johnson treats -x with 2 - λ as it treats x with λ, so values are mirrored to put the
    pivot on the positive side.
    """

    side: Any
    of_pivot: Any
    from_pivot: Any
    past_zero: Any


@dataclass(frozen=True)
class PowerCurve:
    """Yeo-Johnson if it is `signed`, else Box-Cox. It takes arrays for the fit, and expressions."""

    signed: bool

    def logs(self, x: Any, pivot: Any) -> Logs:
        if not self.signed:
            return Logs(1.0, 0.0, _log_ratio(x, pivot, 0.0), 0.0)
        side, size = where(pivot < 0, -1.0, 1.0), abs(pivot)
        x = x * side
        return Logs(side, log1p(size), _log_ratio(maximum(x, 0.0), size, 1.0), log1p(maximum(-x, 0.0)))

    def bend(self, logs: Logs, power: Any) -> Any:
        if not self.signed:
            return _box_cox(logs.from_pivot, power)
        power = where(logs.side < 0, 2.0 - power, power)
        far = _box_cox(logs.past_zero, 2.0 - power) * _factor_past_zero(power, logs.of_pivot)
        return (_box_cox(logs.from_pivot, power) - far) * logs.side

    def unbend(self, y: Expr, pivot: Expr, power: Expr) -> Any:
        if not self.signed:
            return pivot * exp(_undo_box_cox(y, power))
        side, of_pivot = where(pivot < 0, -1.0, 1.0), log1p(abs(pivot))
        y, power = y * side, where(pivot < 0, 2.0 - power, power)
        at_zero = _box_cox(-of_pivot, power)
        is_past_zero = y < at_zero
        beyond = (at_zero - y) / _factor_past_zero(power, of_pivot)
        log = _undo_box_cox(where(is_past_zero, beyond, y), where(is_past_zero, 2.0 - power, power))
        return where(is_past_zero, -side, side) * expm1(log + where(is_past_zero, 0.0, of_pivot))


class Power(Linear, frozen=True, kw_only=True, tag="power"):
    """The power of x that is closest to normal, standardised. λ is fitted by maximum likelihood.

    Box-Cox is (x^λ − 1) / λ, or log x where λ is 0, and needs x above 0. Yeo-Johnson is
    ((1 + x)^λ − 1) / λ for x ≥ 0, and −((1 − x)^(2 − λ) − 1) / (2 − λ) below 0, with logarithms likewise.
    Null and NaN stay as they are. A constant column gives 0.

    Args:
        family: `yeo-johnson` or `box-cox`.
        standardize: Then subtract the result's mean and divide by its standard deviation.

    >>> import polars as pl, scalers
    >>> frame = pl.DataFrame({"x": [1, 10, 100]})
    >>> scalers.fit(frame, scalers.Power(family="box-cox")).transform(frame)["x"].abs().round(3).to_list()
    [1.225, 0.0, 1.225]
    """

    family: Literal["yeo-johnson", "box-cox"] = "yeo-johnson"
    standardize: bool = True

    @property
    def needs_quantiles(self) -> bool:
        return True

    @property
    def domain(self) -> Domain | None:
        return Domain("Box-Cox", 0) if self.family == "box-cox" else super().domain

    @property
    def curve(self) -> PowerCurve:
        return PowerCurve(signed=self.family == "yeo-johnson")

    def parameters(self, stats: StepStatistics) -> Mapping[str, Any]:
        found = np.empty((4, len(stats.cells)))
        varies, masses = spread_between(stats.min, stats.max) > 0, stats.summary.masses()
        for cells, positions, real in ragged.padded(stats.summary.offsets):
            weights = masses[positions] * real
            weights /= weights.sum(axis=1, keepdims=True)
            found[:, cells] = self._fit(stats.summary.values[positions], weights, varies[cells])
        power, pivot, center, scale = found
        if self.standardize:
            # A cell with no spread borrows a scale, which has a meaning only on the lender's curve.
            power, pivot = (np.where(varies, each, each[stats.fallback]) for each in (power, pivot))
            center = np.where(varies, center, self.curve.bend(self.curve.logs(stats.min, pivot), power))
        elif np.isnan(scale).any():
            raise DataError(
                f"the power of column {stats.column_of(int(np.isnan(scale).argmax()))!r} "
                "is beyond what float64 can hold",
                "keep standardize = true",
            )
        return {"lambda": power, "pivot": pivot, "center": center, "scale": scale}

    def forward(self, x: Expr, p: Any) -> Any:
        return super().forward(self.curve.bend(self.curve.logs(x, p.pivot), p["lambda"]), p)

    def inverse(self, y: Expr, p: Any) -> Any:
        x = self.curve.unbend(super().inverse(y, p), p.pivot, p["lambda"])
        return reported(x, formula.is_missing(x) & ~formula.is_missing(y), "undefined")

    def _fit(self, x: Array, weights: Array, varies: Array) -> list[Array]:
        """λ, pivot, center and scale for each row of sorted, weighted values."""
        curve = self.curve
        textbook = np.full(len(x), 0.0 if curve.signed else 1.0)
        power, pivot = np.ones(len(x)), textbook.copy()
        if varies.any():
            power[varies], pivot[varies] = _most_likely(curve, x[varies], weights[varies])
        if not self.standardize:
            pivot = textbook
        y = curve.bend(curve.logs(x, pivot[:, None]), power[:, None])
        if not self.standardize:
            # NaN marks a result that overflows or is one number.
            usable = ~varies | (spread_between(y[:, 0], y[:, -1]) > 0) & np.isfinite(y).all(axis=1)
            return [power, pivot, np.zeros(len(x)), np.where(usable, 1, np.nan)]
        mean, std = _mean_and_std(y, weights)
        return [power, pivot, mean, np.where(varies, std, 0)]


def _most_likely(curve: PowerCurve, x: Array, weights: Array) -> tuple[Array, Array]:
    """The most likely λ of each row, and its pivot."""
    from scipy.optimize import elementwise  # slow to import, and only this fit needs it

    log = np.sign(x) * np.log1p(np.abs(x)) if curve.signed else np.log(x)
    middle = np.einsum("ij,ij->i", log, weights)
    pivot = np.sign(middle) * np.expm1(np.abs(middle)) if curve.signed else np.exp(middle)
    pivot = np.clip(pivot, x[:, 0], x[:, -1])
    logs = curve.logs(x, pivot[:, None])
    # Searching in units of the logarithms' range suits narrow and wide data alike.
    reach = logs.from_pivot - logs.past_zero
    unit = 1 / np.ptp(reach, axis=1)

    def log_std(steps: Array, rows: Array) -> Array:
        at = rows.ravel().astype(np.intp)
        some = Logs(*(part[at] if np.ndim(part) else part for part in logs))
        y = curve.bend(some, (1 + steps.ravel() * unit[at])[:, None])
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


def _log_ratio(x: Any, pivot: Any, shift: float) -> Any:
    """log((shift + x) / (shift + pivot)), to full precision whether the two are near or far."""
    apart = x - pivot
    return formula.sign(apart) * log1p(abs(apart) / (minimum(x, pivot) + shift))


def _factor_past_zero(power: Any, log_of_pivot: Any) -> Any:
    return exp(minimum(-power * log_of_pivot, _LARGEST_EXPONENT))


def _box_cox(log: Any, power: Any) -> Any:
    power = _off_zero(power)
    return expm1(log * power) / power


def _undo_box_cox(y: Any, power: Any) -> Any:
    power = _off_zero(power)
    return log1p(y * power) / power


def _off_zero(power: Any) -> Any:
    """A tiny power gives the limit at 0, the logarithm, to the last bit."""
    return where(abs(power) > 0, power, 2.0**-100)
