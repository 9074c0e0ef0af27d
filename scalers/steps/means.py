"""Encoders that replace a category by a statistic of its rows."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import msgspec
import numpy as np

from scalers import formula, ragged
from scalers.errors import DataError
from scalers.formula import Expr
from scalers.formula.fitted_step import Missing, Settings
from scalers.formula.stored import MISSING, ROW_FOLD, reported
from scalers.key_table import KeyTable
from scalers.ragged import Array, Lists
from scalers.stats.cells import CellCounts, Cells
from scalers.stats.counts import COUNT, TARGET_COUNT, TARGET_MEAN, TARGET_SQUARES, add_up
from scalers.steps.encoder import Encoder
from scalers.steps.step_statistics import StepStatistics

MOST_FOLDS = 100


def _categories(counts: CellCounts) -> dict[str, Any]:
    """All the categories, and for each cell the positions among them of those that it has."""
    return {"categories": KeyTable([counts.categories]), "entries": Lists(counts.offsets, counts.codes)}


def _entry(x: Expr, p: Any) -> Any:
    """The place of x among its cell's categories, or -1."""
    return p.entries.find(p.categories.find(x))


class Frequency(Encoder, frozen=True, kw_only=True, tag="frequency"):
    """The category's share of the training rows that have a value.

    Null and NaN give null. An unknown value gives 0, and is reported. There is no inverse.

    Args:
        normalize: If false, give the count and not the share.

    >>> import polars as pl, scalers
    >>> fitted = scalers.fit(pl.DataFrame({"size": ["S", "S", "S", "M", None]}), scalers.Frequency())
    >>> fitted.transform_one({"size": "S"})
    {'size': 0.75}
    """

    normalize: bool = True

    def parameters(self, stats: StepStatistics) -> Mapping[str, Any]:
        counts = stats.counts.without_folds()
        found = counts.sums[COUNT] / counts.present()[counts.cells] if self.normalize else counts.sums[COUNT]
        return {**_categories(counts), "frequencies": Lists(counts.offsets, found)}

    def forward(self, x: Expr, p: Any) -> Any:
        at, is_missing = _entry(x, p), formula.is_missing(x)
        return reported(
            formula.where(is_missing, MISSING, p.frequencies.get(at, 0)), (at < 0) & ~is_missing, "unknown"
        )


