"""Where new columns go among the old ones, alike for files, frames, rows and exports."""

from collections.abc import Iterable, Sequence
from typing import Protocol


class NewColumn(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def replaces(self) -> tuple[str, ...]: ...


def column_order[New: NewColumn](
    names: Iterable[str], new_columns: Sequence[New], *, over_namesakes: bool = False
) -> list[str | New]:
    """The columns of a result: the name of one that stays, or a new one.

    A new column takes the place of the first that it replaces, or else comes last. Those with one
    place keep their order. Only with `over_namesakes` does it also replace a column of its own name.
    """
    names = list(names)
    present, gone = set(names), set[str]()
    in_place: dict[str, list[New]] = {}
    at_the_end = []
    for column in new_columns:
        wanted = (*column.replaces, column.name) if over_namesakes else column.replaces
        if replaced := [name for name in wanted if name in present]:
            in_place.setdefault(replaced[0], []).append(column)
            gone.update(replaced)
        else:
            at_the_end.append(column)
    ordered: list[str | New] = []
    for name in names:
        ordered += in_place.get(name, []) if name in gone else [name]
    return [*ordered, *at_the_end]
