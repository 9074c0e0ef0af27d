"""Methods for missing values."""

import math
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl

from scalers import column_types, formula, keys
from scalers.errors import DataError
from scalers.formula import Expr
from scalers.formula.fitted_step import OWN_TYPE, Missing
from scalers.formula.tree import as_number
from scalers.stats.cells import Need
from scalers.stats.counts import COUNT
from scalers.steps.step import NUMBERS, InputTypes, Step
from scalers.steps.step_statistics import StepStatistics

_EXAMPLES = {"date": pl.Date(), "timestamp": pl.Datetime("us"), "time": pl.Time(), "boolean": pl.Boolean()}


class Impute(Step, frozen=True, kw_only=True, tag="impute"):
    """x, with a fitted or given value in the place of null and NaN.

    `mean` and `median` give floats. The other strategies take text too, and keep the column's type
    unless it is an integer type that cannot hold `value`.
    In a chain, the filled values count in the statistics of later steps. A column that only some files
    lack is filled there too.

    Args:
        strategy: `mean`, `median`, `most_frequent` (the smallest, if several are) or `constant`.
        value: The constant. By default 0 for numbers and "missing_value" for text.

    >>> import polars as pl, scalers
    >>> frame = pl.DataFrame({"city": ["Oslo", None, "Oslo", "Rome"]})
    >>> scalers.fit(frame, scalers.Impute(strategy="most_frequent")).transform(frame)["city"].to_list()
    ['Oslo', 'Oslo', 'Oslo', 'Rome']
    """

    strategy: Literal["mean", "median", "most_frequent", "constant"] = "mean"
    value: Any = None

    fills_absent: ClassVar[bool] = True

    def validate(self) -> None:
        self.require(self.fill is None, "it takes a `strategy`, not `fill`")
        self.require(self.value is None or self.strategy == "constant", '`value` needs strategy = "constant"')
        self.require(
            not isinstance(self.value, tuple | dict), "value must be one number, text, boolean or date"
        )
        self.require(not isinstance(self.value, float) or math.isfinite(self.value), "value must be finite")

    @property
    def reads_keys(self) -> bool:
        return self.strategy in ("most_frequent", "constant")

    @property
    def needs_quantiles(self) -> bool:
        return self.strategy == "median"

    @property
    def needs_values(self) -> bool:
        return self.strategy != "constant"

    @property
    def needs(self) -> frozenset[Need]:
        if not self.reads_keys:
            return super().needs
        return frozenset([Need("counts")] if self.needs_values else [])

    @property
    def missing(self) -> Missing:
        return "filled"

    @property
    def input_types(self) -> InputTypes:
        if not self.reads_keys:
            return NUMBERS
        by_value = {
            type(None): column_types.NUMERIC | column_types.CATEGORICAL,
            bool: frozenset({"boolean"}),
            int: column_types.NUMERIC,
            float: column_types.NUMERIC,
            str: column_types.TEXT,
        }
        default = by_value.get(type(self.value)) or frozenset(_EXAMPLES) - {"boolean"}
        return InputTypes(default, column_types.SCALAR)

    def output_type(self, types: Collection[str]) -> str:
        needs_floats = not all(_can_hold(kind, self.value) for kind in types)
        keeps_type = self.reads_keys and not self.dtype and not needs_floats
        return OWN_TYPE if keeps_type else super().output_type(types)

    def parameters(self, stats: StepStatistics) -> Mapping[str, Any]:
        if self.strategy == "constant":
            return {"value": self._constant(stats).new_from_index(0, len(stats.cells))}
        if self.strategy == "most_frequent":
            counts = stats.counts.without_folds()
            # Within each cell, by falling count; the sort is stable, so the smallest value comes first.
            order = np.lexsort((-counts.sums[COUNT] * counts.is_present, counts.cells))
            return {"value": counts.categories.gather(counts.codes[order[counts.offsets[:-1]]])}
        return {"value": stats.mean if self.strategy == "mean" else stats.quantile(0.5)}

    def forward(self, x: Expr, p: Any) -> Any:
        return p.value.fill(x) if self.reads_keys else formula.where(formula.is_missing(x), p.value, x)

    def inverse(self, y: Expr, p: Any) -> Any:
        return y

    def _constant(self, stats: StepStatistics) -> pl.Series:
        """The value in a type that suits the column."""
        kinds = set(stats.types) - {column_types.NULL}
        is_text = bool(kinds) and kinds <= {*column_types.TEXT, "binary", column_types.PARTITION_KEY}
        default = "missing_value" if is_text else False if kinds == {"boolean"} else 0
        value = keys.canonical(keys.from_values([default if self.value is None else self.value]))
        if not kinds or (is_text and value.dtype == pl.String):
            return value
        if kinds <= column_types.NUMERIC and value.dtype.is_numeric():
            return value
        dtype = _EXAMPLES.get(min(kinds))
        if dtype and (value.dtype == pl.String or value.dtype.is_temporal() == dtype.is_temporal()):
            converted = keys.convert(value, dtype)
            if not converted.has_nulls():
                return converted
        raise DataError(
            f"the value {value[0]!r} cannot fill column {stats.column_of(0)!r}, whose type is {min(kinds)}",
            "give a value of the column's type",
        )


def _can_hold(kind: str, value: object) -> bool:
    """False for a number that a column of whole numbers cannot hold."""
    if not isinstance(value, int | float) or not (kind == "boolean" or kind.startswith(("int", "uint"))):
        return True
    dtype = column_types.POLARS_NUMBERS.get(kind, pl.Int128())
    return value == int(value) and not pl.Series([value]).cast(dtype, strict=False).has_nulls()


class MissingFlag(Step, frozen=True, kw_only=True, tag="missing"):
    """A new int8 column `<name>_missing`: 1 where the value is null or NaN, and else 0.

    The column itself stays, so other steps may still take it. An inverse leaves the flag as it is.

    >>> import polars as pl, scalers
    >>> frame = pl.DataFrame({"gust": [12.5, None]})
    >>> scalers.fit(frame, scalers.MissingFlag()).transform(frame).rows(named=True)
    [{'gust': 12.5, 'gust_missing': 0}, {'gust': None, 'gust_missing': 1}]
    """

    suffix: str = "_missing"

    is_ungrouped: ClassVar[bool] = True
    fills_absent: ClassVar[bool] = True

    def validate(self) -> None:
        self.require(bool(self.suffix), "suffix cannot be empty")

    @property
    def reads_keys(self) -> bool:
        return True

    @property
    def needs_values(self) -> bool:
        return False

    @property
    def needs(self) -> frozenset[Need]:
        return frozenset()

    @property
    def missing(self) -> Missing:
        return "filled"

    @property
    def input_types(self) -> InputTypes:
        return InputTypes(column_types.SCALAR, column_types.SCALAR | {column_types.PARTITION_KEY})

    def output_type(self, types: Collection[str]) -> str:
        return self.dtype or "int8"

    def forward(self, x: Expr, p: Any) -> Any:
        return as_number(formula.is_missing(x))

    def inverse(self, y: Expr, p: Any) -> Any:
        return None
