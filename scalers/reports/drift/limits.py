"""The limits of a check, and the columns that it covers."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from scalers.errors import ConfigError, suggest
from scalers.steps.selection import matches

DEFAULTS = {
    "max_shift": 0.5,
    "max_std_ratio": 10.0,
    "max_missing_change": 0.1,
    "max_distance": 0.1,
    "max_unseen": 0.1,
    "max_category_change": 0.1,
}


class Limits:
    """Those that the user set. A column's own beat a pattern's, and a later pattern's an earlier one's."""

    def __init__(self, for_all: Mapping[str, Any], by_pattern: Any, columns: Collection[str]) -> None:
        if not isinstance(by_pattern, Mapping):
            raise ConfigError(
                "column_limits must map names or patterns to limits", 'such as {"temp": {"max_shift": 3}}'
            )
        self._for_all = _valid(for_all, "")
        self._own: dict[str, dict[str, float]] = {}
        for pattern in sorted(by_pattern, key=lambda pattern: pattern in columns):
            limits = _valid(by_pattern[pattern], f" for {pattern!r}")
            for name in named([pattern], columns):
                self._own.setdefault(name, {}).update(limits)

    def given_for(self, columns: Sequence[str]) -> dict[str, float]:
        """For one column, or for the several that make up a group's key."""
        given = dict(self._for_all)
        for column in columns:
            given |= self._own.get(column, {})
        return given


def named(patterns: Any, columns: Collection[str]) -> set[str]:
    """The columns that some names and patterns stand for. One that stands for none is an error."""
    found: set[str] = set()
    for pattern in patterns if isinstance(patterns, list | tuple | set) else [patterns]:
        if not isinstance(pattern, str):
            raise ConfigError(f"a column's name or pattern must be text, not {pattern!r}")
        if not (names := [pattern] if pattern in columns else matches(pattern, columns)):
            raise ConfigError(f"the fit has no column {pattern!r} to check", suggest(pattern, columns))
        found.update(names)
    return found


def _valid(limits: Any, place: str) -> dict[str, float]:
    if not isinstance(limits, Mapping):
        raise ConfigError(f"the limits{place} must be a table, not {limits!r}", "such as max_shift = 3")
    given = {name: value for name, value in limits.items() if value is not None}
    for name, value in given.items():
        if name not in DEFAULTS:
            raise ConfigError(f"unknown limit {name!r}{place}", suggest(str(name), DEFAULTS))
        if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
            raise ConfigError(f"{name}{place} must be a number above 0, not {value!r}")
    return given
