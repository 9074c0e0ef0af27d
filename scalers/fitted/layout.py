"""A fit as a table with a row per step, column and group, and back again."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np
import polars as pl

from scalers.fitted.step_fit import StepFit
from scalers.methods.knots import Knots
from scalers.stats import moments, ragged
from scalers.stats.groups import NO_KEYS
from scalers.stats.ragged import Array
from scalers.stats.summary import Summary
from scalers.stats.table import Feature, Statistics, Table, View, missing

_SUMMARY = ("summary_values", "summary_below", "summary_upto")
_AT_ONCE = 1 << 20


def parameter_rows(fits: Sequence[StepFit], number: int, features: range) -> pl.DataFrame:
    """The labels and parameters of some features of one step."""
    fit = fits[number]
    cells = np.arange(features.start * fit.slots, features.stop * fit.slots)
    feature, slot = np.divmod(cells, fit.slots)
    some = fit.features[features.start : features.stop]
    columns = {
        "step": pl.Series([number], dtype=pl.Int32).new_from_index(0, len(cells)),
        "column": pl.Series([f.column for f in some]).gather(feature - features.start),
        "dimension": pl.Series([f.dimension for f in some], dtype=pl.Int32).gather(feature - features.start),
        "method": pl.Series([fit.step.method]).new_from_index(0, len(cells)),
        "group": _groups(fits, fit).gather(pl.Series(slot - 1).replace(-1, None)),
    }
    for name in dict.fromkeys(["center", "scale", *(name for other in fits for name in other.parameters)]):
        values = fit.parameters.get(name)
        if isinstance(values, Knots):
            knots = values.take(cells)
            columns[name] = _lists(knots.offsets, knots.values)
        elif values is None:
            listed = any(isinstance(other.parameters.get(name), Knots) for other in fits)
            columns[name] = pl.Series(dtype=pl.List(pl.Float64) if listed else pl.Float64).clear(len(cells))
        else:
            columns[name] = pl.Series(values[cells])
    return pl.DataFrame({**columns, "has_values": fit.has_values[cells]})


def artifact_rows(fits: Sequence[StepFit], statistics: Statistics) -> Iterator[pl.DataFrame]:
    """The parameters with the statistics beside them, in slices that all have one schema."""
    throughs = dict.fromkeys(view.through for fit in fits for view in stored_views(fit, statistics))
    summarised = {view.through for view, table in statistics.items() if table.summaries}
    written: set[tuple[View, Feature]] = set()
    for number, fit in enumerate(fits):
        views = stored_views(fit, statistics)
        points = max(
            (len(summary.values) for view in views for summary in statistics[view].summaries.values()),
            default=0,
        )
        knots = sum(len(values.values) for values in fit.parameters.values() if isinstance(values, Knots))
        step = max(1, _AT_ONCE // (4 * fit.slots + points + knots // len(fit.features)))
        for start in range(0, len(fit.features), step):
            features = fit.features[start : start + step]
            frame = parameter_rows(fits, number, range(start, start + len(features)))
            for through in throughs:
                # The whole data, then the groups; None for what this step does not measure.
                wanted = [(View((), through), 1), (View(fit.step.view.by, through), fit.slots - 1)]
                tables = [
                    (view, statistics[view] if view in views and size else None, size)
                    for view, size in wanted
                ]
                columns = _moment_columns(tables, features)
                if through in summarised:
                    columns |= _summary_columns(tables, features, written)
                frame = frame.hstack(
                    [series.alias(prefix(through) + name) for name, series in columns.items()]
                )
            yield frame


def stored_views(fit: StepFit, statistics: Statistics) -> list[View]:
    return [need.view for need in fit.step.needs() if need.view in statistics]


def prefix(through: tuple[str, ...]) -> str:
    return "".join(f"{function}_" for function in through)


def read_tables(
    fit: StepFit,
    views: Sequence[View],
    slices: Callable[[list[str]], Iterator[list[pl.Series]]],
    stored: Sequence[str],
) -> list[Table]:
    """Views of one step that differ only in their groups, and so share columns.

    `slices` gives the named columns of the step's rows, whole features at a time.
    """
    start = prefix(views[0].through)
    names = [start + name for name in ("rows", *moments.FIELDS)]
    summary_names = [start + name for name in _SUMMARY if start + name in stored]
    slots = [np.arange(1, fit.slots) if view.by else np.array([0]) for view in views]
    summaries: list[dict[Feature, Summary]] = [{} for _ in views]
    blocks, features = [], iter(fit.features)
    for columns in slices(names + summary_names):
        block = np.stack([column.to_numpy() for column in columns[: len(names)]])
        blocks.append(block := block.reshape(len(names), -1, fit.slots))
        lists = [from_lists(column) for column in columns[len(names) :]]
        for at, feature in enumerate(islice(features, block.shape[1]) if lists else ()):
            for own, found in zip(slots, summaries, strict=True):
                summary = Summary(lists[0][0], *(flat for _, flat in lists)).take(at * fit.slots + own)
                if len(summary.values):
                    found[feature] = summary
    tables = []
    for view, own, found in zip(views, slots, summaries, strict=True):
        joined = np.concatenate([block[:, :, own] for block in blocks], axis=1)
        numbers = np.where(np.isnan(joined[1:]), moments.empty(1, 1), joined[1:])
        tables.append(Table(fit.keys if view.by else NO_KEYS, joined[0, 0], fit.features, numbers, found))
    return tables


def from_lists(column: pl.Series) -> tuple[Array, Array]:
    """A list column's offsets and its values end to end."""
    lists = column.rechunk().to_arrow()
    return ragged.offsets_of(column.list.len().fill_null(0).to_numpy()), pl.Series(lists.flatten()).to_numpy()


