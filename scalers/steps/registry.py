"""Steps by name, and as the plain data that config files and artifacts hold."""

import math
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import entry_points
from typing import Any, NamedTuple

import msgspec

from scalers.errors import ConfigError, first_line, suggest
from scalers.steps.step import Step, is_built_in

ENTRY_POINT_GROUP = "scalers.steps"


def known_methods() -> dict[str, type[Step]]:
    """Each step class that this process has defined, by its tag. The built-in ones come first."""
    found: dict[str, type[Step]] = {}
    for cls in sorted(_subclasses(Step), key=is_built_in, reverse=True):
        tag = cls.__struct_config__.tag
        is_named = tag != cls.__name__ or not is_built_in(cls)
        if is_named and not (str(tag) in found and is_built_in(found[str(tag)])):
            found[str(tag)] = cls
    return found


def _subclasses(cls: type[Step]) -> Iterator[type[Step]]:
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def find_method(method: object) -> type[Step]:
    """The class of a method's name in any letter case, from an installed package if need be."""
    known = known_methods()
    by_folded = {name.casefold(): cls for name, cls in known.items()}
    name = str(method)
    if cls := known.get(name) or by_folded.get(name.casefold()):
        return cls
    installed = entry_points(group=ENTRY_POINT_GROUP)
    for entry in installed:
        if entry.name.casefold() == name.casefold():
            try:
                loaded = entry.load()
            except Exception as error:
                raise ConfigError(
                    f"cannot load the method {name!r} from {entry.value}: {first_line(error)}"
                ) from None
            if not (isinstance(loaded, type) and issubclass(loaded, Step)):
                raise ConfigError(
                    f"the method {name!r} is {entry.value}, which is no subclass of scalers.Step"
                )
            return loaded
    raise ConfigError(f"unknown method {method!r}", suggest(name, [*known, *installed.names]))


def make_step(options: Mapping[str, Any]) -> Step:
    """A step from its `method`, by default `standard`, and its options."""
    cls = find_method(options.get("method", "standard"))
    method = str(cls.__struct_config__.tag)
    given = {name: value for name, value in options.items() if name != "method"}
    if unknown := [name for name in given if name not in cls.__struct_fields__]:
        name = unknown[0]
        owners = [tag for tag, other in known_methods().items() if name in other.__struct_fields__]
        if owners:
            raise ConfigError(
                f"{method} has no option {name!r}", f"it is an option of {' and '.join(owners)}"
            )
        raise ConfigError(f"unknown key {name!r}", suggest(name, ["method", *cls.__struct_fields__]))
    try:
        return cls(**given)
    except TypeError as error:  # an option without a default is missing
        raise ConfigError(f"{method}: {first_line(error)}") from None


class StoredStep(NamedTuple):
    """An artifact's step that cannot be made again here, and why."""

    options: Mapping[str, Any]
    problem: str

    @property
    def method(self) -> str:
        return str(self.options["method"])

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in self.options.items() if value and name != "method")
        return f"{self.method}({', '.join(given)})"


def restore_step(options: Mapping[str, Any]) -> Step | StoredStep:
    try:
        return make_step(options)
    except ConfigError as error:
        return StoredStep(options, error.message)


def options_of(step: Step) -> dict[str, Any]:
    """A step's method and every option, default or not, as JSON holds them."""
    try:
        options: dict[str, Any] = _spelt(msgspec.to_builtins(step, str_keys=True))
    except TypeError as error:
        raise ConfigError(f"{step.method}: an option cannot be saved: {first_line(error)}") from None
    return options


def _spelt(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _spelt(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_spelt(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_steps(steps: Step | Sequence[Step]) -> list[Step]:
    """One step or a list of them, each checked as one that stands alone."""
    listed: Any = [steps] if isinstance(steps, Step) else steps
    if (
        not isinstance(listed, list | tuple)
        or not listed
        or not all(isinstance(step, Step) for step in listed)
    ):
        hint = "for example, [scalers.Standard(['price'])]"
        for item in listed if isinstance(listed, list | tuple) else [listed]:
            if isinstance(item, type) and issubclass(item, Step):
                hint = f"call the class, as in {item.__name__}()"
        raise ConfigError(f"steps must be a list of steps, not {steps!r}", hint)
    for step in listed:
        for link in step.links:
            owner = known_methods().get(link.method, type(link))
            if is_built_in(owner) and owner is not type(link):
                raise ConfigError(
                    f"the class {type(link).__name__} has the tag of the built-in method {link.method!r}",
                    f'give it its own, as in class {type(link).__name__}(scalers.Step, tag="mine")',
                )
            link.validate_within(step)
            link.formula()
        options_of(step)
    return list(listed)
