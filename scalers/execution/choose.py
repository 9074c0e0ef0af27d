"""Choosing where a job's stages run."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import dask.base
import dask.config

from scalers.errors import ConfigError
from scalers.execution.local_cluster import local_cluster
from scalers.execution.options import ClusterOptions
from scalers.execution.progress import Progress
from scalers.execution.runner import Runner

if TYPE_CHECKING:
    from scalers.dataset.listing import DataFile


@contextmanager
def open_runner(
    options: ClusterOptions, samples: Sequence[DataFile], progress: Progress | None, *, frame: Any = None
) -> Iterator[Runner]:
    """A runner on the cluster that `options` name. Its workers must be able to see the `samples`.

    If they name none, the partitions of a Dask `frame` run on the frame's own scheduler. Other work runs
    on the first there is of: the current client, `DASK_SCHEDULER_ADDRESS`, threads.
    """
    get = None
    if not options.names_a_cluster:
        if frame is None:
            address = dask.config.get("scheduler-address", None) or None
            options = replace(options, client=_current_client(), scheduler=address)
        else:
            get = dask.base.get_scheduler(collections=[frame])
            options = replace(options, client=_client_of(get))
    if not options.names_a_cluster:
        if options.wait_workers:
            raise ConfigError(
                "wait_workers needs a cluster, and none was given", "give a scheduler's address or file"
            )
        yield Runner(progress, get)
        return
    with ExitStack() as stack:
        if options.workers and options.client is None:
            address = stack.enter_context(local_cluster(options.workers))
            wanted = options.wait_workers or options.workers
            options = replace(options, scheduler=address, workers=None, wait_workers=wanted)
        from scalers.execution.connect import connect  # `distributed` takes a second to import

        yield stack.enter_context(connect(options, samples, progress))


def _current_client() -> Any:
    if "distributed" in sys.modules:
        with suppress(ValueError):
            return sys.modules["distributed"].default_client()
    return None


def _client_of(get: Any) -> Any:
    """The client whose `get` method this is, if it is a client's."""
    owner = getattr(get, "__self__", None)
    is_client = "distributed" in sys.modules and isinstance(owner, sys.modules["distributed"].Client)
    return owner if is_client else None
