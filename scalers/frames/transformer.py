"""Applying a fit to data in memory, of whichever kind."""

import uuid
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from scalers import column_types
from scalers.column_order import column_order
from scalers.errors import ConfigError, DataError, abridge, suggest
from scalers.forks import use_polars
from scalers.formula import polars_backend
from scalers.formula.compile import Compiler, Direction
from scalers.formula.evaluate import Evaluator
from scalers.formula.fitted_step import FittedStep
from scalers.formula.plan import Plan
from scalers.frames import kinds
from scalers.frames.arrays import ArrayTransform
from scalers.frames.frame import PLACE
from scalers.frames.row import RowTransform
from scalers.notices import Notices
from scalers.threads import busy


class Transformer:
    """A fit, compiled for one direction. `layouts` has the input columns that an array may hold."""

    def __init__(
        self, fits: Sequence[FittedStep], direction: Direction, layouts: Sequence[Sequence[str]]
    ) -> None:
        self.fits, self.direction, self.layouts = fits, direction, layouts
        self._token = uuid.uuid4().hex

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("fits", "direction", "layouts", "_token")}

    def __dask_tokenize__(self) -> str:
        return self._token  # which saves Dask from hashing the parameters

    @cached_property
    def plan(self) -> Plan:
        return self._compiler.plan()

    def apply(self, data: Any) -> Any:
        if isinstance(data, pl.LazyFrame):
            use_polars()
            self._check(
                {name: column_types.type_name(dtype) for name, dtype in data.collect_schema().items()}
            )
            return polars_backend.transform_lazy(data, self.plan.outputs)
        if kinds.is_series(data):
            return self._series(data)
        if kinds.is_dask_frame(data):
            with kinds.explaining_dask_text():
                meta = self.apply(data.pipe(_empty_partition))
            return data.map_partitions(_in_task, self, meta=meta, enforce_metadata=False)
        if kinds.is_dask_array(data) or kinds.is_array(data):
            return self.array(data)
        frame, notices = kinds.eager_frame(data), Notices()
        used = self.plan.inputs.keys() | {output.name for output in self.plan.outputs}
        self._check({name: frame.type_at(at) if name in used else "" for name, at in frame.positions.items()})
        columns = frame.columns(self.plan.inputs)
        made = self._evaluator.run(columns, frame.rows, notices)
        notices.warn()
        return frame.with_outputs(dict(zip(self.plan.outputs, made, strict=True)))

    def array(self, data: Any, layouts: Sequence[Sequence[str]] | None = None) -> Any:
        """The array's columns are those of the first of `layouts` that has as many."""
        if self.direction.names:
            raise ConfigError("an array has no names for `rename` to map")
        if kinds.is_dask_array(data):
            rows = data if data.ndim == 1 or data.numblocks[1] == 1 else data.rechunk({1: -1})
            meta = self.array(np.empty((0, *rows.shape[1:]), rows.dtype), layouts)
            chunks = (rows.chunks[0], *((size,) for size in meta.shape[1:]))
            new_axis = [1] if meta.ndim > rows.ndim else None
            return rows.map_blocks(
                _in_task, self, layouts, meta=meta, dtype=meta.dtype, chunks=chunks, new_axis=new_axis
            )
        notices = Notices()
        result = self._array.apply(data, layouts or self._array_layouts, notices)
        notices.warn()
        return result

    def row(self, row: Mapping[str, Any]) -> dict[str, Any]:
        notices = Notices()
        result = self._row.apply(row, notices)
        if notices.reports:
            notices.warn()
        return result

    def _series(self, data: Any) -> Any:
        """A series is the fit's one column, whatever its name. It gives a frame only for several outputs."""
        name = next(iter(self.plan.inputs)) if len(self.plan.inputs) == 1 else str(data.name)
        if name not in self.plan.inputs and not self.direction.inverse:
            inputs = abridge(map(repr, self.plan.inputs))
            raise DataError(
                f"the series {name!r} is taken for a column, but the fit reads {inputs}",
                "give a frame; for one row, call transform_one(row)",
            )
        result = self.apply(data.to_frame(name))
        if len(result.columns) > 1:
            return result
        column = result[result.columns[0]]
        return column.alias(data.name) if isinstance(column, pl.Series) else column.rename(data.name)

    def _check(self, types: Mapping[str, str]) -> None:
        self.plan.require(types, PLACE)
        self.plan.check_types(types)

    @cached_property
    def _array_layouts(self) -> Sequence[Sequence[str]]:
        if not self.direction.inverse:
            return self.layouts
        forward = Compiler(self.fits, Direction(new_rows=True)).plan().outputs
        arranged = [column_order(names, forward) for names in self.layouts]
        return [
            [each if isinstance(each, str) else each.name for each in layout]
            for layout in (*arranged, forward)
        ]

    @cached_property
    def _compiler(self) -> Compiler:
        return Compiler(self.fits, self.direction)

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self.plan.outputs)

    @cached_property
    def _array(self) -> ArrayTransform:
        return ArrayTransform(self.plan, self._compiler)

    @cached_property
    def _row(self) -> RowTransform:
        return RowTransform(self.plan)


def _empty_partition(data: Any) -> Any:
    from dask.dataframe.dispatch import make_meta

    return make_meta(data)


def _in_task(part: Any, transformer: Transformer, layouts: Sequence[Sequence[str]] | None = None) -> Any:
    with busy():
        return transformer.array(part, layouts) if layouts else transformer.apply(part)


def actual_names(fits: Sequence[FittedStep], inverse: bool, rename: Mapping[str, str]) -> dict[str, str]:
    """For each name that the fit reads, the frame's name for it. `rename` may give it without its suffix."""
    columns = {
        name: column.name
        for fit in fits
        for column in fit.columns
        for name in (fit.output_names(column) if inverse else [column.name])
    }
    keys = {name for fit in fits for name in (*fit.settings.keys, fit.settings.fold_by)}
    actual: dict[str, str] = {}
    for present, label in rename.items():
        fitted = str(label)
        matches = (
            [fitted]
            if fitted in columns or fitted in keys
            else [name for name in columns if columns[name] == fitted]
        )
        if len(matches) != 1:
            raise ConfigError(
                f"rename maps {present!r} to {fitted!r}, which is not one fitted column",
                suggest(fitted, columns),
            )
        if actual.setdefault(matches[0], str(present)) != str(present):
            raise ConfigError(f"rename maps two columns to {fitted!r}", "transform them in separate calls")
    return actual
