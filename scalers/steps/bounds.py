"""Methods that hold values between bounds."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from scalers import formula
from scalers.formula import Expr
from scalers.formula.stored import reported
from scalers.steps.step import Step, require_percentages
from scalers.steps.step_statistics import StepStatistics, spread_between

_SAFE_TO_SQUARE = 1e100


class Clip(Step, frozen=True, kw_only=True, tag="clip"):
    """x held between given bounds.

    Null and NaN stay as they are. The inverse cannot restore what was cut off.

    Args:
        lower: The least result. By default there is none.
        upper: The greatest result. By default there is none.

    >>> import polars as pl, scalers
    >>> frame = pl.DataFrame({"age": [-1, 40, 999]})
    >>> scalers.fit(frame, scalers.Clip(lower=0, upper=120)).transform(frame)["age"].to_list()
    [0.0, 40.0, 120.0]
    """

    lower: float | None = None
    upper: float | None = None

    def validate(self) -> None:
        self.require(self.lower is not None or self.upper is not None, "give `lower`, `upper` or both")
        lower = -math.inf if self.lower is None else self.lower
        upper = math.inf if self.upper is None else self.upper
        self.require(lower <= upper, "lower and upper must be numbers, and lower at most upper")

    @property
    def needs_values(self) -> bool:
        return isinstance(self.fill, str)

    def forward(self, x: Expr, p: Any) -> Any:
        y = x if self.lower is None else formula.maximum(x, self.lower)
        return y if self.upper is None else formula.minimum(y, self.upper)

    def inverse(self, y: Expr, p: Any) -> Any:
        return y


class Winsorize(Step, frozen=True, kw_only=True, tag="winsorize"):
    """x held between two fitted quantiles.

    Null and NaN stay as they are. The inverse cannot restore what was cut off.

    Args:
        quantile_range: The percentiles that are the bounds.

    >>> import polars as pl, scalers
    >>> scalers.fit(pl.DataFrame({"x": range(101)}), scalers.Winsorize()).transform_one({"x": 500})
    {'x': 99.0}
    """

    quantile_range: tuple[float, float] = (1.0, 99.0)

    @property
    def needs_quantiles(self) -> bool:
        return True

    def validate(self) -> None:
        require_percentages(self, self.quantile_range)

    def parameters(self, stats: StepStatistics) -> Mapping[str, Any]:
        lower, upper = map(stats.summary.percentiles, self.quantile_range)
        return {"lower": lower, "upper": upper}

    def forward(self, x: Expr, p: Any) -> Any:
        return formula.clip(x, p.lower, p.upper)

    def inverse(self, y: Expr, p: Any) -> Any:
        return y


class Squash(Step, frozen=True, kw_only=True, tag="squash"):
    """z / √(1 + (z / limit)²), where z = (x − median) / IQR: robust scaling, bent into ±`limit`.

    Null and NaN stay as they are, and ±inf gives ±`limit`. Where the IQR is 0, half the range takes
    its place. A constant column gives 0.

    Args:
        limit: The bound of the results.
        quantile_range: The two percentiles whose distance is the scale.

    >>> import polars as pl, scalers
    >>> fitted = scalers.fit(pl.DataFrame({"x": [1, 2, 3, 4, 5]}), scalers.Squash())
    >>> fitted.transform(pl.DataFrame({"x": [3.0, 11.0, 1e9]}))["x"].round(3).to_list()
    [0.0, 2.4, 3.0]
    """

    limit: float = 3.0
    quantile_range: tuple[float, float] = (25.0, 75.0)

    @property
    def needs_quantiles(self) -> bool:
        return True

    def validate(self) -> None:
        self.require(0 < self.limit < math.inf, "limit must be a number above 0")
        require_percentages(self, self.quantile_range)

    def parameters(self, stats: StepStatistics) -> Mapping[str, Any]:
        iqr = spread_between(*map(stats.summary.percentiles, self.quantile_range))
        scale = np.where(iqr > 0, iqr, spread_between(stats.min / 2, stats.max / 2))
        varies = (scale > 0) | (scale[stats.fallback] > 0)
        return {"center": stats.quantile(0.5), "scale": scale, "varies": varies}

    def forward(self, x: Expr, p: Any) -> Any:
        z = formula.clip((x - p.center) / p.scale, -_SAFE_TO_SQUARE, _SAFE_TO_SQUARE)
        z = formula.where(abs(z) < _SAFE_TO_SQUARE, z * p.varies, z)
        share = z / self.limit
        return formula.clip(z / formula.sqrt(1 + share * share), -self.limit, self.limit)

    def inverse(self, y: Expr, p: Any) -> Any:
        share = y / self.limit
        x = y / formula.sqrt(1 - share * share) * p.scale + p.center
        return reported(x, abs(share) > 1, "undefined")
