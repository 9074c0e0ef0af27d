"""Making a fitted scaler: from statistics, or from several other fits."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import msgspec
import numpy as np
import polars as pl

import scalers
from scalers.errors import ConfigError, DataError
from scalers.fitted import estimate
from scalers.fitted.notices import Notices
from scalers.fitted.record import Training
from scalers.fitted.scaler import FittedScaler, resolve
from scalers.methods import Step
from scalers.stats import table
from scalers.stats.table import Statistics

if TYPE_CHECKING:
    from scalers.dataset.store import PathLike, StorageOptions


def assemble(
    steps: Sequence[Step],
    chosen: Sequence[Sequence[str]],
    statistics: Statistics,
    training: Training,
    notices: Notices,
) -> FittedScaler:
    fits = estimate.estimate(steps, chosen, training.input_types, statistics, notices)
    training = msgspec.structs.replace(
        training,
        rank_error=estimate.rank_error(statistics, notices),
        reports={kind: dict(sorted(counts.items())) for kind, counts in sorted(notices.reports.items())},
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions={"scalers": scalers.__version__, "polars": pl.__version__, "numpy": np.__version__},
    )
    return FittedScaler(fits, training, statistics)


def merge(
    fits: Sequence["FittedScaler | PathLike"], storage_options: "StorageOptions" = None
) -> FittedScaler:
    """The fit of the rows of all the fits, from their statistics alone.

    They must have equal steps, and no file in common.
    """
    if not isinstance(fits, Sequence) or isinstance(fits, str) or not fits:
        raise ConfigError("merge takes a list of fitted scalers or artifacts")
    parts = [resolve(fit, storage_options) for fit in fits]
    names = [
        f"fit {number}" if isinstance(fit, FittedScaler) else _shown(fit)
        for number, fit in enumerate(fits, 1)
    ]
    first = parts[0]
    owners: dict[bytes, str] = {}
    widths: dict[str, int | None] = {}
    types: dict[str, list[str]] = {}
    for name, part in zip(names, parts, strict=True):
        if (part.steps, part.training.weight) != (first.steps, first.training.weight):
            raise ConfigError(
                f"{name} and {names[0]} have different steps or weights, so they cannot be merged",
                "fit both with the same config",
            )
        files = part.training.file_set()
        if shared := files & owners.keys():
            raise DataError(
                f"{name} and {owners[min(shared)]} share {len(shared):,} of their files, whose rows "
                "would count twice"
            )
        owners |= dict.fromkeys(files, name)
        for target in (target for fit in part.fits for target in fit.targets):
            if widths.setdefault(target.column, target.width) != target.width:
                raise DataError(f"column {target.column!r} has vectors of another length in {name}")
        for column, kinds in part.training.input_types.items():
            types[column] = sorted({*types.get(column, ()), *kinds})
    chosen = [
        list(dict.fromkeys(target.column for part in parts for target in part.fits[number].targets))
        for number in range(len(first.fits))
    ]
    fan_in = table.fan_in(step.view for step in first.steps)
    statistics = table.fold(map(_statistics, names, parts), table.merge, fan_in)
    wheres = {part.training.where for part in parts}
    training = Training(
        input_types=types,
        rows=sum(part.training.rows for part in parts),
        weight=first.training.weight,
        where=wheres.pop()
        if len(wheres) == 1
        else " OR ".join(f"({part.training.where or 'TRUE'})" for part in parts),
        sources=tuple(dict.fromkeys(source for part in parts for source in part.training.sources)),
        file_digests=b"".join(part.training.file_digests for part in parts),
        from_array=all(part.training.from_array for part in parts),
    )
    return assemble(first.steps, chosen, statistics, training, Notices())


def _statistics(name: str, fitted: FittedScaler) -> Statistics:
    if not (statistics := fitted.statistics()):
        raise ConfigError(f"{name} was fitted elsewhere, so it has no statistics to merge")
    return statistics


def _shown(path: "PathLike") -> str:
    from scalers.dataset.store import redact

    return redact(str(path))
