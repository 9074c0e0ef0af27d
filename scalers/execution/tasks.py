"""The functions that Dask calls, and how their arguments travel.

This module loads without Polars, so that a worker can cap Polars' threads before its first task.
"""

import os
import pickle
import sys
import threading
from contextlib import nullcontext, suppress
from typing import Any

import cloudpickle

from scalers.execution.cancel import Token
from scalers.threads import busy, cores

_import_lock = threading.Lock()


class Parcel:
    """A value that only its task unpickles, and that Dask does not search for references to other tasks."""

    def __init__(self, value: Any, pickled: bytes | None = None) -> None:
        self._value = value
        self._pickled = pickled

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (None, self.pickled())

    def pickled(self) -> bytes:
        if self._pickled is None:
            self._pickled = cloudpickle.dumps(self._value)
        return self._pickled

    def open(self) -> Any:
        if self._value is None and self._pickled is not None:
            with suppress(ValueError, KeyError):  # not on a worker
                import_polars(sys.modules["distributed"].get_worker().state.nthreads)
            self._value = pickle.loads(self._pickled)  # sent by this job's client, like any task
        return self._value


def run_item(shared: Parcel, item: Any, token: Token, computes: bool) -> Any:
    """`item` is a parcel, or a partition that Dask has computed."""
    function, argument = shared.open()
    with token.running(), busy() if computes else nullcontext():
        return function(argument, item.open() if isinstance(item, Parcel) else item, token)


def run_merge(merge: Parcel, *parts: Any) -> Any:
    return merge.open()(parts)


def run_split(split: Parcel, result: Any, shards: int) -> Any:
    return split.open()(result, shards)


def mark_done(_: Any) -> None:
    """Depends on a task, and keeps nothing of its result."""


def import_polars(threads: int) -> None:
    """Import Polars with a worker's own threads. It would take every core, however many workers share them.

    The variable is removed again, because the worker may be somebody else's.
    """
    with _import_lock:
        if "polars" in sys.modules or "POLARS_MAX_THREADS" in os.environ:
            return
        os.environ["POLARS_MAX_THREADS"] = str(threads)
        try:
            import polars as pl

            # Both keep the first answer that they give.
            pl.thread_pool_size()
            cores()
        finally:
            del os.environ["POLARS_MAX_THREADS"]
