"""Computing outputs for columns in memory, with NumPy. Files and eager frames come through here."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from scalers import floats
from scalers.errors import DataError
from scalers.forks import use_polars
from scalers.formula.bind import Check
from scalers.formula.numpy_backend import FUNCTIONS, as_series
from scalers.formula.plan import Output
from scalers.formula.program import Program
from scalers.formula.tree import Expr
from scalers.notices import Notices
from scalers.ragged import Array
from scalers.threads import parallel_map

# A series, or numbers with no null among them. One value may stand for every row.
type Column = pl.Series | Array

_VALUES_IN_CACHE = 1 << 17
_BLOCKS_PER_THREAD = 8


class Evaluator:
    """Outputs that are computed together, a block of rows at a time so that the work stays in cache."""

    def __init__(self, outputs: Sequence[Output]) -> None:
        self.outputs = outputs
        self._checks = list(dict.fromkeys(check for output in outputs for check in output.checks))
        self._blanks = list(dict.fromkeys(output.blank for output in outputs if output.blank is not None))
        # Checks come first, so that a refusal wastes no work.
        roots = [*(check.condition for check in self._checks), *self._blanks]
        self._program = Program([*roots, *(_as_flag(output.value) for output in outputs)])
        self._inputs = list(dict.fromkeys(name for output in outputs for name in output.inputs))
        self._types = [None if y.value.kind == "key" else floats.numpy_type(y.dtype) for y in outputs]
        self._block_rows = max(1, _VALUES_IN_CACHE // self._program.width)

    def series(self, columns: Mapping[str, Column], rows: int, notices: Notices) -> list[pl.Series]:
        made = zip(self.outputs, self.run(columns, rows, notices), strict=True)
        return [
            pl.Series(output.name, y) if isinstance(y, np.ndarray) else y.alias(output.name)
            for output, y in made
        ]

    def run(self, columns: Mapping[str, Column], rows: int, notices: Notices) -> list[Column]:
        """Each output: as an array if it is plain numbers with no null, and else as a series."""
        results: list[Any] = [
            {} if dtype is None else np.empty((rows, output.width) if output.width else rows, dtype)
            for output, dtype in zip(self.outputs, self._types, strict=True)
        ]
        blanks = self.fill(results, columns, rows, notices)
        for at, output in enumerate(self.outputs):
            results[at] = _finished(
                output, results[at], columns[output.source], blanks.get(output.blank), rows
            )
        return results

    def fill(
        self, results: Sequence[Any], columns: Mapping[str, Column], rows: int, notices: Notices
    ) -> dict[Any, Array]:
        """Write numbers into arrays, and keys into dicts by first row. Returns the rows of each `blank`."""
        blanks = {blank: np.empty(rows, bool) for blank in self._blanks}
        targets, step = [*blanks.values(), *results], self._block_rows
        if rows <= step:
            self._fill_block(targets, columns, slice(0, rows), notices)
            return blanks

        def work(starts: range) -> None:
            for start in starts:
                own = slice(start, min(start + step, rows))
                block = {name: _rows_of(columns[name], own) for name in self._inputs}
                self._fill_block(targets, block, own, notices)

        starts, each = range(0, rows, step), max(1, _BLOCKS_PER_THREAD // max(len(results), 1))
        list(parallel_map(work, [starts[at : at + each] for at in range(0, len(starts), each)]))
        return blanks

    @np.errstate(all="ignore")
    def _fill_block(
        self, targets: list[Any], block: Mapping[str, Column], rows: slice, notices: Notices
    ) -> None:
        count = rows.stop - rows.start
        stores: list[Any] = []
        for check in self._checks:
            stores.append(partial(apply_check, check, rows=count, columns=block, notices=notices))
        for target in targets:
            stores.append(partial(_store_keys, target, rows) if isinstance(target, dict) else target[rows])
        self._program.store(block, stores)


def _store_keys(by_first_row: dict[int, pl.Series], rows: slice, value: Any) -> None:
    by_first_row[rows.start] = _repeated(value, rows.stop - rows.start)


def apply_check(
    check: Check,
    met: Any,
    rows: int,
    columns: Mapping[str, Any],
    notices: Notices,
    functions: Any = FUNCTIONS,
) -> None:
    """Count or refuse the rows that meet a check's condition."""
    if not rows or not np.any(met):
        return
    is_matrix = np.ndim(met) == 2
    met = np.broadcast_to(met if is_matrix else np.reshape(met, (-1, 1)), (rows, len(check.columns)))
    if check.kind:
        for name, count in zip(check.columns, met.sum(axis=0).tolist(), strict=True):
            notices.add(check.kind, name, count)
        return
    row, column = divmod(int(met.argmax()), met.shape[1])
    first, *rest = check.message.replace("{column}", repr(check.columns[column])).split(
        "{value}", len(check.shown)
    )
    for values, text in zip(Program(check.shown, functions).run(columns), rest, strict=False):
        if isinstance(values, np.ndarray) and values.ndim:
            values = values.reshape(len(values), -1)
            values = values[row % len(values), column % values.shape[1]]
        elif isinstance(values, pl.Series):
            values = values[row % len(values)]
        first += (f"{values:g}" if isinstance(values, float | np.number) else repr(values)) + text
    raise DataError(first, check.hint)


def _as_flag(value: Expr) -> Expr:
    """The condition alone of `where(condition, 1, 0)`, since it is stored as those numbers anyway."""
    choices = [arg.data for arg in value.args[1:] if arg.op == "constant" and np.ndim(arg.data) == 0]
    return (
        value.args[0] if value.op == "where" and choices == [1, 0] and not np.signbit(choices[1]) else value
    )


def _rows_of(column: Column, rows: slice) -> Column:
    if len(column) == 1:
        return column
    return column.slice(rows.start, rows.stop - rows.start) if isinstance(column, pl.Series) else column[rows]


def _repeated(value: Any, rows: int) -> pl.Series:
    [column] = as_series(value)
    return column if len(column) == rows else column.new_from_index(0, rows)


def _finished(output: Output, y: Any, source: Column, blank: Array | None, rows: int) -> Column:
    """The result in its type, with its nulls."""
    keeps_nulls = output.keeps_nulls and isinstance(source, pl.Series) and source.has_nulls()
    blank = blank if blank is not None and blank.any() else None
    if isinstance(y, np.ndarray) and not (output.width or keeps_nulls) and blank is None:
        return y
    use_polars()
    source = _repeated(source, rows)
    if isinstance(y, dict):
        series = pl.concat([y[start] for start in sorted(y)]).cast(output.polars_type(source.dtype))
    elif output.width:
        series = pl.Series(y.ravel())
        if output.keeps_nulls:
            series = _blanked(series, floats.elements(source, output.source, output.width)[0].is_null())
        series = series.reshape((rows, output.width)) if rows else series.implode().clear()
        series = series.cast(output.polars_type(source.dtype))
    else:
        series = pl.Series(y)
    if keeps_nulls:
        series = _blanked(series, source.is_null())
    return series if blank is None else _blanked(series, pl.Series(blank))


def _blanked(series: pl.Series, blank: pl.Series) -> pl.Series:
    if not blank.any():
        return series
    # `set` is ten times as quick as `zip_with`, but takes only numbers.
    is_plain = floats.is_native(series.dtype)
    return series.set(blank, None) if is_plain else series.zip_with(~blank, series.clear(1))
