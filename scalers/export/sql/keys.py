"""Keys in SQL. An engine's own equality may ignore case, round, or depend on the session's time zone.

So a column and the fitted keys are both put in a form in which it cannot: text compared by its bytes,
a decimal, or a double. Dates count days since 1970, and times count microseconds.
"""

import uuid
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from scalers import column_types, keys
from scalers.errors import ConfigError
from scalers.export.sql.dialect import Dialect
from scalers.export.sql.writer import KeyColumn, KeyRows, is_null, literal, sql
from scalers.formula.tree import Expr, constant, walk
from scalers.key_table import KeyTable
from scalers.ragged import Lists
from scalers.spellings import parse

_TEXTS = ("text", "binary")
_DECIMALS = ("large integer", "decimal")
_KINDS: dict[Any, str] = {
    pl.String: "text",
    pl.Binary: "binary",
    pl.Boolean: "boolean",
    pl.Float32: "float",
    pl.Float64: "float",
    pl.Decimal: "decimal",
    pl.Date: "date",
    pl.Datetime: "timestamp",
    pl.Time: "time",
    pl.Duration: "duration",
}


def kind_of(known: pl.Series) -> str:
    """The name under which a dialect lists these canonical keys."""
    if known.dtype.is_integer():
        return "large integer" if _is_beyond_doubles(known) else "integer"
    in_nanoseconds = known.dtype == pl.Time and (known.to_physical() % 1000 != 0).any()
    if in_nanoseconds or getattr(known.dtype, "time_unit", None) == "ns":
        return "nanosecond"
    return "zoned timestamp" if getattr(known.dtype, "time_zone", None) else _KINDS[known.dtype.base_type()]


