"""What people read: progress on stderr, and summaries and tables on stdout."""

import math
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import polars as pl

from scalers.cli.output import say
from scalers.errors import abridge, printable
from scalers.execution.progress import Progress, report
from scalers.formula.fitted_step import features_of
from scalers.model.scaler import FittedScaler
from scalers.notices import lines
from scalers.pipelines.transform.describe import OutputDescription
from scalers.reports import overview
from scalers.reports.check_result import CheckResult
from scalers.reports.result import FitResult, JobResult, TransformResult
from scalers.reports.text import count, plain_table
from scalers.stats.summary import Summary

_SECONDS_BETWEEN_LINES = 10
_BARS = " ▁▂▃▄▅▆▇█"
_BINS = 16
_MOST_ROWS = 200


@contextmanager
def progress() -> Iterator[Progress]:
    """Bars on a terminal. Elsewhere, a plain line now and then."""
    if not sys.stderr.isatty():
        last = time.monotonic()

        def log_line(stage: str, done: int, total: int) -> None:
            nonlocal last
            if time.monotonic() - last > _SECONDS_BETWEEN_LINES:
                last = time.monotonic()
                say(f"{stage}: {done:,} of {count(total, 'task')} done")

        yield log_line
        return
    import rich.console
    import rich.progress

    with rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True) as bars:
        tasks: dict[str, Any] = {}

        def advance(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=total)
            bars.update(tasks[stage], completed=done)

        yield advance


def show_fit(result: FitResult, artifact: str, quiet: bool) -> None:
    summary = [f"fitted {_scope(result, 'cached')}", f"columns: {abridge(result.columns, _MOST_ROWS)}"]
    if result.missing:
        summary.append(
            "missing values: " + abridge(f"{name} ({values:,})" for name, values in result.missing.items())
        )
    if result.rank_error:
        summary.append(f"rank_error: {result.rank_error:.1e}")
    write([*summary, f"saved artifact {result.artifact_id} to {artifact}"], quiet)


def show_transform(result: TransformResult, output: str, quiet: bool) -> None:
    removed = f", and removed {count(result.files_removed, 'stale file')}" if result.files_removed else ""
    written = count(result.files - result.files_skipped, "file")
    write(
        [
            f"transformed {_scope(result, 'up to date')}",
            f"wrote {written} ({_size(result.bytes_written)}) to {output} with artifact "
            f"{result.artifact_id}{removed}",
        ],
        quiet,
    )


def show_merge(fitted: FittedScaler, parts: int, output: str, quiet: bool) -> None:
    report(fitted.training.reports)
    write(
        [
            f"merged {count(parts, 'fit')} of {count(fitted.training.rows, 'row')}",
            f"saved artifact {fitted.artifact_id} to {output}",
        ],
        quiet,
    )


def show_check(result: CheckResult, quiet: bool) -> None:
    if not quiet:
        table(result.overview())
    write([f"checked {_scope(result, 'skipped')}", *result.conclusion()], quiet)


def show_artifact(fitted: FittedScaler) -> None:
    training, statistics = fitted.training, fitted.read_statistics(whole_only=True)
    raw = statistics.raw if statistics else None
    facts = {
        "sources": abridge(training.sources, 3) if training.sources else None,
        "where": training.where,
        "weight": training.weight,
        "created": training.created,
    }
    facts["rank_error"] = f"{training.rank_error:.1e}" if training.rank_error else None
    files = f" in {count(training.files, 'file')}" if training.files else ""
    write(
        [
            f"artifact {fitted.artifact_id}, from {count(training.rows, 'row')}{files}",
            *(f"{name}: {fact}" for name, fact in facts.items() if fact),
        ]
    )
    write([f"step {number}: {step!r}"[:300] for number, step in enumerate(fitted.steps, 1)])
    described = overview.describe(fitted.fits, statistics)
    shown = overview.for_reading(described.head(_MOST_ROWS))
    if raw and raw.summaries:
        features = [feature for fit in fitted.fits for feature in features_of([fit])][:_MOST_ROWS]
        shown = shown.with_columns(
            distribution=pl.Series([sparkline(raw.summaries.get(feature)) for feature in features])
        )
    *of_data, of_steps = overview.split(shown)
    for part in of_data:
        _print(f"\n{plain_table(part)}")
    table(of_steps, described.height)
    write([f"note: {line}" for line in lines(training.reports)])


def show_output(description: OutputDescription) -> None:
    summary = [
        f"artifact {origin.artifact_id} ({origin.direction}) wrote {count(origin.rows, 'row')} in "
        f"{count(origin.files, 'file')}, from {origin.source}"
        for origin in description.origins
    ]
    if not summary:
        summary.append(f"claimed for artifact {description.artifact_id}, with no file written")
    if description.unfinished:
        summary.append("an overwrite is unfinished: wait for it, or run it again with --overwrite")
    elif not description.complete:
        summary.append(f"{description.output} has no _SUCCESS of its own")
    write(summary)


def show_sql(sql: str) -> None:
    """A name must reach the database as it is, but not a terminal."""
    if sys.stdout.isatty():
        print("\n".join(map(printable, sql.split("\n"))))
    else:
        sys.stdout.buffer.write(f"{sql}\n".encode())  # in UTF-8, whatever the locale


def sparkline(summary: Summary | None) -> str:
    if summary is None:
        return ""
    shares = overview.histogram(summary, overview.histogram_edges([summary], _BINS))
    return "".join(
        _BARS[math.ceil(share / (shares.max() or 1) * (len(_BARS) - 1))] for share in shares.clip(0)
    )


def table(frame: pl.DataFrame, total_rows: int = 0) -> None:
    _print(f"\n{plain_table(frame)}\n")
    if total_rows > frame.height:
        write([f"and {total_rows - frame.height:,} more; --json and --html have them all"])


def write(text: Sequence[str], quiet: bool = False) -> None:
    """To stdout; to stderr if `quiet`, which leaves stdout to the JSON."""
    for line in text:
        say(line) if quiet else _print(printable(line))


def _print(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding))


def _scope(result: JobResult, skipped: str) -> str:
    spared = f" ({result.files_skipped:,} {skipped})" if result.files_skipped else ""
    reading = f"reading {_size(result.bytes_read)} in {result.seconds:.2f} s"
    return f"{count(result.rows, 'row')} in {count(result.files, 'file')}{spared}, {reading}"


def _size(size: float) -> str:
    units: Mapping[str, float] = {"TB": 1e12, "GB": 1e9, "MB": 1e6, "kB": 1e3}
    return next(
        (f"{size / factor:.1f} {unit}" for unit, factor in units.items() if size >= factor), f"{size} bytes"
    )
