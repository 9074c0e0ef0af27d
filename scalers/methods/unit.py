"""Scaling to unit length, of rows or of columns."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from scalers.methods.functions import Functions, Value
from scalers.methods.operations import Affine, Operation
from scalers.methods.step import Parameters, Sample, Step
from scalers.stats.table import View


@dataclass(frozen=True)
class RowNorm(Operation):
    is_costly: ClassVar[bool] = False
    norm: str

    def forward(self, x: Value, f: Functions) -> Value:
        return f.result(x, f.row_norm(x, self.norm))


class UnitLength(Step, frozen=True, kw_only=True, tag="unit"):
    """x / ‖x‖, over each row's chosen columns or, with `axis="column"`, each fitted column.

    A vector column is a row of its own. Null and NaN are left out of a norm, and a zero row stays
    zero. Rows cannot be inverted, since their lengths are not kept.
    """

    norm: Literal["l2", "l1", "max"] = "l2"
    axis: Literal["row", "column"] = "row"

    @property
    def is_rowwise(self) -> bool:
        return self.axis == "row"

    @property
    def view(self) -> View:
        view = super().view
        absolute = self.norm == "l1" and not self.is_rowwise
        return View(view.by, (*view.through, "absolute")) if absolute else view

    def parameters(self, sample: Sample) -> Parameters:
        if self.is_rowwise:
            return {}
        norms = {
            "l2": np.hypot(sample.mean, sample.std) * np.sqrt(sample.count),
            "l1": sample.mean * sample.count,
            "max": np.maximum(-sample.min, sample.max),
        }
        return {"center": np.zeros_like(sample.mean), "scale": norms[self.norm]}

    def operations(self) -> list[Operation]:
        return [RowNorm(self.norm) if self.is_rowwise else Affine()]
