"""Running a stage in this process, or wherever a Dask DataFrame computes."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import dask.callbacks
import dask.threaded

from scalers.execution.cancel import PATIENCE_SECONDS
from scalers.execution.progress import Progress
from scalers.execution.stage import Graph, Stage, build_graph
from scalers.threads import cores

# Tasks hand their arithmetic to shared pools, so more of them at once would only take more memory.
_MOST_COMPUTING_TASKS = 8


class Runner:
    """Runs stages on Dask's threads, or with `get`: another of Dask's single-machine schedulers."""

    is_local = True

    def __init__(self, progress: Progress | None, get: Callable[..., Any] | None = None) -> None:
        self.progress: Progress = progress or (lambda *_: None)
        self.threads = min(cores(), _MOST_COMPUTING_TASKS)
        self._get = get

    def run[Item, Result](self, stage: Stage[Item, Result]) -> Result:
        if not stage.items:
            return stage.merge([])
        self.progress(stage.name, 0, len(stage.items))
        graph = self._build_graph(stage)
        roots = self._execute(graph, stage)
        result: Result = graph.join_roots(roots) if graph.join_roots and len(roots) > 1 else roots[0]
        return result

    def _build_graph(self, stage: Stage[Any, Any]) -> Graph:
        return build_graph(stage, shards=1, copy_shared=True)

    def _execute(self, graph: Graph, stage: Stage[Any, Any]) -> Sequence[Any]:
        """The results of the graph's roots."""
        pending = set(graph.leaves)

        def after_task(key: Any, *_: Any) -> None:
            if key in pending:
                pending.remove(key)
                self.progress(stage.name, len(graph.leaves) - len(pending), len(graph.leaves))

        callbacks = [*dask.callbacks.Callback.active, (None, None, None, after_task, None)]
        pool = ThreadPoolExecutor(self.threads + stage.waiting, "scalers-task")
        try:
            if self._get:
                return list(self._get(graph.tasks, graph.roots, callbacks=callbacks))
            return list(dask.threaded.get(graph.tasks, graph.roots, pool=pool, callbacks=callbacks))
        except BaseException:
            graph.token.stop(PATIENCE_SECONDS)
            raise
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
