"""Before a transform writes anything: what is in DEST already, and whether the sources may be scaled."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from scalers.dataset.listing import DataFile
from scalers.dataset.reader import ParquetFile
from scalers.dataset.store import File
from scalers.errors import DataError, StorageError
from scalers.execution.cancel import Token
from scalers.fitted.units import check_columns
from scalers.pipelines.transform.job import Job
from scalers.pipelines.transform.stamp import Stamp, read_stamp
from scalers.threads import one_at_a_time, overlap


class Pair(NamedTuple):
    """A source file and the file that stands at its output's path. Either may be missing."""

    source: DataFile | None
    output: File | None


class Existing(NamedTuple):
    """An output of an earlier run."""

    same_scale: bool
    source: str
    up_to_date: bool
    rows: int


@dataclass
class Audit:
    """`present` counts, for each name in any source's schema, the sources that were seen with it."""

    outputs: dict[str, Existing] = field(default_factory=dict)
    present: Counter[str] = field(default_factory=Counter)

    @staticmethod
    def merge(parts: Sequence["Audit"]) -> "Audit":
        merged = Audit()
        for part in parts:
            merged.outputs |= part.outputs
            merged.present.update(part.present)
        return merged


def audit_files(job: Job, pairs: Sequence[Pair], token: Token) -> Audit:
    """Read footers only: each output's, and its source's unless the output is up to date."""
    checked: set[tuple[tuple[str, str], ...]] = set()

    def audit(pair: Pair) -> Audit:
        token.check()
        found = Audit()
        if pair.output:
            stamp, output = _open_output(job, pair.output)
            same_scale = (stamp.artifact_id, stamp.direction) == (job.artifact_id, job.direction)
            current = pair.source and (pair.source.url, pair.source.file.identity)
            existing = Existing(
                same_scale,
                stamp.source,
                same_scale and (stamp.source, stamp.source_identity) == current,
                output.footer.rows,
            )
            found.outputs[pair.output.path] = existing
            if existing.up_to_date and pair.source:
                found.present.update({*output.footer.schema.columns, *dict(pair.source.keys)})
                return found
        if pair.source:
            with ParquetFile(pair.source.store, pair.source.file) as source:
                schema = source.footer.schema
                _check_stamp(job, read_stamp(source.footer), source)
                if schema.types not in checked:
                    check_columns(job.bindings, dict(schema.types))
                    checked.add(schema.types)
            found.present.update({*schema.columns, *dict(pair.source.keys)})
        return found

    remote = not job.dest.is_local or any(
        pair.source and not pair.source.store.is_local for pair in pairs[:1]
    )
    with one_at_a_time(not remote):
        return Audit.merge(list(overlap(audit, pairs, remote)))


def _open_output(job: Job, file: File) -> tuple[Stamp, ParquetFile]:
    try:
        output = ParquetFile(job.dest, file)
    except DataError:
        # Another run, on another partition, may have replaced it since it was listed.
        if (now := job.dest.stat(file.path)) and now != file:
            return _open_output(job, now)
    else:
        with output:
            if stamp := read_stamp(output.footer):
                return stamp, output
    raise StorageError(
        f"{job.dest.name_of(file.path)} is in the way, and scalers did not write it, so it is never replaced",
        "choose an empty destination, or move the file away",
    )


def _check_stamp(job: Job, stamp: Stamp | None, source: ParquetFile) -> None:
    if not stamp:
        return
    scaled = stamp.scaled()
    for name in (
        binding.source for binding in job.bindings if binding.source in source.footer.schema.columns
    ):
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
