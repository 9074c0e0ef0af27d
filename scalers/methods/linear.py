"""Methods that subtract a center and divide by a scale.

Null and NaN pass through. A column with no spread has a scale of 1, so its training rows give 0.
"""

import math
from statistics import NormalDist

import numpy as np

from scalers.methods.operations import Affine, Clip, Operation, Stretch
from scalers.methods.step import Parameters, Sample, Step, spread_between
from scalers.stats.ragged import Array


class Standard(Step, frozen=True, kw_only=True, tag="standard"):
    """(x − mean) / std. `shrink` blends that many rows of the whole data into each group."""

    with_mean: bool = True
    with_std: bool = True
    ddof: int = 0
    shrink: float = 0.0

    def validate(self) -> None:
        self.require(self.ddof >= 0, "ddof cannot be negative")
        self.require(0 <= self.shrink < math.inf, "shrink must be a number of rows, 0 or more")
        self.require(bool(self.by) or not self.shrink, "shrink needs groups, so set `by`")

    def parameters(self, sample: Sample) -> Parameters:
        mean = sample.mean
        std = spread_between(sample.min, sample.max, self._corrected(sample.std, sample.count))
        if self.shrink:
            borrowed = self.shrink / (sample.count + self.shrink)
            mean = mean + (sample.whole_mean - mean) * borrowed
            whole_std = self._corrected(sample.whole_std, sample.whole_count)
            std = np.hypot(std * np.sqrt(1 - borrowed), whole_std * np.sqrt(borrowed))
        return {
            "center": mean if self.with_mean else np.zeros_like(mean),
            "scale": std if self.with_std else np.ones_like(std),
        }

    def operations(self) -> list[Operation]:
        return [Affine()]

    def _corrected(self, std: Array, count: Array) -> Array:
        return np.where(std > 0, std * np.sqrt(count / (count - self.ddof)), 0)


class MinMax(Step, frozen=True, kw_only=True, tag="minmax"):
    """(x − min) / (max − min), stretched to `feature_range`. `clip` holds new values inside it."""

    feature_range: tuple[float, float] = (0.0, 1.0)
    clip: bool = False

    def validate(self) -> None:
        low, high = self.feature_range
        self.require(0 < high - low < math.inf, "feature_range must be two numbers, the lower first")

    def parameters(self, sample: Sample) -> Parameters:
        return {"center": sample.min, "scale": spread_between(sample.min, sample.max)}

    def operations(self) -> list[Operation]:
        stretched = [] if self.feature_range == (0, 1) else [Stretch(*self.feature_range)]
        return [Affine(), *stretched, *([Clip(*self.feature_range)] if self.clip else [])]


class MeanNorm(Step, frozen=True, kw_only=True, tag="mean"):
    """(x − mean) / (max − min)."""

    def parameters(self, sample: Sample) -> Parameters:
        return {"center": sample.mean, "scale": spread_between(sample.min, sample.max)}

    def operations(self) -> list[Operation]:
        return [Affine()]


class MaxAbs(Step, frozen=True, kw_only=True, tag="maxabs"):
    """x / max|x|, which keeps zeros and signs. `clip` holds new values inside [−1, 1]."""

    clip: bool = False

    def parameters(self, sample: Sample) -> Parameters:
        return {"center": np.zeros_like(sample.max), "scale": np.maximum(-sample.min, sample.max)}

    def operations(self) -> list[Operation]:
        return [Affine(), *([Clip(-1.0, 1.0)] if self.clip else [])]


class Robust(Step, frozen=True, kw_only=True, tag="robust"):
    """(x − median) / IQR. `unit_variance` gives normal data a standard deviation of 1."""

    quantile_range: tuple[float, float] = (25.0, 75.0)
    with_centering: bool = True
    with_scaling: bool = True
    unit_variance: bool = False

    @property
    def needs_summary(self) -> bool:
        return True

    def validate(self) -> None:
        low, high = self.quantile_range
        self.require_percentages(self.quantile_range)
        inner = low > 0 and high < 100
        self.require(inner or not self.unit_variance, "unit_variance needs a quantile_range inside 0 and 100")

    def parameters(self, sample: Sample) -> Parameters:
        median = sample.summary.percentiles(50)
        scale = spread_between(*map(sample.summary.percentiles, self.quantile_range))
        if self.unit_variance:
            low, high = (NormalDist().inv_cdf(percent / 100) for percent in self.quantile_range)
            scale /= high - low
        return {
            "center": median if self.with_centering else np.zeros_like(median),
            "scale": scale if self.with_scaling else np.ones_like(scale),
        }

    def operations(self) -> list[Operation]:
        return [Affine()]
