"""Running on a `distributed` cluster: connecting with a time limit, checking it, and never hanging."""

import asyncio
import json
import logging
import os
import pickle
import queue
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import distributed
from dask.task_spec import Task, TaskRef

from scalers.dataset.listing import DataFile
from scalers.dataset.store import redact
from scalers.errors import ClusterError, ScalersError, first_line
from scalers.execution import worker
from scalers.execution.options import ClusterOptions
from scalers.execution.progress import Progress, log
from scalers.execution.runner import PATIENCE_SECONDS, Graph, Runner, Stage
from scalers.threads import cores

RETRIES = 2

_LEAVE_CTRL_C_TO_THE_CLIENT = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"
_CHEAP_TO_REPEAT = 1 << 20
_IMPORT_SECONDS = 60.0
_POLL_SECONDS = 0.1
_WATCH_SECONDS = 1.0


class ClusterRunner(Runner):
    is_local = False

    def __init__(self, client: Any, timeout: float, progress: Progress | None) -> None:
        super().__init__(progress)
        self.client, self.timeout = client, timeout

    def ask(self, *questions: Callable[[], Any], limit: float | None = None) -> list[Any]:
        """Call the client's methods at once, with a time limit, which most of them lack."""

        async def call() -> list[Any]:
            return await asyncio.gather(*(question() for question in questions))

        return list(self.client.sync(call, callback_timeout=limit or self.timeout))

    def wait_for_workers(self, wanted: int) -> dict[str, int]:
        """Each worker's threads."""
        deadline = time.monotonic() + self.timeout
        while len(threads := self.ask(self.client.scheduler.ncores)[0]) < wanted:
            if time.monotonic() > deadline:
                raise ClusterError(
                    f"the cluster has {len(threads)} of the {wanted} workers needed, "
                    f"after {self.timeout:g} s",
                    "start workers, or raise --wait-timeout",
                )
            time.sleep(_POLL_SECONDS)
        self.threads = sum(threads.values())
        return dict(threads)

    def check_versions(self) -> None:
        client, ours = self.client, worker.versions()

        async def on_scheduler() -> Any:
            try:
                return await client.run_on_scheduler(worker.versions)
            except ImportError as error:
                return error

        scheduler, workers = self.ask(on_scheduler, lambda: client.run(worker.versions, on_error="return"))
        found = {"the scheduler": scheduler, **{f"worker {name}": theirs for name, theirs in workers.items()}}
        for name, theirs in found.items():
            if theirs != ours and not isinstance(theirs, OSError):  # a worker may leave at any time
                has = (
                    f"cannot load scalers ({first_line(theirs)})"
                    if isinstance(theirs, Exception)
                    else f"has {_listed(theirs)}"
                )
                raise ClusterError(
                    f"{name} {has}, but this client has {_listed(ours)}",
                    "install the same versions on the scheduler and on every worker",
                )

    def check_workers(self, samples: Sequence[DataFile], threads: dict[str, int]) -> None:
        """Prepare the workers, and refuse those that cannot see the source."""
        self.ask(lambda: self.client.register_plugin(worker.Prepare()))
        # As bytes, so that Polars is imported by the call and not while its message is read.
        files, limit = pickle.dumps(list(samples)), max(self.timeout, _IMPORT_SECONDS)
        [inspected] = self.ask(
            lambda: self.client.run(worker.inspect_files, files, on_error="ignore"), limit=limit
        )
        for name, (problem, polars_threads) in inspected.items():
            if problem:
                raise ClusterError(
                    f"worker {name} cannot see the source: {problem}",
                    "use an object store, or a path that every machine mounts",
                )
            if (
                polars_threads > threads.get(name, polars_threads)
                and len(threads) > 1
                and not name.startswith("inproc")
            ):
                log.warning(
                    "worker %s has %d threads but Polars uses %d: set POLARS_MAX_THREADS there",
                    name,
                    threads[name],
                    polars_threads,
                )

    def _repeats_shared(self, stage: Stage[Any, Any]) -> bool:
        """Dask sends a few tasks, up to twice its threads, all to the worker that holds their input."""
        return len(stage.items) <= 2 * self.threads and len(pickle.dumps(stage.shared)) < _CHEAP_TO_REPEAT

    def _execute(self, graph: Graph, stage: Stage[Any, Any]) -> Any:
        # Holding a leaf's own future would keep its statistics in memory to the end.
        hidden = () if graph.leaves == graph.roots else graph.leaves
        ticks = {(f"done-{graph.token.run}", number): leaf for number, leaf in enumerate(hidden)}
        tasks = graph.tasks | {key: Task(key, _nothing, TaskRef(leaf)) for key, leaf in ticks.items()}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = self.client.get(tasks, [*graph.roots, *ticks], sync=False, retries=RETRIES)
        try:
            self._watch(futures, graph, stage.name)
            return self.ask(lambda: self.client.gather(futures[: len(graph.roots)]))[0]
        except BaseException:
            with suppress(Exception):
                self.ask(lambda: self.client.cancel(futures), limit=1)
                self.ask(
                    lambda: self.client.run(_stop, graph.token, on_error="ignore"), limit=PATIENCE_SECONDS
                )
            raise

    def _watch(self, futures: list[Any], graph: Graph, name: str) -> None:
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for future in futures:
            future.add_done_callback(finished.put)
        pending, done = set(graph.roots), 0
        while pending:
            try:
                future = finished.get(timeout=_WATCH_SECONDS)
            except queue.Empty:
                self.wait_for_workers(1)
                continue
            if future.status in ("error", "cancelled"):
                future.result(timeout=self.timeout)
            pending.discard(future.key)
            done = done + 1 if pending else len(graph.leaves)
            self.progress(name, done, len(graph.leaves))


