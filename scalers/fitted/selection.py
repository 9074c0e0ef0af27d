"""Choosing columns: always by name, never by position."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

import polars as pl

from scalers.errors import DataError, suggest
from scalers.methods import Step

PARTITION_KEY = "partition key"
NUMERIC = frozenset(
    {"decimal", "float16", "float32", "float64", "null"}
    | {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64, 128)}
)


@lru_cache(maxsize=256)
def type_name(dtype: pl.DataType) -> str:
    """A Polars type under the name that a file's column of that type has."""
    if isinstance(dtype, pl.List | pl.Array):
        return f"list<{type_name(dtype.inner)}>"
    name = dtype.base_type().__name__.lower()
    return {"datetime": "timestamp", "categorical": "string", "enum": "string"}.get(name, name)


def element_of(kind: str) -> str:
    return kind[5:-1] if kind.startswith("list<") else kind


def is_vector(kind: str) -> bool:
    return kind.startswith("list<") and element_of(kind) in NUMERIC


def natural_dtype(kinds: Iterable[str]) -> str:
    """The float type that holds values of these types without claiming more precision."""
    elements = {element_of(kind) for kind in kinds} - {"null"}
    return "float32" if elements and elements <= {"float16", "float32"} else "float64"


def choose(
    columns: Sequence[str] | None, exclude: Sequence[str], types: Mapping[str, str], reserved: Collection[str]
) -> list[str]:
    """The columns among `types` that a step picks. Patterns pass over those that are `reserved`."""
    chosen: dict[str, None] = {}
    for pattern in ["*"] if columns is None else columns:
        if columns is not None and pattern in types:
            if types[pattern] not in NUMERIC and not is_vector(types[pattern]):
                raise not_numeric(pattern, types[pattern])
            chosen[pattern] = None
        else:
            chosen |= {
                name: None
                for name in _matches(pattern, types)
                if types[name] in NUMERIC and name not in reserved
            }
    for pattern in exclude:
        for name in [pattern] if pattern in types else _matches(pattern, types):
            chosen.pop(name, None)
    return list(chosen)


def verify(step: Step, types: Mapping[str, str], reserved: Collection[str], place: str) -> list[str]:
    """What `choose` gives for a whole dataset, where a name that matches nothing is an error."""
    for name in step.by:
        require(name, types, place)
    for pattern in step.exclude:
        if not _matches(pattern, types):
            require(pattern, types, place)
    for pattern in step.columns or ():
        if pattern in step.by:
            raise DataError(f"column {pattern!r} cannot be scaled and also be in `by`")
        if not choose([pattern], (), types, reserved):
            if _matches(pattern, types):
                raise DataError(f"no numeric column matches {pattern!r} in {place}")
            require(pattern, types, place)
    if chosen := choose(step.columns, step.exclude, types, reserved):
        return chosen
    raise DataError(
        f"no numeric column to scale in {place}", "vector columns are scaled only when they are named"
    )


def require(name: str, known: Collection[str], place: str) -> None:
    if name not in known:
        raise DataError(f"no column {name!r} in {place}", suggest(name, known))


def not_numeric(name: str, kind: str) -> DataError:
    if kind == PARTITION_KEY:
        return DataError(f"{name!r} is a partition key, not a stored column, so it cannot be scaled")
    return DataError(
        f"column {name!r} is not numeric: its type is {kind}", "cast it to a number first, or leave it out"
    )


def _matches(pattern: str, names: Iterable[str]) -> list[str]:
    if "*" not in pattern and "?" not in pattern:
        return []
    # Atomic groups, as in `fnmatch`, keep a pattern with many stars from backtracking.
    first, *rest = (".".join(map(re.escape, part.split("?"))) for part in pattern.split("*"))
    regex = (
        first + "".join(f"(?>.*?{part})" for part in rest[:-1]) + "".join(f".*{part}" for part in rest[-1:])
    )
    return list(filter(re.compile(regex, re.DOTALL).fullmatch, names))
