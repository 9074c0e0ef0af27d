"""What a pass measures, and what that comes to for rows of one layout. It is plain data, so that
workers need none of the steps' classes.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from scalers import column_types
from scalers.errors import DataError
from scalers.model.slots import count_view
from scalers.stats.batch import NumbersRequest
from scalers.stats.cells import Need
from scalers.stats.counts import CountView
from scalers.stats.numbers import RAW, View
from scalers.stats.statistics import fan_in
from scalers.stats.variation import LARGEST_ID
from scalers.steps import Step, selection
from scalers.steps.selection import ColumnSelection
from scalers.steps.step import Domain

if TYPE_CHECKING:
    from scalers.dataset.where import Where


class StepRequest(NamedTuple):
    """The part of a step that its statistics depend on.

    Attributes:
        views: How its columns of numbers are measured, and whether with a summary. It is empty if
            numbers are only categories to it.
        groups: The view that has its groups.
        counts: How its columns are counted, for the column None.
    """

    selection: ColumnSelection
    views: tuple[tuple[View, bool], ...]
    groups: View = RAW
    counts: CountView | None = None
    domain: Domain | None = None

    @staticmethod
    def of(step: Step, distributions: bool) -> StepRequest:
        groups, needs = View(tuple(step.by), (), step.as_of), step.needs
        numeric = sorted(need for need in needs if need.kind != "counts")
        # Each column as it stands is always measured, for `show` and `check`.
        views = {RAW: distributions or any(need.kind == "summary" for need in numeric)}
        for need in numeric:
            bases = [groups, RAW, *([View(as_of=step.as_of)] if step.borrows_from_whole else [])]
            for base in bases:
                views.setdefault(base, False)
                view = base._replace(through=need.through)
                views[view] = views.get(view, False) or need.kind == "summary"
        return StepRequest(
            selection=ColumnSelection.of(step),
            views=() if step.encodes_input else tuple(views.items()),
            groups=groups,
            counts=count_view(step, None) if Need("counts") in needs else None,
            domain=step.domain,
        )


class Layout(NamedTuple):
    """Each column's name and type, the partition keys, and the columns that hold a pandas index."""

    types: tuple[tuple[str, str], ...]
    keys: tuple[str, ...] = ()
    labels: frozenset[str] = frozenset()

    def all_types(self) -> dict[str, str]:
        """A key that is also stored has the stored type."""
        stored = dict(self.types)
        return stored | {name: column_types.PARTITION_KEY for name in self.keys if name not in stored}


class LayoutRequest(NamedTuple):
    """What to measure in rows of one layout. `columns` has all that are measured, in the layout's order.

    `tallied` has those that are best measured from their dictionaries' entries and the rows of each.
    """

    columns: list[str]
    numbers: NumbersRequest
    counts: dict[str | None, list[CountView]]
    vectors: list[str]
    domains: dict[str, Domain]
    tallied: frozenset[str]


class StatisticsRequest(NamedTuple):
    """What a pass measures.

    A `lenient` one does without a weight or a key that is not there, and passes over a column of the
    wrong type. Partitions whose ids are at most `last_partition` are also measured one by one.
    """

    steps: tuple[StepRequest, ...]
    weight: str | None = None
    where: Where | None = None
    lenient: bool = False
    last_partition: int = -1

    @staticmethod
    def of(
        steps: Sequence[Step], distributions: bool, weight: str | None, where: Where | None
    ) -> StatisticsRequest:
        requests = tuple(StepRequest.of(step, distributions) for step in steps)
        return StatisticsRequest(requests, weight, where, last_partition=LARGEST_ID)

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(name for step in self.steps for name in step.groups.keys))

    @property
    def targets(self) -> list[str]:
        return list(
            dict.fromkeys(step.counts.target for step in self.steps if step.counts and step.counts.target)
        )

    @property
    def controls(self) -> list[str]:
        """The columns that say how rows count, and that no pattern picks."""
        folds = [step.counts.fold_by for step in self.steps if step.counts]
        return list(
            dict.fromkeys(
                name for name in (*self.keys, *self.targets, *folds, self.weight) if name is not None
            )
        )

    @property
    def consulted(self) -> list[str]:
        """The columns that are read whichever are measured: the controls, and those in `where`."""
        return [*self.controls, *sorted(self.where.names if self.where else ())]

    @property
    def summarises(self) -> bool:
        return any(needs_summary for step in self.steps for _, needs_summary in step.views)

    @property
    def summarises_groups(self) -> bool:
        """Such summaries are as large as their rows, and take longer to merge or move than to make."""
        return any(needs_summary and view.keys for step in self.steps for view, needs_summary in step.views)

    @property
    def has_counts(self) -> bool:
        return any(step.counts for step in self.steps)

    @property
    def fan_in(self) -> int:
        return fan_in(bool(self.keys))

    def suited_to(self, layout: Layout) -> StatisticsRequest:
        unweighted = self.lenient and self.weight is not None and self.weight not in dict(layout.types)
        return self._replace(weight=None) if unweighted else self

    def for_layout(self, layout: Layout) -> LayoutRequest:
        return _for_layout(layout, self.suited_to(layout)._replace(where=None))


