"""Methods that subtract a center and divide by a scale."""

import math
from collections.abc import Mapping
from statistics import NormalDist
from typing import Any

import numpy as np

from scalers import formula
from scalers.errors import DataError
from scalers.formula import Expr
from scalers.ragged import Array
from scalers.stats.moments import COUNT, MEAN, STD
from scalers.steps.step import Step, require_percentages
from scalers.steps.step_statistics import StepStatistics, spread_between

_ROUNDING = 1e-9


class Linear(Step, frozen=True, kw_only=True):
    """(x − center) / scale. Multiplying by a reciprocal would be faster, but 49 / 49 must be 1."""

    def forward(self, x: Expr, p: Any) -> Any:
        return (x - p.center) / p.scale

    def inverse(self, y: Expr, p: Any) -> Any:
        return y * p.scale + p.center


class Standard(Linear, frozen=True, kw_only=True, tag="standard"):
    """(x − mean) / std.

    Null and NaN stay as they are. A column with no spread has a scale of 1.

    Args:
        with_mean: Subtract the mean.
        with_std: Divide by the standard deviation.
        ddof: The variance divides by the count less this.
        shrink: With `by`, blend this many rows of the whole data into each group's mean and variance.

    >>> import polars as pl, scalers
    >>> frame = pl.DataFrame({"x": [10, 14, None]})
    >>> scalers.fit(frame, scalers.Standard()).transform(frame)["x"].to_list()
    [-1.0, 1.0, None]
    """

    with_mean: bool = True
    with_std: bool = True
    ddof: int = 0
    shrink: float = 0.0

    def validate(self) -> None:
        self.require(self.ddof >= 0, "ddof cannot be negative")
        self.require(0 <= self.shrink < math.inf, "shrink must be a number of rows, 0 or more")
        self.require(bool(self.by) or not self.shrink, "shrink needs groups, so set `by`")

    @property
    def borrows_from_whole(self) -> bool:
        return self.shrink > 0

    def parameters(self, stats: StepStatistics) -> Mapping[str, Any]:
        too_few = stats.is_whole & (stats.count <= self.ddof * (1 + _ROUNDING))
        if self.with_std and too_few.any():
            at = int(too_few.argmax())
            total = f"weights in {stats.weight!r} that add up to" if stats.weight else "a count of"
            raise DataError(
                f"column {stats.column_of(at)!r} has {total} {stats.count[at]:g}, which leaves no variance "
                f"with ddof = {self.ddof}",
                "weights count rows, so give them a larger total, or set ddof = 0",
            )
        mean, std = stats.mean, self._corrected(stats.std, stats.count)
        if self.shrink:
            whole = stats.whole_moments
            assert whole is not None
            borrowed = self.shrink / (stats.count + self.shrink)
            mean = mean + (whole[MEAN] - mean) * borrowed
            std = np.hypot(
                std * np.sqrt(1 - borrowed), self._corrected(whole[STD], whole[COUNT]) * np.sqrt(borrowed)
            )
        return {"center": mean if self.with_mean else 0.0, "scale": std if self.with_std else 1.0}

    def _corrected(self, std: Array, count: Array) -> Array:
        has_variance = (std > 0) & (count > self.ddof * (1 + _ROUNDING))
        corrected: Array = np.where(has_variance, std * np.sqrt(count / (count - self.ddof)), 0)
        return corrected