@contextmanager
def connect(
    options: ClusterOptions, samples: Sequence[DataFile], progress: Progress | None
) -> Iterator[Runner]:
    with ExitStack() as stack:
        client = options.client if options.client is not None else _open_client(options, stack)
        runner = ClusterRunner(client, options.timeout, progress)
        try:
            threads = runner.wait_for_workers(options.wait_workers or options.workers or 1)
            runner.check_versions()
            runner.check_workers(samples, threads)
            yield runner
        except distributed.KilledWorker as error:
            raise ClusterError(
                f"a task died with its worker {error.allowed_failures + 1} times",
                "give the workers more memory, and run again",
            ) from None
        except (OSError, CancelledError, AttributeError, RuntimeError) as error:
            if isinstance(error, AttributeError | RuntimeError) and client.status == "running":
                raise
            raise ClusterError(
                f"lost the cluster: {redact(first_line(error))}", "it is safe to run again"
            ) from None


def _open_client(options: ClusterOptions, stack: ExitStack) -> Any:
    """A client of our own, which takes its TLS settings from Dask's configuration."""
    address = options.scheduler or (
        options.scheduler_file and _read_address(options.scheduler_file, options.timeout)
    )
    try:
        if options.workers:
            threads = max(1, cores() // options.workers)
            cluster = distributed.LocalCluster(
                n_workers=options.workers,
                threads_per_worker=threads,
                processes=True,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
                silence_logs=logging.CRITICAL,
                env={"POLARS_MAX_THREADS": str(threads)},
                preload=[_LEAVE_CTRL_C_TO_THE_CLIENT],
            )
            stack.callback(_close, cluster)
            address = cluster.scheduler_address
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", distributed.versions.VersionMismatchWarning)
            client = distributed.Client(address, timeout=options.timeout, set_as_default=False)
    except ScalersError:
        raise
    except Exception as error:
        action = "start workers" if options.workers else f"reach the scheduler at {address}"
        raise ClusterError(
            f"cannot {redact(action)}: {redact(first_line(error))}",
            "in a script, start jobs under `if __name__ == '__main__':`"
            if options.workers
            else "check the address, and Dask's TLS settings",
        ) from None
    stack.callback(_close, client)
    return client


def _read_address(path: str | os.PathLike[str], timeout: float) -> str:
    """Dask would wait for the file for ever."""
    deadline = time.monotonic() + timeout
    while True:
        with suppress(OSError, ValueError, KeyError, TypeError), open(path, "rb") as file:
            return str(json.load(file)["address"])
        if time.monotonic() > deadline:
            raise ClusterError(
                f"no scheduler wrote its address to the scheduler file {path} within {timeout:g} s",
                "start the scheduler, or raise --wait-timeout",
            )
        time.sleep(_POLL_SECONDS)


def _close(resource: Any) -> None:
    with suppress(Exception):
        resource.close(timeout=PATIENCE_SECONDS)


async def _stop(token: Any) -> None:
    await asyncio.to_thread(token.stop, PATIENCE_SECONDS)


def _nothing(_: Any) -> None:
    return None


def _listed(versions: dict[str, str]) -> str:
    return " and ".join(f"{package} {version}" for package, version in versions.items())
