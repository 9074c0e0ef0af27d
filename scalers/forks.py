"""Polars' threads do not survive a fork, and a child that waits for them hangs."""

import os

from scalers.errors import ScalersError

_started_in: int | None = None


def use_polars() -> None:
    """Call this before any work that runs on Polars' threads."""
    global _started_in
    if _started_in is None:
        _started_in = os.getpid()
    elif _started_in != os.getpid():
        raise ScalersError(
            "this call needs Polars, which cannot run in a process forked from one that has used it",
            "before the fork call only scalers.load, or start processes with the spawn method",
        )
