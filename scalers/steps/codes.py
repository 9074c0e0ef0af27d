"""Encoders that give each category a code or a column."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import polars as pl

from scalers import formula, keys
from scalers.errors import ConfigError, DataError, LimitError
from scalers.formula import Expr
from scalers.formula.fitted_step import Missing
from scalers.formula.stored import LOST, MISSING, refused, reported
from scalers.formula.tree import as_number
from scalers.key_table import KeyTable
from scalers.ragged import Array, Lists
from scalers.stats.counts import COUNT
from scalers.stats.groups import union
from scalers.steps.encoder import Encoder
from scalers.steps.sample import EarlierFit, Sample

MOST_INDICATORS = 1_000

# The code of a category that has no column, and so gives all zeros.
_DROPPED = -1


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

    def parameters(self, codes: Array, size: int) -> dict[str, Any]:
        """For these categories' `codes`. `decoded` has the category of each code from -1 to `size` - 1."""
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

    def _categories(self, stats: Sample) -> Categories:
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
    values, (places, old_places) = union([keys.key_frame([now.values]), old], [column])
    counts, codes = np.zeros(values.height), np.full(values.height, np.nan)
    counts[places], codes[old_places] = now.counts, has_category - 1
    new = places[now.new]
    return Categories(values.to_series(), counts, codes, new[np.isnan(codes[new])], now.has_missing)


def _earlier(stats: Sample, name: str) -> Any:
    assert stats.earlier
    values: Any = stats.earlier.parameters[name]
    return values.values if isinstance(values, Lists) else values[0]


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

    def parameters(self, stats: Sample) -> Mapping[str, Any]:
        categories = self._categories(stats)
        if stats.earlier:
            bucket, first = _earlier(stats, "bucket"), len(_earlier(stats, "decoded")) - 1
        else:
            bucket, first = len(categories.new), 0
        codes = np.where(np.isnan(categories.earlier_codes), bucket, categories.earlier_codes)
        codes[categories.new] = first + np.arange(len(categories.new))
        parameters = categories.parameters(codes, max(first + len(categories.new), int(bucket) + 1))
        return {**parameters, "bucket": bucket}

    def forward(self, x: Expr, p: Any) -> Any:
        at, is_missing = p.categories.find(x), formula.is_missing(x)
        code = p.codes.get(at, MISSING if self.unknown == "null" else p.bucket)
        return self._checked(formula.where(is_missing, MISSING, code), (at < 0) & ~is_missing, x)


class OneHot(CodeEncoder, frozen=True, kw_only=True, tag="onehot"):
    """An int8 column of 0 and 1 for each category, named `<name>_<category>`, in the column's place.

    Then come `<name>_null` if the fit saw missing values, and `<name>_infrequent` if any categories
    were. An unknown value is reported, and goes to that last column or else gives all zeros. The
    inverse gives the category, or null for those two columns.

    Args:
        order: Columns follow the `sorted` values, or their falling `frequency`.
        categories: The categories in the order of their columns; or such a list for each column.
        min_frequency: A category with fewer rows is infrequent. Below 1, it is a share of the rows.
        max_categories: The most columns, counting `_infrequent` but not `_null`.
        unknown: For a value that the fit did not see: `other` as above, `null` in all columns, or an `error`.
        drop: Leave out the `first` column, or do so only `if_binary`. An unknown value that would give
            all zeros is then an error.

    >>> import polars as pl, scalers
    >>> frame = pl.DataFrame({"size": ["S", "M"]})
    >>> scalers.fit(frame, scalers.OneHot()).transform(frame).rows(named=True)
    [{'size_M': 0, 'size_S': 1}, {'size_M': 1, 'size_S': 0}]
    """

    drop: Literal["first", "if_binary"] | None = None

    fills_absent: ClassVar[bool] = True

    @property
    def missing(self) -> Missing:
        return "null" if self.unknown == "null" else "filled"

    def output_type(self, types: Collection[str]) -> str:
        return self.dtype or "int8"

    def parameters(self, stats: Sample) -> Mapping[str, Any]:
        categories = self._categories(stats)
        if len(categories.new) > MOST_INDICATORS and self.max_categories is None:
            raise LimitError(
                f"column {stats.column_of(0)!r} has {len(categories.new):,} categories, and onehot makes at "
                f"most {MOST_INDICATORS:,} columns unless it is told to",
                "is it an id? Leave it out, set max_categories or min_frequency, or use ordinal",
            )
        labels = [_label(value) for value in categories.values.gather(categories.new)]
        first, null_code, bucket, has_dropped = 0, np.nan, np.nan, False
        if stats.earlier:
            first, has_dropped = len(stats.earlier.indicators or ()), bool(_earlier(stats, "has_dropped"))
            null_code, bucket = (
                _earlier(stats, name) if _earlier(stats, f"has_{name}") else np.nan
                for name in ("null", "bucket")
            )
        extra = []
        if categories.has_missing and np.isnan(null_code):
            extra.append("null")
        if categories.is_infrequent.any() and np.isnan(bucket):
            extra.append("infrequent")
        labels += extra
        if (
            not stats.earlier
            and self.drop
            and (len(labels) == 2 or (self.drop == "first" and len(labels) > 2))
        ):
            first, has_dropped = _DROPPED, True
        places = {label: first + len(categories.new) + at for at, label in enumerate(extra)}
        null_code, bucket = places.get("null", null_code), places.get("infrequent", bucket)

        codes = np.where(np.isnan(categories.earlier_codes), bucket, categories.earlier_codes)
        codes[categories.new] = first + np.arange(len(categories.new))
        parameters = categories.parameters(codes, first + len(labels))
        if not np.isnan(null_code):
            parameters["decoded"].values[int(null_code) + 1] = -1
        return {
            **parameters,
            "labels": labels[max(-first, 0) :],
            "null": np.nan_to_num(null_code, nan=_DROPPED),
            "bucket": np.nan_to_num(bucket, nan=_DROPPED),
            "has_null": not np.isnan(null_code),
            "has_bucket": not np.isnan(bucket),
            "has_dropped": has_dropped,
        }

    def forward(self, x: Expr, p: Any) -> Any:
        at = p.categories.find(x)
        is_null = formula.is_missing(x) & (p.has_null > 0)
        is_unknown = (at < 0) & ~is_null
        code = formula.where(
            is_null, p.null, p.codes.get(at, MISSING if self.unknown == "null" else p.bucket)
        )
        if self.unknown == "other":
            message = "column {column} holds the unknown category {value}, but all zeros mean a known one"
            is_ambiguous = (p.has_dropped > 0) & (p.has_bucket < 1)
            code = refused(
                code, is_unknown & is_ambiguous, x, message, 'leave out `drop`, or set unknown = "null"'
            )
        return self._checked(code, is_unknown, x)


def _label(category: object) -> str:
    if isinstance(category, bytes):
        return keys.convert(pl.Series([category]), pl.String())[0]  # type: ignore[no-any-return]
    if isinstance(category, float) and category.is_integer() and abs(category) < 2**53:
        return str(int(category))
    return str(category)
