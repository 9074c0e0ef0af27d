"""Running tasks as one Dask graph. The same graph runs on threads and on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import dask.callbacks
import dask.config
import dask.threaded
from dask.task_spec import DataNode, Task, TaskRef

from scalers.execution.cancel import Token
from scalers.execution.options import ClusterOptions, current_client
from scalers.execution.progress import Progress
from scalers.stats.table import fold
from scalers.threads import busy, cores

if TYPE_CHECKING:
    from scalers.dataset.listing import DataFile

Item = TypeVar("Item")
Result = TypeVar("Result")

PATIENCE_SECONDS = 5.0

# Tasks hand their arithmetic to shared pools, so more of them at once would only take more memory.
_MOST_COMPUTING_TASKS = 8


@dataclass(frozen=True)
class Stage(Generic[Item, Result]):
    """`function(shared, item, token)` for each item, with the results merged in a tree, in order.

    `shared` travels once, unless it is small. `waiting` is how many more tasks to run at once on threads
    than there are cores, for work that waits on a disk or a network. A `chained` merge takes its parts
    one at a time, so that few large ones are ever held. Each `joined` consecutive results are first made
    one by `join`.
    """

    name: str
    function: Callable[[Any, Item, Token], Result]
    shared: Any
    items: Sequence[Item]
    merge: Callable[[Sequence[Result]], Result]
    fan_in: int = 8
    waiting: int = 0
    chained: bool = False
    joined: int = 1
    join: Callable[[Sequence[Result]], Result] | None = None


class Graph(NamedTuple):
    """Several `roots` are yet to be joined: doing that in a task would move them twice."""

    tasks: dict[Any, Any]
    leaves: list[Any]
    roots: list[Any]
    token: Token


class _Sealed:
    """Keeps Dask from searching an argument for references to other tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


class Runner:
    """Dask's threaded scheduler."""

    is_local = True

    def __init__(self, progress: Progress | None) -> None:
        self.progress: Progress = progress or (lambda *_: None)
        self.threads = min(cores(), _MOST_COMPUTING_TASKS)

    def run(self, stage: Stage[Item, Result]) -> Result:
        if not stage.items:
            return stage.merge([])
        self.progress(stage.name, 0, len(stage.items))
        roots: Sequence[Result] = self._execute(build_graph(stage, self._repeats_shared(stage)), stage)
        return stage.join(roots) if stage.join and roots[1:] else roots[0]

    def _repeats_shared(self, stage: Stage[Any, Any]) -> bool:
        """Whether each task carries its own copy of what they share."""
        return True

    def _execute(self, graph: Graph, stage: Stage[Any, Any]) -> Any:
        pending = set(graph.leaves)

        def finished(key: Any, *_: Any) -> None:
            if key in pending:
                pending.remove(key)
                self.progress(stage.name, len(graph.leaves) - len(pending), len(graph.leaves))

        pool = ThreadPoolExecutor(self.threads + stage.waiting, "scalers-task")
        try:
            return dask.threaded.get(
                graph.tasks,
                graph.roots,
                pool=pool,
                callbacks=[*dask.callbacks.Callback.active, (None, None, None, finished, None)],
            )
        except BaseException:
            graph.token.stop(PATIENCE_SECONDS)
            raise
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def open_runner(
    options: ClusterOptions, samples: Sequence["DataFile"], progress: Progress | None
) -> Iterator[Runner]:
    """The first there is of: a client, an address or file, local workers, the current client,
    `DASK_SCHEDULER_ADDRESS`, threads. Workers must be able to see the `samples`.
    """
    if not options.is_chosen:
        options = options.with_default(current_client(), dask.config.get("scheduler-address", None))
    if not options.is_chosen:
        options.refuse_waiting()
        yield Runner(progress)
        return
    from scalers.execution.cluster import connect  # `distributed` takes a second to import

    with connect(options, samples, progress) as runner:
        yield runner


def build_graph(stage: Stage[Any, Any], repeats_shared: bool) -> Graph:
    token = Token()
    shared: Any = _Sealed((stage.function, stage.shared, token, not stage.waiting))
    tasks: dict[Any, Any] = {}
    if not repeats_shared:
        name = f"{stage.name}-shared-{token.run}"
        tasks[name], shared = DataNode(name, shared), TaskRef(name)
    leaves = [(f"{stage.name}-{token.run}", number) for number in range(len(stage.items))]
    for key, item in zip(leaves, stage.items, strict=True):
        tasks[key] = Task(key, _leaf, shared, _Sealed(item))

    def combine(function: Any, keys: Sequence[Any]) -> Any:
        key = (f"merge-{token.run}", len(tasks))
        tasks[key] = Task(key, _merge, function, *map(TaskRef, keys))
        return key

    def merge(keys: Sequence[Any]) -> Any:
        return combine(stage.merge, [merge(keys[:-1]), keys[-1]] if stage.chained and len(keys) > 2 else keys)

    if len(parts := leaves) == stage.joined:
        return Graph(tasks, leaves, leaves, token)
    if stage.joined > 1:
        parts = [
            combine(stage.join, leaves[at : at + stage.joined]) for at in range(0, len(leaves), stage.joined)
        ]
    return Graph(tasks, leaves, [fold(parts, merge, stage.fan_in)], token)


def _leaf(shared: _Sealed, item: _Sealed) -> Any:
    function, job, token, computes = shared.value
    with token.running(), busy() if computes else nullcontext():
        return function(job, item.value, token)


def _merge(merge: Callable[[Sequence[Any]], Any], *parts: Any) -> Any:
    return merge(parts)
