"""The names of column types, such as int32, string or list<float32>, alike for files and frames."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from scalers.errors import DataError, suggest

PARTITION_KEY = "partition key"
NULL = "null"

POLARS_NUMBERS: dict[str, pl.DataType] = {
    str(dtype).lower(): dtype()
    for dtype in (
        *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
        *(pl.Float32, pl.Float64),
    )
}
NUMERIC = frozenset({*POLARS_NUMBERS, "float16", "int128", "uint128", "decimal", NULL})
TEXT = frozenset({"string", "categorical"})
CATEGORICAL = TEXT | {"boolean"}
SCALAR = NUMERIC | CATEGORICAL | {"binary", "uuid", "date", "timestamp", "time", "duration", "other"}


class Feature(NamedTuple):
    """A column of numbers, or one dimension of a vector column."""

    column: str
    dimension: int | None = None

    def __str__(self) -> str:
        return self.column if self.dimension is None else f"{self.column}[{self.dimension}]"


@lru_cache(maxsize=256)
def type_name(dtype: pl.DataType) -> str:
    """A Polars type under the name that a file's column of that type has."""
    if isinstance(dtype, pl.List | pl.Array):
        return f"list<{type_name(dtype.inner)}>"
    if isinstance(dtype, pl.BaseExtension):
        storage = dtype.ext_storage()
        return type_name(storage) if isinstance(storage, pl.List | pl.Array) else "other"
    name = dtype.base_type().__name__.lower()
    return {"datetime": "timestamp", "categorical": "string", "enum": "string"}.get(name, name)


def element_of(kind: str) -> str:
    return kind.removeprefix("list<").removesuffix(">")


def is_vector(kind: str) -> bool:
    return kind.startswith("list<") and kind[5:-1] in NUMERIC


def is_number(kind: str) -> bool:
    """Whether a step can compute with it. A boolean counts as 0 and 1."""
    return kind in NUMERIC or kind == "boolean"


def float_type(kinds: Iterable[str]) -> str:
    """The float type that holds values of these types without claiming more precision."""
    elements = {element_of(kind) for kind in kinds} - {NULL}
    return "float32" if elements and elements <= {"float16", "float32"} else "float64"


def require(name: str, known: Collection[str], place: str) -> None:
    if name not in known:
        raise DataError(f"no column {name!r} in {place}", suggest(name, known))


def not_numeric(name: str, kind: str) -> DataError:
    if kind == PARTITION_KEY:
        return DataError(f"{name!r} is a partition key, not a stored column, so it cannot be scaled")
    return DataError(
        f"column {name!r} is not numeric: its type is {kind}",
        "cast it to a number first, encode it with a step such as ordinal, "
        "impute it with the strategy most_frequent, or leave it out",
    )


def not_scalar(name: str, kind: str) -> DataError:
    return DataError(
        f"column {name!r} cannot hold categories or keys: its type is {kind}",
        "choose a column with one plain value in each row",
    )
