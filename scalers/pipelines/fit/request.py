"""What a pass measures, and what that comes to for rows of one layout."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from scalers.fitted import selection
from scalers.methods import Step
from scalers.methods.step import Domain, Need
from scalers.stats import table
from scalers.stats.batch import Wanted
from scalers.stats.table import RAW, View

if TYPE_CHECKING:
    from scalers.dataset.where import Where


class Pick(NamedTuple):
    """The part of a step that its statistics depend on."""

    columns: Sequence[str] | None
    exclude: Sequence[str]
    needs: tuple[Need, ...]
    domain: Domain | None = None


class Request(NamedTuple):
    """What a pass measures. A `lenient` one does without a weight or a number that is not there.

    With `ranks_only` no parameter comes from a mean or a std.
    """

    picks: tuple[Pick, ...]
    weight: str | None = None
    where: "Where | None" = None
    lenient: bool = False
    ranks_only: bool = False

    @staticmethod
    def of(
        steps: Sequence[Step], distributions: bool, weight: str | None, where: "Where | None"
    ) -> "Request":
        picks = (
            Pick(step.columns, step.exclude, tuple(step.needs(distributions)), step.domain) for step in steps
        )
        ranks_only = all(step.needs_summary and step.fill != "mean" for step in steps)
        return Request(tuple(picks), weight, where, ranks_only=ranks_only)

    @property
    def needs(self) -> list[Need]:
        return [need for pick in self.picks for need in pick.needs]

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(name for need in self.needs for name in need.view.by))

    @property
    def controls(self) -> list[str]:
        """The columns that say how rows count, and that no pattern picks for scaling."""
        return [*self.keys, *([] if self.weight is None else [self.weight])]

    @property
    def consulted(self) -> list[str]:
        """The columns that are read whichever are measured: the controls, and those in `where`."""
        return [*self.controls, *sorted(self.where.names if self.where else ())]

    @property
    def summarises(self) -> bool:
        return any(need.summary for need in self.needs)

    @property
    def summarises_groups(self) -> bool:
        """Such summaries are as large as their rows, and take longer to merge or move than to make."""
        return any(need.summary and need.view.by for need in self.needs)

    def suited_to(self, layout: "Layout") -> "Request":
        unweighted = self.lenient and self.weight is not None and self.weight not in dict(layout.types)
        return self._replace(weight=None) if unweighted else self

    def plan(self, layout: "Layout") -> "Plan":
        return _plan(layout, self.suited_to(layout)._replace(where=None))

    @property
    def fan_in(self) -> int:
        return table.fan_in(need.view for need in self.needs)


class Stripe(NamedTuple):
    """Run `number` out of `of` runs of the columns."""

    number: int = 0
    of: int = 1

    def cut(self, names: list[str]) -> list[str]:
        return names[len(names) * self.number // self.of : len(names) * (self.number + 1) // self.of]


ALL_COLUMNS = Stripe()


class Layout(NamedTuple):
    """Each column's name and type, the partition keys, and the columns that hold a pandas index."""

    types: tuple[tuple[str, str], ...]
    keys: tuple[str, ...] = ()
    labels: frozenset[str] = frozenset()

    def all_types(self) -> dict[str, str]:
        """A key that is also stored has the stored type."""
        stored = dict(self.types)
        return stored | {name: selection.PARTITION_KEY for name in self.keys if name not in stored}


class Plan(NamedTuple):
    wanted: Wanted
    vectors: list[str]
    domains: dict[str, Domain]


@lru_cache(maxsize=64)
def _plan(layout: Layout, request: Request) -> Plan:
    types = layout.all_types()
    if request.weight is not None:
        selection.require(request.weight, types, "the data")
        if types[request.weight] not in selection.NUMERIC:
            raise selection.not_numeric(request.weight, types[request.weight])
    if request.lenient:
        types = {
            name: kind
            for name, kind in types.items()
            if kind in selection.NUMERIC or selection.is_vector(kind)
        }
    reserved = {*layout.keys, *layout.labels, *request.controls}
    wanted: dict[View, dict[str, bool]] = {}
    domains: dict[str, Domain] = {}
    for pick in request.picks:
        chosen = selection.choose(pick.columns, pick.exclude, types, reserved)
        for need in pick.needs:
            columns = wanted.setdefault(need.view, {})
            columns |= {name: need.summary or columns.get(name, False) for name in chosen}
        if pick.domain:
            domains |= {
                name: max(pick.domain, domains.get(name, pick.domain), key=lambda domain: domain.above)
                for name in chosen
            }
    # Reading in the order of the file keeps neighbouring chunks in one request.
    wanted[RAW] = {name: wanted[RAW][name] for name in types if name in wanted[RAW]}
    return Plan(wanted, [name for name in wanted[RAW] if selection.is_vector(types[name])], domains)
