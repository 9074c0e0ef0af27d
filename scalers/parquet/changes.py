"""How an output file's columns differ from its source's."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import polars as pl
import pyarrow as pa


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
        replaces: Columns that go. The new one takes the place of the first of them that the file has,
            else that of its own name, else it comes last. Changes with one place keep their order.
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


class Edit(NamedTuple):
    """All of a file's new columns, and the columns that go with nothing in their place."""

    changes: tuple[Change, ...]
    dropped: tuple[str, ...] = ()

    def arrange(self, names: Iterable[str]) -> list[str | Change]:
        """The output's columns in order: those of `names` that stay, and the changes."""
        in_place_of: dict[str, list[Change]] = {name: [] for name in names}
        at_end: list[Change] = []
        gone = set(self.dropped)
        for change in self.changes:
            replaced = [name for name in (*change.replaces, change.name) if name in in_place_of]
            gone.update(replaced)
            if replaced:
                in_place_of[replaced[0]].append(change)
            else:
                at_end.append(change)
        arranged: list[str | Change] = []
        for name, changes in in_place_of.items():
            arranged += changes if name in gone else [name]
        return [*arranged, *at_end]


@lru_cache(maxsize=64)
def arrow_type(dtype: pl.DataType) -> pa.DataType:
    """The Arrow type that a column of this Polars type is written as."""
    if isinstance(dtype, pl.List | pl.Array):
        return pa.large_list(pa.field("element", arrow_type(dtype.inner)))
    if isinstance(dtype, pl.Categorical | pl.Enum):
        return pa.large_string()
    return pl.Series(dtype=dtype).to_arrow().type
