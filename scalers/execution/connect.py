"""Connecting to a cluster, with a time limit, and turning its failures into clear errors."""

import json
import os
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import distributed

from scalers.dataset.addresses import redact
from scalers.dataset.listing import DataFile
from scalers.errors import ClusterError, first_line
from scalers.execution.cancel import PATIENCE_SECONDS
from scalers.execution.cluster import POLL_SECONDS, ClusterRunner
from scalers.execution.options import ClusterOptions
from scalers.execution.progress import Progress


@contextmanager
def connect(
    options: ClusterOptions, samples: Sequence[DataFile], progress: Progress | None
) -> Iterator[ClusterRunner]:
    """A runner on the cluster of a client, an address or a scheduler file, once it has passed the checks."""
    with ExitStack() as stack:
        client = options.client
        if client is None:
            client = _open_client(options)
            stack.callback(_close, client)
        stack.enter_context(_task_slot_released())
        runner = ClusterRunner(client, options.timeout, progress)
        try:
            runner.summon_workers(options.wait_workers or 1)
            runner.check_versions()
            runner.check_workers(samples)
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


@contextmanager
def _task_slot_released() -> Iterator[None]:
    """A job that is itself a task gives up its worker's thread, which its own tasks may need."""
    with ExitStack() as stack:
        with suppress(ValueError, KeyError, AttributeError):  # not in a task, or the task has done so itself
            distributed.secede()
            stack.callback(distributed.rejoin)
        yield


def _open_client(options: ClusterOptions) -> Any:
    """A client of our own, which takes its TLS settings from Dask's configuration."""
    address = options.scheduler
    if options.scheduler_file is not None:
        address = _read_address(options.scheduler_file, options.timeout)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", distributed.versions.VersionMismatchWarning)
            return distributed.Client(address, timeout=options.timeout, set_as_default=False)
    except Exception as error:
        raise ClusterError(
            redact(f"cannot reach the scheduler at {address}: {first_line(error)}"),
            "check the address, and Dask's TLS settings",
        ) from None


def _read_address(path: str | os.PathLike[str], timeout: float) -> str:
    """Wait for a scheduler file. Dask would wait for ever."""
    deadline = time.monotonic() + timeout
    while True:
        with suppress(OSError, ValueError, KeyError, TypeError), open(path, "rb") as file:
            return str(json.load(file)["address"])
        if time.monotonic() > deadline:
            raise ClusterError(
                f"no scheduler wrote its address to the scheduler file {path} within {timeout:g} s",
                "start the scheduler, or raise --wait-timeout",
            )
        time.sleep(POLL_SECONDS)


def _close(client: Any) -> None:
    with suppress(Exception):
        client.close(timeout=PATIENCE_SECONDS)
