"""The fit job."""

import time
from collections.abc import Sequence
from typing import Any

from scalers.dataset.disk import open_store
from scalers.dataset.placement import refuse_among_data
from scalers.dataset.sources import Sources, is_paths, parse_where
from scalers.dataset.store import PathLike, StorageOptions
from scalers.errors import ConfigError, DataError
from scalers.execution.options import ClusterOptions
from scalers.execution.progress import Progress, report
from scalers.fitted import artifact
from scalers.fitted.assemble import assemble
from scalers.fitted.frames import PLACE
from scalers.fitted.notices import Notices
from scalers.fitted.record import Training, digest_files
from scalers.fitted.result import FitResult
from scalers.fitted.scaler import FittedScaler
from scalers.fitted.step_fit import distinct_features
from scalers.keywords import checks_keywords
from scalers.methods import METHODS, Standard, Step
from scalers.pipelines.fit import memory
from scalers.pipelines.fit.gather import Gathered
from scalers.pipelines.fit.request import Request
from scalers.pipelines.fit.survey import Survey
from scalers.stats.table import RAW, missing


@checks_keywords
def fit(
    source: Any,
    steps: Step | Sequence[Step] | None = None,
    *,
    where: str | None = None,
    weight: str | None = None,
    distributions: bool = False,
    cache: PathLike | None = None,
    min_partitions: int | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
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
        where: an SQL condition that picks the training rows.
        weight: a column that says how many rows each row counts as.
        distributions: keep each column's quantile summary, for `show` and `check`.
        cache: a folder or URL where each partition's statistics are kept for the next fit.
        min_partitions: fail if fewer partitions are selected.
        output: where to save the artifact. The place is checked before the data is read.
        overwrite: let it replace a different artifact.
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
    steps = as_steps(steps)
    options = ClusterOptions(
        client=client,
        scheduler=scheduler,
        scheduler_file=scheduler_file,
        workers=workers,
        wait_workers=wait_workers,
        wait_timeout=wait_timeout,
    )
    request = Request.of(steps, distributions, weight, parse_where(where))
    sources = None
    if is_paths(source):
        from scalers.pipelines.fit.measure import measure  # frames and arrays need no Dask

        sources = Sources.find(source, request.where, storage_options, min_partitions)
        urls = sources.addresses
        if output is not None:
            artifact.refuse_destination(open_store(output, storage_options), urls)
        cache_store = None if cache is None else open_store(cache, storage_options)
        if cache_store:
            refuse_among_data(cache_store, urls, "cache")
        gathered = measure(sources, request, options, progress, steps, cache_store)
    elif cache is not None or min_partitions:
        raise ConfigError("cache and min_partitions apply to files, not to a frame")
    else:
        gathered = memory.gather_memory(source, request, options=options, progress=progress)

    notices, survey = Notices(), Survey.of(gathered, sources.name if sources else PLACE)
    chosen = survey.choose(steps, request, notices)
    if RAW not in gathered.statistics:
        reason = "has a weight above 0" if gathered.rows else "is selected by `where`" if where else "to fit"
        raise DataError(f"no row {reason} in {survey.place}")
    training = Training(
        input_types=survey.input_types(),
        rows=gathered.rows,
        weight=weight,
        where=where,
        sources=tuple(urls) if sources else (),
        file_digests=digest_files(file.url for file in sources.files) if sources else b"",
        from_array=not sources and memory.is_array(source),
    )
    fitted = assemble(steps, chosen, gathered.statistics, training, notices)
    if output is not None:
        fitted.save(output, overwrite, storage_options)
    fitted.result = _result(fitted, gathered, sources, started)
    if sources:
        report(fitted.result.reports)
    else:
        notices.warn()
    return fitted


def as_steps(steps: Step | Sequence[Step] | None) -> list[Step]:
    listed: Any = [Standard()] if steps is None else [steps] if isinstance(steps, Step) else steps
    if (
        not isinstance(listed, list | tuple)
        or not listed
        or any(type(step) not in METHODS.values() for step in listed)
    ):
        raise ConfigError(
            f"steps must be a list of steps, not {steps!r}", "for example, [scalers.Standard(['price'])]"
        )
    return list(listed)


def _result(fitted: FittedScaler, gathered: Gathered, sources: Sources | None, started: float) -> FitResult:
    raw = gathered.statistics[RAW]
    features = distinct_features(fitted.fits)
    absent = Notices()
    for feature, count in zip(
        features, missing(raw.rows, raw.moments_of(features))[:, 0].tolist(), strict=True
    ):
        absent.add("missing", feature.column, count)
    return FitResult(
        artifact_id=fitted.artifact_id,
        rows=gathered.rows,
        files=len(sources.files) if sources else 0,
        files_skipped=gathered.files_skipped,
        bytes_read=gathered.bytes_read,
        seconds=round(time.perf_counter() - started, 3),
        columns=fitted.columns,
        reports=fitted.training.reports,
        partitions=sources.partitions if sources else 0,
        missing=absent.reports.get("missing", {}),
        rank_error=fitted.training.rank_error,
    )
