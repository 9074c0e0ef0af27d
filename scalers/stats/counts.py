"""Exact counts of a column's values, with the moments of a target for each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from scalers import keys
from scalers.errors import LimitError
from scalers.ragged import Array
from scalers.stats.groups import number_keys

MOST_DISTINCT = 200_000_000

# A value's sums: its rows, and with a target those of them that have one, the target's mean in them,
# and the sum of its squared deviations.
SUMS = ("count", "target_count", "target_mean", "target_squares")
COUNT, TARGET_COUNT, TARGET_MEAN, TARGET_SQUARES = range(len(SUMS))


class CountView(NamedTuple):
    """A way to count a column: in groups, periods and folds, and with a target.

    The column None is one that is missing in every row. With `presence_only`, all the values that
    are not missing count as one.
    """

    column: str | None
    by: tuple[str, ...] = ()
    as_of: str | None = None
    target: str | None = None
    fold_by: str | None = None
    folds: int = 0
    presence_only: bool = False

    @property
    def keys(self) -> tuple[str, ...]:
        return self.by if self.as_of is None else (*self.by, self.as_of)

    @property
    def key_names(self) -> list[str]:
        """What each key column of its counts stands for. The value comes last."""
        return [*self.keys, *([] if self.fold_by is None else [self.fold_by]), self.column or ""]


@dataclass(frozen=True)
class Counts:
    """Distinct rows of keys, in no order, with their sums. Counts are integers unless rows have weights."""

    keys: pl.DataFrame
    sums: pl.DataFrame

    @staticmethod
    def of(columns: Sequence[pl.Series], weights: Array | None = None, target: Array | None = None) -> Counts:
        """Count the rows of a batch. `target` is NaN where it is missing."""
        frame = keys.key_frame(columns)
        if weights is None and target is None:
            distinct, ids = number_keys(frame, sort=False)
            return Counts(distinct, pl.DataFrame({"count": np.bincount(ids)}))
        weights = np.ones(frame.height) if weights is None else weights
        if target is None:
            return _added_up(frame, weights[None])
        has_target = ~np.isnan(target)
        sums = [weights, weights * has_target, np.where(has_target, target, 0), np.zeros(frame.height)]
        return _added_up(frame, sums)

    @staticmethod
    def of_tally(values: pl.Series, counts: Array) -> Counts:
        """From values and the rows of each. Merge the result if a value may repeat."""
        return Counts(keys.key_frame([values]), pl.DataFrame({"count": counts}))

    @property
    def values(self) -> pl.Series:
        return self.keys.to_series(self.keys.width - 1)

    @staticmethod
    def merge(view: CountView, parts: Sequence[Counts]) -> Counts:
        frame = pl.concat(keys.unify([part.keys for part in parts], view.key_names))
        sums = pl.concat([part.sums for part in parts], how="vertical_relaxed")
        merged = _added_up(frame, [column.to_numpy() for column in sums])
        return Counts(merged.keys, merged.sums.cast(pl.Int64)) if sums.dtypes == [pl.Int64] else merged

    @staticmethod
    def concat(view: CountView, parts: Sequence[Counts]) -> Counts:
        """Parts that share no key."""
        frame = pl.concat(keys.unify([part.keys for part in parts], view.key_names))
        return Counts(frame, pl.concat([part.sums for part in parts], how="vertical_relaxed"))

    def split(self, shards: int) -> list[Counts]:
        """Shards by the hash of each value's text, so that a value's shard is the same in any type."""
        values = self.values
        if values.dtype == pl.String:
            values = values.str.to_lowercase()
        shard = values.hash().zip_with(values.is_not_null(), pl.Series([0], dtype=pl.UInt64)) % shards
        return [Counts(self.keys.filter(shard == at), self.sums.filter(shard == at)) for at in range(shards)]

    def totals(self) -> pl.DataFrame:
        """Each value with its count over all groups and folds, sorted by value. Null is among them."""
        whole = Counts(self.values.alias("key0").to_frame(), self.sums.select("count"))
        if self.keys.width > 1:
            whole = Counts.merge(CountView(""), [whole])
        return pl.DataFrame({"category": whole.values, "count": whole.sums["count"]}).sort("category")

    def to_columns(self) -> dict[str, pl.Series]:
        return {column.name: column for column in (*self.keys, *self.sums)}

    @staticmethod
    def from_columns(view: CountView, columns: Mapping[str, pl.Series]) -> Counts:
        named = {name: column.alias(name) for name, column in columns.items()}
        frame = pl.DataFrame([named[f"key{at}"] for at in range(len(view.key_names))])
        return Counts(frame, pl.DataFrame([named[name] for name in SUMS if name in named]))


def add_up(ids: Array, size: int, sums: Array | Sequence[Array]) -> Array:
    """The sums of each id, from those of rows that have one. The target's merge by Chan's formula."""
    count = np.bincount(ids, sums[COUNT], size)
    if len(sums) == 1:
        return count[None]
    target_count = np.bincount(ids, sums[TARGET_COUNT], size)
    divisor = np.where(target_count > 0, target_count, 1)
    mean = np.bincount(ids, sums[TARGET_COUNT] * sums[TARGET_MEAN], size) / divisor
    deviation = sums[TARGET_MEAN] - mean.take(ids)
    weighted = sums[TARGET_COUNT] * deviation
    shift = np.bincount(ids, weighted, size) / divisor  # what rounding took from the mean
    deviation *= weighted
    deviation += sums[TARGET_SQUARES]
    squares = np.maximum(np.bincount(ids, deviation, size) - target_count * shift**2, 0)
    return np.array([count, target_count, mean + shift, squares])


def _added_up(frame: pl.DataFrame, sums: Array | Sequence[Array]) -> Counts:
    distinct, ids = number_keys(frame, sort=False)
    return Counts(distinct, pl.DataFrame(dict(zip(SUMS, add_up(ids, distinct.height, sums), strict=False))))


def refuse_too_many(counted: Mapping[CountView, Counts]) -> None:
    if sum(counts.keys.height for counts in counted.values()) > MOST_DISTINCT:
        largest = max(counted, key=lambda view: counted[view].keys.height)
        raise LimitError(
            f"the counted columns have over {MOST_DISTINCT:,} distinct values, which is the limit; "
            f"{largest.column!r} has the most",
            "is it an id? Leave it out, or fit fewer columns at a time",
        )
