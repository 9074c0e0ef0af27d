"""Making a fitted scaler: from statistics, or from several other fits."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime

import msgspec
import numpy as np
import polars as pl

import scalers
from scalers.dataset.addresses import redact
from scalers.dataset.store import PathLike, StorageOptions
from scalers.errors import ConfigError, DataError
from scalers.forks import use_polars
from scalers.model.fit_steps import StepFitter, rank_error
from scalers.model.record import Model, StepRecord, Training
from scalers.model.scaler import FittedScaler, resolve
from scalers.notices import Notices
from scalers.stats.statistics import Statistics, fan_in, fold
from scalers.steps import Step
from scalers.steps.registry import StoredStep, options_of
from scalers.steps.selection import ColumnSelection, refuse_shared_outputs


def assemble(
    steps: Sequence[Step],
    chosen: Sequence[Sequence[str]],
    statistics: Statistics,
    training: Training,
    notices: Notices,
    earlier: FittedScaler | None = None,
) -> FittedScaler:
    """Fit each step to its chosen columns. Codes are kept from `earlier`."""
    fitter = StepFitter(
        statistics, training.input_types, training.weight, earlier.fits if earlier else None, notices
    )
    fits = fitter.fit(steps, chosen)
    training = msgspec.structs.replace(
        training,
        rank_error=rank_error(statistics, notices),
        reports={kind: dict(sorted(counts.items())) for kind, counts in sorted(notices.reports.items())},
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions={"scalers": scalers.__version__, "polars": pl.__version__, "numpy": np.__version__},
    )
    fitted = dict.fromkeys(column.name for fit in fits for column in fit.columns)
    columns = [name for name in training.input_types if name in fitted] if training.from_array else fitted
    records = [StepRecord(options_of(step), tuple(names)) for step, names in zip(steps, chosen, strict=True)]
    return FittedScaler(Model(records, fits, tuple(columns), training), statistics, steps)


def merge(fits: Sequence[FittedScaler | PathLike], storage_options: StorageOptions = None) -> FittedScaler:
    """The fit of the rows of all the fits, from their statistics alone.

    A column that some of them lack counts as missing in their rows.

    Args:
        fits: Fitted scalers or artifacts, which must have equal steps and no file in common. The
            classes of any steps of your own must be defined, with the formulas that they had.
        storage_options: fsspec's options, or a table of them for each protocol.

    >>> import polars as pl, scalers
    >>> parts = [scalers.fit(pl.DataFrame({"x": x}), scalers.MinMax()) for x in ([0, 1], [3, 4])]
    >>> scalers.merge(parts).transform_one({"x": 1})
    {'x': 0.25}
    """
    if not isinstance(fits, Sequence) or isinstance(fits, str) or not fits:
        raise ConfigError("merge takes a list of fitted scalers or artifacts")
    use_polars()
    parts = [resolve(fit, storage_options) for fit in fits]
    names = [
        f"fit {at}" if isinstance(fit, FittedScaler) else redact(str(fit)) for at, fit in enumerate(fits, 1)
    ]
    fullest = max(parts, key=lambda part: len(part.model.steps))
    steps, chosen = _steps_of(fullest), [dict[str, None]() for _ in fullest.model.steps]
    for name, part in zip(names, parts, strict=True):
        numbers = _step_numbers(part, fullest)
        same_settings = all(
            getattr(part.training, each) == getattr(fullest.training, each)
            for each in ("weight", "keep_codes")
        )
        if numbers is None or not same_settings:
            raise ConfigError(
                f"{name} and {names[parts.index(fullest)]} have different steps, weights or kept codes, "
                "so they cannot be merged",
                "fit both with the same config",
            )
        _refuse_changed_formulas(name, part, [steps[number] for number in numbers])
        for number, record in zip(numbers, part.model.steps, strict=True):
            chosen[number] |= dict.fromkeys(record.columns)
    _refuse_overlap(names, parts)
    training = _merged_training(parts)
    columns = [_in_order(step, each, training) for step, each in zip(steps, chosen, strict=True)]
    refuse_shared_outputs(steps, columns, training.input_types)
    is_grouped = any(step.settings.keys for step in steps)
    statistics = fold(map(_statistics, names, parts, strict=True), Statistics.merge, fan_in(is_grouped))
    return assemble(steps, columns, statistics, training, Notices(), fullest if training.keep_codes else None)


def _in_order(step: Step, columns: Collection[str], training: Training) -> list[str]:
    """A step's columns in the order in which one fit of all the rows would take them."""
    picked = ColumnSelection.of(step).pick(training.input_types, reserved=())
    return list(dict.fromkeys([*(name for name in picked if name in columns), *columns]))


