"""The pass over a Dask DataFrame: one task for each partition."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

import pandas as pd
from dask.dataframe.dispatch import make_meta

from scalers.execution.cancel import Token
from scalers.execution.choose import open_runner
from scalers.execution.options import ClusterOptions
from scalers.execution.progress import Progress
from scalers.execution.stage import Stage
from scalers.fitted.frames import Frame
from scalers.pipelines.fit import memory
from scalers.pipelines.fit.gather import Gathered
from scalers.pipelines.fit.request import Layout, Request
from scalers.threads import busy

# Up to about this many values, rows are smaller than their summaries, and quicker to sort than
# those are to merge.
_HELD_VALUES = 1 << 23

# Statistics, or partitions that wait to be measured together.
_Part: TypeAlias = Gathered | list[Any]


def gather_dask(data: Any, request: Request, options: ClusterOptions, progress: Progress | None) -> Gathered:
    memory.require_controls(Layout(tuple(Frame.of(make_meta(data)).types().items())), request)
    merge = partial(_merge, request=request)
    stage = Stage("reading", _read_partition, request, data.to_delayed(), merge, request.fan_in)
    with open_runner(options, [], progress, frame=data) as runner:
        return _measure(runner.run(stage), request)


def _read_partition(request: Request, partition: Any, token: Token) -> _Part:
    return _hold([partition], request)


def _hold(partitions: list[Any], request: Request) -> _Part:
    few = request.summarises and sum(partition.size for partition in partitions) < _HELD_VALUES
    return partitions if few else _measure(partitions, request)


def _merge(parts: Sequence[_Part], request: Request) -> _Part:
    if len(held := [part for part in parts if isinstance(part, list)]) == len(parts):
        return _hold([partition for part in held for partition in part], request)
    return Gathered.merge([_measure(part, request) for part in parts])


def _measure(part: _Part, request: Request) -> Gathered:
    if isinstance(part, Gathered):
        return part
    if not all(partition.dtypes.equals(part[0].dtypes) for partition in part[1:]):
        # Joining would change types, as it turns unequal categories of numbers into plain numbers.
        return Gathered.merge([_measure([partition], request) for partition in part])
    with busy():
        return memory.gather_memory(pd.concat(part, ignore_index=True) if part[1:] else part[0], request)
