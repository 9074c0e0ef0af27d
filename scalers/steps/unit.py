"""Scaling to unit length, of rows or of columns."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from scalers.formula import Expr
from scalers.formula.stored import row_norm
from scalers.stats.cells import Through
from scalers.stats.moments import STD
from scalers.steps.linear import Linear
from scalers.steps.step_statistics import StepStatistics


class UnitLength(Linear, frozen=True, kw_only=True, tag="unit"):
    """x / ‖x‖, where the norm is over the row's chosen columns, or over each fitted column.

    A vector column is a row of its own. Null and NaN stay as they are and are left out of a norm, and
    a zero row stays zero. Rows have no inverse, since their lengths are not kept.

    Args:
        norm: `l2`, `l1` or `max`.
        axis: `row`, or `column` for the norm of the training column.

    >>> import polars as pl, scalers
    >>> scalers.fit(pl.DataFrame({"a": [1], "b": [1]}), scalers.UnitLength()).transform_one({"a": 3, "b": 4})
    {'a': 0.6, 'b': 0.8}
    """

    norm: Literal["l2", "l1", "max"] = "l2"
    axis: Literal["row", "column"] = "row"

    @property
    def through(self) -> Through:
        needs_absolute = self.norm == "l1" and self.axis == "column"
        return (*super().through, "absolute") if needs_absolute else super().through

    def parameters(self, stats: StepStatistics) -> Mapping[str, Any]:
        if self.axis == "row":
            return {}
        norms = {
            "l2": np.hypot(stats.mean, stats.cells.moments[self.through][STD]) * np.sqrt(stats.count),
            "l1": stats.mean * stats.count,
            "max": np.maximum(-stats.min, stats.max),
        }
        return {"center": 0.0, "scale": norms[self.norm]}

    def forward(self, x: Expr, p: Any) -> Any:
        return x / row_norm(x, self.norm) if self.axis == "row" else super().forward(x, p)

    def inverse(self, y: Expr, p: Any) -> Any:
        if self.axis == "row":
            return "unit scaling of rows has no inverse, since their lengths are not kept"
        return super().inverse(y, p)
