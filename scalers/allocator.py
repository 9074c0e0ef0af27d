"""Paging less: paging an array in afresh costs up to three times its arithmetic."""

import ctypes
import platform
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_HUGE_PAGE = 2 << 20


def keep_freed_memory() -> None:
    """Set glibc's limits to those that it grows to by itself (see mallopt(3)).

    It starts far below them, and stays there under the setting that Dask gives its workers and leaves
    in the environment of whoever starts them.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, size in ((_M_MMAP_THRESHOLD, 32 << 20), (_M_TRIM_THRESHOLD, 64 << 20)):
            ctypes.CDLL(None).mallopt(option, size)


def empty(shape: tuple[int, int], dtype: DTypeLike, order: Literal["C", "F"]) -> NDArray[Any]:
    """`np.empty`, but a large array lies wholly in huge pages.

    NumPy asks for them, and gets them for the aligned middle alone. Paging in the two ends of a 7 MB
    column takes half as long as scaling it.
    """
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    if size < 2 * _HUGE_PAGE:
        return np.empty(shape, dtype, order)
    room = np.empty(size + 2 * _HUGE_PAGE, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % _HUGE_PAGE, order=order)
