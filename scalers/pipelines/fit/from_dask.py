"""The pass over a Dask DataFrame or array: one task for each partition."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
from dask.dataframe import from_dask_array
from dask.dataframe.dispatch import make_meta

from scalers import column_types
from scalers.execution.cancel import Token
from scalers.execution.choose import open_runner
from scalers.execution.options import ClusterOptions
from scalers.execution.progress import Progress
from scalers.execution.stage import Stage
from scalers.frames import kinds
from scalers.frames.frame import PLACE
from scalers.frames.pandas_frame import PandasFrame
from scalers.pipelines.fit import from_memory
from scalers.pipelines.fit.pass_result import PassResult
from scalers.pipelines.fit.request import StatisticsRequest
from scalers.threads import busy

# Up to about this many values, rows are smaller than their summaries, and quicker to sort than
# those are to merge.
_HELD_VALUES = 1 << 23
_COMPARISONS = {"==": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

# Statistics, or partitions that wait to be measured together.
type _Part = PassResult | list[Any]


def read_dask(
    data: Any,
    request: StatisticsRequest,
    names: Sequence[str],
    options: ClusterOptions,
    progress: Progress | None,
) -> PassResult:
    """`names` are those of an array's columns, if it has that many."""
    if kinds.is_dask_array(data):
        matrix = data[:, None] if data.ndim == 1 else data
        layout = from_memory.array_layout(matrix.shape[1], matrix.dtype, names)
        data = from_dask_array(matrix, columns=[name for name, _ in layout.types])
    empty = PandasFrame(make_meta(data))
    whole = from_memory.layout_of(empty)
    with kinds.explaining_dask_text():
        data = _narrowed(data, empty, request)
    stage = Stage(
        "reading",
        _read_partition,
        request,
        data.to_delayed(),
        partial(_merge, request=request),
        request.fan_in,
    )
    if request.has_counts and not request.summarises:
        stage = replace(stage, split=PassResult.split, join=PassResult.join)
    with open_runner(options, [], progress, frame=data) as runner:
        found = _measure(runner.run(stage), request)
    # The columns that were not read are still part of the data.
    layouts = {
        whole._replace(types=tuple((dict(whole.types) | dict(read.types)).items())): (PLACE, 1)
        for read in found.layouts
    }
    return replace(found, layouts=layouts)


def _narrowed(data: Any, empty: PandasFrame, request: StatisticsRequest) -> Any:
    """The frame with a simple filter and a list of columns, both of which Dask pushes into its scan."""
    layout = from_memory.layout_of(empty)
    labels = {str(label): label for label in data.columns}
    # What a column of objects holds is not known until it is read.
    untyped = {name for name, kind in layout.types if kind == column_types.NULL}
    needed = {*from_memory.needed_columns(layout, request), *untyped}
    if request.where:
        names = [
            name
            for name in request.where.names & labels.keys() - untyped
            if data.dtypes[labels[name]] != "category"
        ]
        for name, comparison, value in request.where.comparisons(
            {name: column.dtype for name, column in empty.series(names).items()}
        ):
            data = data[_COMPARISONS[comparison](data[labels[name]], value)]
    return data[[label for name, label in labels.items() if name in needed] or list(data.columns[:1])]


def _read_partition(request: StatisticsRequest, partition: Any, token: Token) -> _Part:
    return _hold([partition], request)


def _hold(partitions: list[Any], request: StatisticsRequest) -> _Part:
    are_few = request.summarises and sum(partition.size for partition in partitions) < _HELD_VALUES
    return partitions if are_few else _measure(partitions, request)


def _merge(parts: Sequence[_Part], request: StatisticsRequest) -> _Part:
    held = [part for part in parts if isinstance(part, list)]
    if len(held) == len(parts):
        return _hold([partition for part in held for partition in part], request)
    return PassResult.merge([_measure(part, request) for part in parts])


def _measure(part: _Part, request: StatisticsRequest) -> PassResult:
    if isinstance(part, PassResult):
        return part
    if not all(partition.dtypes.equals(part[0].dtypes) for partition in part[1:]):
        # Joining would change types, as it turns unequal categories of numbers into plain numbers.
        return PassResult.merge([_measure([partition], request) for partition in part])
    with busy():
        return from_memory.read_memory(pd.concat(part) if part[1:] else part[0], request)
