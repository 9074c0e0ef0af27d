"""The work of a transform: which columns each fit reads and writes, and which go together."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scalers.errors import ConfigError, DataError, suggest
from scalers.fitted import selection
from scalers.fitted.step_fit import StepFit, Target
from scalers.stats.ragged import Array


class Binding(NamedTuple):
    """One of a fit's targets, with the column that it reads and the one that it writes."""

    number: int
    target: Target
    source: str
    output: str
    dtype: str

    def check_type(self, kind: str) -> None:
        if not self.target.accepts(kind):
            if kind in selection.NUMERIC or selection.is_vector(kind):
                raise DataError(
                    f"column {self.source!r} is {kind}, but was "
                    f"{'a' if self.target.width else 'not a'} vector in the fit"
                )
            raise selection.not_numeric(self.source, kind)


class Unit(NamedTuple):
    """Columns that must be computed together: one, or all those that share a row's norm."""

    fit: StepFit
    bindings: tuple[Binding, ...]
    inverse: bool

    def room(self, rows: int) -> Array:
        """A matrix for the results, in which each column, or each vector, lies in one piece."""
        dtype = np.result_type(*{binding.dtype for binding in self.bindings})
        width = self.bindings[0].target.width
        return np.empty((rows, width or len(self.bindings)), dtype, "C" if width else "F")


def bind(fits: Sequence[StepFit], inverse: bool, rename: Mapping[str, str] | None = None) -> list[Unit]:
    """The work of a transform. An inverse reads each scaled column and restores it in place."""
    actual = _actual_names(fits, inverse, rename or {})
    units = []
    for fit in fits:
        if inverse:
            fit.refuse_inverse()
        bindings = []
        for number, target in enumerate(fit.targets):
            name = target.column + fit.step.suffix * inverse
            source = actual.get(name, name)
            output = source if inverse else source + fit.step.suffix
            bindings.append(
                Binding(number, target, source, output, target.restored if inverse else target.dtype)
            )
        joint = tuple(binding for binding in bindings if fit.step.is_rowwise and not binding.target.width)
        units += [Unit(fit, joint, inverse)] if joint else []
        units += [Unit(fit, (binding,), inverse) for binding in bindings if binding.target.width or not joint]
    return units


def outputs(units: Sequence[Unit]) -> list[Binding]:
    """Every binding, in the order in which new columns are added."""
    order = {fit: position for position, fit in enumerate(dict.fromkeys(unit.fit for unit in units))}
    placed = [(order[unit.fit], binding.number, binding) for unit in units for binding in unit.bindings]
    return [binding for *_, binding in sorted(placed, key=lambda item: item[:2])]


def merged(units: Sequence[Unit], alike: Callable[[Unit], object] = lambda _: None) -> list[Unit]:
    """The same work in as few units as row norms allow, among those that `alike` does not tell apart."""
    joined: dict[object, list[Unit]] = {}
    for unit in units:
        joined.setdefault(unit if unit.fit.step.is_rowwise else (unit.fit, alike(unit)), []).append(unit)
    return [
        some[0]._replace(bindings=tuple(binding for unit in some for binding in unit.bindings))
        for some in joined.values()
    ]


def check_columns(bindings: Sequence[Binding], types: Mapping[str, str]) -> None:
    for binding in bindings:
        binding.check_type(types.get(binding.source, "null"))
        if binding.output != binding.source and binding.output in types:
            raise DataError(f"the column {binding.output!r} is there already", "was this data scaled before?")


def _actual_names(fits: Sequence[StepFit], inverse: bool, rename: Mapping[str, str]) -> dict[str, str]:
    """For each name that the fit knows, the frame's name for it."""
    if not rename:
        return {}
    known = {
        target.column + fit.step.suffix * inverse: target.column for fit in fits for target in fit.targets
    }
    keys: Collection[str] = {name for fit in fits for name in fit.step.by}
    actual: dict[str, str] = {}
    for present, fitted in rename.items():
        matches = (
            [fitted]
            if fitted in known or fitted in keys
            else [name for name in known if known[name] == fitted]
        )
        if len(matches) != 1:
            raise ConfigError(
                f"rename maps {present!r} to {fitted!r}, which is not one fitted column",
                suggest(fitted, known),
            )
        if actual.setdefault(matches[0], present) != present:
            raise ConfigError(f"rename maps two columns to {fitted!r}", "transform them in separate calls")
    return actual
