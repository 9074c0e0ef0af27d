"""The pass over a Dask DataFrame, whose partitions are measured on the frame's own scheduler."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import pandas as pd
from dask.delayed import delayed

from scalers.fitted.frames import Frame
from scalers.pipelines.fit import memory
from scalers.pipelines.fit.gather import Gathered
from scalers.pipelines.fit.request import Layout, Request
from scalers.stats.table import fold
from scalers.threads import busy

# Up to about this many values, rows are smaller than their summaries, and quicker to sort than
# those are to merge.
_HELD_VALUES = 1 << 23

# Statistics, or partitions that wait to be measured together.
_Part: TypeAlias = Gathered | list[Any]


def gather_dask(data: Any, request: Request, client: Any) -> Gathered:
    memory.require_controls(Layout(tuple(Frame.of(data._meta).types().items())), request)
    sealed = delayed(lambda: request)()
    leaves = (delayed(_hold)([partition], sealed) for partition in data.to_delayed())
    root = fold(leaves, lambda parts: delayed(_merge)(list(parts), sealed), request.fan_in)
    gathered: Gathered = delayed(_measure)(root, sealed).compute(scheduler=client)
    return gathered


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
