"""What the command gives back: exit codes, and lines that cannot steer a terminal."""

import sys

FAILED, WRONG_CALL, DRIFT = 1, 2, 3


def printable(text: str) -> str:
    """Text with its control characters spelt out, so that a name cannot steer the terminal."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    )


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