class MinMax(Linear, frozen=True, kw_only=True, tag="minmax"):
    """(x − min) / (max − min), stretched to `feature_range`.

    Null and NaN stay as they are. The training minimum and maximum give exactly the range's ends.

    Args:
        feature_range: What the minimum and the maximum become.
        clip: Hold results inside `feature_range`.
        quantile_range: Two percentiles that take the place of the minimum and the maximum.

    >>> import polars as pl, scalers
    >>> fitted = scalers.fit(pl.DataFrame({"x": [1, 5]}), scalers.MinMax(clip=True))
    >>> fitted.transform(pl.DataFrame({"x": [3, 9]}))["x"].to_list()
    [0.5, 1.0]
    """

    feature_range: tuple[float, float] = (0.0, 1.0)
    clip: bool = False
    quantile_range: tuple[float, float] | None = None

    def validate(self) -> None:
        low, high = self.feature_range
        self.require(0 < high - low < math.inf, "feature_range must be two numbers, the lower first")
        if self.quantile_range:
            require_percentages(self, self.quantile_range)

    @property
    def needs_quantiles(self) -> bool:
        return self.quantile_range is not None

    @property
    def is_linear(self) -> bool:
        return not self.clip and not self.log1p

    def parameters(self, stats: StepStatistics) -> Mapping[str, Any]:
        low, high = (
            map(stats.summary.percentiles, self.quantile_range)
            if self.quantile_range
            else (stats.min, stats.max)
        )
        return {"center": low, "scale": spread_between(low, high)}

    def forward(self, x: Expr, p: Any) -> Any:
        low, high = self.feature_range
        y = share = super().forward(x, p)
        if self.feature_range != (0, 1):
            y = share * (high - low) + low
            if (high - low) + low != high:  # rounding would make the maximum miss the end
                y = formula.where(share == 1, high, y)
        return formula.clip(y, low, high) if self.clip else y

    def inverse(self, y: Expr, p: Any) -> Any:
        low, high = self.feature_range
        return super().inverse((y - low) / (high - low), p)


class MeanNorm(Linear, frozen=True, kw_only=True, tag="mean"):
    """(x − mean) / (max − min).

    Null and NaN stay as they are.

    >>> import polars as pl, scalers
    >>> scalers.fit(pl.DataFrame({"x": [0, 1, 5]}), scalers.MeanNorm()).transform_one({"x": 7})
    {'x': 1.0}
    """

    def parameters(self, stats: StepStatistics) -> Mapping[str, Any]:
        return {"center": stats.mean, "scale": spread_between(stats.min, stats.max)}


class MaxAbs(Linear, frozen=True, kw_only=True, tag="maxabs"):
    """x / max|x|, which keeps zeros and signs.

    Null and NaN stay as they are.

    Args:
        clip: Hold results inside [−1, 1].

    >>> import polars as pl, scalers
    >>> scalers.fit(pl.DataFrame({"x": [-4, 2]}), scalers.MaxAbs()).transform_one({"x": 1})
    {'x': 0.25}
    """

    clip: bool = False

    def parameters(self, stats: StepStatistics) -> Mapping[str, Any]:
        return {"center": 0.0, "scale": np.maximum(-stats.min, stats.max)}

    def forward(self, x: Expr, p: Any) -> Any:
        y = super().forward(x, p)
        return formula.clip(y, -1.0, 1.0) if self.clip else y


class Robust(Linear, frozen=True, kw_only=True, tag="robust"):
    """(x − median) / IQR.

    Null and NaN stay as they are. Where the IQR is 0, the scale is 1.

    Args:
        quantile_range: The two percentiles whose distance is the scale.
        with_centering: Subtract the median.
        with_scaling: Divide by the IQR.
        unit_variance: Scale so that normal data gets a standard deviation of 1.

    >>> import polars as pl, scalers
    >>> scalers.fit(pl.DataFrame({"x": [1, 2, 3, 4, 900]}), scalers.Robust()).transform_one({"x": 7})
    {'x': 2.0}
    """

    quantile_range: tuple[float, float] = (25.0, 75.0)
    with_centering: bool = True
    with_scaling: bool = True
    unit_variance: bool = False

    @property
    def needs_quantiles(self) -> bool:
        return True

    def validate(self) -> None:
        low, high = self.quantile_range
        require_percentages(self, self.quantile_range)
        is_inside = low > 0 and high < 100
        self.require(
            is_inside or not self.unit_variance, "unit_variance needs a quantile_range inside 0 and 100"
        )

    def parameters(self, stats: StepStatistics) -> Mapping[str, Any]:
        scale = spread_between(*map(stats.summary.percentiles, self.quantile_range))
        if self.unit_variance:
            low, high = (NormalDist().inv_cdf(percent / 100) for percent in self.quantile_range)
            scale /= high - low
        return {
            "center": stats.quantile(0.5) if self.with_centering else 0.0,
            "scale": scale if self.with_scaling else 1.0,
        }