class KeyReader:
    """Turns the nodes that take keys into those that `writer.py` knows. `types` are those of the table."""

    def __init__(self, dialect: Dialect, types: Mapping[str, Collection[str]]) -> None:
        self.dialect, self.types = dialect, types

    def number(self, column: Expr) -> Expr:
        if self._is_always(column, {"boolean"}):  # PostgreSQL casts a boolean only to an integer
            column = sql(f"CAST({{0}} AS {self.dialect.integer})", column)
        return sql("CAST({0} AS {double})", column)

    def is_missing(self, key: Expr) -> Expr:
        if key.op == "coalesce":
            return self.is_missing(key.args[0]) & self.is_missing(key.args[1])
        if key.op == "gather_key":
            return is_null(_pick([None if each is None else "1" for each in key.data], key.args[0]))
        if self._is_always(key, column_types.NUMERIC):
            return Expr("is_missing", self.number(key))
        return is_null(key)

    def lookup(self, table: KeyTable, *wanted: Expr) -> Expr:
        if not len(table):
            return constant(-1.0)
        pairs = list(zip(wanted, table.frame, strict=True))
        comparable = [self._comparable(key, known) for key, known in pairs]
        spellings = [self._spellings(key, known) for key, known in pairs]
        positions, rows = [], []
        for position, own_spellings in enumerate(zip(*spellings, strict=True)):
            for row in product(*own_spellings):
                positions.append(position)
                rows.append(row)
        columns = [
            KeyColumn(literals, is_text=kind_of(known) in _TEXTS)
            for literals, known in zip(zip(*rows, strict=True), table.frame, strict=True)
        ]
        return Expr("match", *comparable, data=KeyRows(columns, positions))

    def rank(self, table: KeyTable, period: Expr) -> Expr:
        known = table.frame.to_series()
        if kind_of(known) in (*_TEXTS, *_DECIMALS):
            raise self._refusal(period, f"{kind_of(known)} periods cannot be ordered")
        comparable = self._comparable(period, known)
        periods = _as_doubles(known).to_numpy()
        # A search counts the numbers up to the row's own, and a rank only those before it.
        just_after = np.maximum(periods + 0.5, np.nextafter(periods, np.inf))
        return Expr("search", constant(0.0), comparable, data=Lists.of(just_after))

    def value(self, key: Expr, like: Expr | None = None) -> Expr:
        """A key as a result, in its own type or in that of the column that it is `like`."""
        if key.op == "column":
            return key
        if key.op == "coalesce":
            first, second = key.args
            column = self.value(first)
            if second.data.dtype == pl.String:  # the column may be an enum, or have a collation
                column = sql("CAST({0} AS {string})", column)
            return sql("COALESCE({0}, {1})", column, self.value(second, like=first))
        values = keys.canonical(key.data)
        if like is not None and values.dtype.is_float():  # a double would round a column's large integers
            values = values.cast(pl.Int64 if (values == values.floor()).all() else pl.Decimal(38, 18))
        kind = column_types.type_name(values.dtype) if values.dtype.is_integer() else kind_of(values)
        if kind == "text" or kind in self.dialect.values:
            literals = [None if each is None else self.dialect.text(_as_text(each)) for each in values]
        elif kind == "float":
            literals = self._literals(values, kind)
        elif kind in ("int64", "uint64", "boolean"):
            literals = [None if each is None else str(each).upper() for each in values]
        else:
            raise self._refusal(key, f"{kind} values cannot be written")
        template = _with_scale(self.dialect.values.get(kind, "{0}"), values)
        return sql(template, _pick(literals, key.args[0]))

    def fail_if(self, condition: Expr, parts: Sequence[str], shown: Sequence[Expr] = ()) -> Expr:
        """A flag that is true unless it fails the query. The message has a value between each two parts."""
        message = literal(self.dialect.text(parts[0]))
        for value, part in zip(shown, parts[1:], strict=True):
            value = value.args[0] if value.op == "coalesce" else value
            if value.op == "gather_key":
                value = _pick([self.dialect.text(str(each)) for each in value.data], value.args[0])
            message = sql(self.dialect.concat, message, sql("COALESCE(CAST({0} AS {string}), 'null')", value))
            if part:
                message = sql(self.dialect.concat, message, literal(self.dialect.text(part)))
        constant_message = literal(self.dialect.text("?".join(parts)))
        if "{2}" in self.dialect.fail_if:  # so that nothing is joined for a message that is not shown
            message = constant_message
        return sql(self.dialect.fail_if, condition, message, constant_message)

    def _comparable(self, key: Expr, known: pl.Series) -> Expr:
        """The key in the form in which it is compared with the known ones; null if it is missing."""
        kind = kind_of(known)
        if key.kind == "number":
            return _as_join_key(key)
        if kind != "integer" and kind not in self.dialect.keys:
            raise self._refusal(key, f"{kind} keys cannot be matched exactly")
        if known.dtype.is_temporal() and _is_beyond_doubles(known):
            raise self._refusal(key, "times over 285 years from 1970 cannot be matched exactly")
        if key.op == "coalesce":
            return sql("COALESCE({0}, {1})", *(self._comparable(arg, known) for arg in key.args))
        if key.op == "gather_key":
            values = keys.convert(keys.canonical(key.data), known.dtype)
            return _pick(self._literals(values, kind), key.args[0])
        column = self._with_dashes(key) if kind == "date" and self._is_folder(key) else key
        read = sql(_with_scale(self.dialect.keys.get(kind, "{0}"), known), column)
        if kind in (*_TEXTS, *_DECIMALS):
            return read
        read = sql("CAST({0} AS {double})", read)
        if self.dialect.has_lenient_casts and kind not in ("integer", "float"):
            is_unread = is_null(read) & ~is_null(key)
            passes = self.fail_if(is_unread, [f"column {key.data!r} holds ", f", which is no {kind}"], [key])
            read = sql("CASE WHEN {0} THEN {1} END", passes, read)
        return _as_join_key(read)

    def _with_dashes(self, folder: Expr) -> Expr:
        """Few engines read the folder 20260131 as a date."""
        dashed = "SUBSTRING({0}, 1, 4)"
        for part in ("'-'", "SUBSTRING({0}, 5, 2)", "'-'", "SUBSTRING({0}, 7, 2)"):
            dashed = self.dialect.concat.format(dashed, part)
        template = f"CASE WHEN LENGTH({{0}}) = 8 AND {{0}} NOT LIKE '%-%' THEN {dashed} ELSE {{0}} END"
        return sql(template, sql("CAST({0} AS {string})", folder))

    def _spellings(self, key: Expr, known: pl.Series) -> list[list[str | None]]:
        """Each key's literal, and those of its other spellings that no other key has."""
        kind = kind_of(known)
        own = self._literals(known, kind)
        spellings = [[each] for each in own]
        taken = set(own)
        for other in _other_spellings(known, is_folder=self._is_folder(key)):
            literals = self._literals(other, kind)
            owners = Counter(each for each, _ in set(zip(literals, own, strict=True)))
            for its_spellings, each in zip(spellings, literals, strict=True):
                if each is not None and each not in taken and owners[each] == 1:
                    its_spellings.append(each)
            taken.update(literals)
        return spellings

    def _literals(self, values: pl.Series, kind: str) -> list[str | None]:
        if kind == "text":
            return [None if each is None else self.dialect.text(each) for each in values]
        if kind == "binary":
            return [None if each is None else f"'{each.hex().upper()}'" for each in values]
        if kind in _DECIMALS:
            template = _with_scale(self.dialect.keys[kind], values)
            return [None if each is None else template.format(f"'{each}'") for each in values.cast(pl.String)]
        return [None if each is None else self.dialect.number(each) for each in _as_doubles(values)]

    def _is_always(self, column: Expr, types: Collection[str]) -> bool:
        seen = set(self.types.get(column.data, ())) - {column_types.NULL}
        return bool(seen) and seen <= set(types)

    def _is_folder(self, key: Expr) -> bool:
        column = key.args[0] if key.op == "coalesce" else key
        return column.op == "column" and column_types.PARTITION_KEY in self.types.get(column.data, ())

    def _refusal(self, key: Expr, cause: str) -> ConfigError:
        names = [node.data for node in walk([key]) if node.op == "column"]
        return ConfigError(
            (f"column {names[0]!r}: " if names else "") + f"{cause} in {self.dialect.name}",
            "store the column as text, an integer or a date, and fit again",
        )


