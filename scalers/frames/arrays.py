"""NumPy arrays. A step's columns are computed as one matrix where they can be."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from scalers import floats
from scalers.column_order import column_order
from scalers.errors import DataError, abridge, first_line
from scalers.formula.compile import Compiler
from scalers.formula.evaluate import Evaluator
from scalers.formula.plan import Output, Plan
from scalers.formula.tree import Expr
from scalers.notices import Notices
from scalers.ragged import Array

_MATRIX = "matrix"


def as_matrix(data: Any) -> Array:
    """An array as rows and columns of numbers that Polars also has. A masked value is NaN."""
    try:
        array = np.asarray(data.astype(np.float64).filled(np.nan) if hasattr(data, "filled") else data)
    except ValueError:
        raise DataError("an array's rows must all have one length") from None
    if array.ndim not in (1, 2):
        raise DataError(f"an array must have 1 or 2 dimensions, not {array.ndim}")
    if array.dtype.kind not in "iufbO":
        raise DataError(f"an array must hold real numbers, not {array.dtype}", "give other values in a frame")
    if array.dtype.kind not in "iuf" or array.dtype.itemsize > 8 or not array.dtype.isnative:
        try:
            array = floats.of_objects(array) if array.dtype == object else array.astype(np.float64)
        except (TypeError, OverflowError) as error:
            raise DataError(
                f"an array must hold numbers: {first_line(error)}",
                "give other values in a frame, or one row to transform_one",
            ) from None
    array = array.astype(np.float32) if array.dtype == np.float16 else array
    return array[:, None] if array.ndim == 1 else array


class _Columns(NamedTuple):
    """An array, and which of its columns each name stands for."""

    array: Array
    places: dict[str, range]

    def view(self, name: str, is_vector: bool) -> Array:
        own = self.places[name]
        return self.array[:, own.start : own.stop] if is_vector else self.array[:, own.start]


class ArrayTransform:
    def __init__(self, plan: Plan, compiler: Compiler) -> None:
        self.plan = plan
        self.widths = {
            name: output.width or 1 for output in plan.outputs for name in (output.source, output.name)
        }
        # Runs of outputs, each with the one tree for all of them.
        self._matrices: list[tuple[list[Output], Evaluator]] = []
        by_name = {output.name: output for output in plan.outputs}
        for fit in compiler.fits:
            scalars = [at for at, column in enumerate(fit.columns) if not column.width]
            outputs = [by_name.get(fit.output_names(fit.columns[at])[0]) for at in scalars]
            floating = [each for each in outputs if each and each.dtype.is_float() and each.blank is None]
            if (
                len(floating) == len(scalars) > 1
                and not fit.settings.keys
                and compiler.step(fit).reads_numbers
            ):
                whole = compiler.step(fit).matrix_output(scalars, Expr("column", data=_MATRIX))
                self._matrices.append((floating, Evaluator([whole])))
        together = {output for outputs, _ in self._matrices for output in outputs}
        rest = [output for output in plan.outputs if output not in together]
        self._numbers = Evaluator([output for output in rest if output.value.kind == "number"])
        self._keys = Evaluator([output for output in rest if output.value.kind == "key"])

    def apply(self, data: Any, layouts: Sequence[Sequence[str]], notices: Notices) -> Array:
        """The array's columns are those of the first of `layouts` that has as many."""
        x = as_matrix(data)
        names = self._names(x, layouts)
        arranged = column_order(names, self.plan.outputs)
        read = self._places(names)
        written = self._places([each if isinstance(each, str) else each.name for each in arranged])
        kept = [each for each in arranged if isinstance(each, str)]
        types = [
            floats.numpy_type(each.dtype) if floats.is_native(each.dtype) else "f8"
            for each in self.plan.outputs
        ]
        dtype = np.result_type(np.float32, *set(types), *([x.dtype] if kept else []))
        y = np.empty(
            (len(x), sum(map(len, written.values()))), dtype, order="F" if x.flags.f_contiguous else "C"
        )
        before, after = _Columns(x, read), _Columns(y, written)
        _copy(kept, before, after)
        self._fill_matrices(before, after, notices)
        self._fill_columns(before, after, notices)
        for output, name in zip(self.plan.outputs, types, strict=True):
            if name == "float32" and dtype != np.float32:
                y[:, written[output.name]] = y[:, written[output.name]].astype(np.float32)
        return y[:, 0] if np.ndim(data) == 1 and y.shape[1] == 1 else y

    def _fill_matrices(self, before: _Columns, after: _Columns, notices: Notices) -> None:
        for outputs, evaluator in self._matrices:
            places = as_index([after.places[output.name][0] for output in outputs])
            matrix = before.array[:, as_index([before.places[output.source][0] for output in outputs])]
            part = after.array[:, places]
            evaluator.fill([part], {_MATRIX: matrix}, len(matrix), notices)
            if not isinstance(places, slice):
                after.array[:, places] = part

    def _fill_columns(self, before: _Columns, after: _Columns, notices: Notices) -> None:
        """The outputs that are in no matrix."""
        rows = len(before.array)
        columns = {
            name: before.view(name, is_vector=role == "vector") for name, role in self.plan.inputs.items()
        }
        targets = [after.view(output.name, is_vector=bool(output.width)) for output in self._numbers.outputs]
        blanks = self._numbers.fill(targets, columns, rows, notices) if targets else {}
        for output, target in zip(self._numbers.outputs, targets, strict=True):
            if output.blank is not None:
                target[blanks[output.blank]] = np.nan
        for values in self._keys.series(columns, rows, notices):
            if not values.dtype.is_numeric() and values.dtype.to_python() is not bool:
                raise DataError(
                    f"an array cannot hold column {values.name!r}, which is {values.dtype}", "use a frame"
                )
            after.view(values.name, is_vector=False)[:] = floats.numbers(values)

    def _names(self, x: Array, layouts: Sequence[Sequence[str]]) -> Sequence[str]:
        sizes = [sum(self.widths.get(name, 1) for name in names) for names in layouts]
        if x.shape[1] not in sizes:
            raise DataError(
                f"the array has {x.shape[1]} columns, but the fit has {sizes[0]}: {abridge(layouts[0])}",
                "a 1-D array is one column; give one row as a 2-D array, or `select` its columns",
            )
        matching = [names for names, size in zip(layouts, sizes, strict=True) if size == x.shape[1]]
        if lacking := self.plan.inputs.keys() - set(matching[0]):
            raise DataError(
                f"an array has no column {min(lacking)!r} to group by", "transform a frame that has it"
            )
        return matching[0]

    def _places(self, names: Sequence[str]) -> dict[str, range]:
        places, start = {}, 0
        for name in names:
            places[name] = range(start, start + self.widths.get(name, 1))
            start = places[name].stop
        return places


def _copy(names: list[str], before: _Columns, after: _Columns) -> None:
    """Columns that move equally far are copied as one slice, with any between them: fill those later."""
    for shift, run in groupby(names, lambda name: after.places[name].start - before.places[name].start):
        alike = list(run)
        start, stop = before.places[alike[0]].start, before.places[alike[-1]].stop
        after.array[:, start + shift : stop + shift] = before.array[:, start:stop]


def as_index(positions: list[int]) -> slice | list[int]:
    """A slice where one will do, since it gives a view."""
    consecutive = positions == list(range(positions[0], positions[0] + len(positions)))
    return slice(positions[0], positions[-1] + 1) if consecutive else positions
