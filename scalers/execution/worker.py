"""What runs on a cluster before any task. It must load without Polars, so as to cap its threads."""

import os
import pickle
import sys
from functools import cache
from importlib.metadata import version
from typing import Any

from distributed import WorkerPlugin

import scalers
from scalers.errors import ScalersError


class Prepare(WorkerPlugin):
    """Polars takes every core of the machine, however many workers share it, unless told not to."""

    name = "scalers-prepare"
    idempotent = True

    def setup(self, worker: Any) -> None:
        if "polars" not in sys.modules:
            os.environ.setdefault("POLARS_MAX_THREADS", str(worker.state.nthreads))
            os.environ.setdefault("POLARS_THP", "1")  # huge pages, since it pages in anew for each job


@cache
def versions() -> dict[str, str]:
    return {"scalers": scalers.__version__, "polars": version("polars")}


def inspect_files(pickled_files: bytes) -> tuple[str | None, int]:
    """What keeps this worker from reading these files, if anything, and its Polars threads."""
    from scalers.threads import cores

    for file in pickle.loads(pickled_files):  # sent by this job's client, like any task
        try:
            found = file.store.stat(file.file.path)
        except ScalersError as error:
            return error.message, cores()
        if found is None:
            return f"{file.name} does not exist there", cores()
    return None, cores()
