"""Parsing `where`, and refusing what is wrong whatever the data holds."""

import re
from functools import lru_cache

import sqlglot
from sqlglot import exp

from scalers.errors import ConfigError

_DIALECT = "duckdb"
_UNREPEATABLE = re.compile(
    r"current_?(date|time|datetime|timestamp)|localtime(stamp)?|now|today|getdate|sysdate|rand(om)?|uuid",
    re.I,
)
_UNQUOTED_DATE = re.compile(r"\d{4} - \d\d? - \d\d?|\d{4} / \d\d? / \d\d?|(19|20)\d\d - (0\d|1[012])")


def split(sql: str) -> list[exp.Expr]:
    """The conditions that AND joins."""
    try:
        trees = [tree for tree in sqlglot.parse(sql, dialect=_DIALECT) if tree]
    except (sqlglot.errors.SqlglotError, RecursionError) as error:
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
    for node in trees[0].walk():
        _check(node)
    return _conjuncts(trees[0].unnest())


@lru_cache(maxsize=256)
def tree_of(sql: str) -> exp.Expr:
    return sqlglot.parse_one(sql, dialect=_DIALECT)


def sql_of(tree: exp.Expr) -> str:
    return tree.sql(dialect=_DIALECT, comments=False)


def names_in(tree: exp.Expr) -> frozenset[str]:
    return frozenset(node.name for node in tree.find_all(exp.Column))


def _check(node: exp.Expr) -> None:
    if isinstance(node, exp.Func) and _UNREPEATABLE.fullmatch(
        node.name if isinstance(node, exp.Anonymous) else node.key
    ):
        raise ConfigError(
            f"`where` may not use {sql_of(node)}: a re-run would select other rows",
            "write the date into the condition",
        )
    if isinstance(node, exp.Column) and node.table:
        raise ConfigError(f"`where` names {sql_of(node)}", "put a name with a dot in double quotes")
    if isinstance(node, exp.Sub | exp.Div) and _UNQUOTED_DATE.fullmatch(sql_of(node)):
        date = sql_of(node).replace(" ", "")
        raise ConfigError(f"`where` would read {date} as arithmetic", f"quote the date: '{date}'")


def _conjuncts(tree: exp.Expr) -> list[exp.Expr]:
    if not isinstance(tree, exp.And):
        return [tree]
    return [part for operand in tree.flatten() for part in _conjuncts(operand.unnest())]
