"""The columns of a whole dataset, put together from the layouts of its files."""

from collections.abc import Sequence
from dataclasses import dataclass

from scalers import column_types
from scalers.column_types import NULL
from scalers.errors import DataError
from scalers.notices import Notices
from scalers.pipelines.fit.pass_result import PassResult
from scalers.pipelines.fit.request import StatisticsRequest
from scalers.steps import Step, selection
from scalers.steps.selection import ColumnSelection


@dataclass(frozen=True)
class DatasetSchema:
    """`types` gives, for each column, each type that it has and the first file to have it.

    `absences` counts the files that lack a column. No pattern picks one that is `reserved`.
    """

    place: str
    types: dict[str, dict[str, str]]
    absences: dict[str, int]
    reserved: set[str]

    @staticmethod
    def of(found: PassResult, place: str) -> DatasetSchema:
        types: dict[str, dict[str, str]] = {}
        present: dict[str, int] = {}
        for layout, (first, files) in found.layouts.items():
            for name, kind in layout.all_types().items():
                types.setdefault(name, {}).setdefault(kind, first)
                present[name] = present.get(name, 0) + files
        total = sum(files for _, files in found.layouts.values())
        reserved = {name for layout in found.layouts for name in (*layout.keys, *layout.labels)}
        absences = {name: total - files for name, files in present.items() if files < total}
        return DatasetSchema(place, types, absences, reserved)

    def input_types(self) -> dict[str, list[str]]:
        return {name: sorted(kinds) for name, kinds in self.types.items()}

    def require_filter(self, request: StatisticsRequest) -> None:
        if request.where:
            request.where.require(self.types, self.place)

    def choose(self, steps: Sequence[Step], request: StatisticsRequest, notices: Notices) -> list[list[str]]:
        """Each step's columns. A name that no file has is an error."""
        self.require_filter(request)
        chosen = selection.verify(steps, self.types, {*self.reserved, *request.controls}, self.place)
        for step, columns in zip(request.steps, chosen, strict=True):
            for name in columns:
                self._check_types(name, step.selection)
        for own, columns in zip(steps, chosen, strict=True):
            notices.add("no_columns", own.method, not columns)
        used = {*request.consulted, *(name for columns in chosen for name in columns)}
        for name, files in self.absences.items():
            if name in used:
                notices.add("absent", name, files)
        return chosen

    def _check_types(self, name: str, step: ColumnSelection) -> None:
        """Refuse a column that a step takes in some files and not in others."""
        kinds = {kind: place for kind, place in self.types[name].items() if kind != NULL}
        is_named = name in (step.columns or ())
        fits = {
            kind: (step.takes(kind) if is_named else kind in step.types.default, column_types.is_vector(kind))
            for kind in kinds
        }
        first = next(iter(kinds), NULL)
        for kind, place in kinds.items():
            if fits[kind] != fits[first]:
                raise DataError(
                    f"column {name!r} is {first} in {kinds[first]}, but {kind} in {place}",
                    "give it one type in every file, or exclude it; "
                    "an encoder that names it matches text with numbers",
                )
        if kinds and not fits[first][0]:
            raise step.refusal(name, first)
