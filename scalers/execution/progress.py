"""A job's progress callback, and the logging of its reports."""

import logging
from collections.abc import Callable

from scalers import notices

# Called with a stage's name, its finished tasks and all its tasks.
type Progress = Callable[[str, int, int], None]

log = logging.getLogger("scalers")


def report(reports: notices.Reports) -> None:
    for line in notices.lines(reports):
        log.warning("%s", line)
