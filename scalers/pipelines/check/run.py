"""The check job: one pass over new data, compared with the training statistics."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from scalers.dataset.report_files import refuse_replacing_data
from scalers.dataset.sources import Sources, is_paths, parse_where
from scalers.dataset.store import PathLike, StorageOptions
from scalers.errors import ConfigError, DataError
from scalers.execution.options import ClusterOptions
from scalers.execution.progress import Progress, report
from scalers.frames.frame import PLACE
from scalers.model.scaler import FittedScaler, resolve
from scalers.notices import Notices
from scalers.pipelines.arguments import REQUIRED, takes_config
from scalers.pipelines.check.request import problems_of, request_for
from scalers.pipelines.fit.check_schemas import DatasetSchema
from scalers.pipelines.fit.read import read
from scalers.reports.check_result import CheckResult
from scalers.reports.drift.compare import compare
from scalers.reports.drift.limits import Limits, named
from scalers.reports.drift.measures import FEWEST_PARTITIONS
from scalers.reports.drift.scope import Scope, checkable
from scalers.reports.drift.side import Side
from scalers.stats.moments import INFINITE


@takes_config
def check(
    source: Any = REQUIRED,
    artifact: FittedScaler | PathLike = REQUIRED,
    *,
    where: str | None = None,
    columns: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] = (),
    max_shift: float | None = None,
    max_std_ratio: float | None = None,
    max_missing_change: float | None = None,
    max_distance: float | None = None,
    max_unseen: float | None = None,
    max_category_change: float | None = None,
    column_limits: Mapping[str, Mapping[str, float]] | None = None,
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
    """Compare unscaled new data with the training statistics of `artifact`. Drift is not an error.

    A change is flagged only if it is beyond chance for so few rows. A limit that is not given has the
    default below, widened to what the training partitions showed if there were 10 or more. A limit that
    is given is never widened.

    Args:
        source: As for `fit`.
        artifact: A fitted scaler, or the path or URL of an artifact.
        where: An SQL condition that picks the rows to check.
        columns: The names or patterns to check; by default, all. Their `by` and `as_of` keys come with them.
        exclude: Names or patterns to leave out.
        max_shift: How many training stds a column's mean, or a group's, may move; by default, 0.5.
        max_std_ratio: How many times a std may grow or fall; by default, 10.
        max_missing_change: How far the share of null and NaN may move; by default, 0.1.
        max_distance: The Kolmogorov-Smirnov distance, where distributions were kept; by default, 0.1.
        max_unseen: How far the share of rows in unseen groups or categories may grow; by default, 0.1.
        max_category_change: How far categories' shares may move, in total variation; by default, 0.1.
        column_limits: Limits for single columns or patterns, such as `{"temp": {"max_shift": 3}}`.
        html: Where to write the page that `CheckResult.to_html` makes.

    The other arguments are those of `fit`.

    >>> import polars as pl, scalers
    >>> fitted = scalers.fit(pl.DataFrame({"metres": [1.5, 1.7, 1.9] * 100}))
    >>> scalers.check(pl.DataFrame({"metres": [150, 170, 190] * 100}), fitted).drifted
    ['metres']
    """
    started = time.perf_counter()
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
    known = checkable(fitted.fits)
    for_all = {
        "max_shift": max_shift,
        "max_std_ratio": max_std_ratio,
        "max_missing_change": max_missing_change,
        "max_distance": max_distance,
        "max_unseen": max_unseen,
        "max_category_change": max_category_change,
    }
    limits = Limits(for_all, column_limits or {}, known)
    statistics = fitted.read_statistics(whole_only=not any(fit.settings.by for fit in fitted.fits))
    if not statistics:
        raise ConfigError(
            "this scaler was fitted elsewhere, so it has no training statistics to compare with"
        )
    chosen = known if columns is None else named(columns, known)
    scope = Scope.of(fitted.fits, statistics, chosen, named(exclude, known))
    if not scope.columns:
        raise ConfigError("`columns` and `exclude` leave no column to check")

    request = request_for(scope, statistics.raw, fitted.training.weight, parse_where(where))
    sources = Sources.find(source, request.where, storage_options) if is_paths(source) else None
    found = read(sources or source, request, options=options, progress=progress, array_names=fitted.columns)
    schema = DatasetSchema.of(found, sources.name if sources else PLACE)
    schema.require_filter(request)
    if not found.statistics:
        raise DataError(f"no row to check in {schema.place}")
    training, new = Side(statistics, fitted.training.rows), Side(found.statistics, found.rows)
    verdicts = compare(scope, training, new, problems_of(scope, fitted.fits, schema, found.widths), limits)

    notices = _notices(scope, new, schema, request.weight)
    if sources:
        report(notices.reports)
    else:
        notices.warn()
    result = CheckResult(
        artifact_id=fitted.artifact_id,
        rows=found.rows,
        files=len(sources.files) if sources else 0,
        files_skipped=0,
        bytes_read=found.bytes_read,
        seconds=round(time.perf_counter() - started, 3),
        columns=scope.columns,
        reports=notices.reports,
        drifted=[verdict.name for verdict in verdicts if verdict.reasons],
        new_columns=[
            name
            for name in schema.types
            if name not in fitted.training.input_types and name not in schema.reserved
        ],
        training_partitions=training.partitions() if training.partitions() >= FEWEST_PARTITIONS else 0,
        verdicts=verdicts,
        training=statistics.raw,
        new=found.statistics.raw,
    )
    if html is not None:
        result.to_html(html, storage_options)
    return result


def _notices(scope: Scope, new: Side, schema: DatasetSchema, weight: str | None) -> Notices:
    notices = Notices()
    for name in scope.columns:
        notices.add("absent", name, schema.absences.get(name, 0))
    infinite = new.statistics.raw.moments_of(scope.features)[INFINITE, :, 0]
    for feature, count in zip(scope.features, infinite.tolist(), strict=True):
        notices.add("infinite", feature.column, count)
    if weight is not None and weight not in schema.types:
        notices.add("unweighted", weight)
    return notices
