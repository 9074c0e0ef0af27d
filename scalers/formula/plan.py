"""A compiled transform: a tree for each new column, and where those columns go."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import polars as pl

from scalers import column_types
from scalers.errors import DataError, suggest
from scalers.formula.bind import Check
from scalers.formula.tree import Expr, walk

type Role = Literal["number", "vector", "key"]

NEW_ROWS_HINT = "if none of these rows was in the fit, say so with --new-rows (new_rows=True)"


@dataclass(frozen=True, eq=False)
class Output:
    """A new column, made mainly from `source`.

    It takes the place of the columns that it `replaces`, or else goes at the end. It is null where
    `blank` holds and, with `keeps_nulls`, where `source` is. Elsewhere a missing number is NaN, and a
    missing key is null. `dtype` is that of a vector's elements. With `keeps_type`, it applies only
    if the source is absent or has the null type. With `fills_absent`, a file that lacks the source
    still gets this column.
    """

    name: str
    source: str
    value: Expr
    dtype: pl.DataType
    replaces: tuple[str, ...]
    checks: tuple[Check, ...] = ()
    blank: Expr | None = None
    keeps_nulls: bool = False
    keeps_type: bool = False
    width: int | None = None
    fills_absent: bool = False

    @property
    def roots(self) -> list[Expr]:
        """Every tree that it needs."""
        checked = [root for check in self.checks for root in (check.condition, *check.shown)]
        return [self.value, *([] if self.blank is None else [self.blank]), *checked]

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The columns that it depends on, the source first."""
        names = [node.data for node in walk(self.roots) if node.op == "column"]
        return tuple(dict.fromkeys([self.source, *names]))

    def polars_type(self, source: pl.DataType) -> pl.DataType:
        """Its type, given that of its source."""
        if self.keeps_type and source != pl.Null:
            return pl.Categorical() if isinstance(source, pl.Enum) else source
        if not self.width:
            return self.dtype
        storage = source.ext_storage() if isinstance(source, pl.BaseExtension) else source
        return pl.Array(self.dtype, self.width) if isinstance(storage, pl.Array) else pl.List(self.dtype)


@dataclass(frozen=True, eq=False)
class Plan:
    outputs: tuple[Output, ...]
    inverse: bool = False

    @cached_property
    def inputs(self) -> dict[str, Role]:
        """Each column that is read, and what it must hold."""
        roles: dict[str, Role] = {output.source: "key" for output in self.outputs}
        for node in walk(root for output in self.outputs for root in output.roots):
            if node.op == "column":
                roles.setdefault(node.data, "key")
            elif node.op in ("number", "matrix", "element") and node.args[0].op == "column":
                roles[node.args[0].data] = "number" if node.op == "number" else "vector"
        return roles

    @cached_property
    def fold_columns(self) -> set[str]:
        """The columns that give a row's fold. An export needs a plan that has none."""
        nodes = walk(output.value for output in self.outputs)
        return {node.args[0].data for node in nodes if node.op == "fold"}

    def require(self, names: Collection[str], place: str) -> None:
        """Refuse data that lacks a column which is read."""
        for name in self.inputs:
            if name in names:
                continue
            unread = (other for other in names if other not in self.inputs)
            hint = suggest(name, unread, "the fit reads it: add it, or `select` other columns from the fit")
            if name in self.fold_columns:
                hint = f"it gives each row's fold; {NEW_ROWS_HINT}"
            elif self.inverse and any(name in output.replaces for output in self.outputs):
                hint = "to invert some columns alone, such as predictions, `select` them from the fit first"
            raise DataError(f"no column {name!r} in {place}", hint)

    def check_types(self, types: Mapping[str, str]) -> None:
        """Refuse columns of the wrong type, and new names that are taken. Absent columns pass."""
        for name, role in self.inputs.items():
            _check_type(name, role, types.get(name, column_types.NULL))
        replaced = {name for output in self.outputs for name in output.replaces}
        for output in self.outputs:
            if output.name in types and output.name not in replaced:
                raise DataError(
                    f"the column {output.name!r} is there already", "was this data scaled before?"
                )


def _check_type(name: str, role: Role, kind: str) -> None:
    is_number, is_vector = column_types.is_number(kind), column_types.is_vector(kind)
    if kind == column_types.NULL or (role == "number" and is_number) or (role == "vector" and is_vector):
        return
    if role == "key":
        if kind not in column_types.SCALAR and kind not in (column_types.PARTITION_KEY, "object"):
            raise column_types.not_scalar(name, kind)
    elif is_number or is_vector:
        was = "a vector" if role == "vector" else "not a vector"
        raise DataError(f"column {name!r} is {kind}, but was {was} in the fit")
    else:
        raise column_types.not_numeric(name, kind)