class TargetMean(Encoder, frozen=True, kw_only=True, tag="target"):
    """The category's mean of a target, shrunk towards the overall mean.

    For a category of n rows it is λ × its mean + (1 − λ) × the overall mean. λ is n / (n + smooth), or
    with `auto` n / (n + the category's variance / the overall variance). Missing is a category like any
    other. An unknown value gets the overall mean, and is reported. Rows with no target are left out.
    There is no inverse.

    So that a row's own target cannot leak into it, the row is encoded from the other folds alone, or
    with `as_of` from earlier periods alone. For rows that were not in the fit, pass `new_rows=True`.

    Args:
        target: A numeric or boolean column.
        smooth: `auto`, or how many rows of the overall mean are blended in.
        fold_by: The column that gives a row's fold: a whole number modulo `folds`, or for stored text its
            CRC-32 modulo `folds`. A date counts as its days since 1970.
        folds: How many folds.

    >>> import polars as pl, scalers
    >>> frame = pl.DataFrame({"id": [0, 1, 2, 3], "city": ["a", "a", "b", "b"], "late": [1, 0, 1, 1]})
    >>> step = scalers.TargetMean(["city"], target="late", fold_by="id", folds=2, smooth=0)
    >>> scalers.fit(frame, step).transform(frame)["city"].to_list()
    [0.0, 1.0, 1.0, 1.0]
    """

    target: str = ""
    smooth: Literal["auto"] | float = "auto"
    fold_by: str | None = None
    folds: int = 5

    fills_absent: ClassVar[bool] = True

    def validate(self) -> None:
        self.require(bool(self.target), "give the `target` column")
        self.require(
            self.smooth == "auto" or 0 <= float(self.smooth) < math.inf, 'smooth must be "auto", or 0 or more'
        )
        self.require(2 <= self.folds <= MOST_FOLDS, f"folds must be from 2 to {MOST_FOLDS}")
        self.require(self.fold_by is None or self.as_of is None, "give `fold_by` or `as_of`, not both")
        self.require(self.fold_by != self.target, "fold_by cannot be the target")
        self.require(self.fold_by not in (self.columns or ()), "fold_by cannot be the column that it encodes")
        if self.columns is not None:  # else it may be for a chain that has `as_of`
            self.validate_within(self)

    def validate_within(self, step: Any) -> None:
        self.require(
            (self.fold_by is None) != (step.as_of is None),
            "it needs either `fold_by` or `as_of`, so that a row's own target cannot leak into it",
            "give `fold_by` a column of row ids, such as row numbers; or `as_of` a column of dates",
        )
        self.require(
            self.target not in (*step.by, step.as_of),
            "the target cannot be in `by` or `as_of`: it would leak",
        )

    @property
    def settings(self) -> Settings:
        folds = 0 if self.fold_by is None else self.folds
        return msgspec.structs.replace(super().settings, fold_by=self.fold_by, folds=folds)

    @property
    def target_column(self) -> str | None:
        return self.target

    @property
    def missing(self) -> Missing:
        return "filled"

    def count_values(self, cells: Cells) -> Array:
        assert cells.counts
        return cells.counts.total(cells.counts.sums[TARGET_COUNT])

    def parameters(self, stats: StepStatistics) -> Mapping[str, Any]:
        """For each category and each cell a run of numbers: without each fold in turn, then with all."""
        by_fold, merged = stats.counts, stats.counts.without_folds()
        cells, size, folds = merged.cells, len(stats.cells), self.settings.folds
        opens = np.append(True, (np.diff(by_fold.codes) != 0) | (np.diff(by_fold.cells) != 0))
        entries = opens.cumsum() - 1
        self._refuse_empty_fold(stats)
        means, overall = [], []
        for left_out in range(folds + 1):
            used = by_fold.folds != left_out if left_out < folds else slice(None)
            own = add_up(entries[used], len(cells), by_fold.sums[:, used])
            whole = add_up(cells, size, own)
            # A group that lies wholly in one fold has no mean without it.
            overall.append(
                np.where(whole[TARGET_COUNT] > 0, whole[TARGET_MEAN], whole[TARGET_MEAN, stats.fallback])
            )
            trust = self._trust(own, (whole[TARGET_SQUARES] / whole[TARGET_COUNT])[cells])
            means.append(trust * own[TARGET_MEAN] + (1 - trust) * overall[-1][cells])
        return {
            **_categories(merged),
            "means": Lists(merged.offsets * (folds + 1), np.column_stack(means).ravel()),
            "overall": Lists(ragged.offsets_of(np.full(size, folds + 1)), np.column_stack(overall).ravel()),
        }

    def forward(self, x: Expr, p: Any) -> Any:
        at = _entry(x, p)
        known = p.means[formula.maximum(at, 0) * (self.settings.folds + 1) + ROW_FOLD]
        return reported(formula.where(at < 0, p.overall[ROW_FOLD], known), at < 0, "unknown")

    def _trust(self, sums: Array, overall_variance: Array) -> Array:
        """λ for each category; 0 where it has no rows, or the target never varies."""
        count = sums[TARGET_COUNT]
        if self.smooth == "auto":
            trust = overall_variance * count / (overall_variance * count + sums[TARGET_SQUARES] / count)
        else:
            trust = count / (count + self.smooth)
        return np.asarray(np.nan_to_num(trust))

    def _refuse_empty_fold(self, stats: StepStatistics) -> None:
        whole = stats.counts.take(np.flatnonzero(stats.is_whole))
        rows = np.bincount(whole.folds, whole.sums[TARGET_COUNT], self.settings.folds)
        if self.fold_by is not None and not rows.all():
            raise DataError(
                f"fold {rows.argmin()} of {self.folds} has no row with a target, "
                f"by the values of {self.fold_by!r}",
                "choose a `fold_by` column with more distinct values, or fewer folds",
            )
