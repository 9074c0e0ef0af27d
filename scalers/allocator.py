"""Keeping freed memory: paging a temporary array in afresh costs up to three times its arithmetic."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Set glibc's limits to those that it grows to by itself (see mallopt(3)).

    It starts far below them, and stays there under the setting that Dask gives its workers and leaves
    in the environment of whoever starts them.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, size in ((_M_MMAP_THRESHOLD, 32 << 20), (_M_TRIM_THRESHOLD, 64 << 20)):
            ctypes.CDLL(None).mallopt(option, size)
