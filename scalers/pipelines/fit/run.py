"""The fit job."""

import time
import uuid
from collections.abc import Sequence
from typing import Any

from scalers.dataset.disk import open_store
from scalers.dataset.placement import refuse_among_data
from scalers.dataset.sources import Sources, is_paths, parse_where
from scalers.dataset.store import PathLike, StorageOptions
from scalers.errors import ConfigError, DataError
from scalers.execution.options import ClusterOptions
from scalers.execution.progress import Progress, report
from scalers.frames import kinds
from scalers.frames.frame import PLACE
from scalers.model import artifact
from scalers.model.assemble import assemble
from scalers.model.record import Training, digest_files
from scalers.model.scaler import FittedScaler, resolve
from scalers.notices import Notices
from scalers.pipelines.arguments import REQUIRED, takes_config
from scalers.pipelines.fit.check_schemas import DatasetSchema
from scalers.pipelines.fit.pass_result import PassResult
from scalers.pipelines.fit.read import read
from scalers.pipelines.fit.request import StatisticsRequest
from scalers.reports.result import FitResult
from scalers.steps import Step
from scalers.steps.registry import as_steps, make_step


@takes_config
def fit(
    source: Any = REQUIRED,
    steps: Step | Sequence[Step] | None = None,
    *,
    method: str | None = None,
    columns: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    by: str | Sequence[str] | None = None,
    where: str | None = None,
    weight: str | None = None,
    distributions: bool = False,
    keep_codes: FittedScaler | PathLike | None = None,
    cache: PathLike | None = None,
    min_partitions: int | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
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
) -> FittedScaler:
    """Fit every step in one pass. Null, NaN and inf are left out of the statistics.

    Args:
        source: a path or URL of Parquet data or a Delta table, a list of those, a Polars, Arrow,
            pandas or Dask frame, or a NumPy array.
        steps: by default, `Standard` on every numeric column.
        method: in the place of `steps`, the name of one step's method, such as "robust".
        columns: that step's names or patterns.
        exclude: the names or patterns that it leaves out.
        by: the columns or partition keys of its groups.
        where: an SQL condition that picks the training rows.
        weight: a column that says how many rows each row counts as.
        distributions: keep each column's quantile summary, for `show` and `check`.
        keep_codes: an older fit or artifact, whose categories keep their codes and columns.
        cache: a folder or URL where each partition's statistics are kept for the next fit.
        min_partitions: fail if fewer partitions are selected.
        output: where to save the artifact. The place is checked before the data is read.
        overwrite: let it replace a different artifact.
        config: a TOML file of settings and steps. An argument beats it, but its `where` also applies.
        result_file: where to write the job's counts and reports as JSON.
        storage_options: fsspec's options, or a table of them for each protocol.
        progress: called with a stage's name, its finished tasks and all its tasks.
        client: run on the cluster of this Dask client.
        scheduler: run on the cluster at this address.
        scheduler_file: run on the cluster whose scheduler wrote this file.
        workers: run on this many local processes.
        wait_workers: start once the cluster has this many workers; by default, one.
        wait_timeout: fail after waiting this many seconds for the cluster; by default, 120.

    >>> import polars as pl, scalers
    >>> scalers.fit(pl.DataFrame({"price": [10, 14]})).parameters["center", "scale"].row(0)
    (12.0, 2.0)
    """
    started = time.perf_counter()
    steps = _steps(steps, method=method, columns=columns, exclude=exclude, by=by)
    if not isinstance(weight, str | int | None):
        raise ConfigError("weight must be a column's name", "add the weights to the data as a column")
    weight = None if weight is None else str(weight)  # pandas' columns may have numbers as labels
    options = ClusterOptions(
        client=client,
        scheduler=scheduler,
        scheduler_file=scheduler_file,
        workers=workers,
        wait_workers=wait_workers,
        wait_timeout=wait_timeout,
    )
    request = StatisticsRequest.of(steps, distributions, weight, parse_where(where))
    earlier = None if keep_codes is None else resolve(keep_codes, storage_options)
    sources = cache_store = None
    if is_paths(source):
        sources = Sources.find(source, request.where, storage_options, min_partitions)
        if output is not None:
            artifact.refuse_destination(open_store(output, storage_options), sources.addresses)
        if cache is not None:
            cache_store = open_store(cache, storage_options)
            refuse_among_data(cache_store, sources.addresses, "cache")
    elif cache is not None or min_partitions:
        raise ConfigError("cache and min_partitions apply to files, not to a frame")
    found = read(
        sources or source, request, options=options, progress=progress, steps=steps, cache=cache_store
    )

    notices, schema = Notices(), DatasetSchema.of(found, sources.name if sources else PLACE)
    chosen = schema.choose(steps, request, notices)
    if not found.statistics:
        reason = "has a weight above 0" if found.rows else "is selected by `where`" if where else "to fit"
        raise DataError(f"no row {reason} in {schema.place}")
    training = Training(
        input_types=schema.input_types(),
        rows=found.rows,
        weight=weight,
        where=where,
        sources=tuple(sources.addresses) if sources else (),
        file_digests=digest_files(file.url for file in sources.files) if sources else b"",
        frames=() if sources else (uuid.uuid4().hex,),
        from_array=not sources and (kinds.is_array(source) or kinds.is_dask_array(source)),
        keep_codes=earlier.artifact_id if earlier else None,
    )
    fitted = assemble(steps, chosen, found.statistics, training, notices, earlier)
    if output is not None:
        fitted.save(output, overwrite, storage_options)
    fitted.result = _result(fitted, found, sources, started)
    if sources:
        report(fitted.result.reports)
    else:
        notices.warn()
    return fitted


def _steps(steps: Step | Sequence[Step] | None, **flags: Any) -> list[Step]:
    options = {name: value for name, value in flags.items() if value is not None}
    if steps is not None and options:
        raise ConfigError(f"{next(iter(options))}= cannot be used beside steps", "put it in the step")
    return as_steps(make_step(options) if steps is None else steps)


def _result(fitted: FittedScaler, found: PassResult, sources: Sources | None, started: float) -> FitResult:
    missing = found.statistics.missing_by_column()
    return FitResult(
        artifact_id=fitted.artifact_id,
        rows=found.rows,
        files=len(sources.files) if sources else 0,
        files_skipped=found.files_skipped,
        bytes_read=found.bytes_read,
        seconds=round(time.perf_counter() - started, 3),
        columns=fitted.columns,
        reports=fitted.training.reports,
        partitions=sources.partitions if sources else 0,
        missing={name: max(1, round(missing[name])) for name in fitted.columns if missing.get(name)},
        rank_error=fitted.training.rank_error,
    )
