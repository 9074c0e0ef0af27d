"""The counts of one batch of rows, whose columns arrive a block at a time."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import polars as pl

from scalers import floats, keys
from scalers.errors import DataError
from scalers.folds import Folds
from scalers.ragged import Array
from scalers.stats.counts import Counts, CountView
from scalers.threads import parallel_map

# How each column is counted. The views of None say how the rows themselves are.
type CountsRequest = Mapping[str | None, Sequence[CountView]]


class BatchCounter:
    """Give it each block with `add`, then call `finish`.

    `controls` has the columns of keys, folds and targets, and `text` names those that are stored as text.
    """

    def __init__(
        self,
        request: CountsRequest,
        *,
        rows: int,
        controls: Mapping[str, pl.Series],
        text: Collection[str],
        weights: Array | None,
    ) -> None:
        self._request, self._rows, self._controls, self._weights = request, rows, controls, weights
        self._counts: dict[CountView, Counts] = {}
        self._targets: dict[str | None, Array | None] = {None: None}
        self._folds: dict[CountView, pl.Series] = {}
        for view in request.get(None, ()):
            if view.target is not None:
                self._targets[view.target] = target = _target(controls[view.target], view.target)
                if view.fold_by is not None:
                    folds = Folds(view.folds, is_text=view.fold_by in text).of(controls[view.fold_by])
                    self._folds[view] = _known_folds(folds, target, view.fold_by)

    def add(self, names: Sequence[str], block: pl.DataFrame) -> None:
        """Count a block, whose columns are `names` in order."""
        columns = {
            view: block.to_series(at) for at, name in enumerate(names) for view in self._request.get(name, ())
        }
        counted = parallel_map(lambda view: self._count(view, columns[view]), list(columns))
        self._counts.update(zip(columns, counted, strict=True))

    def add_tally(self, name: str, values: pl.Series, counts: Array) -> None:
        """Count a column, with no groups or target, from its values and the rows of each."""
        self._counts[CountView(name)] = Counts.merge(CountView(name), [Counts.of_tally(values, counts)])

    def finish(self) -> dict[CountView, Counts]:
        for view in self._request.get(None, ()):
            if view == CountView(None) and self._weights is None:
                self._counts[view] = Counts.of_tally(pl.Series([None]), np.array([self._rows]))
            else:
                self._counts[view] = self._count(view, pl.Series(dtype=pl.Boolean).clear(self._rows))
        return self._counts

    def _count(self, view: CountView, values: pl.Series) -> Counts:
        if view.presence_only:
            values = keys.canonical(values).is_not_null().replace(False, None)
        folds = [] if view.fold_by is None else [self._folds[view._replace(column=None)]]
        columns = [*(self._controls[name] for name in view.keys), *folds, values]
        return Counts.of(columns, self._weights, self._targets[view.target])


def _target(column: pl.Series, name: str) -> Array:
    target = floats.numbers(column).astype(np.float64)
    if np.isinf(target).any():
        raise DataError(f"the target {name!r} holds an infinite value", "leave such rows out with `where`")
    return target


def _known_folds(folds: Array, target: Array, name: str) -> pl.Series:
    if ((folds < 0) & ~np.isnan(target)).any():
        raise DataError(
            f"column {name!r} has a missing value, so that row's fold is unknown",
            "choose a `fold_by` column that every row has, or leave such rows out with `where`",
        )
    return pl.Series(np.maximum(folds, 0))
