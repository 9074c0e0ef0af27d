"""NumPy arrays and single rows, which are scaled a whole step at a time."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import polars as pl

from scalers.errors import DataError, abridge, first_line
from scalers.fitted import apply, selection
from scalers.fitted.notices import Notices
from scalers.fitted.units import Unit, merged, outputs
from scalers.stats.ragged import Array

_REMEMBERED_KEYS = 1 << 16


def as_matrix(data: Any) -> Array:
    """An array as rows and columns of numbers that Polars also has. A masked value is NaN."""
    try:
        array = np.asarray(data.astype(np.float64).filled(np.nan) if hasattr(data, "filled") else data)
    except ValueError:
        raise DataError("an array's rows must all have one length") from None
    if array.ndim not in (1, 2):
        raise DataError(f"an array must have 1 or 2 dimensions, not {array.ndim}")
    if array.dtype.kind not in "iufbO":
        raise DataError(f"an array must hold real numbers, not {array.dtype}")
    if array.dtype.kind not in "iuf" or array.dtype.itemsize > 8 or not array.dtype.isnative:
        try:
            array = array.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise DataError(f"an array must hold numbers: {first_line(error)}") from None
    array = array.astype(np.float32) if array.dtype == np.float16 else array
    return array[:, None] if array.ndim == 1 else array


def transform_array(
    data: Any, units: Sequence[Unit], layouts: Sequence[Sequence[str]], notices: Notices
) -> Array:
    """The array's columns are those of the first of `layouts` that has as many."""
    x = as_matrix(data)
    bindings = outputs(units)
    widths = {
        name: binding.target.width or 1 for binding in bindings for name in (binding.source, binding.output)
    }
    names = next(
        (names for names in layouts if sum(widths.get(name, 1) for name in names) == x.shape[1]), None
    )
    if names is None:
        expected = sum(widths.get(name, 1) for name in layouts[0])
        raise DataError(
            f"the array has {x.shape[1]} columns, but the fit has {expected}: {abridge(layouts[0])}",
            "a 1-D array is one column; give one row as a 2-D array",
        )
    places, total = {}, 0
    for name in dict.fromkeys([*names, *(binding.output for binding in bindings)]):
        places[name] = range(total, total := total + widths.get(name, 1))
    untouched = places.keys() - {binding.output for binding in bindings}
    dtype = np.result_type(*{binding.dtype for binding in bindings}, *([x.dtype] if untouched else []))
    y = np.empty((len(x), total), dtype, order="F" if x.flags.f_contiguous else "C")
    for name in untouched:
        y[:, places[name]] = x[:, places[name]]

    def key(name: str) -> pl.Series:
        if name not in places:
            raise DataError(f"an array has no column {name!r} to group by", "transform a frame that has it")
        return pl.Series(x[:, places[name][0]])

    for unit in merged(units):
        fit, located = unit.fit, apply.locate(unit.fit, key, len(x))
        read = as_index([at for binding in unit.bindings for at in places[binding.source]])
        written = as_index([at for binding in unit.bindings for at in places[binding.output]])
        part = y[:, written]
        apply.scale_matrix(unit, x[:, read], part, located, notices)
        if not isinstance(written, slice):
            y[:, written] = part
        for binding in unit.bindings:
            columns = slice(places[binding.output].start, places[binding.output].stop)
            if binding.dtype == "float32" and dtype != np.float32:
                y[:, columns] = y[:, columns].astype(np.float32)
            if (
                located
                and (
                    blank := fit.unseen(binding.number, located.slots, located.keys, notices, located.repeats)
                )
                is not None
            ):
                y[blank, columns] = np.nan
    return y[:, 0] if np.ndim(data) == 1 and total == 1 else y


