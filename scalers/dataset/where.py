"""The SQL filter `where`, split into conditions on partition keys and conditions on rows."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import sqlglot
from sqlglot import exp

from scalers.dataset.partitions import Keys
from scalers.errors import ConfigError, DataError, first_line
from scalers.stats.groups import parse
from scalers.stats.ragged import Array

_UNREPEATABLE = re.compile(
    r"current_?(date|time|datetime|timestamp)|localtime(stamp)?|now|today|getdate|sysdate|rand(om)?|uuid",
    re.I,
)
_ORDERINGS = (exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.IntDiv, exp.Neg, exp.Abs)
_CAST_TYPES = {
    "DATE": pl.Date(),
    "TIMESTAMP": pl.Datetime("us"),
    "DATETIME": pl.Datetime("us"),
    "BOOLEAN": pl.Boolean(),
}


@dataclass(frozen=True)
class Condition:
    """One of the conditions that AND joins."""

    sql: str
    names: frozenset[str]

    def holds(self, columns: Mapping[str, pl.Series], keys: Collection[str], rows: int) -> Array:
        """Which rows meet it. `keys` names the columns that are a folder's text."""
        tree = sqlglot.parse_one(self.sql)
        # Columns go by number, since Polars reads some names as patterns.
        inputs = [pl.Series("row", np.zeros(rows, bool))]
        for node in list(tree.find_all(exp.Column)):
            column = columns[node.name]
            if node.name in keys:
                column = _typed_key(node, column)
            elif column.dtype.is_float():  # NaN is missing here too, not the largest number
                column = column.fill_nan(None)
            elif isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
                column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
            inputs.append(column.alias(f"c{len(inputs)}"))
            stand_in = exp.column(inputs[-1].name)
            tree = stand_in if node is tree else tree
            node.replace(stand_in)
        try:
            answer = pl.DataFrame(inputs).sql(f"SELECT row, ({tree.sql()}) AS kept FROM self")["kept"]
        except pl.exceptions.PolarsError as error:
            reason = re.sub(r"\bc\d+\b", "the column", first_line(error))
            raise DataError(f"cannot evaluate `where` condition {self.sql}: {reason}") from None
        if answer.dtype not in (pl.Boolean, pl.Null):
            raise ConfigError(f"`where` condition {self.sql} is not true or false")
        return answer.cast(pl.Boolean).fill_null(False).to_numpy()


@dataclass(frozen=True)
class Where:
    """`stored` names keys whose folders must not decide, since files store other values for them."""

    conditions: tuple[Condition, ...]
    stored: frozenset[str] = frozenset()

    @staticmethod
    def parse(sql: str) -> "Where":
        try:
            trees = [tree for tree in sqlglot.parse(sql) if tree]
        except sqlglot.errors.SqlglotError as error:
            found = getattr(error, "errors", None)
            near = f" near {found[0]['highlight']!r}" if found else ""
            raise ConfigError(
                f"`where` is not valid SQL{near}: {sql}", "write a condition such as day < '2026-10-01'"
            ) from None
        if (
            len(trees) != 1
            or not isinstance(trees[0], exp.Condition)
            or trees[0].find(exp.Query, exp.Window, exp.AggFunc, exp.Star)
        ):
            raise ConfigError(f"`where` must be one condition on each row: {sql}")
        for call in trees[0].find_all(exp.Func):
            if _UNREPEATABLE.fullmatch(call.name if isinstance(call, exp.Anonymous) else call.key):
                raise ConfigError(
                    f"`where` may not use {call.sql()}: a re-run would select other rows",
                    "write the date into the condition",
                )
        if dotted := next((node for node in trees[0].find_all(exp.Column) if node.table), None):
            raise ConfigError(f"`where` names {dotted.sql()}", "put a name with a dot in double quotes")
        top = trees[0].unnest()
        parts = _conjuncts(top)
        return Where(
            tuple(
                Condition(
                    part.sql(comments=False), frozenset(node.name for node in part.find_all(exp.Column))
                )
                for part in parts
            )
        )

    @property
    def names(self) -> frozenset[str]:
        return frozenset().union(*(condition.names for condition in self.conditions))

    def on_rows(self, keys: Collection[str]) -> tuple[Condition, ...]:
        """The conditions that folders with these keys leave undecided."""
        deciding = set(keys) - self.stored
        return tuple(condition for condition in self.conditions if not condition.names <= deciding)

    def admits(self, partitions: Sequence[Keys]) -> list[bool]:
        """Whether each partition meets every condition that its keys decide."""
        admitted = np.ones(len(partitions), bool)
        keys = [dict(partition) for partition in partitions]
        for condition in self.conditions:
            decided = [at for at, known in enumerate(keys) if condition.names <= known.keys()]
            if decided and not condition.names & self.stored:
                columns = {
                    name: pl.Series([keys[at][name] for at in decided], dtype=pl.String)
                    for name in condition.names
                }
                admitted[decided] &= condition.holds(columns, condition.names, len(decided))
        return [bool(flag) for flag in admitted]


def _conjuncts(tree: exp.Expr) -> list[exp.Expr]:
    if not isinstance(tree, exp.And):
        return [tree]
    return [part for operand in tree.flatten() for part in _conjuncts(operand.unnest())]


def _typed_key(node: exp.Column, text: pl.Series) -> pl.Series:
    """A key's text as the type of the literal that it is compared with."""
    context = node.parent
    while isinstance(context, exp.Paren):
        context = context.parent
    compared = isinstance(context, exp.Predicate) and not isinstance(context, exp.Is)
    others = (
        [part.unnest() for part in context.iter_expressions() if part.unnest() is not node]
        if context and compared
        else []
    )
    dtype = next(filter(None, map(_literal_type, others)), None)
    if isinstance(context, _ARITHMETIC):
        dtype = pl.Date() if context.find(exp.Interval) else pl.Float64()
    if context is None or isinstance(context, exp.Not | exp.Connector):
        dtype = pl.Boolean()
    if dtype is None:
        if isinstance(context, _ORDERINGS):
            _refuse_ordering_digits(
                node.name, [*text.drop_nulls().unique(), *(part.name for part in others if part.is_string)]
            )
        return text
    text = text.replace("", None)
    if dtype == pl.Float64 and (whole := text.cast(pl.Int64, strict=False)).null_count() == text.null_count():
        return whole
    typed = parse(text, dtype)
    if len(wrong := text.filter(typed.is_null() & text.is_not_null())):
        kind = "number" if dtype.is_numeric() else str(dtype.base_type()).lower()
        raise DataError(
            f"`where` compares the partition key {node.name!r} as a {kind}, but one folder has {wrong[0]!r}",
            "put the value in single quotes to compare as text",
        )
    return typed


def _literal_type(node: exp.Expr) -> pl.DataType | None:
    if cast := node.find(exp.Cast):
        return (
            pl.Float64()
            if cast.to.is_type(*exp.DataType.NUMERIC_TYPES)
            else _CAST_TYPES.get(cast.to.this.name)
        )
    if isinstance(node, exp.Boolean):
        return pl.Boolean()
    return pl.Float64() if node.is_number or isinstance(node, _ARITHMETIC) else None


def _refuse_ordering_digits(name: str, texts: list[str]) -> None:
    if all(text.isdigit() for text in texts if text) and len({len(text) for text in texts if text}) > 1:
        raise DataError(
            f"`where` orders the partition key {name!r} as text, in which '10' comes before '9'",
            "leave the quotes off the value to compare as numbers",
        )
