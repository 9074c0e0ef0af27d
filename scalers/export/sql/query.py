"""A chain of SELECTs. Each names expressions and joins constant tables for the ones after it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count

from scalers.errors import LimitError
from scalers.export.sql.dialect import Dialect

# MySQL allows 61 tables in a SELECT and SQLite 64, and planning takes long well before that.
_JOINS_IN_LAYER = 20

FEWER_COLUMNS = "export fewer columns at a time, with `select`"


@dataclass(frozen=True)
class Sql:
    """An expression, with the helper columns that it `uses` and the first `layer` that has them all."""

    text: str
    layer: int = 0
    depth: int = 0
    uses: frozenset[str] = frozenset()

    @staticmethod
    def of(text: str, parts: Sequence["Sql"]) -> "Sql":
        """An expression that holds these parts."""
        return Sql(
            text,
            layer=max((part.layer for part in parts), default=0),
            depth=1 + max((part.depth for part in parts), default=0),
            uses=frozenset().union(*(part.uses for part in parts)),
        )


@dataclass
class Table:
    """A constant table, as the literals of each column. Columns can be added once it is joined."""

    name: str
    columns: dict[str, Sequence[str]] = field(default_factory=dict)
    layer: int = 0
    condition: Sql = Sql("")


class Query:
    """Helper columns and tables get names that begin with `prefix`. The user's table is `rows`."""

    def __init__(self, dialect: Dialect, taken: Iterable[str]) -> None:
        self.dialect = dialect
        self.prefix, folded = "sc_", [name.lower() for name in taken]
        while any(name.startswith(self.prefix) for name in folded):
            self.prefix += "x"
        self.rows = self.prefix
        self._numbers = count(1)
        self._named: defaultdict[int, dict[str, Sql]] = defaultdict(dict)
        self._joined: defaultdict[int, list[Table]] = defaultdict(list)

    def column(self, name: str) -> Sql:
        """With its table, or else SQLite would read an unknown name as text, and ClickHouse as an alias."""
        return Sql(f"{self.rows}.{self.dialect.identifier(name)}")

    def name(self, value: Sql) -> Sql:
        name = self._new_name()
        self._named[value.layer][name] = value
        return Sql(name, value.layer + 1, uses=frozenset([name]))

    def join(self, keys: Sequence[Sequence[str]], matches: Callable[[list[Sql]], Sql]) -> Table:
        """A table with these key columns, of which at most one row `matches`."""
        table = Table(self._new_name())
        table.condition = matches([self.add_field(table, literals) for literals in keys])
        table.layer = table.condition.layer
        while len(self._joined[table.layer]) == _JOINS_IN_LAYER:
            table.layer += 1
        self._joined[table.layer].append(table)
        return table

    def add_field(self, table: Table, literals: Sequence[str]) -> Sql:
        """The value in the matching row. With none it is null, but in ClickHouse 0 or empty text."""
        name = self._new_name()
        table.columns[name] = literals
        return Sql(name, table.layer, uses=frozenset([name]))

    def select(
        self,
        source: str,
        results: Sequence[Sql],
        last_items: Callable[[list[str]], list[str]],
        kept: Sequence[str] | None,
    ) -> str:
        """The whole query.

        Args:
            source: the user's table.
            results: the expressions in the last SELECT.
            last_items: that SELECT's items, given the helper columns that `*` would include.
            kept: the user's columns that pass through the layers, or None for all.
        """
        last = max([0, *(result.layer for result in results), *self._joined])
        if self.dialect.most_layers and last > self.dialect.most_layers:
            raise LimitError(
                f"the query needs {last} nested SELECTs, and {self.dialect.name} allows "
                f"{self.dialect.most_layers}",
                FEWER_COLUMNS,
            )
        tables = [table for layer in range(last + 1) for table in self._joined[layer]]
        definitions = [self._table(table) for table in tables]
        own = [f"{self.rows}.*"] if kept is None else [self.column(name).text for name in kept]
        in_star: list[str] = []
        for layer, needed in enumerate(self._needed_after(results, last)):
            named = self._named[layer]
            helpers = [name for name in needed if name not in in_star]
            if kept is None:
                in_star += helpers
            items = [*own, *(f"{named[name].text} AS {name}" if name in named else name for name in helpers)]
            self.check_width(len(own) + len(in_star if kept is None else helpers))
            clauses = self._clauses(items, source, layer, indent="\n    ")
            if self.dialect.fence and (layer + 1) % self.dialect.layers_per_fence == 0:
                clauses.append(self.dialect.fence)
            source = self._new_name()
            definitions.append("\n  ".join([f"{source} AS (", *clauses]) + "\n)")
        select = "\n".join(self._clauses(last_items(in_star), source, last, indent="\n  "))
        return "WITH " + ",\n".join(definitions) + "\n" + select if definitions else select

    def check_width(self, columns: int) -> None:
        if self.dialect.most_columns and columns > self.dialect.most_columns:
            raise LimitError(
                f"the query needs {columns:,} columns at once, with those that it works in, and "
                f"{self.dialect.name} allows {self.dialect.most_columns:,}",
                FEWER_COLUMNS,
            )

    def _needed_after(self, results: Sequence[Sql], last: int) -> list[list[str]]:
        """For each layer but the last, the helper columns that it must hand on."""
        needed: set[str] = set().union(*(result.uses for result in results))
        handed_on = []
        for layer in range(last, 0, -1):
            named = self._named[layer]
            needed = needed.union(*(named[name].uses for name in needed if name in named)) - set(named)
            needed = needed.union(*(table.condition.uses for table in self._joined[layer]))
            needed = needed.difference(*(table.columns for table in self._joined[layer]))
            handed_on.append(sorted(needed, key=lambda name: (len(name), name)))
        return handed_on[::-1]

    def _table(self, table: Table) -> str:
        self.check_width(len(table.columns))
        rows = list(zip(*table.columns.values(), strict=True))
        return self.dialect.spell_table(table.name, list(table.columns), rows)

    def _clauses(self, items: Sequence[str], source: str, layer: int, indent: str) -> list[str]:
        joins = [f"LEFT JOIN {table.name} ON {table.condition.text}" for table in self._joined[layer]]
        return ["SELECT" + indent + f",{indent}".join(items), f"FROM {source} AS {self.rows}", *joins]

    def _new_name(self) -> str:
        return f"{self.prefix}{next(self._numbers)}"
