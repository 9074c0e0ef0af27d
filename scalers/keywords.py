"""A misspelt keyword argument of a public function gets a hint, as a misspelt config key does."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from scalers.errors import ConfigError, suggest

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def checks_keywords(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Raise a `ConfigError` that names the nearest keywords, where Python would raise a `TypeError`."""
    known = inspect.signature(function).parameters

    @functools.wraps(function)
    def checked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        for name in keywords:
            if name not in known:
                raise ConfigError(f"{function.__name__}() has no argument {name!r}", suggest(name, known))
        return function(*arguments, **keywords)

    return checked
