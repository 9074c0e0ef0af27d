"""The SQL filter `where`: it prunes folders while listing, and compiles to Polars for rows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scalers.dataset.partitions import Keys
from scalers.dataset.where import syntax
from scalers.dataset.where.compiler import compile_condition
from scalers.dataset.where.operands import Operand, Refusal
from scalers.dataset.where.pushdown import Comparison, implied_comparisons
from scalers.errors import DataError, first_line, suggest


@dataclass(frozen=True)
class Condition:
    """One of the conditions that AND joins."""

    sql: str
    names: frozenset[str]

    def expression(
        self,
        columns: Mapping[str, pl.Expr],
        types: Mapping[str, pl.DataType],
        folders: Mapping[str, pl.Series] | None = None,
    ) -> pl.Expr:
        """True for the rows that meet it, and false or null for the others.

        Args:
            columns: each of `names`, as an expression.
            types: the type of each.
            folders: for each that is a partition key, the values that it has in these rows. A key
                that is text is read as the number, date or boolean that it is compared with.
        """
        keys = folders or {}
        operands = {
            name: Operand.column(name, columns[name], types[name], keys.get(name)) for name in self.names
        }
        try:
            return compile_condition(syntax.tree_of(self.sql), operands)
        except Refusal as refusal:
            raise self._failure(refusal.message, refusal.hint) from None
        except RecursionError:
            raise self._failure("it is nested too deeply") from None

    def holds(self, columns: Mapping[str, pl.Series], keys: Collection[str], rows: int) -> NDArray[np.bool_]:
        """Which rows meet it. `keys` names the columns that are partition keys."""
        # Columns go by number, since Polars reads some names as patterns.
        numbers = {name: str(number) for number, name in enumerate(self.names)}
        frame = pl.DataFrame({number: columns[name] for name, number in numbers.items()})
        expression = self.expression(
            columns={name: pl.col(number) for name, number in numbers.items()},
            types={name: columns[name].dtype for name in self.names},
            folders={name: columns[name] for name in self.names if name in keys},
        )
        try:
            met = frame.select(expression.fill_null(False)).to_series()
        except pl.exceptions.PolarsError as error:
            raise self._failure(first_line(error)) from None
        return np.broadcast_to(met.to_numpy(), rows)

    def _failure(self, reason: str, hint: str | None = None) -> DataError:
        return DataError(f"cannot evaluate `where` condition {self.sql}: {reason}", hint)


@dataclass(frozen=True)
class Where:
    """Conditions that must all hold."""

    conditions: tuple[Condition, ...]

    @staticmethod
    def parse(sql: str) -> Where:
        return Where(
            tuple(Condition(syntax.sql_of(part), syntax.names_in(part)) for part in syntax.split(sql))
        )

    @property
    def names(self) -> frozenset[str]:
        return frozenset().union(*(condition.names for condition in self.conditions))

    def require(self, known: Collection[str], place: str) -> None:
        """Refuse data that lacks a column which is named."""
        if lacking := self.names.difference(known):
            name = min(lacking)
            raise DataError(f"no column {name!r} in {place}", self.hint_for(name, known))

    def hint_for(self, name: str, known: Collection[str]) -> str:
        """What to do about a name that is not among the known ones."""
        if any(f'"{name}"' in condition.sql for condition in self.conditions):
            return suggest(name, known, f"double quotes name a column; write text as '{name}'")
        return suggest(name, known)

    def on_rows(self, keys: Collection[str]) -> tuple[Condition, ...]:
        """The conditions that folders with these keys leave undecided. With no key, that is all."""
        return tuple(
            condition for condition in self.conditions if not (keys and condition.names <= set(keys))
        )

    def without(self, names: Collection[str]) -> Where:
        """The conditions that use none of these names."""
        return Where(tuple(condition for condition in self.conditions if condition.names.isdisjoint(names)))

    def admits(self, partitions: Sequence[Keys]) -> list[bool]:
        """Whether each partition meets every condition that its keys decide."""
        admitted = np.ones(len(partitions), bool)
        keys = [dict(partition) for partition in partitions]
        for condition in self.conditions:
            decided = [
                at for at, known in enumerate(keys) if admitted[at] and condition.names <= known.keys()
            ]
            if decided:
                columns = {
                    name: pl.Series([keys[at][name] for at in decided], dtype=pl.String)
                    for name in condition.names
                }
                admitted[decided] = condition.holds(columns, condition.names, len(decided))
        return [bool(flag) for flag in admitted]

    def comparisons(self, types: Mapping[str, pl.DataType]) -> list[Comparison]:
        """Simple comparisons that every selected row meets, for a scan that takes no expression.

        They may let other rows through, so the conditions must still be applied.
        """
        trees = [syntax.tree_of(condition.sql) for condition in self.conditions]
        return [comparison for tree in trees for comparison in implied_comparisons(tree, types)]
