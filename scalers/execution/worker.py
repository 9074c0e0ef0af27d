"""What a client asks of a cluster's processes before any task. It loads without Polars."""

import asyncio
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

import scalers
from scalers import tuning
from scalers.errors import ScalersError
from scalers.execution.cancel import PATIENCE_SECONDS, Token
from scalers.execution.tasks import Parcel, import_polars


class Inspection(NamedTuple):
    """`problem` says what keeps a worker from reading the source, if anything does."""

    problem: str | None
    threads: int
    polars_threads: int


def dask_setup(worker: Any) -> None:
    """Tune a worker that is started with `--preload scalers.execution.worker`."""
    tuning.keep_freed_memory()


@cache
def versions() -> dict[str, str]:
    return {"scalers": scalers.__version__, "polars": version("polars")}


def inspect(files: Parcel, dask_worker: Any) -> Inspection:
    threads = dask_worker.state.nthreads
    import_polars(threads)
    import polars as pl

    return Inspection(_find_problem(files), threads, pl.thread_pool_size())


async def stop_tasks(token: Token) -> None:
    await asyncio.to_thread(token.stop, PATIENCE_SECONDS)


def _find_problem(files: Parcel) -> str | None:
    for file in files.open():
        try:
            if file.store.stat(file.file.path) is None:
                return f"{file.name} does not exist there"
        except ScalersError as error:
            return error.message
    return None
