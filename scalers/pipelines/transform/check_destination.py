"""Before a transform writes anything: what is in DEST already, and whether the sources may be scaled."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from scalers.column_types import NULL
from scalers.dataset.file import File
from scalers.dataset.listing import DataFile
from scalers.dataset.partitions import keys_in, parent
from scalers.dataset.reader import ParquetFile
from scalers.errors import DataError
from scalers.execution.cancel import Token
from scalers.parquet.changes import Declaration
from scalers.parquet.new_column import declaration_of
from scalers.parquet.schema import Schema
from scalers.pipelines.transform.job import Job
from scalers.pipelines.transform.stamp import Scale, Stamp, open_output, read_stamp
from scalers.threads import one_at_a_time, overlap


class Pair(NamedTuple):
    """A source file and the file that stands at its output's path. Either may be missing."""

    source: DataFile | None
    output: File | None


class Output(NamedTuple):
    """An output of an earlier run. `unchanged` says that its source is known to be as it was then."""

    scale: Scale
    source: str
    unchanged: bool
    rows: int


@dataclass
class Findings:
    """What the footers say.

    Attributes:
        outputs: The files that scalers wrote, by path.
        present: How many sources have a column of each name.
        typed: For each filled column that keeps its type, the schema of the first file that gives it one.
        untyped: Those of them that some file lacks, or has in the null type.
    """

    outputs: dict[str, Output] = field(default_factory=dict)
    present: Counter[str] = field(default_factory=Counter)
    typed: dict[str, Schema] = field(default_factory=dict)
    untyped: set[str] = field(default_factory=set)

    def note_types(self, names: Sequence[str], schema: Schema) -> None:
        for name in names:
            if name in schema.columns and schema.columns[name].type != NULL:
                self.typed[name] = schema
            else:
                self.untyped.add(name)

    def declarations(self) -> dict[str, Declaration]:
        return {name: declaration_of(name, self.typed[name]) for name in self.untyped & self.typed.keys()}

    @staticmethod
    def merge(parts: Sequence[Findings]) -> Findings:
        merged = Findings()
        for part in parts:
            merged.outputs |= part.outputs
            merged.present.update(part.present)
            merged.typed = part.typed | merged.typed
            merged.untyped |= part.untyped
        return merged


def check_files(job: Job, pairs: Sequence[Pair], token: Token) -> Findings:
    """Read footers only: each output's, and its source's unless the output is up to date."""
    checked: set[tuple[tuple[str, str], ...]] = set()
    filled = [output.source for output in job.plan.outputs if output.keeps_type and output.fills_absent]

    def check(pair: Pair) -> Findings:
        token.check()
        found = Findings()
        if pair.output and (opened := open_output(job.claim.table, pair.output)):
            stamp, footer = opened
            unchanged = pair.source is not None and stamp.is_made_from(pair.source)
            found.outputs[pair.output.path] = Output(stamp.scale, stamp.source, unchanged, footer.rows)
            if pair.source and unchanged and stamp.scale == job.scale:
                found.present.update({*_read_for(job, footer.schema.columns), *dict(pair.source.keys)})
                found.note_types(filled, footer.schema)
                return found
        if pair.source:
            with ParquetFile(pair.source.store, pair.source.file) as source:
                schema = source.footer.schema
                _check_stamp(job, read_stamp(source.footer), source)
                if schema.types not in checked:
                    _check_columns(job, dict(schema.types), pair.source)
                    checked.add(schema.types)
            found.present.update({*schema.columns, *dict(pair.source.keys)})
            found.note_types(filled, schema)
        return found

    remote = not job.dest.is_local or any(
        pair.source and not pair.source.store.is_local for pair in pairs[:1]
    )
    with one_at_a_time(not remote):
        return Findings.merge(list(overlap(check, pairs, remote)))


def _read_for(job: Job, written: Collection[str]) -> set[str]:
    """The columns that an output's source had, as far as the output tells."""
    replaced = (name for output in job.plan.outputs if output.name in written for name in output.replaces)
    return {*written, *replaced}


def _check_columns(job: Job, types: dict[str, str], source: DataFile) -> None:
    job.plan.check_types(types)
    folder_keys = dict(keys_in(parent(source.relative)))
    for output in job.plan.outputs:
        if output.name in folder_keys and not output.keeps_type and not job.inverse:
            raise DataError(
                f"{output.name!r} is a partition key, so readers would take its folder's value instead",
                "give its step a `suffix`",
            )


def _check_stamp(job: Job, stamp: Stamp | None, source: ParquetFile) -> None:
    if not stamp:
        return
    scaled = stamp.scaled()
    sources = dict.fromkeys(output.source for output in job.plan.outputs)
    for name in (name for name in sources if name in source.footer.schema.columns):
        if not job.inverse and name in scaled:
            raise DataError(
                f"column {name!r} is already scaled, by artifact {scaled[name]}",
                "transform the original data, or invert this first",
            )
        if job.inverse and name not in scaled:
            raise DataError(f"column {name!r} is not scaled, so artifact {job.artifact_id} cannot invert it")
        if job.inverse and scaled[name] != job.artifact_id:
            raise DataError(
                f"column {name!r} was scaled by artifact {scaled[name]}, not by {job.artifact_id}",
                "invert with the artifact that scaled it",
            )