def _pick(literals: Sequence[str | None], position: Expr) -> Expr:
    if position.op == "constant":
        return literal((literals[int(position.data)] if position.data >= 0 else None) or "NULL")
    return Expr("pick", position, data=literals or [None])


def _as_join_key(number: Expr) -> Expr:
    """Adding 0 turns -0.0 into 0.0. It also lets SQLite build an index, which a cast would not."""
    return sql("({0} + 0)", Expr("without_nan", number))


def _with_scale(template: str, values: pl.Series) -> str:
    return template.replace("{scale}", str(getattr(values.dtype, "scale", 0)))


def _as_doubles(values: pl.Series) -> pl.Series:
    physical = values.to_physical()
    return (physical // 1000 if values.dtype == pl.Time else physical).cast(pl.Float64)


def _is_beyond_doubles(values: pl.Series) -> bool:
    return (_as_doubles(values).abs() >= 2**53).any()


def _as_text(value: object) -> str:
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


def _other_spellings(known: pl.Series, is_folder: bool) -> list[pl.Series]:
    """How the same keys may come out of a table, with null for a key that has no such spelling."""
    if known.dtype.is_float():  # a column of the other width
        return [keys.convert(known, pl.Float64() if known.dtype == pl.Float32 else pl.Float32())]
    if known.dtype == pl.Binary:  # a UUID as text
        texts = [str(uuid.UUID(bytes=each)) if each and len(each) == 16 else None for each in known]
        lower = pl.Series(texts, dtype=pl.String)
        return [lower.cast(pl.Binary), lower.str.to_uppercase().cast(pl.Binary)]
    if known.dtype != pl.String or not is_folder:
        return []
    # An engine gives folders a type if it can, and so reads 007 as 7.
    parsed = [parse(known, dtype()) for dtype in (pl.Int64, pl.Float64, pl.Boolean, pl.Date, pl.Datetime)]
    typed = [each for each in parsed if each.null_count() == known.null_count()]
    return [each.cast(pl.String).str.strip_suffix(".000000") for each in typed]
