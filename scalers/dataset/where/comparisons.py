"""Comparing two operands. Dates in text are compared as dates, never letter by letter."""

import operator
import re
import uuid
from collections.abc import Callable, Sequence
from datetime import date
from decimal import Decimal
from typing import Any

import polars as pl

from scalers import spellings
from scalers.dataset.where.operands import TIMESTAMP, Operand, Refusal, typed_like, unify

type Operator = Callable[[Any, Any], Any]

_EQUALITIES = (operator.eq, operator.ne)
_MIRRORED: dict[Operator, Operator] = {
    operator.lt: operator.gt,
    operator.le: operator.ge,
    operator.gt: operator.lt,
    operator.ge: operator.le,
}
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d{1,3})?", re.ASCII)
_PLAIN_INTEGER = re.compile(r"0|-?[1-9]\d*")
_DATE_PREFIX = re.compile(r"(\d{4})(?:[-/._](?:(\d\d?)[-/._]?)?)?", re.ASCII)
_MONTH_NAME = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_LIKE = re.compile(
    rf"(\d\d?|{_MONTH_NAME})[-/._ ](\d\d?|{_MONTH_NAME})[-/._, ]+\d{{4}}.*"
    rf"|\d{{4}}[-/._ ](\d\d?|{_MONTH_NAME})[-/._ ]\d.*",
    re.I,
)
_SHORT_LIST = 8
_DAY = 86_400 * 10**9


def compare(left: Operand, test: Operator, right: Operand) -> pl.Expr:
    """`test` is one of the six comparisons in `operator`."""
    if left.quoted is not None and right.quoted is None:
        return compare(right, _MIRRORED.get(test, test), left)
    if left.folders is not None and right.quoted is not None:
        return _compare_folders(left, test, [right.quoted])
    if left.folders is not None and right.folders is not None:
        left, right = _typed_keys(left, right)
    met: pl.Expr = test(*_comparable(left, right))
    return met


def is_between(value: Operand, low: Operand, high: Operand) -> pl.Expr:
    if not value.is_untyped and value.kind == "number":  # one float among the three makes all floats
        value, low, high = unify([value, low, high])
    return compare(value, operator.ge, low) & compare(value, operator.le, high)


def is_in(value: Operand, items: Sequence[Operand]) -> pl.Expr:
    """A long list of constants is looked up at once."""
    if value.folders is not None and all(item.quoted is not None for item in items):
        return _compare_folders(value, operator.eq, [item.quoted or "" for item in items])
    if all(item.kind == "number" for item in items):
        value = typed_like(value, pl.Int64())
    are_constant = not any(item.expr.meta.root_names() for item in items)
    if (
        len(items) > _SHORT_LIST
        and are_constant
        and value.folders is None
        and value.kind not in ("null", "other")
    ):
        value, *items = unify([value, *items])
        constants = pl.concat([pl.select(item.expr).to_series() for item in items])
        found = value.expr.is_in(constants.implode())
        return found | pl.lit(None, pl.Boolean) if constants.has_nulls() else found
    if not value.is_untyped and value.kind == "number":
        value, *items = unify([value, *items])
    return pl.any_horizontal(compare(value, operator.eq, item) for item in items)


def _comparable(left: Operand, right: Operand) -> tuple[pl.Expr, pl.Expr]:
    """Two expressions of one type, that compare as the operands do."""
    if left.kind == "date" and (start := _prefix_start(right.quoted or "")) is not None:
        # A prefix sorts just before the first moment that starts with it.
        return _nanoseconds(left) * 2, pl.lit(start * 2 - 1, pl.Int128)
    if left.dtype == pl.Binary and re.match(spellings.UUID, right.quoted or ""):
        # A UUID column is decoded as its 16 bytes. Others may hold the text.
        packed = pl.lit(uuid.UUID(right.quoted).bytes)
        return left.expr, pl.when(left.expr.bin.size() == 16).then(packed).otherwise(
            right.expr.cast(pl.Binary)
        )
    left, right = typed_like(left, right.dtype), typed_like(right, left.dtype)
    dtypes = {left.dtype, right.dtype}
    if left.kind == right.kind == "date" and len(dtypes) == 2 and pl.Datetime("ns") in dtypes:
        return _nanoseconds(left), _nanoseconds(right)
    if dtypes == {pl.Null()}:
        left = left.cast(pl.Boolean())
    if not all(dtype.is_signed_integer() for dtype in dtypes):
        left, right = unify([left, right])  # a needless cast would keep a scan from skipping row groups
    return left.expr, right.expr


