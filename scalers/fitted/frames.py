"""Polars, Arrow and pandas frames behind one small interface. Only needed columns are converted."""

import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from scalers.errors import ConfigError, DataError
from scalers.fitted import selection
from scalers.fitted.apply import SHORT_COLUMN
from scalers.stats.ragged import Array
from scalers.stats.values import is_native, series_of

PLACE = "the frame"

# A new column: just numbers, or a series that may have nulls or vectors.
Scaled: TypeAlias = Array | pl.Series


def is_instance(value: object, module: str, *names: str) -> bool:
    """`isinstance` that never imports: a library that is not loaded made no value."""
    return isinstance(value, tuple(getattr(sys.modules.get(module), name, ()) for name in names))


class Block(NamedTuple):
    """New columns with no nulls, as a column-major matrix."""

    names: list[str]
    matrix: Array


class Frame:
    """An eager Polars frame, and the base of the others."""

    def __init__(self, data: Any) -> None:
        self.data, self.rows = data, len(data)

    @staticmethod
    def of(data: Any) -> "Frame":
        if isinstance(data, pl.DataFrame):
            return Frame(data)
        if is_instance(data, "pyarrow", "Table", "RecordBatch"):
            from scalers.fitted.arrow_frame import ArrowFrame

            return ArrowFrame(data)
        if is_instance(data, "pandas", "DataFrame"):
            from scalers.fitted.pandas_frame import PandasFrame

            return PandasFrame(data)
        raise ConfigError(
            f"cannot scale a {type(data).__name__}",
            "give a Polars, Arrow, pandas or Dask frame, or a NumPy array",
        )

    def types(self) -> dict[str, str]:
        return {name: selection.type_name(dtype) for name, dtype in self.data.schema.items()}

    def index(self) -> frozenset[str]:
        """The columns that hold a pandas index."""
        return frozenset()

    def column(self, name: str) -> pl.Series:
        """A column without its name, which Polars might read as a pattern."""
        series: pl.Series = self.data.get_column(name).alias("")
        return series

    def columns(self, names: Collection[str]) -> dict[str, pl.Series]:
        return {name: self.column(name) for name in names}

    def plain(self) -> set[str]:
        """The columns that are just numbers, with no nulls."""
        return {column.name for column in self.data if not column.has_nulls() and is_native(column.dtype)}

    def pieces(self, name: str) -> list[Array]:
        """A plain column as the arrays that it lies in; none if they are too short to take one by one."""
        chunks = self.chunks(name)
        few = len(chunks) <= max(1, self.rows // SHORT_COLUMN)
        return [chunk.to_numpy() for chunk in chunks] if few else []

    def chunks(self, name: str) -> Sequence[Any]:
        return self.column(name).get_chunks()

    def matrix(self, names: Sequence[str]) -> Array:
        """Plain columns side by side."""
        return np.array([self.data.get_column(name).to_numpy() for name in names], np.float64).T

    def with_columns(
        self, sources: Mapping[str, str], columns: Mapping[str, Scaled], blocks: Sequence[Block]
    ) -> Any:
        """The frame with new columns. `sources` has their order, and the column that each is made from."""
        old = dict(zip(self.data.columns, self.data.get_columns(), strict=True))
        return pl.DataFrame(old | as_series(sources, columns, blocks))


def as_series(
    order: Mapping[str, str], columns: Mapping[str, Scaled], blocks: Sequence[Block]
) -> dict[str, pl.Series]:
    made = {
        name: each if isinstance(each, pl.Series) else pl.Series(name, each) for name, each in columns.items()
    }
    for names, matrix in blocks:
        made.update(zip(names, series_of(matrix), strict=True))
    return {name: made[name] for name in order}


def by_name(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Something about each column, unless two share a name."""
    if len(found := dict(pairs)) < len(pairs):
        names = [name for name, _ in pairs]
        raise DataError(
            f"{PLACE} has two columns named {next(name for name in names if names.count(name) > 1)!r}"
        )
    return found
