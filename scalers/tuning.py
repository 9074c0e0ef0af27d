"""Settings for the processes that scalers owns: the command line, and the workers that it starts.

They hold for a whole process, so the library never applies them to its host.
"""

import ctypes
import gc
import os
import platform
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_CPU_INFO = Path("/proc/cpuinfo")


def keep_freed_memory() -> None:
    """Stop glibc from handing freed arrays back at once: paging one in costs more than its arithmetic.

    These are the limits that glibc grows to by itself (see mallopt(3)). It starts far below them, and
    stays there under the `MALLOC_TRIM_THRESHOLD_` that Dask gives its workers. Each arena keeps that much,
    so there is one for each core, and not for each thread.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)
        libc.mallopt(_M_ARENA_MAX, os.process_cpu_count() or 1)


def collect_garbage_rarely() -> None:
    """By default Python searches for cycles after every 2,000 new objects, which slows imports by a tenth."""
    gc.set_threshold(100_000)


def numpy_environment() -> dict[str, str]:
    """Variables to set before NumPy is imported. On AMD Zen 4, its AVX-512 sort is five times too slow."""
    chosen_by_user = "NPY_DISABLE_CPU_FEATURES" in os.environ or "NPY_ENABLE_CPU_FEATURES" in os.environ
    if chosen_by_user or not _is_zen_4():
        return {}
    return {"NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR"}


def _is_zen_4() -> bool:
    """Zen 3 is of family 25 too, but has no AVX-512."""
    fields = {}
    try:
        with _CPU_INFO.open() as lines:
            for line in lines:
                name, colon, value = line.partition(":")
                if not colon:  # the end of the first processor
                    break
                fields[name.strip()] = value.strip()
    except OSError:
        return False
    return (
        fields.get("vendor_id") == "AuthenticAMD"
        and fields.get("cpu family") == "25"
        and "avx512f" in fields.get("flags", "").split()
    )
