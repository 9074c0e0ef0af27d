"""Checking a step's options, whether they came from Python or from a file."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, get_args, get_origin

import msgspec
import polars as pl

from scalers.errors import ConfigError, suggest

_NAME_LISTS = ("columns", "exclude", "by")
_NAMES = ("as_of", "target", "fold_by")


def check_call(step: str, known: Sequence[str], positional: Sequence[Any], keywords: Iterable[str]) -> None:
    """Refuse arguments that the class of a step does not take."""
    if len(positional) > 1:
        raise ConfigError(
            f"{step} takes only its columns by position",
            f"put them in one list, and name each other option, as in {step}(['a', 'b'], {known[-1]}=...)",
        )
    for name in keywords:
        if name not in known:
            hint = suggest(name, known, f"its options are {', '.join(known)}")
            raise ConfigError(f"{step} has no option {name!r}", hint)


def normalise(step: msgspec.Struct) -> None:
    """Give each option of a frozen step its declared type, or refuse it."""
    for option in _options(type(step)):
        value = _checked(option, getattr(step, option.name))
        # A repr leaves out the options that are their default, which it knows by identity.
        is_default = type(value) is type(option.default) and value == option.default
        msgspec.structs.force_setattr(step, option.name, option.default if is_default else value)


@cache
def _options(cls: type[msgspec.Struct]) -> tuple[msgspec.structs.FieldInfo, ...]:
    return msgspec.structs.fields(cls)


def _checked(option: msgspec.structs.FieldInfo, value: Any) -> Any:
    value = _plain(value)
    if option.name in _NAME_LISTS and value is not None:
        is_one = isinstance(value, str) or not isinstance(value, Iterable)
        value = [_name(_plain(item)) for item in ([value] if is_one else value)]
    elif option.name in _NAMES:
        value = _name(value)
    try:
        converted = msgspec.convert(value, option.type)
    except msgspec.ValidationError as error:
        kinds = (option.type, *get_args(option.type))
        choices = [name for kind in kinds if get_origin(kind) is Literal for name in get_args(kind)]
        hint = suggest(str(value), choices) if choices else str(error)
        if isinstance(value, str) and not choices and {int, float} & set(kinds):
            hint = "write a number, without quotes"
        raise ConfigError(f"{option.name} cannot be {value!r}", hint) from None
    return tuple(converted) if isinstance(converted, list) else converted


def _name(label: Any) -> Any:
    """pandas' columns may have numbers as labels."""
    return str(label) if type(label) is int else label


def _plain(value: Any) -> Any:
    """NumPy's, pandas' and Polars' values and arrays, as Python's own."""
    if isinstance(value, pl.Series):
        return value.to_list()
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    return value
