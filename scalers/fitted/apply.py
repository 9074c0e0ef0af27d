"""Applying a fit to columns. Files and every kind of frame come through here."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from scalers import allocator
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

    def room(self, rows: int) -> Array:
        """A matrix for the results, in which each column, or each vector, lies in one piece."""
        dtype = np.result_type(*{binding.dtype for binding in self.bindings})
        width = self.bindings[0].target.width
        return allocator.empty((rows, width or len(self.bindings)), dtype, "C" if width else "F")


class Located(NamedTuple):
    """The groups of some rows. One slot may stand for `repeats` rows."""

    slots: Array
    keys: Sequence[pl.Series]
    repeats: int = 1

    def among(self, rows: slice) -> "Located":
        return self if len(self.slots) == 1 else self._replace(slots=self.slots[rows])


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
) -> list[pl.Series]:
    """Columns of any kind: with nulls, of decimals, of vectors."""
    fit, first, rows = unit.fit, unit.bindings[0], len(columns[0])
    width = first.target.width
    flat = [values.elements(columns[0], first.source, width)[0]] if width else columns
    arrays = [values.numbers(column) for column in flat]
    y = unit.room(rows)
    scale_matrix(unit, arrays[0].reshape(rows, width) if width else arrays, y, located, notices)

    keeps_nulls = fit.step.fill is None or unit.inverse
    scaled = []
    for at, (binding, column) in enumerate(zip(unit.bindings, columns, strict=True)):
        series = pl.Series((y.ravel() if width else y[:, at]).astype(binding.dtype, copy=False))
        if keeps_nulls and flat[at].has_nulls():
            series = _blanked(series, flat[at].is_null())
        if width:
            series = series.reshape((rows, width)) if rows else series.implode().clear()
            series = series.cast(output_type(binding, column.dtype))
            if keeps_nulls and column.has_nulls():
                series = _blanked(series, column.is_null())
        blank = located and fit.unseen(binding.number, located.slots, located.keys, notices, located.repeats)
        if blank is not None:
            series = _blanked(series, pl.Series(np.broadcast_to(blank, rows).copy()))
        scaled.append(series.alias(binding.output))
    return scaled


def scale_plain(
    unit: Unit, pieces: Sequence[Array | list[Array]], y: Array, located: Located | None, notices: Notices
) -> None:
    """Fill `y` with columns that have no nulls and get none, from pieces that follow one another."""

    def work(piece: tuple[Array | list[Array], tuple[int, int]]) -> None:
        rows = slice(*piece[1])
        scale_matrix(unit, piece[0], y[rows], located and located.among(rows), notices)

    edges = accumulate((len(x[0] if isinstance(x, list) else x) for x in pieces), initial=0)
    list(spread(work, list(zip(pieces, pairwise(edges), strict=True))))
    if located:
        for binding in unit.bindings:
            unit.fit.unseen(binding.number, located.slots, located.keys, notices, located.repeats)


def output_type(binding: Binding, source: pl.DataType) -> pl.DataType:
    element = POLARS_TYPES[binding.dtype]
    if not binding.target.width:
        return element
    return pl.Array(element, binding.target.width) if isinstance(source, pl.Array) else pl.List(element)


def scale_matrix(
    unit: Unit, x: Array | list[Array], y: Array, located: Located | None, notices: Notices
) -> None:
    """Fill `y` from `x`, a matrix of the unit's features or its columns, in blocks that stay in cache."""
    fit, features = unit.fit, unit.fit.features_of([binding.number for binding in unit.bindings])
    x = x[0][:, None] if isinstance(x, list) and len(x) == 1 else x
    first = features * fit.slots
    slots = None if located is None else located.slots
    if not fit.parameters:
        slots = None
    elif slots is not None and len(slots) == 1:
        first, slots = first + int(slots[0]), None
    # A cheap formula has few temporary arrays, so more of it fits in cache.
    most = _VALUES_IN_CACHE * (1 if fit.is_costly or slots is not None else 2)
    # NumPy is slow along short rows, so where a value's place alone matters, rows are joined.
    joinable = slots is None and not fit.step.is_rowwise and y.flags.c_contiguous and not y.flags.f_contiguous

    def fill(target: Array, source: Array, cell: Array | int) -> None:
        out = target if target.dtype == np.float64 else None
        found = fit.compute(source.astype(np.float64, copy=False), cell, unit.inverse, notices, out)
        if found is not out:
            target[:] = found

    @np.errstate(all="ignore")
    def work(tiles: Sequence[tuple[slice, slice]]) -> None:
        for rows, columns in tiles:
            cell = cells if len(cells := first[columns]) > 1 else int(cells[0])
            if isinstance(x, list):
                source = np.array([column[rows] for column in x[columns]], np.float64).T
            else:
                source = x[rows, columns]
            if joinable and source.flags.c_contiguous:
                for target, wide in zip(values.widened(y[rows]), values.widened(source), strict=True):
                    fill(target, wide, np.tile(cell, wide.shape[1] // y.shape[1]))
            else:
                fill(y[rows, columns], source, cell if slots is None else slots[rows, None] + cell)

    tiles = _tiles(len(y), len(first), most, whole_rows=fit.step.is_rowwise or not y.flags.f_contiguous)
    count = _VALUES_PER_THREAD // most
    list(spread(work, [tiles[at : at + count] for at in range(0, len(tiles), count)]))


def _tiles(rows: int, width: int, most: int, whole_rows: bool) -> list[tuple[slice, slice]]:
    """Blocks of about `most` values: of whole rows, or else of columns as long as they can be."""
    across = width if whole_rows else min(width, max(1, most // max(rows, 1)))
    step = max(1, -(-rows // max(1, round(rows * across / most))))  # no short block at the end
    return [
        (slice(row, row + step), slice(column, column + across))
        for column in range(0, width, across)
        for row in range(0, rows, step)
    ]


def _blanked(series: pl.Series, blank: pl.Series) -> pl.Series:
    """`set` is ten times as quick as `clear`, but takes no lists."""
    return series.zip_with(~blank, series.clear(1)) if series.dtype.is_nested() else series.set(blank, None)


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