class RowUnit:
    """A unit, with all that can be worked out before a row comes."""

    def __init__(self, unit: Unit) -> None:
        self.fit, self.bindings = unit.fit, unit.bindings
        self.sources = [binding.source for binding in unit.bindings]
        self.outputs = [binding.output for binding in unit.bindings]
        self.cells = self.fit.features_of([binding.number for binding in unit.bindings]) * self.fit.slots
        self.widths = [binding.target.width for binding in unit.bindings]
        self.has_vectors = any(self.widths)
        dtypes = np.repeat(
            [binding.dtype for binding in unit.bindings], [width or 1 for width in self.widths]
        )
        self.narrow = np.flatnonzero(dtypes == "float32")
        self.other_slot = lru_cache(_REMEMBERED_KEYS)(self._other_slot)

    def scale(self, row: Mapping[str, Any], result: dict[str, Any], notices: Notices) -> None:
        fit, step = self.fit, self.fit.step
        try:
            given = [row[name] for name in self.sources]
            keys = tuple([row[name] for name in step.by])
        except KeyError as error:
            selection.require(error.args[0], [str(name) for name in row], "the row")
            raise
        flat = self._flattened(given) if self.has_vectors else given
        try:
            x = np.array([flat], np.float64)
        except (TypeError, ValueError, OverflowError):
            x = np.empty(0)
        if x.ndim != 2 or str in map(type, flat):
            raise DataError(
                f"the row's values for {abridge(map(repr, self.sources))} must be numbers or None"
            )
        slot = self._slot(keys) if keys else 0
        y = fit.compute(x, self.cells + slot if slot else self.cells, False, notices)[0]
        if len(self.narrow):
            y[self.narrow] = y[self.narrow].astype(np.float32)
        scaled = y.tolist()
        if step.fill is None and None in flat:
            scaled = [None if old is None else new for old, new in zip(flat, scaled, strict=True)]
        result.update(
            zip(self.outputs, self._regrouped(given, scaled) if self.has_vectors else scaled, strict=True)
        )
        if keys and not self._all_seen[slot]:
            for binding in self.bindings:
                if (
                    fit.unseen(binding.number, np.array([slot]), [pl.Series([key]) for key in keys], notices)
                    is not None
                ):
                    result[binding.output] = None

    @cached_property
    def _known_slots(self) -> dict[tuple[Any, ...], int]:
        return {keys: slot for slot, keys in enumerate(self.fit.keys.iter_rows(), 1)}

    @cached_property
    def _all_seen(self) -> Array:
        return np.asarray(self.fit.seen.all(axis=0))

    def _slot(self, keys: tuple[Any, ...]) -> int:
        try:
            return self._known_slots.get(keys) or self.other_slot(keys)
        except TypeError:
            raise DataError(
                f"the row's {abridge(map(repr, self.fit.step.by))} cannot be a group's key"
            ) from None

    def _other_slot(self, keys: tuple[Any, ...]) -> int:
        """A key that is unseen, or of another type than the fitted ones."""
        return int(self.fit.locate([pl.Series([key]) for key in keys])[0])

    def _flattened(self, given: list[Any]) -> list[Any]:
        flat = []
        for name, value, width in zip(self.sources, given, self.widths, strict=True):
            if width and value is not None and np.shape(value) != (width,):
                raise DataError(f"the row's {name!r} must be a list of {width} values")
            flat += [value] * (width or 1) if value is None or not width else list(value)
        return flat

    def _regrouped(self, given: list[Any], scaled: list[Any]) -> list[Any]:
        grouped, at = [], 0
        for value, width in zip(given, self.widths, strict=True):
            whole_null = value is None and self.fit.step.fill is None
            grouped.append(scaled[at : at + width] if width and not whole_null else scaled[at])
            at += width or 1
        return grouped


def as_index(positions: list[int]) -> slice | list[int]:
    """A slice where one will do, since it gives a view."""
    consecutive = positions == list(range(positions[0], positions[0] + len(positions)))
    return slice(positions[0], positions[-1] + 1) if consecutive else positions
