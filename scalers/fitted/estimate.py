"""From statistics to parameters."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from scalers.errors import ConfigError, DataError
from scalers.fitted import selection
from scalers.fitted.notices import Notices
from scalers.fitted.step_fit import StepFit, Target, distinct_features
from scalers.methods import Step
from scalers.methods.knots import Knots
from scalers.methods.ranks import refuse_too_many_knots
from scalers.methods.step import Sample
from scalers.stats import ragged
from scalers.stats.moments import COUNT, INFINITE, MAX, MEAN, MIN, STD
from scalers.stats.ragged import Array
from scalers.stats.summary import Summary
from scalers.stats.table import RAW, Feature, Statistics, View
from scalers.threads import cores, parallel_map

SMALL_GROUP = 10
ROUGH_RANK_ERROR = 2e-4

_AT_ONCE = 1 << 19


def estimate(
    steps: Sequence[Step],
    chosen: Sequence[Sequence[str]],
    types: Mapping[str, Collection[str]],
    statistics: Statistics,
    notices: Notices,
) -> list[StepFit]:
    """Fit each step to its chosen columns. `types` holds every type that each column was seen with."""
    refuse_shared_outputs(steps, chosen, types)
    raw = statistics[RAW]
    counts: dict[str, list[float]] = {}
    for feature, count in zip(raw.features, raw.moments[COUNT, :, 0].tolist(), strict=True):
        counts.setdefault(feature.column, []).append(count)
    fits = []
    for step, columns in zip(steps, chosen, strict=True):
        targets, named = [], set(step.columns or ())
        for column in columns:
            if min(counts.get(column, [0])) > 0:
                natural = selection.natural_dtype(types[column])
                width = len(counts[column]) if any(map(selection.is_vector, types[column])) else None
                targets.append(Target(column, step.dtype or natural, natural, width))
            elif column in named:
                raise DataError(
                    f"column {column!r} has no finite values to fit",
                    "leave it out, or select rows that have values",
                )
            else:
                notices.add("no_values", column)
        if targets:
            fits.append(_fit_step(step, tuple(targets), statistics, notices))
    if not fits:
        raise DataError("none of the chosen columns has a finite value to fit")
    features = distinct_features(fits)
    infinite = raw.moments_of(features)[INFINITE, :, 0]
    for at in np.flatnonzero(infinite):
        notices.add("infinite", features[at].column, infinite[at])
    return fits


def rank_error(statistics: Statistics, notices: Notices) -> float | None:
    """The widest step in rank between two kept values of any summary, if there are summaries."""
    errors = [
        (feature, summary.rank_error())
        for table in statistics.values()
        for feature, summary in table.summaries.items()
    ]
    for column in dict.fromkeys(feature.column for feature, error in errors if error > ROUGH_RANK_ERROR):
        notices.add("rough_quantiles", column)
    return max((error for _, error in errors), default=None)


def refuse_shared_outputs(
    steps: Sequence[Step], chosen: Sequence[Sequence[str]], existing: Collection[str]
) -> None:
    writers: dict[str, int] = {}
    for number, (step, columns) in enumerate(zip(steps, chosen, strict=True), 1):
        for name in (column + step.suffix for column in columns):
            if writers.setdefault(name, number) != number:
                raise ConfigError(
                    f"steps {writers[name]} and {number} would both write the column {name!r}",
                    "give one a `suffix`, or `exclude` the column from it",
                )
            if step.suffix and name in existing:
                raise ConfigError(
                    f"suffix {step.suffix!r} would replace the column {name!r}", "choose another suffix"
                )


def _fit_step(step: Step, targets: tuple[Target, ...], statistics: Statistics, notices: Notices) -> StepFit:
    table = statistics[step.view]
    features = [feature for target in targets for feature in target.features]
    slots = len(table.rows) + 1 if step.by else 1
    size = max(len(table.summaries[feature].values) for feature in features) if step.needs_summary else 0
    per_batch = max(
        1, min(_AT_ONCE // (slots + size), -(-len(features) // cores()) if size else len(features))
    )
    batches = [features[start : start + per_batch] for start in range(0, len(features), per_batch)]
    found, knots = [], 0
    for batch in parallel_map(lambda batch: _fit_features(step, batch, statistics, notices), batches):
        found.append(batch)
        knots += sum(len(values.values) for values in batch[0].values() if isinstance(values, Knots))
        refuse_too_many_knots(knots)
    parameters = {name: _join([batch[name] for batch, _ in found]) for name in found[0][0]}
    if step.by and not step.is_rowwise:
        notices.add("small_groups", ", ".join(step.by), (table.rows < SMALL_GROUP).sum())
    return StepFit(
        step, targets, table.keys, parameters, np.concatenate([has_values for _, has_values in found])
    )


@np.errstate(all="ignore")
def _fit_features(
    step: Step, features: list[Feature], statistics: Statistics, notices: Notices
) -> tuple[dict[str, Any], Array]:
    sample, has_values = _sample(step.view, features, statistics, step.needs_summary)
    parameters: dict[str, Any] = dict(step.parameters(sample))
    if isinstance(step.fill, str):
        unlogged, _ = _sample(View(step.view.by), features, statistics, step.fill == "median")
        parameters["fill"] = unlogged.mean if step.fill == "mean" else unlogged.summary.percentiles(50)
    elif step.fill is not None:
        parameters["fill"] = np.full(len(sample.count), step.fill)

    # The sample holds only the cells that have values. The others repeat their feature's first.
    place = has_values.cumsum().reshape(has_values.shape) - 1
    source = np.where(has_values, place, place[:, :1]).ravel()
    parameters = {
        name: values if has_values.all() else values.take(source) for name, values in parameters.items()
    }
    for name, values in parameters.items():
        flat = values.values if isinstance(values, Knots) else values
        if not (usable := np.isfinite(flat)).all():
            cell = (
                ragged.owners(values.offsets)[usable.argmin()]
                if isinstance(values, Knots)
                else usable.argmin()
            )
            raise DataError(
                f"the {step.method} {name} of column {str(features[cell // has_values.shape[1]])!r} "
                "is beyond what float64 can hold",
                "keep standardize = true"
                if step.method == "power"
                else "check the column for sentinel values, and the step's options",
            )
        flat = flat + 0.0  # one zero, so that equal fits have equal ids
        parameters[name] = Knots(values.offsets, flat) if isinstance(values, Knots) else flat
    counts = {"empty_groups": ~has_values}
    if "scale" in parameters:
        counts["no_spread"] = (parameters["scale"] == 0).reshape(has_values.shape) & has_values
        parameters["scale"][parameters["scale"] == 0] = 1
    for kind, cells in counts.items():
        for at in np.flatnonzero(cells.any(axis=1)):
            notices.add(kind, str(features[at]), max(1, cells[at, 1:].sum()))
    return parameters, has_values.ravel()


def _sample(
    view: View, features: list[Feature], statistics: Statistics, summarised: bool
) -> tuple[Sample, Array]:
    """The cells of these features that have values, and which those are by feature and slot."""
    tables = [statistics[view.whole], *([statistics[view]] if view.by else [])]
    moments = np.concatenate([table.moments_of(features) for table in tables], axis=2)
    has_values = moments[COUNT] > 0
    rows = np.concatenate([table.rows for table in tables])

    def cells(values: Array) -> Array:
        return np.asarray(np.broadcast_to(values, has_values.shape)[has_values])

    summary = Summary.empty(0)
    if summarised:
        summary = Summary.join([table.summaries[feature] for feature in features for table in tables])
        summary = summary.take(np.flatnonzero(has_values))
    own = [cells(moments[field]) for field in (COUNT, MIN, MAX, MEAN, STD)]
    whole = [cells(moments[field, :, :1]) for field in (COUNT, MEAN, STD)]
    return Sample(cells(rows), *own, *whole, summary), has_values  # type: ignore[call-arg, arg-type]


def _join(parts: list[Any]) -> Array | Knots:
    if not isinstance(parts[0], Knots):
        return np.concatenate(parts)
    sizes = np.concatenate([np.diff(part.offsets) for part in parts])
    return Knots(ragged.offsets_of(sizes), np.concatenate([part.values for part in parts]))
