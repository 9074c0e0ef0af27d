"""Applying a fit to columns. Files and every kind of frame come through here."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from scalers.errors import ConfigError, DataError, suggest
from scalers.fitted import selection
from scalers.fitted.notices import Notices
from scalers.fitted.step_fit import StepFit, Target
from scalers.stats import values
from scalers.stats.ragged import Array
from scalers.threads import spread

POLARS_TYPES = {"float32": pl.Float32(), "float64": pl.Float64()}

# Up to this many rows, a column's time goes on Python and not on arithmetic.
SHORT_COLUMN = 1 << 15

_VALUES_IN_CACHE = 1 << 17
_VALUES_PER_THREAD = 1 << 20


class Binding(NamedTuple):
    """One of a fit's targets, with the column that it reads and the one that it writes."""

    number: int
    target: Target
    source: str
    output: str
    dtype: str

    def check_type(self, kind: str) -> None:
        if not self.target.accepts(kind):
            if kind in selection.NUMERIC or selection.is_vector(kind):
                raise DataError(
                    f"column {self.source!r} is {kind}, but was "
                    f"{'a' if self.target.width else 'not a'} vector in the fit"
                )
            raise selection.not_numeric(self.source, kind)


class Unit(NamedTuple):
    """Columns that must be computed together: one, or all those that share a row's norm."""

    fit: StepFit
    bindings: tuple[Binding, ...]
    inverse: bool


class Located(NamedTuple):
    """The groups of some rows. One slot may stand for `repeats` rows."""

    slots: Array
    keys: Sequence[pl.Series]
    repeats: int = 1


class Scaled(NamedTuple):
    """A new column. If it is just numbers, with no nulls, `numbers` is a writable view of them."""

    series: pl.Series
    numbers: Array | None


def bind(fits: Sequence[StepFit], inverse: bool, rename: Mapping[str, str] | None = None) -> list[Unit]:
    """The work of a transform. An inverse reads each scaled column and restores it in place."""
    actual = _actual_names(fits, inverse, rename or {})
    units = []
    for fit in fits:
        if inverse:
            fit.refuse_inverse()
        bindings = []
        for number, target in enumerate(fit.targets):
            name = target.column + fit.step.suffix * inverse
            source = actual.get(name, name)
            output = source if inverse else source + fit.step.suffix
            bindings.append(
                Binding(number, target, source, output, target.restored if inverse else target.dtype)
            )
        joint = tuple(binding for binding in bindings if fit.step.is_rowwise and not binding.target.width)
        units += [Unit(fit, joint, inverse)] if joint else []
        units += [Unit(fit, (binding,), inverse) for binding in bindings if binding.target.width or not joint]
    return units


def outputs(units: Sequence[Unit]) -> list[Binding]:
    """Every binding, in the order in which new columns are added."""
    order = {fit: position for position, fit in enumerate(dict.fromkeys(unit.fit for unit in units))}
    placed = [(order[unit.fit], binding.number, binding) for unit in units for binding in unit.bindings]
    return [binding for *_, binding in sorted(placed, key=lambda item: item[:2])]


def merged(units: Sequence[Unit], alike: Callable[[Unit], object] = lambda _: None) -> list[Unit]:
    """The same work in as few units as row norms allow, among those that `alike` does not tell apart."""
    joined: dict[object, list[Unit]] = {}
    for unit in units:
        joined.setdefault(unit if unit.fit.step.is_rowwise else (unit.fit, alike(unit)), []).append(unit)
    return [
        some[0]._replace(bindings=tuple(binding for unit in some for binding in unit.bindings))
        for some in joined.values()
    ]


def check_columns(bindings: Sequence[Binding], types: Mapping[str, str]) -> None:
    for binding in bindings:
        binding.check_type(types.get(binding.source, "null"))
        if binding.output != binding.source and binding.output in types:
            raise DataError(f"the column {binding.output!r} is there already", "was this data scaled before?")


def locate_all(
    units: Sequence[Unit], key: Callable[[str], pl.Series], rows: int
) -> dict[StepFit, Located | None]:
    return {fit: locate(fit, key, rows) for fit in dict.fromkeys(unit.fit for unit in units)}


def scale_columns(
    units: Sequence[Unit],
    column: Callable[[str], pl.Series],
    rows: int,
    located: Mapping[StepFit, Located | None],
    notices: Notices,
) -> dict[str, Scaled]:
    """The new columns by name."""

    def work(unit: Unit) -> list[Scaled]:
        return scale_unit(
            unit, [column(binding.source) for binding in unit.bindings], located[unit.fit], notices
        )

    made = spread(work, units, rows >= SHORT_COLUMN)
    return {each.series.name: each for scaled in made for each in scaled}


def scale_block(unit: Unit, x: Array, located: Located | None, notices: Notices) -> Array:
    """Columns of plain numbers that all get one type and no nulls, as a matrix."""
    fit, numbers = unit.fit, [binding.number for binding in unit.bindings]
    y = np.empty(x.shape, unit.bindings[0].dtype, order="F")
    scale_matrix(fit, x, y, fit.features_of(numbers), located, unit.inverse, notices)
    if located:
        for number in numbers:
            fit.unseen(number, located.slots, located.keys, notices, located.repeats)
    return y


