"""The transform job."""

import os
import random
import time
from dataclasses import replace
from itertools import batched
from typing import TYPE_CHECKING, Any

from scalers.dataset.addresses import as_text
from scalers.dataset.disk import open_store
from scalers.dataset.listing import DataFile, Listing, list_source
from scalers.dataset.partitions import is_partition, parent, partition_of
from scalers.dataset.sources import no_files, parse_where
from scalers.dataset.store import PathLike, StorageOptions, Store
from scalers.errors import ClusterError, ConfigError, suggest
from scalers.execution.choose import open_runner
from scalers.execution.options import ClusterOptions
from scalers.execution.progress import Progress, report
from scalers.execution.runner import Runner
from scalers.execution.stage import Stage
from scalers.model.scaler import FittedScaler, resolve
from scalers.notices import Notices, Reports
from scalers.pipelines.arguments import REQUIRED, takes_config
from scalers.pipelines.batches import batches
from scalers.pipelines.transform.check_destination import Findings, check_files
from scalers.pipelines.transform.claim import Claim
from scalers.pipelines.transform.commit import Commit
from scalers.pipelines.transform.destination import Destination
from scalers.pipelines.transform.job import Job, Written
from scalers.pipelines.transform.plan import Plan, Stale, make_plan
from scalers.pipelines.transform.rewrite import rewrite_files
from scalers.pipelines.transform.stamp import Scale
from scalers.reports.result import TransformResult

if TYPE_CHECKING:
    from scalers.dataset.where import Where

_NEW_ROWS = "forward, new rows"
_LONGEST_BACKOFF_SECONDS = 0.5
_FOOTERS_PER_TASK = 256
_TASK_BYTES = 16 << 20
_TASK_FILES = 16


@takes_config
def transform(
    source: PathLike = REQUIRED,
    output: PathLike = REQUIRED,
    artifact: FittedScaler | PathLike = REQUIRED,
    *,
    where: str | None = None,
    inverse: bool = False,
    new_rows: bool = False,
    overwrite: bool = False,
    stale: Stale = None,
    config: PathLike | None = None,
    result_file: PathLike | None = None,
    storage_options: StorageOptions = None,
    progress: Progress | None = None,
    client: Any = None,
    scheduler: str | None = None,
    scheduler_file: PathLike | None = None,
    workers: int | None = None,
    wait_workers: int | None = None,
    wait_timeout: float | None = None,
) -> TransformResult:
    """Write a scaled copy of `source` with the same folders, files, rows and row groups.

    It is safe to run again: outputs that are up to date are skipped, and none is ever partial.
    Each step says what it makes of null and NaN.

    Args:
        source: a path or URL of Parquet data or a Delta table.
        output: a folder, or for one source file a name that ends in `.parquet`.
        artifact: a fitted scaler, or where one is saved.
        where: an SQL condition on partition keys.
        inverse: restore scaled data.
        new_rows: no row was in the fit, so target means come from all folds.
        overwrite: replace the outputs of another artifact or another source. By itself, it never
            deletes an output that cannot be made again.
        stale: whether to `remove` or `keep` outputs whose source file is gone.

    The other arguments are those of `fit`.

    >>> import polars as pl, scalers
    >>> pl.DataFrame({"price": [10, 14, None]}).write_parquet("sales.parquet")
    >>> scalers.transform("sales.parquet", "scaled.parquet", scalers.fit("sales.parquet")).rows
    3
    >>> pl.read_parquet("scaled.parquet")["price"].to_list()
    [-1.0, 1.0, None]
    """
    started = time.perf_counter()
    if stale not in (None, "remove", "keep"):
        raise ConfigError(f"stale cannot be {stale!r}", suggest(str(stale), ["remove", "keep"]))
    options = ClusterOptions(
        client=client,
        scheduler=scheduler,
        scheduler_file=scheduler_file,
        workers=workers,
        wait_workers=wait_workers,
        wait_timeout=wait_timeout,
    )
    condition = parse_where(where)
    store, dest = open_store(source, storage_options), _open_destination(output, storage_options)
    fitted = resolve(artifact, storage_options)
    sources = _list_source(store, condition)
    single = sources.kind == "file" and _is_one_file(dest)
    uses_all_folds = new_rows and any(fit.settings.fold_by is not None for fit in fitted.fits)
    scale = Scale(fitted.artifact_id, "inverse" if inverse else _NEW_ROWS if uses_all_folds else "forward")
    transformer = fitted.transformer(inverse=inverse, new_rows=uses_all_folds and not inverse)

    with open_runner(options, sources.files[:1], progress) as runner:
        while True:
            claim = Claim(scale, _folder_of(store, sources), dest, single)
            job = Job(transformer, scale, dest, single=single, overwrite=overwrite, claim=claim)
            destination = Destination(job, store, sources, condition)
            findings, notices = _check(runner, destination)
            job = replace(job, declared=findings.declarations())
            plan = make_plan(destination, findings.outputs, overwrite, stale)
            if not sources.files and not plan.remove:
                raise no_files(store.name, condition)
            if claim.take(plan.replacing):
                break
            # Two runs that saw each other have both withdrawn. The first to come back wins.
            time.sleep(random.SystemRandom().uniform(0, _LONGEST_BACKOFF_SECONDS))
        commit = Commit(destination, plan)
        try:
            commit.begin()
            written = _write(runner, job, plan.write)
            if not runner.is_local:  # a worker may have died on the way
                commit.clear_temporary_files()
            commit.finish()
        except BaseException as error:
            commit.abandon(error)
            raise

    reports = Notices(notices.reports, _kept_outputs(plan, dest), written.reports).reports
    report(reports)
    return TransformResult(
        artifact_id=job.artifact_id,
        rows=written.rows + plan.skipped_rows,
        files=len(sources.files),
        files_skipped=len(sources.files) - len(plan.write),
        bytes_read=written.bytes_read,
        seconds=round(time.perf_counter() - started, 3),
        columns=[each.name for each in job.plan.outputs],
        reports=reports,
        files_removed=len(plan.remove),
        bytes_written=written.bytes_written,
        chunks=dict(written.chunks),
    )