class ColumnSlice(NamedTuple):
    """Run `number` out of `of` runs of the columns."""

    number: int = 0
    of: int = 1

    def cut(self, names: list[str]) -> list[str]:
        return names[len(names) * self.number // self.of : len(names) * (self.number + 1) // self.of]


ALL_COLUMNS = ColumnSlice()


@lru_cache(maxsize=64)
def _for_layout(layout: Layout, request: StatisticsRequest) -> LayoutRequest:
    types = layout.all_types()
    _check_controls(request, types)
    reserved = {*layout.keys, *layout.labels, *request.controls}
    chosen = selection.choose(
        [step.selection for step in request.steps], {name: [kind] for name, kind in types.items()}, reserved
    )
    numbers: dict[View, dict[str, bool]] = {RAW: {}}
    counts: dict[str | None, dict[CountView, None]] = {}
    domains: dict[str, Domain] = {}
    for step, names in zip(request.steps, chosen, strict=True):
        for view in (step.groups, *(view for view, _ in step.views)):
            numbers.setdefault(view, {})
        if step.counts:
            counts.setdefault(None, {})[step.counts] = None
        for name in names:
            if not step.selection.takes(types[name]):
                if request.lenient:
                    continue
                raise step.selection.refusal(name, types[name])
            is_number = column_types.is_number(types[name]) or column_types.is_vector(types[name])
            for view, needs_summary in step.views if is_number else ():
                numbers[view][name] = needs_summary or numbers[view].get(name, False)
            if step.counts or not (is_number and step.views):
                how = step.counts or CountView(None, presence_only=True)
                counts.setdefault(name, {})[how._replace(column=name)] = None
            if step.domain and (name not in domains or domains[name].above < step.domain.above):
                domains[name] = step.domain
    # Reading in the order of the file keeps neighbouring chunks in one request.
    columns = [name for name in types if name in numbers[RAW] or name in counts]
    vectors = [name for name in columns if column_types.is_vector(types[name])]
    counted = {name: list(views) for name, views in counts.items()}
    return LayoutRequest(columns, numbers, counted, vectors, domains, _tallied(numbers, counted, types))


def _tallied(
    numbers: NumbersRequest, counts: dict[str | None, list[CountView]], types: dict[str, str]
) -> frozenset[str]:
    """Text that is only counted, and numbers without groups that take long to convert or to compute on."""
    text = {name for name, views in counts.items() if name and views == [CountView(name)]}
    text = {name for name in text if not column_types.is_number(types[name])}
    costly = {
        name for view, names in numbers.items() for name in names if view.through or types[name] == "decimal"
    }
    grouped = {name for view, names in numbers.items() if view.keys for name in names}
    return frozenset(text | (costly - grouped - counts.keys()))


def _check_controls(request: StatisticsRequest, types: dict[str, str]) -> None:
    if request.weight is not None:
        column_types.require(request.weight, types, "the data")
        if types[request.weight] not in column_types.NUMERIC:
            raise column_types.not_numeric(request.weight, types[request.weight])
    for target in request.targets:
        if not column_types.is_number(kind := types.get(target, column_types.NULL)):
            raise DataError(
                f"the target {target!r} must be a number or a boolean, but its type is {kind}",
                "make a column of 0 and 1 for the class that matters, and name that",
            )
