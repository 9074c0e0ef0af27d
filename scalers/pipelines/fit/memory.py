"""The pass over data that is not in files: arrays, and eager, lazy and Dask frames."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from scalers.errors import DataError
from scalers.execution.options import ClusterOptions
from scalers.execution.progress import Progress
from scalers.fitted import arrays, frames, selection
from scalers.fitted.frames import PLACE, Frame
from scalers.methods.step import Need
from scalers.pipelines.fit.gather import BATCH_ROWS, SORTED_ROWS, Gathered, Rows, gather
from scalers.pipelines.fit.request import Layout, Request
from scalers.stats import moments, values
from scalers.stats.groups import NO_KEYS
from scalers.stats.ragged import Array
from scalers.stats.table import RAW, Feature, Table, fold
from scalers.threads import parallel_map

# Moments alone are quickest on a slice that stays in cache after it is transposed.
_ARRAY_VALUES = 1 << 20
_PLAIN_VALUES = 1 << 23
_FEWEST_ARRAY_ROWS = 1 << 13
_LAZY_VALUES = 1 << 25


class _FrameRows:
    def __init__(self, layout: Layout, columns: Mapping[str, pl.Series], rows: range) -> None:
        self.layout, self.count, self._columns, self._start = layout, len(rows), columns, rows.start

    def width(self, name: str) -> int:
        present = self._columns[name].drop_nulls()
        return len(present[0]) if len(present) else 1

    def read(self, names: Sequence[str]) -> pl.DataFrame:
        columns = [self._columns[name].alias(str(at)) for at, name in enumerate(names)]
        return pl.DataFrame(columns).slice(self._start, self.count)


class _ArrayRows:
    def __init__(self, layout: Layout, matrix: Array) -> None:
        self.layout, self.count, self._matrix = layout, len(matrix), matrix

    def width(self, name: str) -> int:
        return 1

    def read(self, names: Sequence[str]) -> pl.DataFrame:
        positions = {name: at for at, (name, _) in enumerate(self.layout.types)}
        return values.columns_of(self._matrix[:, arrays.as_index([positions[name] for name in names])])


def is_array(data: Any) -> bool:
    return isinstance(data, np.ndarray | list | tuple)


def gather_memory(
    data: Any,
    request: Request,
    names: Sequence[str] = (),
    options: ClusterOptions | None = None,
    progress: Progress | None = None,
) -> Gathered:
    """`names` are those of an array's columns, if it has that many."""
    if is_array(data):
        return _gather_array(arrays.as_matrix(data), request, names)
    if isinstance(data, pl.LazyFrame):
        return _gather_lazy(data, request)
    if frames.is_instance(data, "dask.dataframe", "DataFrame"):
        from scalers.pipelines.fit.partitioned import gather_dask

        return gather_dask(data, request, options or ClusterOptions(), progress)
    frame = Frame.of(data)
    layout = Layout(tuple(frame.types().items()), (), frame.index())
    columns, rows = frame.columns(_needed(layout, request)), range(frame.rows)
    step = SORTED_ROWS if request.summarises else BATCH_ROWS
    return _gather(
        layout, [_FrameRows(layout, columns, rows[at : at + step]) for at in rows[::step]], request
    )


def _needed(layout: Layout, request: Request) -> list[str]:
    """The columns that the pass reads, in their order."""
    require_controls(layout, request)
    needed = {*request.consulted, *request.plan(layout).wanted[RAW]}
    return [name for name, _ in layout.types if name in needed]


def _gather(layout: Layout, slices: Sequence[Rows], request: Request) -> Gathered:
    # Sorting and grouping spread over the cores column by column, which takes less memory.
    each = parallel_map(
        lambda rows: gather(rows, request, PLACE), slices, not request.summarises and not request.keys
    )
    return replace(fold(each, Gathered.merge, request.fan_in), layouts={layout: (PLACE, 1)})


def _gather_array(matrix: Array, request: Request, names: Sequence[str]) -> Gathered:
    width = matrix.shape[1]
    names = names if len(names) == width else [f"x{at}" for at in range(width)]
    layout = Layout(tuple((name, matrix.dtype.name) for name in names))
    if matrix.size and matrix.flags.c_contiguous and (quick := _gather_plain_array(matrix, layout, request)):
        return quick
    require_controls(layout, request)
    step = max(_FEWEST_ARRAY_ROWS, _ARRAY_VALUES // max(width, 1))
    step = SORTED_ROWS if request.summarises else BATCH_ROWS if request.keys else step
    return _gather(
        layout, [_ArrayRows(layout, matrix[at : at + step]) for at in range(0, len(matrix), step)], request
    )


def _gather_plain_array(matrix: Array, layout: Layout, request: Request) -> Gathered | None:
    """Moments alone, of all the columns, need no transposing."""
    if request.weight or request.where or set(request.needs) != {Need(RAW, False)}:
        return None
    if len(names := request.plan(layout).wanted[RAW]) < len(layout.types):
        return None
    # An even number of equal slices, so that two threads finish together.
    slices = 2 * -(-matrix.size // _PLAIN_VALUES) if matrix.size > _ARRAY_VALUES else 1
    step = -(-len(matrix) // slices)
    parts = list(
        parallel_map(moments.of_matrix, [matrix[at : at + step] for at in range(0, len(matrix), step)])
    )
    if len(usable := [part for part in parts if part is not None]) < len(parts):
        return None
    merged = moments.combine(np.stack(usable, axis=1))[:, :, None]
    table = Table(NO_KEYS, np.array([len(matrix)], np.float64), [*map(Feature, names)], merged, {})
    return Gathered({RAW: table}, {layout: (PLACE, 1)}, rows=len(matrix))


def _gather_lazy(data: pl.LazyFrame, request: Request) -> Gathered:
    """Stream the columns that are needed, in batches of a fixed size."""
    types = {name: selection.type_name(dtype) for name, dtype in data.collect_schema().items()}
    layout = Layout(tuple(types.items()))
    names = _needed(layout, request) or list(types)[:1]
    positions = {name: at for at, name in enumerate(types)}
    query = data.select(pl.nth([positions[name] for name in names]))
    bulk = sum(1024 if selection.is_vector(types[name]) else 1 for name in names)

    def parts() -> Iterator[Gathered]:
        for frame in query.collect_batches(chunk_size=min(BATCH_ROWS, _LAZY_VALUES // bulk)):
            yield gather(_FrameRows(layout, Frame(frame).columns(names), range(frame.height)), request, PLACE)

    return replace(fold(parts(), Gathered.merge, request.fan_in), layouts={layout: (PLACE, 1)})


def require_controls(layout: Layout, request: Request) -> None:
    if not layout.types:
        raise DataError(f"{PLACE} has no columns")
    for name in request.suited_to(layout).consulted:
        selection.require(name, dict(layout.types), PLACE)
