"""How an output file's columns differ from its source's."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from scalers.column_order import column_order


class Declaration(NamedTuple):
    """A column's type in some file: as its chunks are written, and as any Arrow schema describes it."""

    stored: pa.DataType
    described: pa.Field | None


class Change(NamedTuple):
    """A new column.

    Attributes:
        name: If the file has a column of this name, that one goes.
        dtype: A scalar type, or `pl.List` of a number for a vector. None keeps the type of `source`
            as the file declares it, so that a UUID stays a UUID and a categorical a categorical.
        optional: Whether it may hold nulls. Pages are carried over only if `source` says the same.
        source: The column that it is made from, which lends it a pandas label and a kind of list.
            The file need not have it, unless `dtype` is None.
        replaces: Columns that go. `column_order` says whose place it takes.
        like: How other files declare it. This overrides `dtype`, so that the files read as one table.
    """

    name: str
    dtype: pl.DataType | None
    optional: bool = True
    source: str | None = None
    replaces: tuple[str, ...] = ()
    like: Declaration | None = None

    @property
    def is_vector(self) -> bool:
        return isinstance(self.dtype, pl.List | pl.Array)


# All of a file's new columns.
type Edit = tuple[Change, ...]


def arrange(names: Iterable[str], edit: Edit) -> list[str | Change]:
    """The output's columns in order: those of `names` that stay, and the changes."""
    return column_order(names, edit, over_namesakes=True)


@lru_cache(maxsize=64)
def arrow_type(dtype: pl.DataType) -> pa.DataType:
    """The Arrow type that a column of this Polars type is written as."""
    if isinstance(dtype, pl.List | pl.Array):
        return pa.large_list(pa.field("element", arrow_type(dtype.inner)))
    if isinstance(dtype, pl.Categorical | pl.Enum):
        return pa.large_string()
    return pl.Series(dtype=dtype).to_arrow().type
