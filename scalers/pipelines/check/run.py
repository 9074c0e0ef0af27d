"""The check job: one pass over new data, compared with the training statistics."""

import time
from typing import Any

from scalers.dataset.sources import Sources, is_paths, parse_where
from scalers.dataset.store import PathLike, StorageOptions
from scalers.errors import ConfigError, DataError
from scalers.execution.options import ClusterOptions
from scalers.execution.progress import Progress, report
from scalers.fitted import drift
from scalers.fitted.drift import CheckResult, Side, Thresholds
from scalers.fitted.frames import PLACE
from scalers.fitted.notices import Notices
from scalers.fitted.scaler import FittedScaler, resolve
from scalers.fitted.step_fit import distinct_features
from scalers.keywords import checks_keywords
from scalers.methods.step import Need
from scalers.pipelines.fit import memory
from scalers.pipelines.fit.request import Pick, Request
from scalers.pipelines.fit.survey import Survey
from scalers.stats.moments import INFINITE
from scalers.stats.table import RAW

_DEFAULTS = Thresholds()


@checks_keywords
def check(
    source: Any,
    artifact: FittedScaler | PathLike,
    *,
    where: str | None = None,
    max_shift: float = _DEFAULTS.max_shift,
    max_std_ratio: float = _DEFAULTS.max_std_ratio,
    max_missing_change: float = _DEFAULTS.max_missing_change,
    max_distance: float = _DEFAULTS.max_distance,
    storage_options: StorageOptions = None,
    progress: Progress | None = None,
    client: Any = None,
    scheduler: str | None = None,
    scheduler_file: PathLike | None = None,
    workers: int | None = None,
    wait_workers: int | None = None,
    wait_timeout: float | None = None,
) -> CheckResult:
    """Compare unscaled new data with the training statistics. Drift is a result, not an error.

    A column is flagged if its mean moved by over `max_shift` training stds, its std grew over
    `max_std_ratio` times, its share of null and NaN moved by over `max_missing_change`, or, where
    distributions were kept, its Kolmogorov-Smirnov distance is over `max_distance`; each only if
    that is beyond chance for so few rows. The other arguments are those of `fit`.

    >>> import polars as pl, scalers
    >>> fitted = scalers.fit(pl.DataFrame({"metres": [1.5, 1.7, 1.9] * 100}))
    >>> scalers.check(pl.DataFrame({"metres": [150, 170, 190] * 100}), fitted).drifted
    ['metres']
    """
    started = time.perf_counter()
    limits = Thresholds(
        max_shift=max_shift,
        max_std_ratio=max_std_ratio,
        max_missing_change=max_missing_change,
        max_distance=max_distance,
    )
    options = ClusterOptions(
        client=client,
        scheduler=scheduler,
        scheduler_file=scheduler_file,
        workers=workers,
        wait_workers=wait_workers,
        wait_timeout=wait_timeout,
    )
    fitted = resolve(artifact, storage_options)
    if not (training := fitted.distribution()):
        raise ConfigError(
            "this scaler was fitted elsewhere, so it has no training statistics to compare with"
        )
    features = distinct_features(fitted.fits)
    summarised = {feature.column for feature in training.summaries}
    picks = [
        Pick(tuple(name for name in fitted.columns if (name in summarised) == kept), (), (Need(RAW, kept),))
        for kept in (False, True)
    ]
    request = Request(tuple(picks), fitted.training.weight, parse_where(where), lenient=True, ranks_only=True)

    notices, sources = Notices(), None
    if is_paths(source):
        from scalers.pipelines.fit.measure import measure  # frames and arrays need no Dask

        sources = Sources.find(source, request.where, storage_options)
        gathered = measure(sources, request, options, progress)
    else:
        gathered = memory.gather_memory(source, request, fitted.columns, options, progress)
    survey = Survey.of(gathered, sources.name if sources else PLACE)
    survey.require_filter(request)
    if RAW not in gathered.statistics:
        raise DataError(f"no row to check in {survey.place}")
    new = gathered.statistics[RAW]

    unusable = {}
    for target in (target for fit in fitted.fits for target in fit.targets):
        kinds = survey.types.get(target.column, {})
        if not kinds:
            unusable[target.column] = "column is missing"
        elif wrong := [kind for kind in kinds if not target.accepts(kind)]:
            unusable[target.column] = f"type changed to {wrong[0]}"
        elif gathered.widths.get(target.column, ("", target.width))[1] != target.width:
            unusable[target.column] = "vector length changed"
        notices.add("absent", target.column, survey.absences.get(target.column, 0))
    for feature, count in zip(features, new.moments_of(features)[INFINITE, :, 0].tolist(), strict=True):
        notices.add("infinite", feature.column, count)
    if request.weight is not None and request.weight not in survey.types:
        notices.add("unweighted", request.weight)
    table = drift.compare(
        features, Side(training, fitted.training.rows), Side(new, gathered.rows), unusable, limits
    )
    if sources:
        report(notices.reports)
    else:
        notices.warn()
    return CheckResult(
        artifact_id=fitted.artifact_id,
        rows=gathered.rows,
        files=len(sources.files) if sources else 0,
        files_skipped=0,
        bytes_read=gathered.bytes_read,
        seconds=round(time.perf_counter() - started, 3),
        columns=fitted.columns,
        reports=notices.reports,
        drifted=table.filter("drifted")["column"].to_list(),
        table=table,
        training=training,
        new=new,
    )
