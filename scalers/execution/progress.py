"""A job's progress callback, and the logging of its reports."""

import logging
from collections.abc import Callable
from typing import TypeAlias

from scalers import notices

# Called with a stage's name, its finished tasks and all its tasks.
Progress: TypeAlias = Callable[[str, int, int], None]

log = logging.getLogger("scalers")


def report(reports: notices.Reports) -> None:
    for line in notices.lines(reports):
        log.warning("%s", line)
