"""Thread pools that the whole process shares, so that concurrent tasks do not multiply threads."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

REQUESTS_IN_FLIGHT = 32

_COMPUTE_POOL = "scalers-compute"
_REQUEST_POOL = "scalers-request"
_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUP = Path("/proc/self/cgroup")

_busy_threads: set[int] = set()
_python_lock = threading.Lock()
_this_thread = threading.local()


@cache
def cores() -> int:
    """How many threads may compute. It follows `POLARS_MAX_THREADS`, so one setting caps both.

    Asking Polars would start its thread pool, which does not survive a fork. Asking Dask would make a
    service import it.
    """
    with suppress(KeyError, ValueError):
        return max(1, int(os.environ["POLARS_MAX_THREADS"]))
    return min([os.process_cpu_count() or 1, *_cgroup_limits()])


def _cgroup_limits() -> Iterator[int]:
    """The CPU quotas of this process's container or service, in cores."""
    places = [[_CGROUPS / "cpu/cpu.cfs_quota_us", _CGROUPS / "cpu/cpu.cfs_period_us"]]  # cgroups version 1
    with suppress(OSError):
        group = Path(_OWN_CGROUP.read_text().strip().rpartition(":/")[2])
        places += [[_CGROUPS / folder / "cpu.max"] for folder in (group, *group.parents)]
    for files in places:
        with suppress(OSError, ValueError):  # no such file, or a quota of "max"
            quota, period = [int(word) for file in files for word in file.read_text().split()]
            if quota > 0:
                yield math.ceil(quota / period)


def parallel_map[T, R](
    function: Callable[[T], R], items: Sequence[T], worthwhile: bool = True
) -> Generator[R]:
    """`map` on every core, if that is `worthwhile`. Results come in order, and few wait in memory."""
    return _map_in_order(_COMPUTE_POOL, cores() if worthwhile else 1, function, items)


def overlap[T, R](function: Callable[[T], R], items: Sequence[T], worthwhile: bool = True) -> Generator[R]:
    """`map` for a function that waits on a store, with many requests in flight. Results come in order."""
    return _map_in_order(_REQUEST_POOL, REQUESTS_IN_FLIGHT if worthwhile else 1, function, items)


@contextmanager
def busy() -> Iterator[None]:
    """Count this thread as computing. Once every core has such a thread, `parallel_map` uses no pool."""
    _busy_threads.add(threading.get_ident())
    try:
        yield
    finally:
        _busy_threads.discard(threading.get_ident())


@contextmanager
def core_held() -> Iterator[None]:
    """Wait for a free core and hold it, so that many tasks can wait on a disk while few take memory."""
    with _free_cores(), busy():
        yield


@contextmanager
def one_at_a_time(worthwhile: bool = True) -> Iterator[None]:
    """Take turns at work that is mostly Python.

    Threads that each give up the GIL every few microseconds spend more time handing it over than
    they gain.
    """
    if not worthwhile or _holds_python_lock():
        yield
        return
    with _python_lock:
        _this_thread.holds_python_lock = True
        try:
            yield
        finally:
            _this_thread.holds_python_lock = False


def _holds_python_lock() -> bool:
    return getattr(_this_thread, "holds_python_lock", False)


@cache
def _pool(name: str, size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, thread_name_prefix=name)


@cache
def _free_cores() -> threading.Semaphore:
    return threading.Semaphore(cores())


os.register_at_fork(after_in_child=_pool.cache_clear)
os.register_at_fork(after_in_child=_free_cores.cache_clear)


def _map_in_order[T, R](
    pool_name: str, threads: int, function: Callable[[T], R], items: Sequence[T]
) -> Generator[R]:
    # Waiting for a pool from one of its own threads, or while they wait for our lock, would deadlock.
    is_pool_thread = threading.current_thread().name.startswith(pool_name)
    if threads == 1 or len(items) < 2 or is_pool_thread or _holds_python_lock():
        yield from map(function, items)
        return
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            if pool_name == _COMPUTE_POOL and len(_busy_threads) >= threads:
                # Tasks already fill every core, so this thread does its own work.
                while pending:
                    yield pending.popleft().result()
                yield function(item)
                continue
            pending.append(_pool(pool_name, threads).submit(function, item))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        already_running = [future for future in pending if not future.cancel()]
        wait(already_running)
