"""The transform job."""

import time
from typing import Any

from scalers.dataset import listing
from scalers.dataset.disk import open_store
from scalers.dataset.partitions import partition_of
from scalers.dataset.store import PathLike, StorageOptions
from scalers.errors import ClusterError, ConfigError, suggest
from scalers.execution.choose import open_runner
from scalers.execution.options import ClusterOptions
from scalers.execution.progress import Progress, report
from scalers.execution.runner import Runner
from scalers.execution.stage import Stage
from scalers.fitted import selection
from scalers.fitted.notices import Notices
from scalers.fitted.result import TransformResult
from scalers.fitted.scaler import FittedScaler, resolve
from scalers.keywords import checks_keywords
from scalers.pipelines.fit.plan import batches
from scalers.pipelines.fit.sources import no_files, parse_where
from scalers.pipelines.transform.audit import Audit, audit_files
from scalers.pipelines.transform.destination import Decision, Destination, Stale
from scalers.pipelines.transform.job import Job, Written
from scalers.pipelines.transform.rewrite import rewrite_files

_FOOTERS_PER_TASK = 256
_TASK_BYTES = 16 << 20
_TASK_FILES = 16


@checks_keywords
def transform(
    source: PathLike,
    output: PathLike,
    artifact: FittedScaler | PathLike,
    *,
    where: str | None = None,
    inverse: bool = False,
    overwrite: bool = False,
    stale: Stale = None,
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

    Args:
        source: a path or URL of Parquet data or a Delta table.
        output: a folder, or for one source file a name that ends in `.parquet`.
        artifact: a fitted scaler, or where one is saved.
        where: an SQL condition on partition keys.
        inverse: restore scaled data.
        overwrite: replace the outputs of another artifact or another source.
        stale: whether to `remove` or `keep` outputs whose source file is gone.

    The other arguments are those of `fit`.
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
    store, dest = open_store(source, storage_options), open_store(output, storage_options)
    fitted = resolve(artifact, storage_options)
    sources = listing.list_source(store, condition)
    if not sources.files:
        raise no_files(store.name, condition)
    for keys, file in {tuple(dict(file.keys)): file for file in sources.files}.items():
        for name in sorted(condition.names - set(keys)) if condition else ():
            raise ConfigError(
                f"a transform's `where` may name only partition keys, and {file.name} has no key {name!r}",
                suggest(name, keys) if keys else None,
            )
    single = (
        sources.kind == "file"
        and dest.root.endswith(".parquet")
        and bool(dest.stat(dest.root) or not dest.exists(dest.root))
    )
    job = Job(fitted.fits, fitted.artifact_id, inverse, dest, single)
    needed = [
        *(binding.source for binding in job.bindings),
        *(name for step in fitted.steps for name in step.by),
    ]
    destination = Destination(job, store, sources, condition)

    notices = Notices()
    with open_runner(options, sources.files[:1], progress) as runner:
        pairs = list(batches(destination.pairs(), lambda _: 0, 0, _FOOTERS_PER_TASK))
        audit = runner.run(Stage("checking", audit_files, job, pairs, Audit.merge))
        for name in dict.fromkeys(needed):
            selection.require(name, audit.present, store.name)
            notices.add("absent", name, len(sources.files) - audit.present[name])
        decision = destination.decide(audit.outputs, overwrite, stale)
        destination.begin(decision)
        try:
            written = _write(runner, job, decision)
        except BaseException:
            destination.clear_temporary_files(decision.write)
            raise
    if not runner.is_local:  # a worker may have died on the way
        destination.clear_temporary_files(decision.write)
    destination.finish(decision)

    for path in decision.kept:
        notices.add("stale_kept", partition_of(dest.relative(path)) or dest.name)
    reports = Notices(notices.reports, written.reports).reports
    report(reports)
    return TransformResult(
        artifact_id=job.artifact_id,
        rows=written.rows + decision.skipped_rows,
        files=len(sources.files),
        files_skipped=len(sources.files) - len(decision.write),
        bytes_read=written.bytes_read,
        seconds=round(time.perf_counter() - started, 3),
        columns=[binding.output for binding in job.bindings],
        reports=reports,
        files_removed=len(decision.remove),
        bytes_written=written.bytes_written,
        chunks=dict(written.chunks),
    )


def _write(runner: Runner, job: Job, decision: Decision) -> Written:
    remote = not job.dest.is_local or any(not file.store.is_local for file in decision.write[:1])
    tasks = list(
        batches(
            decision.write,
            lambda file: file.file.size,
            _TASK_BYTES,
            _TASK_FILES // 4 if remote else _TASK_FILES,
        )
    )
    written = runner.run(
        Stage("writing", rewrite_files, job, tasks, Written.merge, waiting=8 if remote else 6)
    )
    if job.dest.is_local and not runner.is_local:
        for path in map(job.path_for, decision.write):
            if not job.dest.stat(path):
                raise ClusterError(
                    f"a worker wrote {job.dest.name_of(path)}, but it is not here",
                    "use an object store, or a path that every machine mounts",
                )
    return written
