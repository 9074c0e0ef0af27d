"""Giving each category a code: what `Ordinal` does, and `OneHot` builds on."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import polars as pl

from scalers import formula, keys
from scalers.errors import ConfigError, DataError, MixedTypesError
from scalers.formula import Expr
from scalers.formula.stored import LOST, MISSING, refused, reported
from scalers.formula.tree import as_number
from scalers.key_table import KeyTable
from scalers.ragged import Array, Lists
from scalers.stats.counts import COUNT
from scalers.stats.groups import union
from scalers.steps.encoder import Encoder
from scalers.steps.step_statistics import EarlierFit, StepStatistics


class Categories(NamedTuple):
    """A column's sorted categories, each with its count, and the code that an older fit gave it or NaN.

    `new` lists, in the order of their codes, those that now get a code of their own.
    """

    values: pl.Series
    counts: Array
    earlier_codes: Array
    new: Array
    has_missing: bool

    @property
    def is_infrequent(self) -> Array:
        is_infrequent = np.isnan(self.earlier_codes)
        is_infrequent[self.new] = False
        return is_infrequent

    def parameters(self, first: int, bucket: int | None, size: int) -> dict[str, Any]:
        """New categories get the codes from `first` on, and infrequent ones that of the `bucket`.

        `decoded` has the category of each code from -1 to `size` - 1.
        """
        codes = self.earlier_codes.copy()
        codes[self.new] = first + np.arange(len(self.new))
        codes[self.is_infrequent] = bucket
        decoded = np.full(size + 1, float(LOST))
        own = np.flatnonzero(~self.is_infrequent)
        decoded[codes[own].astype(np.intp) + 1] = own
        lists = {"codes": codes, "counts": self.counts, "decoded": decoded}
        return {"categories": KeyTable([self.values])} | {
            name: Lists.of(each) for name, each in lists.items()
        }


class CodeEncoder(Encoder, frozen=True, kw_only=True):
    order: Literal["sorted", "frequency"] = "sorted"
    categories: Sequence[Any] | Mapping[str, Sequence[Any]] | None = None
    min_frequency: float | None = None
    max_categories: int | None = None
    unknown: Literal["other", "null", "error"] = "other"

    gives_codes: ClassVar[bool] = True
    is_ungrouped: ClassVar[bool] = True

    def validate(self) -> None:
        self.require(
            self.min_frequency is None or 0 < self.min_frequency < np.inf, "min_frequency must be above 0"
        )
        self.require(
            self.max_categories is None or self.max_categories >= 1, "max_categories must be at least 1"
        )
        self.require(self.categories is None or len(self.categories) > 0, "categories is empty")

    def inverse(self, y: Expr, p: Any) -> Any:
        at = formula.floor(as_number(y) + 1.5)
        is_code = (at >= 0) & (at < p.decoded.size)
        return p.categories.category(formula.where(is_code, p.decoded[formula.where(is_code, at, 0)], -1))

    def _checked(self, code: Expr, is_unknown: Expr, x: Expr) -> Expr:
        if self.unknown != "error":
            return reported(code, is_unknown, "unknown")
        message = "column {column} holds the unknown category {value}"
        return refused(code, is_unknown, x, message, 'refit, or set unknown = "other" or "null"')

    def _categories(self, stats: StepStatistics) -> Categories:
        counted = stats.counts.without_folds()
        values, counts = counted.categories, np.zeros(len(counted.categories))
        counts[counted.codes] = counted.sums[COUNT]
        total, has_missing = counts.sum(), values.has_nulls()
        values, counts = values.drop_nulls(), counts[values.null_count() :]

        order = None
        if (given := self._given(stats.column_of(0), values.dtype)) is not None:
            found = KeyTable([values]).find([given])
            rank = given.arg_sort()
            values, counts = given.gather(rank), np.where(found < 0, 0, counts[found])[rank.to_numpy()]
            order = rank.arg_sort().to_numpy()
        elif self.order == "frequency":
            order = np.argsort(-counts, kind="stable")
        is_frequent = self._is_frequent(counts, total)
        new = np.flatnonzero(is_frequent) if order is None else order[is_frequent[order]]
        categories = Categories(values, counts, np.full(len(values), np.nan), new, has_missing)
        return _with_earlier(categories, stats.earlier, stats.column_of(0)) if stats.earlier else categories

    def _given(self, column: str, dtype: pl.DataType) -> pl.Series | None:
        listed = self.categories.get(column) if isinstance(self.categories, Mapping) else self.categories
        if listed is None:
            return None
        given = keys.canonical(keys.from_values(listed)).drop_nulls()
        is_readable = dtype == given.dtype or dtype not in (pl.String, pl.Binary)
        converted = keys.convert(given, dtype) if is_readable else given
        if converted.has_nulls() or not len(given):
            raise DataError(
                f"the given categories of column {column!r} are not all of its type, {dtype}",
                "list values that the column can hold",
            )
        if converted.n_unique() < len(converted):
            raise ConfigError(f"{self.method}: categories lists a value twice")
        return converted

    def _is_frequent(self, counts: Array, total: float) -> Array:
        least = self.min_frequency or 0
        is_frequent = counts >= (least * total if least < 1 else least)
        if self.max_categories is not None and self.max_categories < is_frequent.sum() + 1:
            # As in scikit-learn: the infrequent ones count as one category, and later ones win ties.
            rarest = np.argsort(counts, kind="stable")[: len(counts) - self.max_categories + 1]
            is_frequent[rarest] = False
        return np.asarray(is_frequent)


def _with_earlier(now: Categories, earlier: EarlierFit, column: str) -> Categories:
    """The categories, joined by those that had a code of their own in an older fit."""
    table, decoded = earlier.parameters["categories"], earlier.parameters["decoded"]
    assert isinstance(table, KeyTable)
    assert isinstance(decoded, Lists)
    has_category = np.flatnonzero(decoded.values >= 0)
    old = table.frame[decoded.values[has_category].astype(np.intp)]
    try:
        values, (places, old_places) = union([keys.key_frame([now.values]), old], [column])
    except MixedTypesError:
        raise DataError(
            f"column {column!r} is {now.values.dtype}, but its kept codes are of {old.dtypes[0]} values",
            "give the column the type that it had, or fit it without `keep_codes`",
        ) from None
    counts, codes = np.zeros(values.height), np.full(values.height, np.nan)
    counts[places], codes[old_places] = now.counts, has_category - 1
    new = places[now.new]
    return Categories(values.to_series(), counts, codes, new[np.isnan(codes[new])], now.has_missing)


class Ordinal(CodeEncoder, frozen=True, kw_only=True, tag="ordinal"):
    """The category's code, as an int32.

    The n kept categories get 0 to n − 1, and the infrequent ones share n. Null and NaN give null.
    Unknown values are reported. The inverse gives the category, or null for n.

    Args:
        order: Codes follow the `sorted` values, or their falling `frequency`.
        categories: The categories in the order of their codes; or such a list for each column.
        min_frequency: A category with fewer rows is infrequent. Below 1, it is a share of the rows.
        max_categories: The most codes, counting that of the infrequent categories.
        unknown: A value that the fit did not see gets the code n (`other`), `null` or an `error`.

    >>> import polars as pl, scalers
    >>> fitted = scalers.fit(pl.DataFrame({"size": ["S", "M", "S"]}), scalers.Ordinal())
    >>> fitted.transform(pl.DataFrame({"size": ["M", "S", None]}))["size"].to_list()
    [0, 1, None]
    """

    def output_type(self, types: Collection[str]) -> str:
        return self.dtype or "int32"

    def parameters(self, stats: StepStatistics) -> Mapping[str, Any]:
        categories = self._categories(stats)
        if stats.earlier:
            bucket, first = stats.earlier.value("bucket"), len(stats.earlier.value("decoded")) - 1
        else:
            bucket, first = len(categories.new), 0
        size = max(first + len(categories.new), bucket + 1)
        return {**categories.parameters(first, bucket, size), "bucket": bucket}

    def forward(self, x: Expr, p: Any) -> Any:
        at, is_missing = p.categories.find(x), formula.is_missing(x)
        code = p.codes.get(at, MISSING if self.unknown == "null" else p.bucket)
        return self._checked(formula.where(is_missing, MISSING, code), (at < 0) & ~is_missing, x)
