"""A step once it is fitted: formulas and parameters, as plain data that needs no step class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import polars as pl

from scalers import ragged
from scalers.column_types import Feature
from scalers.forks import use_polars
from scalers.formula.bind import ParameterValues, cells_of
from scalers.formula.stored import Nodes, from_nodes
from scalers.formula.tree import Expr
from scalers.key_table import KeyTable
from scalers.ragged import Array, Lists

# What a missing value gives: itself (null or NaN), null, or a value like any other.
type Missing = Literal["kept", "null", "filled"]

# In the place of a type's name: the type of the categories, or of the column itself.
OWN_TYPE = "own"


class Formula(msgspec.Struct, frozen=True, kw_only=True, dict=True, forbid_unknown_fields=True):
    """What one method does to a value. With no `inverse`, `no_inverse` says why; if that is empty too,
    an inverse leaves the result as it is. `ungrouped` parameters have one cell, which all groups share.
    With `fills_absent`, a file that lacks the column is taken to hold nulls.
    """

    method: str
    forward: Nodes
    inverse: Nodes | None = None
    no_inverse: str = ""
    missing: Missing = "kept"
    ungrouped: bool = False
    fills_absent: bool = False

    def check(self) -> None:
        """Raise ValueError, LookupError or LimitError unless the nodes are formulas."""
        from_nodes(self.forward)
        if self.inverse is not None:
            from_nodes(self.inverse)

    @cached_property
    def forward_tree(self) -> Expr:
        return from_nodes(self.forward)

    @cached_property
    def inverse_tree(self) -> Expr | None:
        return None if self.inverse is None else from_nodes(self.inverse)

    @property
    def is_rowwise(self) -> bool:
        """Whether a result depends on the step's other columns."""
        return any(op == "row_norm" for op, _, _ in self.forward)


class Link(NamedTuple):
    """One method of a fitted step. A step that is no chain has one link."""

    formula: Formula
    parameters: Mapping[str, ParameterValues]

    def of_cells(self, cells: slice | Array) -> Link:
        if self.formula.ungrouped:
            return self
        return Link(self.formula, {name: cells_of(values, cells) for name, values in self.parameters.items()})


class FittedColumn(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A fitted column, with its type once transformed and once restored, and a vector's length.

    With `indicators`, the formula gives the position of one of those new columns, which gets a 1.
    """

    name: str = msgspec.field(name="column")
    dtype: str
    restored: str
    width: int | None = None
    indicators: tuple[str, ...] | None = None

    @property
    def features(self) -> list[Feature]:
        return [Feature(self.name, dimension) for dimension in (range(self.width) if self.width else [None])]


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The options of a step that apply around its formulas."""

    by: tuple[str, ...] = ()
    unseen: Literal["global", "error", "null"] = "global"
    suffix: str = ""
    as_of: str | None = None
    fold_by: str | None = None
    folds: int = 0
    fold_by_is_text: bool = False

    @property
    def keys(self) -> tuple[str, ...]:
        """The columns that pick a row's parameters."""
        return self.by if self.as_of is None else (*self.by, self.as_of)


class History(NamedTuple):
    """The fitted periods, and for each group those that it has, as positions among them.

    List 0 is empty, and stands for an unseen group. Without `by`, `groups` is None.
    """

    groups: KeyTable | None
    periods: KeyTable
    lists: Lists


@dataclass(frozen=True, eq=False)
class FittedStep:
    """Some columns of step `number`. Columns with categories each have their own.

    Parameters lie cell by cell: feature after feature, each with a run of `slots`. Slot 0 is the
    whole data, and slot i + 1 is row i of `keys`. Under `as_of` that row names a group and the last
    period of a window. A cell that is false in `has_values` has no parameters of its own, and holds
    those of the whole data. Under `as_of` such a cell gives null, as does slot 0.
    """

    number: int
    settings: Settings
    columns: tuple[FittedColumn, ...]
    keys: KeyTable
    links: tuple[Link, ...]
    has_values: Array

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def slots(self) -> int:
        return len(self.keys) + 1

    @cached_property
    def starts(self) -> Array:
        """Each column's first feature, and at the end the number of features."""
        return ragged.offsets_of(np.array([column.width or 1 for column in self.columns], np.int64))

    @property
    def is_rowwise(self) -> bool:
        return self.links[-1].formula.is_rowwise

    def output_names(self, column: FittedColumn) -> Sequence[str]:
        return [column.name + self.settings.suffix] if column.indicators is None else column.indicators

    def feature_positions(self, positions: Sequence[int]) -> Array:
        return ragged.pick(self.starts, np.array(positions, np.intp))[1]

    def only(self, positions: Sequence[int]) -> FittedStep:
        """The fit of the columns at these positions."""
        cells = (self.feature_positions(positions)[:, None] * self.slots + np.arange(self.slots)).ravel()
        links = tuple(link.of_cells(cells) for link in self.links)
        chosen = tuple(self.columns[at] for at in positions)
        return replace(self, columns=chosen, links=links, has_values=self.has_values[cells])

    @cached_property
    def history(self) -> History:
        return history_of(self.keys.frame)


def features_of(fits: Sequence[FittedStep]) -> list[Feature]:
    """Each fitted feature once, though several steps may take it."""
    return list(
        dict.fromkeys(feature for fit in fits for column in fit.columns for feature in column.features)
    )


def history_of(keys: pl.DataFrame) -> History:
    """From sorted keys whose last column is the period."""
    use_polars()
    *by, period = keys.get_columns()
    periods = KeyTable([period.unique().sort()])
    opens = np.zeros(keys.height, bool)
    opens[0] = True
    for column in by:
        opens[1:] |= column[1:].ne_missing(column[:-1]).to_numpy()
    starts = np.flatnonzero(opens)
    groups = KeyTable([column.gather(starts) for column in by]) if by else None
    return History(groups, periods, Lists(np.r_[0, starts, keys.height], periods.rank(period)))
