"""One row, as a service has it. The NumPy back end computes on scalars, and keys are Python's values."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from scalers import floats, keys
from scalers.column_order import column_order
from scalers.errors import ConfigError, DataError
from scalers.folds import Folds
from scalers.formula.evaluate import apply_check
from scalers.formula.numpy_backend import FUNCTIONS
from scalers.formula.plan import Output, Plan
from scalers.formula.program import Program
from scalers.key_table import KeyTable
from scalers.notices import Notices


def _matrix(named_width: tuple[str, int], value: Any) -> np.ndarray[Any, Any]:
    name, width = named_width
    if keys.is_missing(value):
        return np.full((1, width), np.nan)
    if isinstance(value, str | bytes) or not hasattr(value, "__len__") or len(value) != width:
        raise DataError(f"the row's {name!r} must be a list of {width} values")
    is_numeric = isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "iuf"
    return np.array([value if is_numeric else list(map(floats.number, value))], np.float64)


def _lookup(table: KeyTable, *values: Any) -> np.intp:
    return np.intp(table.find_one(*values))


@lru_cache(maxsize=1 << 12, typed=True)
def _rank(table: KeyTable, period: Any) -> np.intp:
    return np.intp(int(table.rank(keys.from_values([period]))[0]))


def _fold(folds: Folds, key: Any) -> np.intp:
    """A row without a fold is new to the fit."""
    return np.intp(folds.number if keys.is_missing(key) else folds.of(keys.from_values([key]))[0])


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **FUNCTIONS,
    "number": floats.number,
    "matrix": _matrix,
    "per_row": lambda x: np.reshape(x, (1, 1)),
    "is_missing": lambda x: x != x if isinstance(x, np.ndarray) else np.bool_(keys.is_missing(x)),
    "where": lambda flag, a, b: np.where(flag, a, b) if isinstance(flag, np.ndarray) else a if flag else b,
    "lookup": _lookup,
    "rank": _rank,
    "fold": _fold,
    "gather_key": lambda values, position: None if position < 0 else values[int(position)],
    "coalesce": lambda _, first, second: second if keys.is_missing(first) else first,
}


class RowTransform:
    def __init__(self, plan: Plan) -> None:
        self.plan, outputs = plan, plan.outputs
        self._checks = list(dict.fromkeys(check for output in outputs for check in output.checks))
        self._blanked = [output for output in outputs if output.blank is not None]
        roots = [
            *(output.value for output in outputs),
            *(output.blank for output in self._blanked),
            *(check.condition for check in self._checks),
        ]
        self._program = Program([root for root in roots if root is not None], _FUNCTIONS)
        self._inputs = list(plan.inputs)
        self._finishers = [(output.name, output.source, _finisher(output)) for output in outputs]
        self._moves_columns = any(output.replaces not in ((), (output.name,)) for output in outputs)

    def apply(self, row: Mapping[Any, Any], notices: Notices) -> dict[Any, Any]:
        if type(row) is not dict:
            row = _as_dict(row)
        try:
            given = {name: row[name] for name in self._inputs}
        except KeyError:
            return self._apply_by_text(row, notices)
        with np.errstate(all="ignore"):
            try:
                values = self._program.run(given)
            except OverflowError, TypeError:
                raise self._refusal(given) from None
            for check, met in zip(self._checks, values[len(values) - len(self._checks) :], strict=True):
                if met.any():
                    apply_check(check, met, 1, given, notices, _FUNCTIONS)
            made = {
                name: finish(value, given[source])
                for (name, source, finish), value in zip(self._finishers, values, strict=False)
            }
        for output, is_blank in zip(self._blanked, values[len(self._finishers) :], strict=False):
            if is_blank:
                made[output.name] = None
        if not self._moves_columns:
            return {**row, **made}
        ordered = column_order(row, self.plan.outputs)
        return dict(
            (each.name, made[each.name]) if isinstance(each, Output) else (each, row[each])
            for each in ordered
        )

    def _apply_by_text(self, row: Mapping[Any, Any], notices: Notices) -> dict[Any, Any]:
        """For a row whose labels are not text, or that lacks a column."""
        labels = {str(label): label for label in row}
        absent = dict.fromkeys(name for name in self.plan.fold_columns if name not in labels)
        self.plan.require([*labels, *absent], "the row")
        result = self.apply({**{name: row[label] for name, label in labels.items()}, **absent}, notices)
        return {labels.get(name, name): value for name, value in result.items() if name not in absent}

    def _refusal(self, given: Mapping[str, Any]) -> DataError:
        for name, role in self.plan.inputs.items():
            try:
                for value in [given[name]] if role == "number" else given[name] if role == "vector" else ():
                    floats.number(value)
            except TypeError, OverflowError:
                return DataError(f"the row's values must be numbers or None, but {name!r} is {given[name]!r}")
        return DataError("one of the row's keys is not a plain value, such as text, a number or a date")


def _as_dict(row: Any) -> dict[Any, Any]:
    """Any other mapping, or a pandas Series. A pandas frame has items too, but they are columns."""
    if not hasattr(row, "items") or getattr(row, "ndim", 1) != 1:
        raise ConfigError(
            f"a row must be a dict, not a {type(row).__name__}",
            "call transform_one for each row, or transform for a frame of them",
        )
    return dict(row.items())


def _is_null(value: Any) -> bool:
    return not isinstance(value, float | np.floating) and keys.is_missing(value)


def _finisher(output: Output) -> Callable[[Any, Any], Any]:
    """How a computed value and its source's become the value in the result."""
    if output.value.kind == "key":
        is_float = output.dtype.is_float()
        return lambda value, _: float(value) if is_float and value is not None else value
    if output.dtype.is_integer():
        return lambda value, _: int(value) if value == value else None
    dtype, keeps_nulls = np.float32 if output.dtype == pl.Float32 else np.float64, output.keeps_nulls

    def vector(value: Any, source: Any) -> Any:
        numbers = np.broadcast_to(value, (1, output.width or 0))[0].astype(dtype).tolist()
        if not keeps_nulls or isinstance(source, np.ndarray):
            return numbers
        return (
            None
            if keys.is_missing(source)
            else [None if _is_null(old) else new for old, new in zip(source, numbers, strict=True)]
        )

    def scalar(value: Any, source: Any) -> float | None:
        if value != value and keeps_nulls and _is_null(source):
            return None
        return float(value if dtype is np.float64 else dtype(value))

    return vector if output.width else scalar
