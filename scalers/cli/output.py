"""What the command gives back: exit codes, and lines that cannot steer a terminal."""

import sys

from scalers.errors import printable

FAILED, WRONG_CALL, DRIFT = 1, 2, 3


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
