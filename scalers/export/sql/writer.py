"""The SQL back end: a table from node to template, and joins for what is looked up.

A missing number is null or NaN. A flag may be null, which counts as false. SQL may compute a branch
that a row does not take, so no template fails on any argument.

Beside the nodes of `formula/tree.py` that `lower.py` leaves, there are these:

| Node    | Arguments | Data          | Value                                                |
|---------|-----------|---------------|------------------------------------------------------|
| sql     | any       | a template    | the template, filled in                              |
| literal |           | SQL text      | that text                                            |
| match   | keys      | a `KeyRows`   | the position of the row that has these keys, or -1   |
| pick    | position  | literals      | the literal at that position; null at any other      |
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scalers.export.sql.query import Query, Sql, Table
from scalers.formula.tree import Expr, walk
from scalers.ragged import Array

# An expression is named if it is repeated and longer than this, or if it is deeper than that.
_LONGEST_REPEATED = 100
_DEEPEST = 12

TEMPLATES = {
    "add": "({0} + {1})",
    "subtract": "({0} - {1})",
    "multiply": "({0} * {1})",
    "quotient": "({0} / {1})",
    "divide": (
        "CASE WHEN {1} <> 0 THEN {0} / {1} WHEN {1} = 0 AND {0} < 0 THEN -{infinity}"
        " WHEN {1} = 0 AND - {0} < 0 THEN {infinity} END"
    ),
    "negative": "(- {0})",
    "absolute": "ABS({0})",
    "sign": "CASE WHEN {0} < 0 THEN -{one} WHEN - {0} < 0 THEN {one} ELSE {0} END",
    "floor": "CASE WHEN ABS({0}) < 5e15 THEN CAST(FLOOR({0}) AS {double}) ELSE {0} END",
    "sqrt": "CASE WHEN {0} >= 0 THEN SQRT({0}) END",
    "log": "CASE WHEN {0} > 0 THEN LN({0}) WHEN {0} = 0 THEN -{infinity} END",
    "exp": (
        "CASE WHEN {0} < -708 THEN {zero} WHEN {0} < 709.78 THEN EXP({0})"
        " WHEN {0} <= {infinity} THEN {infinity} END"
    ),
    "power_if": "CASE WHEN {0} THEN POWER({1}, {2}) ELSE {3} END",
    "greatest": "GREATEST({items})",
    "less": "({0} < {1})",
    "less_equal": "({0} <= {1})",
    "equal": "({0} = {1})",
    "and": "({0} AND {1})",
    "or": "({0} OR {1})",
    "not": "(NOT COALESCE({0}, FALSE))",
    "where": "CASE WHEN {0} THEN {1} ELSE {2} END",
    "is_null": "({0} IS NULL)",
    "without_nan": "NULLIF({0}, {nan})",
}


class KeyColumn(NamedTuple):
    """The literals that one key is compared with. None stands for the missing key."""

    literals: Sequence[str | None]
    is_text: bool


class KeyRows(NamedTuple):
    """Distinct rows of keys. Several may have one position, since a key can have several spellings."""

    columns: Sequence[KeyColumn]
    positions: Sequence[int]


def sql(template: str, *args: Expr) -> Expr:
    return Expr("sql", *args, data=template)


def literal(text: str) -> Expr:
    return Expr("literal", data=text)


def is_null(value: Expr) -> Expr:
    node = Expr("is_null", value)
    node.kind = "flag"
    return node


class Writer:
    def __init__(self, query: Query) -> None:
        self.query, self.dialect = query, query.dialect
        self._templates = {**TEMPLATES, **self.dialect.functions}
        self._written: dict[Expr, Sql] = {}
        self._tables: dict[tuple[Expr, int], Table] = {}

    def write(self, roots: Sequence[Expr]) -> list[Sql]:
        nodes = walk(roots)
        uses = Counter([*roots, *(arg for node in nodes for arg in node.args)])
        for node in nodes:
            self._written[node] = written = self._node(node)
            if uses[node] > 1 or written.depth > _DEEPEST:
                self._repeatable(node)
        return [self._written[root] for root in roots]

    def _node(self, node: Expr) -> Sql:
        if node.op == "constant":
            return Sql(
                str(bool(node.data)).upper() if node.kind == "flag" else self.dialect.number(node.data)
            )
        if node.op == "literal":
            return Sql(node.data)
        if node.op == "column":
            return self.query.column(node.data)
        if node.op == "gather":
            return self._gather(node.data, node.args[0])
        if node.op == "pick":
            return self._pick(node.data, node.args[0])
        if node.op == "match":
            return self._match(node.data, node.args)
        template = node.data if node.op == "sql" else self._templates[node.op]
        for at, arg in enumerate(node.args):
            if template.count(f"{{{at}}}") > 1:
                self._repeatable(arg)
        return self._fill(template, *(self._written[arg] for arg in node.args))

    def _fill(self, template: str, *parts: Sql, **named: str) -> Sql:
        texts = [part.text for part in parts]
        return Sql.of(self.dialect.fill(template, *texts, items=", ".join(texts), **named), parts)

    def _repeatable(self, node: Expr) -> Sql:
        """The node's expression, which from now on is a name unless it is short."""
        written = self._written[node]
        if written.depth > _DEEPEST or (written.depth and len(written.text) > _LONGEST_REPEATED):
            self._written[node] = self.query.name(written)
        return self._written[node]

    def _gather(self, values: Array, position: Expr) -> Sql:
        numbers = values.astype(np.float64).tolist()
        if self.dialect.gather is None:
            return self.query.add_field(
                self._table(position, len(values)), list(map(self.dialect.number, numbers))
            )
        if "{numbers}" in self.dialect.gather:
            items = {"numbers": ", ".join(map(self.dialect.number, numbers))}
        else:
            items = {"digits": ",".join(map(repr, numbers)).replace("nan", "NaN").replace("inf", "Infinity")}
        return self._fill(self.dialect.gather, self._written[position], **items)

    def _table(self, position: Expr, rows: int) -> Table:
        """The one join for all that is looked up by this position."""
        if (position, rows) not in self._tables:
            self._tables[position, rows] = self.query.join(
                [[self.dialect.number(row) for row in range(rows)]],
                lambda fields: self._fill("{0} = {1}", self._written[position], *fields),
            )
        return self._tables[position, rows]

    def _pick(self, literals: Sequence[str | None], position: Expr) -> Sql:
        table = self._table(position, len(literals))
        is_present = self.query.add_field(table, ["0" if each is None else "1" for each in literals])
        value = self.query.add_field(table, _filled(literals, self.dialect.text("")))
        return self._fill("CASE WHEN {0} = 1 THEN {1} END", is_present, value)

    def _match(self, rows: KeyRows, keys: Sequence[Expr]) -> Sql:
        """Only plain equalities let every engine join by hashing, so a missing key is matched by a flag."""
        same_text, same_number = self.dialect.same_text, self.dialect.same_number
        comparisons: list[tuple[str, Sql, Sequence[str]]] = []
        for (literals, is_text), key in zip(rows.columns, keys, strict=True):
            value = self._repeatable(key)
            filled = _filled(literals, self.dialect.text("") if is_text else self.dialect.number(0))
            if None in literals:
                is_missing = self._fill("CASE WHEN {0} IS NULL THEN 1 ELSE 0 END", value)
                comparisons.append((same_number, is_missing, [str(int(each is None)) for each in literals]))
                value = self._fill("COALESCE({0}, {1})", value, Sql(filled[literals.index(None)]))
            comparisons.append((same_text if is_text else same_number, value, filled))

        def matches(fields: list[Sql]) -> Sql:
            pairs = zip(comparisons, fields, strict=True)
            parts = [self._fill(template, value, known) for (template, value, _), known in pairs]
            return Sql.of(" AND ".join(part.text for part in parts), parts)

        table = self.query.join([known for _, _, known in comparisons], matches)
        from_one = self.query.add_field(table, [str(position + 1) for position in rows.positions])
        return self._fill("CAST(COALESCE({0}, 0) - 1 AS {double})", from_one)


def _filled(literals: Sequence[str | None], default: str) -> list[str]:
    """With one of the others in the place of None, so that the column has one type."""
    filler = next((each for each in literals if each is not None), default)
    return [filler if each is None else each for each in literals]
