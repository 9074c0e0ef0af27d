"""What a transform will write and remove, or why it must not start."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from scalers.dataset.listing import DataFile
from scalers.dataset.partitions import parent
from scalers.errors import StorageError
from scalers.pipelines.transform.check_destination import Output
from scalers.pipelines.transform.claim import another_source
from scalers.pipelines.transform.destination import Destination
from scalers.pipelines.transform.stale import Fate, Partitions, fate_of

type Stale = Literal["remove", "keep"] | None


class _StaleOutput(NamedTuple):
    """`has_new_rows` says that new or changed source files may hold its rows."""

    path: str
    fate: Fate
    has_new_rows: bool


@dataclass
class Plan:
    """Paths are those of outputs.

    Attributes:
        kept: stale outputs that stay.
        unselected: outputs that stay because `where` neither selects them nor rules them out.
        repeating: folders whose outputs may repeat rows of newer ones, until the run completes.
        replacing: whether the run takes the table over from another scale or claim.
    """

    write: list[DataFile] = field(default_factory=list)
    remove: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    unselected: list[str] = field(default_factory=list)
    repeating: set[str] = field(default_factory=set)
    replacing: bool = False
    skipped_rows: int = 0

    @property
    def still_repeating(self) -> set[str]:
        """The folders that may repeat rows even after the run."""
        return self.repeating & set(map(parent, [*self.kept, *self.unselected]))


def make_plan(destination: Destination, outputs: dict[str, Output], overwrite: bool, stale: Stale) -> Plan:
    """`outputs` are the files that scalers wrote, also those of the table beyond this run's part of it."""
    job = destination.job
    _refuse_strangers(destination, outputs)
    other_scale = [path for path, output in outputs.items() if output.scale != job.scale]
    _refuse_other_scale(destination, other_scale, overwrite)
    if not overwrite:
        # Once the table is claimed for this source, an earlier source's outputs may stay in it.
        for path in destination.paths if job.claim.found else outputs:
            _refuse_other_source(destination, path, outputs.get(path))

    plan = Plan(repeating=destination.repeating, replacing=bool(other_scale or job.claim.rivals))
    renewed = _plan_writes(plan, destination, outputs)
    for output in _stale_outputs(destination, outputs, renewed):
        if output.fate is Fate.SUPERSEDED and stale != "keep" and not overwrite:
            _refuse_other_source(destination, output.path, outputs[output.path])
        _plan_stale_output(plan, destination, output, stale)

    if staying := set(other_scale).intersection([*plan.kept, *plan.unselected]):
        raise StorageError(
            f"{job.dest.name_of(min(staying))} was written with another artifact or direction, and has "
            "no source to be made from again",
            "choose another destination, since this may be the only copy of its rows",
        )
    return plan


def _plan_writes(plan: Plan, destination: Destination, outputs: dict[str, Output]) -> Partitions:
    """Add the files that are not up to date. Returns the partitions with new or changed source files."""
    changed: Counter[str] = Counter()
    outdated = []
    for path, file in destination.paths.items():
        output = outputs.get(path)
        if output and output.unchanged and output.scale == destination.job.scale:
            plan.skipped_rows += output.rows
            continue
        plan.write.append(file)
        if not output or not output.unchanged:
            changed[destination.partition(path)] += 1
        if output and not output.unchanged:
            outdated.append(path)
    for path in outdated:
        partition = destination.partition(path)
        # Rows may have moved between the files of a partition, which are replaced one at a time.
        if partition and changed[partition] > 1:
            plan.repeating.add(parent(path))
    return Partitions(changed)


def _stale_outputs(
    destination: Destination, outputs: dict[str, Output], renewed: Partitions
) -> Iterator[_StaleOutput]:
    paths = sorted(destination.existing.keys() - destination.paths.keys())
    if not paths:
        return
    live, interrupted = Partitions(map(destination.partition, destination.paths)), destination.repeating
    for path in paths:
        partition = destination.partition(path)
        # The new rows may also be those of an earlier run, which did not get to remove this output.
        has_new_rows = (live if parent(path) in interrupted else renewed).may_share_rows(partition)
        if destination.sources.kind != "delta" or not destination.is_from_source(path, outputs[path].source):
            fate = fate_of(partition, live, has_new_rows)
        elif destination.paths or destination.selects(path):
            fate = Fate.SUPERSEDED
        else:  # nothing shows that `where` names partition keys at all
            fate = Fate.EXPIRED
        yield _StaleOutput(path, fate, has_new_rows)


def _plan_stale_output(plan: Plan, destination: Destination, output: _StaleOutput, stale: Stale) -> None:
    path, fate, has_new_rows = output
    if fate is Fate.UNKNOWN and not stale:
        raise StorageError(
            f"the source of {destination.store.name_of(path)} is gone, and its folder does not tell "
            "whether its rows expired or moved to other files",
            "if they expired, --stale keep keeps such outputs; only if other source files hold them "
            "now, --stale remove deletes them",
        )
    if fate is Fate.EXPIRED and not destination.selects(path):
        plan.unselected.append(path)
    elif stale == "remove" or (fate is Fate.SUPERSEDED and not stale):
        plan.remove.append(path)
    else:
        plan.kept.append(path)
    if has_new_rows and (fate is Fate.SUPERSEDED or stale == "remove"):
        plan.repeating.add(parent(path))


def _refuse_strangers(destination: Destination, outputs: dict[str, Output]) -> None:
    for path in sorted(destination.existing.keys() - outputs.keys()):
        if destination.store.stat(path):
            raise StorageError(
                f"{destination.store.name_of(path)} is in the way, and scalers did not write it, so it "
                "is never replaced",
                "choose an empty destination, or move the file away",
            )
        del destination.existing[path]  # a run beside this one has removed it


def _refuse_other_scale(destination: Destination, paths: list[str], overwrite: bool) -> None:
    table = destination.job.claim.table
    outside = [path for path in paths if path not in destination.existing]
    for path in outside if overwrite else paths:
        how = f", in a run without `where` whose DEST is {table.name}" if outside else ""
        raise StorageError(
            f"{table.name_of(path)} was written with another artifact or direction, and a table must "
            "not mix scales",
            f"choose another destination, or replace all of it with --overwrite{how}",
        )


def _refuse_other_source(destination: Destination, path: str, output: Output | None) -> None:
    if output and destination.holds(path) and not destination.is_from_source(path, output.source):
        raise another_source(destination.store.name_of(path), f"another source, {output.source}")
