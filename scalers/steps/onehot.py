"""One-hot encoding: a column for each category."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Literal, NamedTuple

import polars as pl

from scalers import formula, keys
from scalers.errors import LimitError
from scalers.formula import Expr
from scalers.formula.fitted_step import Missing
from scalers.formula.stored import MISSING, refused
from scalers.steps.codes import CodeEncoder
from scalers.steps.step_statistics import EarlierFit, StepStatistics

MOST_INDICATORS = 1_000

# The code of a category that has no column, and so gives all zeros.
_DROPPED = -1


class _Indicators(NamedTuple):
    """The one-hot columns of an older fit: their number, and the codes of `_null` and `_infrequent`."""

    columns: int = 0
    null: int | None = None
    bucket: int | None = None
    has_dropped: bool = False

    @staticmethod
    def of(earlier: EarlierFit | None) -> _Indicators:
        if earlier is None:
            return _Indicators()
        return _Indicators(
            columns=len(earlier.indicators or ()),
            null=earlier.value("null") if earlier.value("has_null") else None,
            bucket=earlier.value("bucket") if earlier.value("has_bucket") else None,
            has_dropped=bool(earlier.value("has_dropped")),
        )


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

    def parameters(self, stats: StepStatistics) -> Mapping[str, Any]:
        categories = self._categories(stats)
        if len(categories.new) > MOST_INDICATORS and self.max_categories is None:
            raise LimitError(
                f"column {stats.column_of(0)!r} has {len(categories.new):,} categories, and onehot makes at "
                f"most {MOST_INDICATORS:,} columns unless it is told to",
                "is it an id? Leave it out, set max_categories or min_frequency, or use ordinal",
            )
        kept = _Indicators.of(stats.earlier)
        extra = []
        if categories.has_missing and kept.null is None:
            extra.append("null")
        if categories.is_infrequent.any() and kept.bucket is None:
            extra.append("infrequent")
        labels = [*map(_label, categories.values.gather(categories.new)), *extra]

        drops = not stats.earlier and self._drops_one_of(len(labels))
        first = _DROPPED if drops else kept.columns
        code_of = {label: first + len(categories.new) + at for at, label in enumerate(extra)}
        null, bucket = code_of.get("null", kept.null), code_of.get("infrequent", kept.bucket)
        parameters = categories.parameters(first, bucket, size=first + len(labels))
        if null is not None:
            parameters["decoded"].values[null + 1] = -1
        return {
            **parameters,
            "labels": labels[1:] if drops else labels,
            "null": _DROPPED if null is None else null,
            "bucket": _DROPPED if bucket is None else bucket,
            "has_null": null is not None,
            "has_bucket": bucket is not None,
            "has_dropped": drops or kept.has_dropped,
        }

    def _drops_one_of(self, columns: int) -> bool:
        return columns >= 2 if self.drop == "first" else self.drop == "if_binary" and columns == 2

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
