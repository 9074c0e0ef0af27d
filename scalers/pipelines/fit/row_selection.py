"""Which of a batch's rows count, and for how much: `where` and the weights."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from scalers import floats
from scalers.errors import DataError
from scalers.pipelines.fit.request import Layout, StatisticsRequest
from scalers.ragged import Array


class RowSelection(NamedTuple):
    """`kept` marks the `rows` rows that count, or is None for all. `weights` has those of the kept rows.

    `selected` is how many rows `where` selects, those of weight 0 too.
    """

    kept: Array | None
    rows: int
    weights: Array | None
    selected: int


class RowSelector:
    """For rows of one layout. `columns` are those that say how rows count."""

    def __init__(self, request: StatisticsRequest, layout: Layout) -> None:
        self._weight, self._keys = request.weight, layout.keys
        # A key that is also stored is read, to be checked against its folder.
        unstored = set(layout.keys) - dict(layout.types).keys()
        self._conditions = request.where.on_rows(unstored) if request.where else ()
        filtered = [name for condition in self._conditions for name in sorted(condition.names)]
        self.columns = list(dict.fromkeys([*request.controls, *filtered]))

    def select(self, columns: Mapping[str, pl.Series], rows: int) -> RowSelection:
        kept = weights = None
        if self._conditions:
            kept = np.logical_and.reduce([each.holds(columns, self._keys, rows) for each in self._conditions])
        selected = count = rows if kept is None else int(kept.sum())
        if self._weight is not None:
            weights = floats.numbers(columns[self._weight]).astype(np.float64)
            _check_weights(weights if kept is None else weights[kept], self._weight)
            kept = weights > 0 if kept is None else kept & (weights > 0)
            weights = weights[kept]
            count = len(weights)
        return RowSelection(None if count == rows else kept, count, weights, selected)


def _check_weights(weights: Array, name: str) -> None:
    if len(wrong := weights[~((weights >= 0) & (weights < np.inf))]):
        found = "null or NaN" if np.isnan(wrong[0]) else f"{wrong[0]:g}"
        raise DataError(
            f"the weight column {name!r} holds {found}",
            "weights must be finite and 0 or more; `where` can leave such rows out",
        )