def locate(fit: StepFit, key: Callable[[str], pl.Series], rows: int) -> Located | None:
    """`key` gives a `by` column, or one value that every row has."""
    if not fit.step.by:
        return None
    keys = [key(name) for name in fit.step.by]
    if rows and all(len(column) == 1 for column in keys):
        return Located(fit.locate(keys), keys, rows)
    keys = [column if len(column) == rows else column.new_from_index(0, rows) for column in keys]
    return Located(fit.locate(keys), keys)


def scale_unit(
    unit: Unit, columns: Sequence[pl.Series], located: Located | None, notices: Notices
) -> list[Scaled]:
    fit, first, rows = unit.fit, unit.bindings[0], len(columns[0])
    width = first.target.width
    flat = [values.elements(columns[0], first.source, width)[0]] if width else columns
    arrays = [values.numbers(column) for column in flat]
    x = arrays if arrays[1:] else arrays[0].reshape(rows, width or 1)
    dtype = np.result_type(*(binding.dtype for binding in unit.bindings))
    y = np.empty((rows, width or len(arrays)), dtype, order="C" if width else "F")
    features = fit.features_of([binding.number for binding in unit.bindings])
    scale_matrix(fit, x, y, features, located, unit.inverse, notices)

    keeps_nulls = fit.step.fill is None or unit.inverse
    scaled = []
    for at, (binding, column) in enumerate(zip(unit.bindings, columns, strict=True)):
        numbers = (y.ravel() if width else y[:, at]).astype(binding.dtype, copy=False)
        series = plain = pl.Series(numbers)
        if keeps_nulls and flat[at].has_nulls():
            series = _masked(series, flat[at].is_not_null())
        if width:
            series = series.reshape((rows, width)) if rows else series.implode().clear()
            series = series.cast(output_type(binding, column.dtype))
            if keeps_nulls and column.has_nulls():
                series = _masked(series, column.is_not_null())
        blank = located and fit.unseen(binding.number, located.slots, located.keys, notices, located.repeats)
        if blank is not None:
            series = _masked(series, pl.Series(np.broadcast_to(~blank, rows).copy()))
        scaled.append(Scaled(series.alias(binding.output), numbers if series is plain else None))
    return scaled


def output_type(binding: Binding, source: pl.DataType) -> pl.DataType:
    element = POLARS_TYPES[binding.dtype]
    if not binding.target.width:
        return element
    return pl.Array(element, binding.target.width) if isinstance(source, pl.Array) else pl.List(element)


def scale_matrix(
    fit: StepFit,
    x: Array | list[Array],
    y: Array,
    features: Array,
    located: Located | None,
    inverse: bool,
    notices: Notices,
) -> None:
    """Fill `y` from `x`, a matrix of these features or its columns, in blocks that stay in cache."""
    first: Array | int = int(features[0]) * fit.slots if len(features) == 1 else features * fit.slots
    slots = None if located is None else located.slots
    if not fit.parameters:
        slots = None
    elif slots is not None and len(slots) == 1:
        first, slots = first + int(slots[0]), None
    rows, width = y.shape
    step = max(1, -(-rows // max(1, round(rows * width / _VALUES_IN_CACHE))))  # no short block at the end
    stride = step * (_VALUES_PER_THREAD // _VALUES_IN_CACHE)
    # NumPy is slow along short rows, so where a value's place alone matters, rows are joined.
    joinable = slots is None and not fit.step.is_rowwise and width > 1 and y.flags.c_contiguous

    def fill(target: Array, source: Array, cell: Array | int) -> None:
        out = target if target.dtype == np.float64 else None
        if (
            found := fit.compute(source.astype(np.float64, copy=False), cell, inverse, notices, out)
        ) is not out:
            target[:] = found

    @np.errstate(all="ignore")
    def work(start: int) -> None:
        if joinable and not isinstance(x, list) and x.flags.c_contiguous:
            for target, source in zip(
                *(values.widened(each[start : start + stride]) for each in (y, x)), strict=True
            ):
                fill(target, source, np.tile(first, source.shape[1] // width))
            return
        for at in range(start, min(start + stride, rows), step):
            some = slice(at, at + step)
            source = (
                np.array([column[some] for column in x], np.float64).T if isinstance(x, list) else x[some]
            )
            fill(y[some], source, first if slots is None else slots[some, None] + first)

    for _ in spread(work, range(0, rows, stride)):
        pass


def _masked(series: pl.Series, keep: pl.Series) -> pl.Series:
    return series.zip_with(keep, series.clear(1))


def _actual_names(fits: Sequence[StepFit], inverse: bool, rename: Mapping[str, str]) -> dict[str, str]:
    """For each name that the fit knows, the frame's name for it."""
    if not rename:
        return {}
    known = {
        target.column + fit.step.suffix * inverse: target.column for fit in fits for target in fit.targets
    }
    keys: Collection[str] = {name for fit in fits for name in fit.step.by}
    actual: dict[str, str] = {}
    for present, fitted in rename.items():
        matches = (
            [fitted]
            if fitted in known or fitted in keys
            else [name for name in known if known[name] == fitted]
        )
        if len(matches) != 1:
            raise ConfigError(
                f"rename maps {present!r} to {fitted!r}, which is not one fitted column",
                suggest(fitted, known),
            )
        if actual.setdefault(matches[0], present) != present:
            raise ConfigError(f"rename maps two columns to {fitted!r}", "transform them in separate calls")
    return actual
