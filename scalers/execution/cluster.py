"""Running a stage on a `distributed` cluster, without ever hanging, and leaving nothing there."""

import queue
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from dask.task_spec import Task, TaskRef

from scalers.dataset.listing import DataFile
from scalers.errors import ClusterError, first_line
from scalers.execution import tasks, worker
from scalers.execution.cancel import PATIENCE_SECONDS
from scalers.execution.progress import Progress, log
from scalers.execution.runner import Runner
from scalers.execution.stage import Graph, Stage, build_graph
from scalers.execution.tasks import Parcel

RETRIES = 2
POLL_SECONDS = 0.1

_CHEAP_TO_COPY_BYTES = 1 << 20
_IMPORT_SECONDS = 60.0
_WATCH_SECONDS = 1.0
# Each shard costs the scheduler a task for every item.
_MOST_SHARDS = 32


class ClusterRunner(Runner):
    is_local = False

    def __init__(self, client: Any, timeout: float, progress: Progress | None) -> None:
        super().__init__(progress)
        self.client = client
        self.timeout = timeout

    def summon_workers(self, wanted: int) -> None:
        """Wait for workers, with a task pending: an adaptive cluster starts none for an empty queue."""
        if self._count_workers() < wanted:
            demand = self.client.submit(int, pure=False)
            try:
                self._wait_for_workers(wanted)
            finally:
                demand.release()

    def check_versions(self) -> None:
        """Refuse a cluster whose scalers or Polars differs from ours."""

        async def on_scheduler() -> Any:
            try:
                return await self.client.run_on_scheduler(worker.versions)
            except ImportError as error:
                return error

        found = {"the scheduler": self._call(on_scheduler)}
        for address, theirs in self._call(
            lambda: self.client.run(worker.versions, on_error="return")
        ).items():
            found[f"worker {address}"] = theirs
        ours = worker.versions()
        for name, theirs in found.items():
            if theirs == ours or isinstance(theirs, OSError):  # a worker may leave at any time
                continue
            if isinstance(theirs, Exception):
                difference = f"cannot load scalers ({first_line(theirs)})"
            else:
                difference = f"has {_describe(theirs)}"
            raise ClusterError(
                f"{name} {difference}, but this client has {_describe(ours)}",
                "install the same versions on the scheduler and on every worker",
            )

    def check_workers(self, samples: Sequence[DataFile]) -> None:
        """Refuse workers that cannot see the source, and warn of those whose Polars has too many threads."""
        inspections = self._call(
            lambda: self.client.run(worker.inspect, Parcel(list(samples)), on_error="ignore"),
            timeout=max(self.timeout, _IMPORT_SECONDS),
        )
        for address, (problem, threads, polars_threads) in inspections.items():
            if problem:
                raise ClusterError(
                    f"worker {address} cannot see the source: {problem}",
                    "use an object store, or a path that every machine mounts",
                )
            if polars_threads > threads and len(inspections) > 1 and not address.startswith("inproc"):
                log.warning(
                    "worker %s has %d threads but Polars uses %d: set POLARS_MAX_THREADS there",
                    address,
                    threads,
                    polars_threads,
                )

    def _call(self, request: Callable[[], Any], timeout: float | None = None) -> Any:
        """Call a method of the client with a time limit, which most of them lack."""

        async def on_event_loop() -> Any:
            return await request()

        return self.client.sync(on_event_loop, callback_timeout=timeout or self.timeout)

    def _count_workers(self) -> int:
        """How many workers there are now. Their threads are noted on the way."""
        threads_by_worker = self._call(self.client.scheduler.ncores)
        self.threads = max(1, sum(threads_by_worker.values()))
        return len(threads_by_worker)

    def _wait_for_workers(self, wanted: int) -> None:
        deadline = time.monotonic() + self.timeout
        while (present := self._count_workers()) < wanted:
            if time.monotonic() > deadline:
                raise ClusterError(
                    f"the cluster has {present} of the {wanted} workers needed, after {self.timeout:g} s",
                    "start workers, or raise --wait-timeout",
                )
            time.sleep(POLL_SECONDS)

    def _build_graph(self, stage: Stage[Any, Any]) -> Graph:
        # Dask sends a few tasks, up to twice its threads, all to the worker that holds their input.
        few_tasks = len(stage.items) <= 2 * self.threads
        copy_shared = few_tasks and len(Parcel(stage.shared).pickled()) < _CHEAP_TO_COPY_BYTES
        return build_graph(stage, shards=min(self.threads, _MOST_SHARDS), copy_shared=copy_shared)

    def _execute(self, graph: Graph, stage: Stage[Any, Any]) -> Sequence[Any]:
        # A leaf's own future would keep its result in memory to the end, so a marker task follows each.
        markers = {}
        if graph.leaves != graph.roots:
            for number, leaf in enumerate(graph.leaves):
                key = (f"done-{graph.token.run}", number)
                markers[key] = Task(key, tasks.mark_done, TaskRef(leaf))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = self.client.get(
                graph.tasks | markers, [*graph.roots, *markers], sync=False, retries=RETRIES
            )
        try:
            self._wait_for_roots(futures, graph, stage.name, counted=set(markers or graph.leaves))
            return list(self._call(lambda: self.client.gather(futures[: len(graph.roots)])))
        except BaseException:
            with suppress(Exception):
                self._call(lambda: self.client.cancel(futures), timeout=1)
                self._call(
                    lambda: self.client.run(worker.stop_tasks, graph.token, on_error="ignore"),
                    timeout=PATIENCE_SECONDS,
                )
            raise
        finally:
            for future in futures:
                future.release()

    def _wait_for_roots(self, futures: list[Any], graph: Graph, name: str, counted: set[Any]) -> None:
        """Report progress by the `counted` keys, and raise the first error of any task."""
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for future in futures:
            future.add_done_callback(finished.put)
        pending, total, done = set(graph.roots), len(counted), 0
        while pending:
            try:
                future = finished.get(timeout=_WATCH_SECONDS)
            except queue.Empty:
                self._wait_for_workers(1)
                continue
            if future.status in ("error", "cancelled"):
                future.result(timeout=self.timeout)
            pending.discard(future.key)
            if future.key in counted:
                done += 1
            self.progress(name, done if pending else total, total)


def _describe(versions: dict[str, str]) -> str:
    return " and ".join(f"{package} {version}" for package, version in versions.items())
