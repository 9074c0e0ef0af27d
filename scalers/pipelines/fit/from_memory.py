"""The pass over data that is in this process: arrays, and eager and lazy frames."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from scalers import column_types, floats
from scalers.errors import DataError, first_line
from scalers.forks import use_polars
from scalers.formula import polars_backend
from scalers.frames import arrays, kinds
from scalers.frames.frame import PLACE, Frame
from scalers.pipelines.fit.aggregate import BATCH_ROWS, SORTED_ROWS, Rows, aggregate
from scalers.pipelines.fit.pass_result import PassResult
from scalers.pipelines.fit.request import Layout, StatisticsRequest
from scalers.ragged import Array
from scalers.stats.statistics import fold
from scalers.threads import parallel_map

# Moments alone are quickest on a slice that stays in cache after it is transposed.
_ARRAY_VALUES = 1 << 20
_FEWEST_ARRAY_ROWS = 1 << 13
_LAZY_VALUES = 1 << 25
_VECTOR_WIDTH = 1024


class _FrameRows:
    def __init__(self, layout: Layout, columns: Mapping[str, pl.Series], rows: range) -> None:
        self.layout, self.count, self._columns, self._start = layout, len(rows), columns, rows.start

    def width(self, name: str) -> int:
        return max(1, floats.elements(self._columns[name].drop_nulls().head(1), name)[1])

    def read(self, names: Sequence[str]) -> pl.DataFrame:
        absent = pl.Series(dtype=pl.Null).clear(self._start + self.count)
        columns = [self._columns.get(name, absent).slice(self._start, self.count) for name in names]
        return pl.DataFrame([column.alias(str(at)) for at, column in enumerate(columns)])

    def read_encoded(self, name: str) -> None:
        return None


class _ArrayRows:
    def __init__(self, layout: Layout, matrix: Array) -> None:
        self.layout, self.count, self._matrix = layout, len(matrix), matrix

    def width(self, name: str) -> int:
        return 1

    def read(self, names: Sequence[str]) -> pl.DataFrame:
        positions = {name: at for at, (name, _) in enumerate(self.layout.types)}
        if not positions.keys() >= set(names):  # a check goes on without a key
            present = [name for name in names if name in positions]
            columns = dict(zip(present, self.read(present), strict=True)) if present else {}
            return _FrameRows(self.layout, columns, range(self.count)).read(names)
        return floats.columns_of(self._matrix[:, arrays.as_index([positions[name] for name in names])])

    def read_encoded(self, name: str) -> None:
        return None


def read_memory(data: Any, request: StatisticsRequest, names: Sequence[str] = ()) -> PassResult:
    """`names` are those of an array's columns, if it has that many."""
    use_polars()
    if kinds.is_array(data):
        return _read_array(arrays.as_matrix(data), request, names)
    if isinstance(data, pl.LazyFrame):
        return _read_lazy(data, request)
    frame = kinds.eager_frame(data)
    layout = layout_of(frame)
    columns, rows = frame.series(needed_columns(layout, request)), range(frame.rows)
    step = SORTED_ROWS if request.summarises else BATCH_ROWS
    return _read(layout, [_FrameRows(layout, columns, rows[at : at + step]) for at in rows[::step]], request)


def layout_of(frame: Frame) -> Layout:
    return Layout(tuple(frame.types().items()), (), frame.index)


def needed_columns(layout: Layout, request: StatisticsRequest) -> list[str]:
    """The columns that the pass reads, in their order."""
    if not layout.types:
        raise DataError(f"{PLACE} has no columns")
    request = request.suited_to(layout)
    if request.where:
        request.where.require(dict(layout.types), PLACE)
    for name in () if request.lenient else request.controls:
        column_types.require(name, dict(layout.types), PLACE)
    needed = {*request.consulted, *request.for_layout(layout).columns}
    return [name for name, _ in layout.types if name in needed]


def _read(layout: Layout, batches: Sequence[Rows], request: StatisticsRequest) -> PassResult:
    # Sorting and grouping spread over the cores column by column, which takes less memory.
    by_batch = not request.summarises and not request.keys
    each = parallel_map(lambda rows: aggregate(rows, request, PLACE), batches, by_batch)
    return replace(fold(each, PassResult.merge, request.fan_in), layouts={layout: (PLACE, 1)})


def array_layout(width: int, dtype: Any, names: Sequence[str] = ()) -> Layout:
    names = names if len(names) == width else [f"x{at}" for at in range(width)]
    return Layout(tuple((name, dtype.name) for name in names))


def _read_array(matrix: Array, request: StatisticsRequest, names: Sequence[str]) -> PassResult:
    layout = array_layout(matrix.shape[1], matrix.dtype, names)
    needed_columns(layout, request)
    step = max(_FEWEST_ARRAY_ROWS, _ARRAY_VALUES // matrix.shape[1])
    if request.summarises or request.keys or request.has_counts:
        step = SORTED_ROWS if request.summarises else BATCH_ROWS
    return _read(
        layout, [_ArrayRows(layout, matrix[at : at + step]) for at in range(0, len(matrix), step)], request
    )


def _read_lazy(data: pl.LazyFrame, request: StatisticsRequest) -> PassResult:
    """Stream the rows that `where` selects and the columns that are needed, in batches of a fixed size."""
    schema = data.collect_schema()
    types = {name: column_types.type_name(dtype) for name, dtype in schema.items()}
    layout = Layout(tuple(types.items()))
    needed_columns(layout, request)
    for condition in request.where.conditions if request.where else ():
        columns = {name: polars_backend.column(name) for name in condition.names}
        data = data.filter(condition.expression(columns, schema))
    request = request._replace(where=None)
    names = needed_columns(layout, request) or list(types)[:1]
    query = data.select(map(polars_backend.column, names))
    bulk = sum(_VECTOR_WIDTH if column_types.is_vector(types[name]) else 1 for name in names)

    def parts() -> Iterator[PassResult]:
        for frame in query.collect_batches(chunk_size=max(1, min(BATCH_ROWS, _LAZY_VALUES // bulk))):
            columns = {name: column.alias("") for name, column in zip(names, frame, strict=True)}
            yield aggregate(_FrameRows(layout, columns, range(frame.height)), request, PLACE)

    try:
        return replace(fold(parts(), PassResult.merge, request.fan_in), layouts={layout: (PLACE, 1)})
    except pl.exceptions.PolarsError as error:
        raise DataError(f"cannot compute {PLACE}: {first_line(error)}") from error
