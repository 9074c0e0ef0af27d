"""The cluster of `workers=N`, in a process of its own.

Dask's `LocalCluster` sets environment variables and fixes the start method of the process that makes it,
and its workers import that process's main script again. In a child, none of that reaches the caller.
"""

import logging
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

import dask.config

from scalers import tuning
from scalers.errors import ClusterError
from scalers.execution.cancel import PATIENCE_SECONDS
from scalers.threads import cores

_CLOSE = b"close"


@contextmanager
def local_cluster(workers: int) -> Iterator[str]:
    """Start a scheduler and its workers, and give the scheduler's address."""
    threads = max(1, cores() // workers)
    environment = {
        "POLARS_THP": "1",  # huge pages, since a worker pages in anew for each job
        **tuning.numpy_environment(),
        **os.environ,
        "POLARS_MAX_THREADS": str(threads),
        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
        "DASK_INTERNAL_INHERIT_CONFIG": dask.config.serialize(
            {"distributed": dask.config.get("distributed", {})}
        ),
    }
    reading_end, writing_end = os.pipe()
    with open(reading_end) as answers:
        try:
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(workers), str(threads), str(writing_end)],
                stdin=subprocess.PIPE,
                env=environment,
                pass_fds=[writing_end],
            )
        except OSError as error:
            raise ClusterError(f"cannot start workers: {error}", "run without `workers`") from None
        finally:
            os.close(writing_end)
        try:
            import_module("distributed")  # takes a second, which the child needs too
            address = answers.readline().strip()
            if not address:
                raise ClusterError(
                    "cannot start workers", "see Dask's message above, or run without `workers`"
                )
            yield address
        finally:
            with suppress(subprocess.TimeoutExpired):
                child.communicate(_CLOSE, timeout=PATIENCE_SECONDS)
            child.kill()
            child.wait()


def _serve(workers: int, threads: int, address_pipe: int) -> None:
    """Run the cluster until standard input ends."""
    # A signal to the process group is for the client, which cancels its tasks and then closes the cluster.
    # The workers inherit this.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=workers,
        threads_per_worker=threads,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        silence_logs=logging.CRITICAL,
        preload=["scalers.execution.worker"],
    ) as cluster:
        with open(address_pipe, "w") as pipe:
            print(cluster.scheduler_address, file=pipe)
        if sys.stdin.buffer.read() != _CLOSE:
            os._exit(1)  # the client was killed, so its tasks must not go on writing


if __name__ == "__main__":
    _serve(*map(int, sys.argv[1:]))
