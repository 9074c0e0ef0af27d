"""Steps' options as an estimator's nested parameters, and steps as data that skops can save."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import asdict

from scalers.errors import ConfigError, suggest
from scalers.steps import METHODS, Chain, Step


def named(steps: Sequence[Step]) -> dict[str, Step]:
    """Each step under its method's name. As in `make_pipeline`, repeats get -1, -2 and so on."""
    totals, seen = Counter(step.method for step in steps), Counter[str]()
    found = {}
    for step in steps:
        seen[step.method] += 1
        found[step.method if totals[step.method] == 1 else f"{step.method}-{seen[step.method]}"] = step
    return found


def nested(steps: Sequence[Step]) -> dict[str, Any]:
    """Each step and each option by its path, such as `chain__bins__n_bins`."""
    found: dict[str, Any] = {}
    for name, step in named(steps).items():
        inner = asdict(step) | (nested(step.steps) if isinstance(step, Chain) else {})
        found |= {name: step, **{f"{name}__{path}": value for path, value in inner.items()}}
    return found


def with_parameters(steps: Sequence[Step], parameters: Mapping[str, Any]) -> list[Step]:
    """New steps. An option that is given without a step's name goes to every step that has it."""
    by_name = named(steps)
    changes: dict[str, dict[str, Any]] = {name: {} for name in by_name}
    by_name |= {name: step for name, step in parameters.items() if name in by_name}
    for path, value in parameters.items():
        name, _, rest = path.partition("__")
        if name in by_name:
            owners, option = [name] if rest else [], rest
        else:
            owners, option = [each for each, step in by_name.items() if path in step.__struct_fields__], path
            if not owners:
                raise _unknown(path, steps)
        for owner in owners:
            changes[owner][option] = value
    return [_changed(step, changes[name]) if changes[name] else step for name, step in by_name.items()]


def _changed(step: Step, parameters: Mapping[str, Any]) -> Step:
    """All changes are made at once, since one option may need another."""
    options = asdict(step)
    own = {name: value for name, value in parameters.items() if name in options}
    inner = {path: value for path, value in parameters.items() if path not in options}
    options |= own
    if inner and not isinstance(step, Chain):
        raise _unknown(f"{step.method}__{min(inner)}", [step])
    if inner:
        options["steps"] = with_parameters(options["steps"], inner)
    return type(step)(**options)


def _unknown(path: str, steps: Sequence[Step]) -> ConfigError:
    paths = list(nested(steps))
    known = paths if "__" in path else [each.rpartition("__")[2] for each in paths]
    return ConfigError(f"Scaler has no parameter {path!r}", suggest(path, known))


def to_state(step: Step) -> dict[str, Any]:
    """A built-in method is stored by name, so that skops has only users' own classes to ask about."""
    options = asdict(step)
    if isinstance(step, Chain):
        options["steps"] = [to_state(link) for link in step.steps]
    return {"method": step.method if type(step) in METHODS.values() else type(step), "options": options}


def from_state(state: Mapping[str, Any]) -> Step:
    cls: type[Step] = METHODS.get(state["method"], state["method"])
    options = dict(state["options"])
    if issubclass(cls, Chain):
        options["steps"] = [from_state(link) for link in options["steps"]]
    return cls(**options)
