"""Choosing each step's columns: always by name, never by position."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from scalers import column_types
from scalers.column_types import NULL, require
from scalers.errors import ConfigError, DataError
from scalers.steps.step import InputTypes, Step

# Each column with every type that it has in the data.
type Types = Mapping[str, Collection[str]]


class ColumnSelection(NamedTuple):
    """The part of a step that picks its columns. One that `replaces` them leaves them to no other."""

    columns: Sequence[str] | None
    exclude: Sequence[str]
    types: InputTypes
    replaces: bool

    @staticmethod
    def of(step: Step) -> ColumnSelection:
        return ColumnSelection(step.columns, step.exclude, step.input_types, not step.settings.suffix)

    def takes(self, kind: str) -> bool:
        """Whether it takes a column of this type that it names."""
        return kind in self.types.named or (self.types.vectors and column_types.is_vector(kind))

    def refusal(self, name: str, kind: str) -> DataError:
        if kind in column_types.SCALAR or kind == column_types.PARTITION_KEY or self.types.vectors:
            return column_types.not_numeric(name, kind)
        return column_types.not_scalar(name, kind)

    @property
    def wanted(self) -> str:
        """For a message, the types that it takes by default."""
        if self.types.default == column_types.CATEGORICAL:
            return "text, categorical or boolean"
        return "numeric" if self.types.default <= column_types.NUMERIC else "suitable"

    def none_found(self, method: str, place: str) -> DataError:
        others = "vector columns" if self.types.vectors else "columns of other types, and partition keys,"
        return DataError(
            f"no {self.wanted} column for {method} in {place}", f"{others} are taken only when they are named"
        )

    def pick(self, types: Types, reserved: Collection[str]) -> list[str]:
        """Its columns among `types`. Patterns and the default pass over those that are `reserved`."""
        chosen: dict[str, None] = {}
        for pattern in ["*"] if self.columns is None else self.columns:
            if self.columns is not None and pattern in types:
                chosen[pattern] = None
                continue
            for name in matches(pattern, types):
                kinds = set(types[name]) - {NULL} or {NULL}
                if name not in reserved and not kinds.isdisjoint(self.types.default):
                    chosen[name] = None
        for pattern in self.exclude:
            for name in [pattern] if pattern in types else matches(pattern, types):
                chosen.pop(name, None)
        return list(chosen)


def choose(selections: Sequence[ColumnSelection], types: Types, reserved: Collection[str]) -> list[list[str]]:
    """Each step's columns. One that replaces columns and names none takes those that are left."""
    picked = [selection.pick(types, reserved) for selection in selections]
    taken = {
        name
        for selection, names in zip(selections, picked, strict=True)
        if selection.replaces and selection.columns is not None
        for name in names
    }
    return [
        [name for name in names if name not in taken]
        if selection.replaces and selection.columns is None
        else names
        for selection, names in zip(selections, picked, strict=True)
    ]


def verify(steps: Sequence[Step], types: Types, reserved: Collection[str], place: str) -> list[list[str]]:
    """What `choose` gives for a whole dataset, where a name that matches nothing is an error."""
    selections = [ColumnSelection.of(step) for step in steps]
    for step, selection in zip(steps, selections, strict=True):
        _verify_names(step, selection, types, reserved, place)
    chosen = choose(selections, types, reserved)
    if not any(chosen):
        raise selections[0].none_found(steps[0].method, place)
    refuse_shared_outputs(steps, chosen, types)
    return chosen


def _verify_names(
    step: Step, selection: ColumnSelection, types: Types, reserved: Collection[str], place: str
) -> None:
    settings = step.settings
    named = {"as_of": settings.as_of, "fold_by": settings.fold_by, "target": step.target_column}
    roles = dict.fromkeys(settings.by, "by")
    roles |= {name: role for role, name in named.items() if name is not None}
    for name in roles:
        require(name, types, place)
    for pattern in step.exclude:
        if not matches(pattern, types):
            require(pattern, types, place)
    for pattern in step.columns or ():
        if pattern in roles:
            raise DataError(f"column {pattern!r} cannot be scaled and also be in `{roles[pattern]}`")
        matched = matches(pattern, types)
        if not matched:
            require(pattern, types, place)
        # A column of the null type may have values in a fit that this one is merged with.
        may_suit = any(set(types[name]) == {NULL} for name in matched)
        if not may_suit and not selection._replace(columns=[pattern], exclude=()).pick(types, reserved):
            raise DataError(f"no {selection.wanted} column matches {pattern!r} in {place}")


def refuse_shared_outputs(
    steps: Sequence[Step], chosen: Sequence[Sequence[str]], existing: Collection[str]
) -> None:
    writers: dict[str, int] = {}
    for number, (step, columns) in enumerate(zip(steps, chosen, strict=True), 1):
        suffix = step.settings.suffix
        for name in (column + suffix for column in columns):
            if writers.setdefault(name, number) != number:
                raise ConfigError(
                    f"steps {writers[name]} and {number} would both write the column {name!r}",
                    "to apply one after the other, put them in a Chain; or give one a `suffix`, or "
                    "`exclude` the column from it",
                )
            if suffix and name in existing:
                raise ConfigError(
                    f"suffix {suffix!r} would replace the column {name!r}", "choose another suffix"
                )


def matches(pattern: str, names: Iterable[str]) -> list[str]:
    """The names that a pattern with `*` or `?` stands for. A plain name is no pattern."""
    if "*" not in pattern and "?" not in pattern:
        return []
    # Atomic groups, as in `fnmatch`, keep a pattern with many stars from backtracking.
    first, *rest = (".".join(map(re.escape, part.split("?"))) for part in pattern.split("*"))
    regex = (
        first + "".join(f"(?>.*?{part})" for part in rest[:-1]) + "".join(f".*{part}" for part in rest[-1:])
    )
    return list(filter(re.compile(regex, re.DOTALL).fullmatch, names))