_Tables = Sequence[tuple[View, Table | None, int]]


def _moment_columns(tables: _Tables, features: list[Feature]) -> dict[str, pl.Series]:
    blocks = []
    for _, table, size in tables:
        block = np.full((len(moments.FIELDS) + 2, len(features), size), np.nan)
        if table:
            found = table.moments_of(features)
            block[0], block[1] = table.rows, missing(table.rows, found)
            block[2:] = found
            block[2 + moments.MIN :, found[moments.COUNT] == 0] = np.nan
        blocks.append(block)
    joined = np.concatenate(blocks, axis=2)
    return {
        name: pl.Series(values.ravel(), nan_to_null=True)
        for name, values in zip(("rows", "missing", *moments.FIELDS), joined, strict=True)
    }


def _summary_columns(
    tables: _Tables, features: list[Feature], written: set[tuple[View, Feature]]
) -> dict[str, pl.Series]:
    """A summary that several steps share is stored with the first of them."""
    parts = []
    for feature in features:
        for view, table, size in tables:
            fresh = table and feature in table.summaries and (view, feature) not in written
            parts.append(table.summaries[feature] if table and fresh else Summary.empty(size))
            written.update([(view, feature)] if fresh else [])
    joined = Summary.join(parts)
    flats = (joined.values, joined.below, joined.upto)
    return {
        name: _lists(joined.offsets, flat.astype(np.float64))
        for name, flat in zip(_SUMMARY, flats, strict=True)
    }


def _groups(fits: Sequence[StepFit], fit: StepFit) -> pl.Series:
    """A step's keys as a struct that has a field for every key of every step."""
    fields = {
        name: column.clear(fit.keys.height)
        for other in fits
        for name, column in zip(other.step.by, other.keys, strict=True)
    }
    fields |= dict(zip(fit.step.by, fit.keys, strict=True))
    if not fields:
        return pl.Series(dtype=pl.String)
    return pl.DataFrame([column.alias(name) for name, column in fields.items()]).to_struct()


def _lists(offsets: Array, flat: Array) -> pl.Series:
    import pyarrow as pa

    # `pa.array` would import pandas.
    return pl.Series(pa.LargeListArray.from_arrays(pl.Series(offsets).to_arrow(), pl.Series(flat).to_arrow()))