def _steps_of(fitted: FittedScaler) -> list[Step]:
    steps = []
    for step in fitted.steps:
        if isinstance(step, StoredStep):
            raise ConfigError(
                f"merging needs the class of each step, but {step.problem}",
                "import or install a class of your own first, or fit the data again",
            )
        steps.append(step)
    return steps


def _step_numbers(part: FittedScaler, fullest: FittedScaler) -> list[int] | None:
    """Where a fit's steps stand among the fullest one's. Format 1 left out those that found no values."""
    wanted, known = ([record.options for record in each.model.steps] for each in (part, fullest))
    if wanted != known and not part.model.released_id:
        return None
    remaining = iter(enumerate(known))
    numbers = [next((at for at, options in remaining if options == each), -1) for each in wanted]
    return None if -1 in numbers else numbers


def _refuse_changed_formulas(name: str, part: FittedScaler, steps: Sequence[Step]) -> None:
    for fit in part.fits:
        for link, (stored, _) in zip(steps[fit.number].links, fit.links, strict=True):
            if not link.is_built_in and msgspec.json.encode(link.formula()) != msgspec.json.encode(stored):
                raise ConfigError(
                    f"the formula of {link.method} has changed since {name} was fitted",
                    "restore its class, or fit the data again",
                )


def _refuse_overlap(names: Sequence[str], parts: Sequence[FittedScaler]) -> None:
    owners: dict[bytes | str, str] = {}
    widths: dict[str, int | None] = {}
    for name, part in zip(names, parts, strict=True):
        files, frames = part.training.file_set(), set(part.training.frames)
        if shared := files & owners.keys():
            raise DataError(
                f"{name} and {owners[min(shared)]} share {len(shared):,} of their files, "
                "whose rows would count twice"
            )
        if repeated := frames & owners.keys():
            raise DataError(
                f"{name} and {owners[min(repeated)]} hold the same fit of a frame, "
                "whose rows would count twice"
            )
        owners |= dict.fromkeys([*files, *frames], name)
        for column in (column for fit in part.fits for column in fit.columns):
            if widths.setdefault(column.name, column.width) != column.width:
                raise DataError(f"column {column.name!r} has vectors of another length in {name}")


def _merged_training(parts: Sequence[FittedScaler]) -> Training:
    each = [part.training for part in parts]
    types: dict[str, list[str]] = {}
    for training in each:
        for column, kinds in training.input_types.items():
            types[column] = sorted({*types.get(column, ()), *kinds})
    wheres = list(dict.fromkeys(training.where for training in each))
    return Training(
        input_types=types,
        rows=sum(training.rows for training in each),
        weight=each[0].weight,
        where=" OR ".join(f"({where or 'TRUE'})" for where in wheres) if wheres[1:] else wheres[0],
        sources=tuple(dict.fromkeys(source for training in each for source in training.sources)),
        file_digests=b"".join(training.file_digests for training in each),
        frames=tuple(mark for training in each for mark in training.frames),
        from_array=all(training.from_array for training in each),
        keep_codes=each[0].keep_codes,
    )


def _statistics(name: str, fitted: FittedScaler) -> Statistics:
    if not (statistics := fitted.read_statistics()):
        raise ConfigError(f"{name} was fitted elsewhere, so it has no statistics to merge")
    return statistics
