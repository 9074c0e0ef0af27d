"""A fit at a glance: each column's training statistics and whole-data parameters."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from scalers.column_types import Feature
from scalers.errors import ConfigError, suggest
from scalers.forks import use_polars
from scalers.formula.fitted_step import FittedStep, features_of
from scalers.key_table import KeyTable
from scalers.ragged import Array, Lists
from scalers.reports import text
from scalers.stats import moments
from scalers.stats.statistics import Statistics
from scalers.stats.summary import Summary

_COMMONEST = 8
_COMMONEST_IN_TABLE = 3


def describe(fits: Sequence[FittedStep], statistics: Statistics) -> pl.DataFrame:
    """A row for each step and feature. `commonest` has categories with their shares of the values."""
    use_polars()
    missing = statistics.missing_by_column() if statistics else {}
    frames = []
    for fit in fits:
        features = features_of([fit])
        columns: dict[str, object] = {
            "column": [str(feature) for feature in features],
            "method": " > ".join(link.formula.method for link in fit.links),
        }
        if fit.settings.keys:
            columns |= {"by": ", ".join(fit.settings.keys), "groups": len(fit.keys)}
        if statistics and all(feature in statistics.raw.positions for feature in features):
            found = statistics.raw.moments_of(features)[:, :, 0]
            columns |= {"count": found[moments.COUNT], "missing": moments.missing(statistics.raw.rows, found)}
            columns |= {name: found[moments.FIELDS.index(name)] for name in ("mean", "std", "min", "max")}
        elif statistics:
            lacking = np.array(
                [missing.get(feature.column, statistics.raw.rows[0]) for feature in features], float
            )
            columns |= {"count": statistics.raw.rows[0] - lacking, "missing": lacking}
        for formula, parameters in fit.links:
            for name, values in parameters.items():
                if isinstance(values, KeyTable):
                    columns["categories"] = len(values)
                elif isinstance(values, np.ndarray) and not formula.ungrouped and fit.settings.as_of is None:
                    columns[f"{formula.method}_{name}" if name in columns else name] = values[:: fit.slots]
        frames.append(pl.DataFrame(columns))
    described = pl.concat(frames, how="diagonal_relaxed")
    commonest = {name: _commonest(statistics, name) for name in categorical(fits, statistics)}
    if not commonest:
        return described
    kind = pl.List(pl.Struct({"category": pl.String, "share": pl.Float64}))
    return described.with_columns(
        commonest=pl.Series(list(map(commonest.get, described["column"])), dtype=kind)
    )


def categorical(fits: Sequence[FittedStep], statistics: Statistics) -> list[str]:
    """The columns whose values were counted, unless they are numbers that no step takes as categories."""
    counted = {view.column for view in statistics.counts if not view.presence_only}
    names = [
        column.name
        for fit in fits
        for column in fit.columns
        if column.name in counted
        and ("categories" in fit.links[0].parameters or Feature(column.name) not in statistics.raw.positions)
    ]
    return list(dict.fromkeys(names))


def _commonest(statistics: Statistics, column: str) -> list[dict[str, object]]:
    counts = statistics.counts_of(column)
    assert counts is not None
    counts = counts.drop_nulls("category")
    top = counts.sort("count", descending=True, maintain_order=True).head(_COMMONEST)
    return [
        {"category": name, "share": count / counts["count"].sum()}
        for name, count in zip(text.key_names(top.select("category")), top["count"], strict=True)
    ]


def for_reading(described: pl.DataFrame) -> pl.DataFrame:
    """What `describe` gave, with the commonest categories as text and without what says little."""
    shown = described.drop("count", "pivot", strict=False)
    if "commonest" not in shown.columns:
        return shown
    listed = [
        ", ".join(
            f"{text.label(each['category'])} ({text.percent(each['share'])})"
            for each in (commonest or ())[:_COMMONEST_IN_TABLE]
        )
        for commonest in shown["commonest"].to_list()
    ]
    return shown.with_columns(commonest=pl.Series(listed, dtype=pl.String))


def split(shown: pl.DataFrame) -> list[pl.DataFrame]:
    """What `for_reading` gave, as tables that fit a terminal: numbers, categories, and last parameters."""
    of_numbers = pl.selectors.by_name(
        "missing", "mean", "std", "min", "max", "distribution", require_all=False
    )
    of_categories = pl.selectors.by_name("missing", "categories", "commonest", require_all=False)
    is_categorical = pl.col("commonest") != "" if "commonest" in shown.columns else pl.lit(False)
    is_numeric = pl.col("mean").is_not_null() if "mean" in shown.columns else pl.lit(False)
    of_data = [
        shown.filter(is_numeric | ~is_categorical).select("column", of_numbers),
        shown.filter(is_categorical).select("column", of_categories),
    ]
    return [
        *(
            part.unique("column", keep="first", maintain_order=True)
            for part in of_data
            if part.height and part.width > 1
        ),
        shown.drop(of_numbers | of_categories),
    ]


def categories(fits: Sequence[FittedStep], column: str, statistics: Callable[[], Statistics]) -> pl.DataFrame:
    """A column's categories with their codes and counts, from an encoder that gives codes if any does."""
    use_polars()
    encoders = [
        (fit.columns[0].name, parameters)
        for fit in fits
        for _, parameters in fit.links
        if isinstance(parameters.get("categories"), KeyTable)
    ]
    own = [parameters for name, parameters in encoders if name == column]
    if not own:
        raise ConfigError(
            f"{column!r} is not an encoded column", suggest(column, [name for name, _ in encoders])
        )
    parameters = next((each for each in own if "codes" in each), None)
    if parameters:
        table, codes, counts = (parameters[name] for name in ("categories", "codes", "counts"))
        assert isinstance(table, KeyTable) and isinstance(codes, Lists) and isinstance(counts, Lists)
        found = pl.DataFrame(
            {"category": table.frame.to_series(), "code": codes.values, "count": counts.values}
        )
    else:
        totals = statistics().counts_of(column)
        assert totals is not None
        found = totals.drop_nulls("category").select("category", code=None, count="count")
    is_whole = (found["count"] == found["count"].cast(pl.Int64)).all()
    found = found.cast({"code": pl.Int32, "count": pl.Int64 if is_whole else pl.Float64})
    return found.sort("code", maintain_order=True)


def histogram_edges(summaries: Sequence[Summary], bins: int) -> Array:
    """Even bins over the bulk of the values, so that one outlier does not flatten the picture."""
    ends = np.array(
        [[summary.percentiles(percent)[0] for percent in (0, 0.5, 99.5, 100)] for summary in summaries]
    )
    least, low, high, most = ends[:, 0].min(), ends[:, 1].min(), ends[:, 2].max(), ends[:, 3].max()
    if high == low or most - least < 1.5 * (high - low):
        low, high = least, most
    whole = all((summary.values == np.round(summary.values)).all() for summary in summaries)
    if whole and high - low < 2**52:  # bins of unequal numbers of integers would show false spikes
        step = np.ceil((high - low + 1) / bins)
        return np.asarray(np.floor(low) - 0.5 + step * np.arange(np.ceil((high - low + 1) / step) + 1))
    pad = 0 if high > low else abs(low) / 2 or 0.5
    return np.asarray(np.linspace(low - pad, high + pad, bins + 1))


def histogram(summary: Summary, edges: Array) -> Array:
    """The share of the rows in each bin. Rows beyond the edges are in none."""
    below, upto = summary.counts(edges)
    return np.asarray(np.diff(np.append(below[:-1], upto[-1])) / summary.upto[-1])
