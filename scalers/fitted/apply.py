"""Applying a fit to columns. Files and every kind of frame come through here."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from scalers.fitted.notices import Notices
from scalers.fitted.step_fit import StepFit
from scalers.fitted.units import Binding, Unit
from scalers.stats import values
from scalers.stats.ragged import Array
from scalers.threads import parallel_map

POLARS_TYPES = {"float32": pl.Float32(), "float64": pl.Float64()}

# Up to this many rows, a column's time goes on Python and not on arithmetic.
SHORT_COLUMN = 1 << 15

_VALUES_IN_CACHE = 1 << 17
_VALUES_PER_THREAD = 1 << 20


class Located(NamedTuple):
    """The groups of some rows. One slot may stand for `repeats` rows."""

    slots: Array
    keys: Sequence[pl.Series]
    repeats: int = 1

    def among(self, rows: slice) -> "Located":
        return self if len(self.slots) == 1 else self._replace(slots=self.slots[rows])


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
    list(parallel_map(work, list(zip(pieces, pairwise(edges), strict=True))))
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
    list(parallel_map(work, [tiles[at : at + count] for at in range(0, len(tiles), count)]))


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
