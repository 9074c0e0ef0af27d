"""Stopping the tasks of a run that are already under way, on this process or on a worker."""

import threading
import uuid
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

# How long a run that is stopping waits for its tasks, and for its cluster to close.
PATIENCE_SECONDS = 5.0

_changed = threading.Condition()
# How many tasks of each run are under way in this process, and the runs that were told to stop.
_running: Counter[str] = Counter()
_stopped: deque[str] = deque(maxlen=1000)


class Cancelled(Exception):
    """Unwinds a task, which removes its temporary file on the way out."""


@dataclass(frozen=True)
class Token:
    """Names one run of a stage. A task calls `check` between its steps, and so can be cancelled."""

    run: str = field(default_factory=lambda: uuid.uuid4().hex)

    def check(self) -> None:
        if self.run in _stopped:
            raise Cancelled

    @contextmanager
    def running(self) -> Iterator[None]:
        """Count a task as under way, so that `stop` waits for it."""
        with _changed:
            _running[self.run] += 1
        try:
            self.check()
            yield
        finally:
            with _changed:
                _running[self.run] -= 1
                if not _running[self.run]:
                    del _running[self.run]
                _changed.notify_all()

    def stop(self, timeout: float) -> None:
        """Tell this process's tasks to stop, and wait up to `timeout` seconds until they have."""
        with _changed:
            _stopped.append(self.run)
            _changed.wait_for(lambda: self.run not in _running, timeout)
