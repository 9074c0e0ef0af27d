"""A fit at a glance: each column's training statistics and whole-data parameters."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from scalers.fitted.step_fit import StepFit
from scalers.stats import moments
from scalers.stats.ragged import Array
from scalers.stats.summary import Summary
from scalers.stats.table import Table, missing


def describe(fits: Sequence[StepFit], raw: Table | None) -> pl.DataFrame:
    """A row per step and feature."""
    frames = []
    for fit in fits:
        columns: dict[str, object] = {
            "column": [str(feature) for feature in fit.features],
            "method": fit.step.method,
        }
        if fit.step.by:
            columns |= {"by": ", ".join(fit.step.by), "groups": fit.keys.height}
        if raw:
            found = raw.moments_of(fit.features)[:, :, 0]
            columns |= {"count": found[moments.COUNT], "missing": missing(raw.rows, found)}
            columns |= {name: found[moments.FIELDS.index(name)] for name in ("mean", "std", "min", "max")}
        columns |= {
            name: values[:: fit.slots]
            for name, values in fit.parameters.items()
            if isinstance(values, np.ndarray)
        }
        frames.append(pl.DataFrame(columns))
    return pl.concat(frames, how="diagonal")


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


def number(value: float) -> str:
    """A number as people like to read it."""
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value + 0:.4g}"
