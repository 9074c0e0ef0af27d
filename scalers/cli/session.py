"""Running one command as a process should: errors without tracebacks, signals, and exit codes."""

import atexit
import errno
import gc
import logging
import os
import signal
import sys
from contextlib import suppress
from types import FrameType
from typing import Any

from scalers import tuning
from scalers.cli.output import FAILED, WRONG_CALL, say
from scalers.errors import ConfigError, ScalersError

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_DISK_IS_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _Stopped(BaseException):
    """Unwinds the job, which cancels its tasks and removes its temporary files."""


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"note: {record.getMessage()}")


def run(command: str, flags: dict[str, Any]) -> int:
    atexit.register(gc.freeze)  # else a tenth of a short command goes on collecting garbage as it exits
    tuning.keep_freed_memory()
    tuning.collect_garbage_rarely()
    if "numpy" not in sys.modules:
        os.environ.update(tuning.numpy_environment())
    received: list[int] = []

    def stop(number: int, _: FrameType | None) -> None:
        received.append(number)
        if len(received) == 1:  # a second signal must not cut the clean-up short
            raise _Stopped

    previous = [signal.signal(number, stop) for number in _SIGNALS]
    # gcsfs logs a traceback beside each error that it raises.
    logging.getLogger("gcsfs").addHandler(logging.NullHandler())
    log, handler = logging.getLogger("scalers"), _Notes()
    log.addHandler(handler)
    try:
        from scalers.cli import commands

        # Polars takes SIGINT over when it is imported.
        for number in _SIGNALS:
            signal.signal(number, stop)
        # Dask logs a traceback for each failure that it also raises.
        os.environ.setdefault("DASK_LOGGING__DISTRIBUTED", "critical")
        code: int = getattr(commands, command)(**flags)
        sys.stdout.flush()
        return code
    except BaseException as error:
        if received:
            say(f"stopped by {signal.Signals(received[0]).name}; it is safe to run again")
            sys.stderr.flush()
            os._exit(128 + received[0])  # without waiting for a request that is still in flight
        return _report(error)
    finally:
        log.removeHandler(handler)
        for number, handler_before in zip(_SIGNALS, previous, strict=True):
            with suppress(TypeError):
                signal.signal(number, handler_before)


def _discard_output() -> None:
    """Else Python would try again to write it, as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _report(error: BaseException) -> int:
    if isinstance(error, BrokenPipeError):  # as in `scalers show | head`
        _discard_output()
        return FAILED
    if isinstance(error, OSError) and error.errno in _DISK_IS_FULL:  # as in `scalers export > query.sql`
        _discard_output()
        error = ScalersError(f"cannot write the output: {error.strerror}", "free some space, and run again")
    if isinstance(error, MemoryError):
        error = ScalersError(
            "out of memory", "use fewer threads (POLARS_MAX_THREADS), or files with smaller row groups"
        )
    if not isinstance(error, ScalersError):
        raise error
    say(f"error: {error.message}")
    if error.hint:
        say(f"hint: {error.hint}")
    return WRONG_CALL if isinstance(error, ConfigError) else FAILED
