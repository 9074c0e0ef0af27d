"""What the encoders of categories share."""

from collections.abc import Collection
from typing import ClassVar

from scalers import column_types
from scalers.formula.fitted_step import Missing
from scalers.stats.cells import Need
from scalers.steps.step import InputTypes, Step


class Encoder(Step, frozen=True, kw_only=True):
    """A step that maps each category to a number, and is fitted on exact counts."""

    is_encoder: ClassVar[bool] = True

    @property
    def input_types(self) -> InputTypes:
        return InputTypes(column_types.CATEGORICAL, column_types.SCALAR | {column_types.PARTITION_KEY})

    @property
    def needs(self) -> frozenset[Need]:
        return frozenset([Need("counts")])

    @property
    def missing(self) -> Missing:
        return "null"

    def output_type(self, types: Collection[str]) -> str:
        return self.dtype or "float64"
