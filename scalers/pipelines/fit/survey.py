"""The columns of a whole dataset, put together from the layouts of its files."""

from collections.abc import Sequence
from dataclasses import dataclass

from scalers.errors import DataError
from scalers.fitted import estimate, selection
from scalers.fitted.notices import Notices
from scalers.methods import Step
from scalers.pipelines.fit.gather import Gathered
from scalers.pipelines.fit.request import Request


@dataclass(frozen=True)
class Survey:
    """`types` gives, for each column, each type that it has and the first file to have it."""

    place: str
    types: dict[str, dict[str, str]]
    absences: dict[str, int]
    reserved: set[str]

    @staticmethod
    def of(gathered: Gathered, place: str) -> "Survey":
        types: dict[str, dict[str, str]] = {}
        present: dict[str, int] = {}
        for layout, (first, files) in gathered.layouts.items():
            for name, kind in layout.all_types().items():
                types.setdefault(name, {}).setdefault(kind, first)
                present[name] = present.get(name, 0) + files
        total = sum(files for _, files in gathered.layouts.values())
        reserved = {name for layout in gathered.layouts for name in (*layout.keys, *layout.labels)}
        return Survey(
            place, types, {name: total - files for name, files in present.items() if files < total}, reserved
        )

    def input_types(self) -> dict[str, list[str]]:
        return {name: sorted(kinds) for name, kinds in self.types.items()}

    def require_filter(self, request: Request) -> None:
        for name in sorted(request.where.names) if request.where else ():
            selection.require(name, self.types, self.place)

    def choose(self, steps: Sequence[Step], request: Request, notices: Notices) -> list[list[str]]:
        """Each step's columns. A name that no file has is an error."""
        self.require_filter(request)
        types = {name: min(kinds, key=_precedence) for name, kinds in self.types.items()}
        chosen = [
            selection.verify(step, types, {*self.reserved, *request.controls}, self.place) for step in steps
        ]
        estimate.refuse_shared_outputs(steps, chosen, types)
        for name in dict.fromkeys(name for columns in chosen for name in columns):
            self._refuse_mixed(name)
        used = {*request.consulted, *(name for columns in chosen for name in columns)}
        for name, files in self.absences.items():
            notices.add("absent", name, files * (name in used))
        return chosen

    def _refuse_mixed(self, name: str) -> None:
        kinds = [(kind, place) for kind, place in self.types[name].items() if kind != "null"]
        for kind, place in kinds[1:]:
            first = kinds[0]
            if (kind in selection.NUMERIC, selection.is_vector(kind)) != (
                first[0] in selection.NUMERIC,
                selection.is_vector(first[0]),
            ):
                raise DataError(
                    f"column {name!r} is {first[0]} in {first[1]}, but {kind} in {place}",
                    "give it a numeric type in every file, or exclude it",
                )


def _precedence(kind: str) -> tuple[bool, bool, bool]:
    """A column counts as numeric if any file says so; the null type says nothing."""
    return kind == "null", kind == selection.PARTITION_KEY, kind not in selection.NUMERIC
