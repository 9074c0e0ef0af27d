"""The one Dask reduction: what it computes, and its task graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import getitem
from typing import Any, NamedTuple

from dask.delayed import Delayed
from dask.task_spec import DataNode, Task, TaskRef

from scalers.execution.cancel import Token
from scalers.execution.tasks import Parcel, run_item, run_merge, run_split
from scalers.stats.statistics import fold

type Key = tuple[str, int]


@dataclass(frozen=True)
class Stage[Item, Result]:
    """`function(shared, item, token)` for each item, with the results merged in a tree, in order.

    The tree's shape depends on the items and `fan_in` alone, so the result is the same wherever it runs.

    Attributes:
        name: what a progress bar and Dask's dashboard call the stage.
        shared: what every task needs. A large value travels to each worker once.
        items: plain values, or the partitions of one Dask DataFrame, from its `to_delayed()`.
            `function` then gets each partition as a pandas frame.
        fan_in: how many results one task merges.
        waiting: how many more tasks than cores to run on threads, for work that waits on a store.
        chained: merge results one at a time, so that few large ones are ever held.
        slices: how many consecutive items are parts of one whole, such as the columns of the same rows.
        join_slices: makes their results one, before any merge.
        split: cuts a result into the given number of hash shards. On a cluster each shard then has its
            own merge tree, so that no task holds everything. On threads nothing is split.
        join: puts the merged shards together, in the calling process.
    """

    name: str
    function: Callable[[Any, Item, Token], Result]
    shared: Any
    items: Sequence[Item]
    merge: Callable[[Sequence[Result]], Result]
    fan_in: int = 8
    waiting: int = 0
    chained: bool = False
    slices: int = 1
    join_slices: Callable[[Sequence[Result]], Result] | None = None
    split: Callable[[Result, int], Sequence[Result]] | None = None
    join: Callable[[Sequence[Result]], Result] | None = None


class Graph(NamedTuple):
    """`leaves` has a task for each item. The caller joins several `roots`: a task would move them twice."""

    tasks: dict[Any, Any]
    leaves: list[Key]
    roots: list[Key]
    join_roots: Callable[[Sequence[Any]], Any] | None
    token: Token


def build_graph(stage: Stage[Any, Any], *, shards: int, copy_shared: bool) -> Graph:
    """With `copy_shared`, each task carries its own copy of `stage.shared`."""
    builder = _GraphBuilder(stage)
    leaves = builder.add_leaves(copy_shared)
    if len(leaves) == stage.slices:
        return Graph(builder.tasks, leaves, leaves, stage.join_slices, builder.token)
    wholes = builder.add_slice_joins(leaves) if stage.slices > 1 else leaves
    by_shard = builder.add_splits(wholes, shards) if stage.split and shards > 1 else [wholes]
    roots = [fold(keys, builder.add_merge, stage.fan_in) for keys in by_shard]
    return Graph(builder.tasks, leaves, roots, stage.join, builder.token)


class _GraphBuilder:
    def __init__(self, stage: Stage[Any, Any]) -> None:
        self.stage = stage
        self.token = Token()
        self.tasks: dict[Any, Any] = {}
        self._merge = Parcel(stage.merge)

    def add_leaves(self, copy_shared: bool) -> list[Key]:
        stage = self.stage
        shared: Parcel | TaskRef = Parcel((stage.function, stage.shared))
        if not copy_shared:
            key = f"{stage.name}-shared-{self.token.run}"
            self.tasks[key] = DataNode(key, shared)
            shared = TaskRef(key)
        items: list[Parcel | TaskRef]
        if isinstance(stage.items[0], Delayed):
            self.tasks.update(stage.items[0].__dask_graph__())  # all partitions of a frame have one graph
            items = [TaskRef(partition.key) for partition in stage.items]
        else:
            items = [Parcel(item) for item in stage.items]
        return [
            self._add(stage.name, run_item, shared, item, self.token, not stage.waiting) for item in items
        ]

    def add_slice_joins(self, leaves: list[Key]) -> list[Key]:
        join, count = Parcel(self.stage.join_slices), self.stage.slices
        return [
            self._add("join", run_merge, join, *map(TaskRef, leaves[start : start + count]))
            for start in range(0, len(leaves), count)
        ]

    def add_splits(self, results: list[Key], shards: int) -> list[list[Key]]:
        """For each shard, its part of every result."""
        split = Parcel(self.stage.split)
        lists = [self._add("split", run_split, split, TaskRef(key), shards) for key in results]
        return [
            [self._add("shard", getitem, TaskRef(key), shard) for key in lists] for shard in range(shards)
        ]

    def add_merge(self, keys: Sequence[Key]) -> Key:
        if self.stage.chained and len(keys) > 2:
            keys = [self.add_merge(keys[:-1]), keys[-1]]
        return self._add("merge", run_merge, self._merge, *map(TaskRef, keys))

    def _add(self, name: str, function: Callable[..., Any], *arguments: Any) -> Key:
        key = (f"{name}-{self.token.run}", len(self.tasks))
        self.tasks[key] = Task(key, function, *arguments)
        return key
