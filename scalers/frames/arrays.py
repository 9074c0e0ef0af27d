"""NumPy arrays. A step's columns are computed as one matrix where they can be."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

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
        # Columns that move equally far are copied as one slice. Any between them are overwritten below.
        for shift, run in groupby(kept, lambda name: written[name].start - read[name].start):
            alike = list(run)
            start, stop = read[alike[0]].start, read[alike[-1]].stop
            y[:, start + shift : stop + shift] = x[:, start:stop]

        for outputs, evaluator in self._matrices:
            places = as_index([written[output.name][0] for output in outputs])
            matrix = x[:, as_index([read[output.source][0] for output in outputs])]
            part = y[:, places]
            evaluator.fill([part], {_MATRIX: matrix}, len(x), notices)
            if not isinstance(places, slice):
                y[:, places] = part

        def view(matrix: Array, places: range, is_vector: bool) -> Array:
            return matrix[:, places.start : places.stop] if is_vector else matrix[:, places.start]

        columns = {name: view(x, read[name], role == "vector") for name, role in self.plan.inputs.items()}
        targets = [view(y, written[output.name], bool(output.width)) for output in self._numbers.outputs]
        blanks = self._numbers.fill(targets, columns, len(x), notices) if targets else {}
        for output, target in zip(self._numbers.outputs, targets, strict=True):
            if output.blank is not None:
                target[blanks[output.blank]] = np.nan
        for output, values in zip(
            self._keys.outputs, self._keys.series(columns, len(x), notices), strict=True
        ):
            if not values.dtype.is_numeric() and values.dtype.to_python() is not bool:
                raise DataError(
                    f"an array cannot hold column {output.name!r}, which is {values.dtype}", "use a frame"
                )
            y[:, written[output.name].start] = floats.numbers(values)
        for output, name in zip(self.plan.outputs, types, strict=True):
            if name == "float32" and dtype != np.float32:
                y[:, written[output.name]] = y[:, written[output.name]].astype(np.float32)
        return y[:, 0] if np.ndim(data) == 1 and y.shape[1] == 1 else y

    def _names(self, x: Array, layouts: Sequence[Sequence[str]]) -> Sequence[str]:
        sizes = [sum(self.widths.get(name, 1) for name in names) for names in layouts]
        if x.shape[1] not in sizes:
            raise DataError(
                f"the array has {x.shape[1]} columns, but the fit has {sizes[0]}: {abridge(layouts[0])}",
                "a 1-D array is one column; give one row as a 2-D array, or `select` its columns",
            )
        matching = [names for names, size in zip(layouts, sizes, strict=True) if size == x.shape[1]]
        for name in self.plan.inputs.keys() - set(matching[0]):
            raise DataError(f"an array has no column {name!r} to group by", "transform a frame that has it")
        return matching[0]

    def _places(self, names: Sequence[str]) -> dict[str, range]:
        places, start = {}, 0
        for name in names:
            places[name] = range(start, start + self.widths.get(name, 1))
            start = places[name].stop
        return places


def as_index(positions: list[int]) -> slice | list[int]:
    """A slice where one will do, since it gives a view."""
    consecutive = positions == list(range(positions[0], positions[0] + len(positions)))
    return slice(positions[0], positions[-1] + 1) if consecutive else positions
