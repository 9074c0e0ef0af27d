"""Polars, Arrow and pandas frames behind one small interface. Only needed columns are converted."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import polars as pl

from scalers import column_types
from scalers.column_order import column_order
from scalers.errors import DataError
from scalers.forks import use_polars
from scalers.formula.evaluate import Column
from scalers.formula.plan import Output

PLACE = "the frame"


class Frame(ABC):
    """`names` has each column's name in order. `index` has those that stand for a pandas index."""

    def __init__(self, data: Any, names: Sequence[str], index: frozenset[str] = frozenset()) -> None:
        self.data, self.rows, self.names, self.index = data, len(data), names, index

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def _repeated(self) -> set[str]:
        return {name for name, count in Counter(self.names).items() if count > 1}

    def position(self, name: str) -> int:
        if name in self._repeated:
            raise DataError(f"{PLACE} has two columns named {name!r}", "rename one, or leave the name out")
        return self.positions[name]

    def types(self) -> dict[str, str]:
        return {name: self.type_at(position) for name, position in self.positions.items()}

    def columns(self, names: Collection[str]) -> dict[str, Column]:
        return {name: self.column(name) for name in names}

    def series(self, names: Collection[str]) -> dict[str, pl.Series]:
        """Columns without their names, which Polars might read as patterns."""
        use_polars()
        return {
            name: column if isinstance(column, pl.Series) else pl.Series(column)
            for name, column in self.columns(names).items()
        }

    def arranged(self, outputs: Sequence[Output]) -> list[int | Output]:
        """The result's columns: the position of one that stays, or an output."""
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(name, []).append(position)
        return [
            positions[each].pop(0) if isinstance(each, str) else each
            for each in column_order(self.names, outputs)
        ]

    @abstractmethod
    def type_at(self, position: int) -> str: ...

    @abstractmethod
    def column(self, name: str) -> Column: ...

    @abstractmethod
    def with_outputs(self, made: Mapping[Output, Column]) -> Any:
        """The same kind of frame, with the outputs in their places."""


class PolarsFrame(Frame):
    def __init__(self, data: pl.DataFrame) -> None:
        use_polars()
        super().__init__(data, data.columns)
        self._columns = data.get_columns()

    def type_at(self, position: int) -> str:
        return column_types.type_name(self._columns[position].dtype)

    def column(self, name: str) -> Column:
        return self._columns[self.position(name)].alias("")

    def with_outputs(self, made: Mapping[Output, Column]) -> Any:
        columns: dict[str, Any] = {}
        for each in self.arranged(list(made)):
            if isinstance(each, int):
                columns[self.names[each]] = self._columns[each]
            else:
                columns[each.name] = made[each]
        return pl.DataFrame(columns)