def _nanoseconds(time: Operand) -> pl.Expr:
    """As Int128, since 64 bits of nanoseconds end in the year 2262."""
    if time.dtype == pl.Datetime("ns"):
        return time.expr.to_physical().cast(pl.Int128)
    return time.cast(TIMESTAMP).expr.to_physical().cast(pl.Int128) * 1000


def _typed_keys(left: Operand, right: Operand) -> tuple[Operand, Operand]:
    """Two keys as dates or as numbers if both spell those, and otherwise as text."""
    for dtype in (TIMESTAMP, pl.Float64()):
        try:
            return typed_like(left, dtype), typed_like(right, dtype)
        except Refusal:
            continue
    return left, right


def _compare_folders(key: Operand, test: Operator, literals: list[str]) -> pl.Expr:
    """Whether a key meets the test with any of the literals."""
    assert key.folders is not None
    texts = [*key.folders, *literals]
    timed = list(zip(texts, spellings.instants(pl.Series(texts, dtype=pl.String)), strict=True))
    folders, values = timed[: len(key.folders)], timed[len(key.folders) :]

    def meets(folder: tuple[str, int | None]) -> bool | None:
        answers = [_compare_texts(key.label, folder, test, value) for value in values]
        return None if None in answers else any(answers)

    met = pl.Series(map(meets, folders), dtype=pl.Boolean)
    return key.expr.replace_strict(key.folders, met, default=None, return_dtype=pl.Boolean)


def _compare_texts(
    label: str, key: tuple[str, int | None], test: Operator, value: tuple[str, int | None]
) -> bool | None:
    """Compare a folder's text with a literal's. Each comes with the instant that it spells, if any."""
    (folder, folder_time), (literal, literal_time) = key, value
    as_text = bool(test(folder, literal))
    if folder_time is not None and literal_time is not None:
        return bool(test(folder_time, literal_time))
    if _NUMBER.fullmatch(folder) and _NUMBER.fullmatch(literal):
        is_code = test in _EQUALITIES and not _PLAIN_INTEGER.fullmatch(folder)  # such as 007
        if is_code or as_text == test(Decimal(folder), Decimal(literal)):
            return as_text
        raise Refusal(
            f"{label} has {folder!r}, which compares with {literal!r} differently as text and as a number",
            "leave the quotes off the value to compare as numbers",
        )
    places = [_place(folder, folder_time), _place(literal, literal_time)]
    if None not in places:
        return bool(test(*places))
    are_times = [folder_time is not None, literal_time is not None]
    look_like_dates = [
        are_times[0] or _DATE_LIKE.fullmatch(folder),
        are_times[1] or _DATE_LIKE.fullmatch(literal),
    ]
    if test in _EQUALITIES:
        if not (any(are_times) and all(look_like_dates)):
            return as_text
    elif not folder and literal_time is not None:
        return None
    elif not literal or not any(look_like_dates):
        return as_text
    raise Refusal(
        f"{label} has {folder!r}, which cannot be compared with {literal!r} as a date",
        "dates must be real and start with the year, as in '2026-10-01'",
    )


def _place(text: str, time: int | None) -> tuple[int, int] | None:
    """Where a date or a prefix sorts: a year before its first month, and that before its first day."""
    if time is not None:
        return time, 2
    start = _prefix_start(text)
    return None if start is None else (start, int(len(text) > len("2026-")))


def _prefix_start(text: str) -> int | None:
    """The first instant of a year or a month, such as '2026' or '2026-10'."""
    if not (match := _DATE_PREFIX.fullmatch(text)):
        return None
    try:
        first = date(int(match[1]), int(match[2] or 1), 1)
    except ValueError:
        return None
    return (first - date(1970, 1, 1)).days * _DAY
