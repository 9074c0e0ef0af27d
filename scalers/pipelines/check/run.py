"""The check job: one pass over new data, compared with the training statistics."""

import time
from typing import Any

from scalers import column_types
from scalers.dataset.report_files import refuse_replacing_data, write_report
from scalers.dataset.sources import Sources, is_paths, parse_where
from scalers.dataset.store import PathLike, StorageOptions
from scalers.errors import ConfigError, DataError
from scalers.execution.options import ClusterOptions
from scalers.execution.progress import Progress, report
from scalers.formula.fitted_step import features_of
from scalers.frames.frame import PLACE
from scalers.model.scaler import FittedScaler, resolve
from scalers.notices import Notices
from scalers.pipelines.arguments import REQUIRED, takes_config
from scalers.pipelines.fit.check_schemas import DatasetSchema
from scalers.pipelines.fit.read import read
from scalers.pipelines.fit.request import StatisticsRequest, StepRequest
from scalers.reports import drift
from scalers.reports.drift import CheckResult, Side, Thresholds
from scalers.stats.moments import INFINITE
from scalers.stats.numbers import RAW
from scalers.steps.selection import ColumnSelection
from scalers.steps.step import NUMBERS

_DEFAULTS = Thresholds()


@takes_config
def check(
    source: Any = REQUIRED,
    artifact: FittedScaler | PathLike = REQUIRED,
    *,
    where: str | None = None,
    max_shift: float = _DEFAULTS.max_shift,
    max_std_ratio: float = _DEFAULTS.max_std_ratio,
    max_missing_change: float = _DEFAULTS.max_missing_change,
    max_distance: float = _DEFAULTS.max_distance,
    html: PathLike | None = None,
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
) -> CheckResult:
    """Compare unscaled new data with the training statistics. Drift is a result, not an error.

    A column is flagged if its mean moved by over `max_shift` training stds, its std grew over
    `max_std_ratio` times, its share of null and NaN moved by over `max_missing_change`, or, where
    distributions were kept, its Kolmogorov-Smirnov distance is over `max_distance`; each only if
    that is beyond chance for so few rows. `html` names a page to write, with each column's
    distribution. The other arguments are those of `fit`.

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
    refuse_replacing_data(html, artifact, storage_options)
    fitted = resolve(artifact, storage_options)
    if not (statistics := fitted.read_statistics(whole_only=True)):
        raise ConfigError(
            "this scaler was fitted elsewhere, so it has no training statistics to compare with"
        )
    training = statistics.raw
    features = [feature for feature in features_of(fitted.fits) if feature in training.positions]
    summarised = {feature.column for feature in training.summaries}
    steps = []
    for kept in (False, True):
        names = tuple(dict.fromkeys(each.column for each in features if (each.column in summarised) == kept))
        steps.append(StepRequest(ColumnSelection(names, (), NUMBERS, replaces=False), ((RAW, kept),)))
    request = StatisticsRequest(
        tuple(steps), fitted.training.weight, parse_where(where), lenient=True, ranks_only=True
    )

    notices = Notices()
    sources = Sources.find(source, request.where, storage_options) if is_paths(source) else None
    gathered = read(
        sources or source, request, options=options, progress=progress, array_names=fitted.columns
    )
    survey = DatasetSchema.of(gathered, sources.name if sources else PLACE)
    survey.require_filter(request)
    if not gathered.statistics:
        raise DataError(f"no row to check in {survey.place}")
    new = gathered.statistics.raw

    unusable = {}
    for column in (column for fit in fitted.fits for column in fit.columns):
        kinds = survey.types.get(column.name, {})
        accepts = column_types.is_vector if column.width else column_types.is_number
        if not kinds:
            unusable[column.name] = "column is missing"
        elif wrong := [kind for kind in kinds if kind != column_types.NULL and not accepts(kind)]:
            unusable[column.name] = f"type changed to {wrong[0]}"
        elif gathered.widths.get(column.name, ("", column.width))[1] != column.width:
            unusable[column.name] = "vector length changed"
        notices.add("absent", column.name, survey.absences.get(column.name, 0))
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
    result = CheckResult(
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
    if html is not None:
        from scalers.reports.html import check_page

        write_report(html, check_page(result).encode(), storage_options)
    return result