def _list_source(store: Store, where: Where | None) -> Listing:
    """Part of a table may have no file left, since the run may be there to remove its outputs."""
    sources = list_source(store, where)
    is_partial = bool(where) or is_partition(_folder_of(store, sources).root.rpartition("/")[2])
    if not sources.files and not is_partial:
        raise no_files(store.name, where)
    if where:
        _require_partition_keys(where, sources.files)
    return sources


def _folder_of(store: Store, sources: Listing) -> Store:
    return store.parent() if sources.kind == "file" else store


def _is_one_file(dest: Store) -> bool:
    """Whether it is named as a file, and is no folder already."""
    return dest.root.endswith(".parquet") and bool(dest.stat(dest.root) or not dest.exists(dest.root))


def _open_destination(output: PathLike, options: StorageOptions) -> Store:
    """A link to a partition is followed, so that the claim on its table is found."""
    dest = open_store(output, options)
    if dest.is_local and not is_partition(os.path.basename(dest.root)):
        target = os.path.realpath(dest.root)
        if is_partition(os.path.basename(target)) and os.path.isdir(target):
            return open_store(target, options)
    return dest


def _require_partition_keys(where: Where, files: list[DataFile]) -> None:
    for keys, file in {tuple(dict(file.keys)): file for file in files}.items():
        if lacking := where.names - set(keys):
            name = min(lacking)
            raise ConfigError(
                f"a transform's `where` may name only partition keys, and {file.name} has no key {name!r}",
                where.hint_for(name, keys) if keys else "transform all of it, and filter the output's rows",
            )


def _check(runner: Runner, destination: Destination) -> tuple[Findings, Notices]:
    """Read the footers. Refuse a column that every source file lacks, and report those that some lack."""
    job, files = destination.job, len(destination.sources.files)
    job.claim.refuse_rivals(job.overwrite, partial=bool(destination.where))
    tasks = list(batched(destination.pairs(), _FOOTERS_PER_TASK, strict=False))
    findings = runner.run(Stage("checking", check_files, job, tasks, Findings.merge))
    notices = Notices()
    if files:
        job.plan.require(findings.present, destination.source.name)
        for name in job.plan.inputs:
            notices.add("absent", name, files - findings.present[name])
    return findings, notices


def _kept_outputs(plan: Plan, dest: Store) -> Reports:
    """Reports of the outputs that stay though their source is gone."""
    notices, repeating = Notices(), plan.still_repeating
    for path in plan.kept:
        partition = as_text(partition_of(dest.relative(path))) or dest.name
        notices.add("stale_kept", partition)
        if parent(path) in repeating:
            notices.add("unmarked", partition)
    return notices.reports


def _write(runner: Runner, job: Job, files: list[DataFile]) -> Written:
    remote = not job.dest.is_local or any(not file.store.is_local for file in files[:1])
    tasks = list(
        batches(files, lambda file: file.file.size, _TASK_BYTES, _TASK_FILES // 4 if remote else _TASK_FILES)
    )
    written = runner.run(
        Stage("writing", rewrite_files, job, tasks, Written.merge, waiting=8 if remote else 6)
    )
    if job.dest.is_local and not runner.is_local:
        for path in map(job.path_for, files):
            if not job.dest.stat(path):
                raise ClusterError(
                    f"a worker wrote {job.dest.name_of(path)}, but it is not here",
                    "use an object store, or a path that every machine mounts",
                )
    return written
