"""Every expected failure, each with a message that says what is wrong and a hint on what to do."""

from collections.abc import Iterable
from difflib import get_close_matches


class ScalersError(Exception):
    """The base of every expected failure.

    Attributes:
        message: What is wrong, and where.
        hint: What to do about it, or None.
    """

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


class ConfigError(ScalersError, ValueError):
    """The call or the config is wrong, whatever the data holds."""


class DataError(ScalersError, ValueError):
    """The data cannot be read or scaled as asked."""

    def within(self, place: str) -> DataError:
        """The same error, naming the file or frame that caused it."""
        if place in self.message:
            return self
        return DataError(f"{place}: {self.message}", self.hint)


class MixedTypesError(DataError):
    """A key or category has types in different files that cannot be matched."""

    def __init__(self, message: str, hint: str | None = None, column: str = "") -> None:
        super().__init__(message, hint)
        self.column = column


class LimitError(ScalersError):
    """The job would pass a stated limit."""


class StorageError(ScalersError):
    """A store failed, or a write was refused to protect what is there."""


class ClusterError(ScalersError):
    """The Dask cluster cannot run the job."""


class ScalersWarning(UserWarning):
    """Something about an in-memory frame that its owner should know."""


def suggest(name: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """A hint with the known names nearest to a wrong one. If none is near, `otherwise` or the first few."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    if near := get_close_matches(name.casefold(), by_folded, n=3):
        return f"did you mean {' or '.join(repr(by_folded[match]) for match in near)}?"
    return otherwise or f"choose from {abridge(repr(candidate) for candidate in by_folded.values())}"


def abridge(items: Iterable[str], most: int = 12) -> str:
    """The items joined by commas, with a count in place of all but the first few."""
    listed = list(items)
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return (", ".join(listed[:most]) or "(none)") + rest


def printable(text: str) -> str:
    """Text with its control characters spelt out, so that a name cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def first_line(error: BaseException) -> str:
    """The gist of another library's error."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
