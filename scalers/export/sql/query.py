"""A chain of SELECTs. Each names expressions and joins constant tables for the ones after it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

from scalers.errors import LimitError
from scalers.export.sql.dialect import Dialect

# MySQL allows 61 tables in a SELECT and SQLite 64, and planning takes long well before that.
_JOINS_IN_LAYER = 20

FEWER_COLUMNS = "export fewer columns at a time, with `fitted.select`"
SMALLER_FIT = f"{FEWER_COLUMNS}, or fit fewer groups, categories or quantiles"


@dataclass(frozen=True)
class Sql:
    """An expression, with the helper columns that it `uses` and the first `layer` that has them all."""

    text: str
    layer: int = 0
    depth: int = 0
    uses: frozenset[str] = frozenset()

    @staticmethod
    def of(text: str, parts: Sequence[Sql]) -> Sql:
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
    """The query over one table. Each SELECT is a *layer*, and the columns that they add are *helpers*.

    Helpers, constant tables and layers are named `prefix` and a number. Within a layer, the one before
    it is called `prefix` alone. No name that is `taken` begins so.
    """

    def __init__(self, dialect: Dialect, table: Sequence[str], taken: Iterable[str]) -> None:
        self.dialect = dialect
        self.table = ".".join(map(dialect.identifier, table))
        self.prefix, folded = "sc_", [name.lower() for name in (*table, *taken)]
        while any(name.startswith(self.prefix) for name in folded):
            self.prefix += "x"
        self._numbers = count(1)
        self._named: defaultdict[int, dict[str, Sql]] = defaultdict(dict)
        self._joined: defaultdict[int, list[Table]] = defaultdict(list)

    def column(self, name: str) -> Sql:
        """With its table, or else SQLite would read an unknown name as text, and ClickHouse as an alias."""
        return Sql(f"{self.prefix}.{self.dialect.identifier(name)}")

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

    def select(self, items: Mapping[str, Sql], columns: Iterable[str]) -> str:
        """The query for these results by name, from a table with these columns."""
        kept = [self.column(name).text for name in columns]
        layers = [kept + self._items(helpers, at) for at, helpers in enumerate(self._helpers(items.values()))]
        return self._chain([*layers, self._aliased(items)])

    def select_star(self, items: Mapping[str, Sql], columns: Collection[str]) -> str:
        """The same with `*`. A result replaces the column of its name, or else goes at the end."""
        star = f"{self.prefix}.*"
        layers, in_star = [], list[str]()
        for at, helpers in enumerate(self._helpers(items.values())):
            added = [name for name in helpers if name not in in_star]
            layers.append([star, *self._items(added, at)])
            in_star += added
        self.check_width(len(columns) + len(in_star))
        if in_star:
            star += f" {self.dialect.star_except} ({', '.join(in_star)})"
        if replacing := self._aliased({name: items[name] for name in items if name in columns}):
            star += " REPLACE (\n    " + ",\n    ".join(replacing) + ")"
        at_the_end = self._aliased({name: items[name] for name in items if name not in columns})
        return self._chain([*layers, [star, *at_the_end]])

    def check_width(self, columns: int) -> None:
        self._check(columns, "columns at once, its own included", self.dialect.most_columns, FEWER_COLUMNS)

    def _check(self, needed: int, what: str, most: int | None, hint: str) -> None:
        if most and needed > most:
            name = self.dialect.name
            raise LimitError(f"the query needs {needed:,} {what}, and {name} allows {most:,}", hint)

    def _helpers(self, results: Collection[Sql]) -> list[list[str]]:
        """For each layer but the last, the helpers that it must hand on."""
        last = max([0, *(result.layer for result in results), *self._joined])
        self._check(last, "nested SELECTs", self.dialect.most_layers, FEWER_COLUMNS)
        needed: set[str] = set().union(*(result.uses for result in results))
        handed_on = []
        for layer in range(last, 0, -1):
            named = self._named[layer]
            needed = needed.union(*(named[name].uses for name in needed if name in named)) - set(named)
            needed = needed.union(*(table.condition.uses for table in self._joined[layer]))
            needed = needed.difference(*(table.columns for table in self._joined[layer]))
            handed_on.append(sorted(needed, key=lambda name: (len(name), name)))
        return handed_on[::-1]

    def _items(self, helpers: Iterable[str], layer: int) -> list[str]:
        named = self._named[layer]
        return [f"{named[name].text} AS {name}" if name in named else name for name in helpers]

    def _aliased(self, items: Mapping[str, Sql]) -> list[str]:
        return [f"{value.text} AS {self.dialect.identifier(name)}" for name, value in items.items()]

    def _chain(self, layers: Sequence[Sequence[str]]) -> str:
        """The whole text, given the items of each layer."""
        definitions = [self._table(table) for layer in range(len(layers)) for table in self._joined[layer]]
        source = self.table
        for layer, items in enumerate(layers[:-1]):
            clauses = self._clauses(items, source, layer, indent="\n    ")
            if self.dialect.fence and (layer + 1) % self.dialect.layers_per_fence == 0:
                clauses.append(self.dialect.fence)
            source = self._new_name()
            definitions.append("\n  ".join([f"{source} AS (", *clauses]) + "\n)")
        select = "\n".join(self._clauses(layers[-1], source, len(layers) - 1, indent="\n  "))
        return "WITH " + ",\n".join(definitions) + "\n" + select if definitions else select

    def _table(self, table: Table) -> str:
        rows = list(zip(*table.columns.values(), strict=True))
        self.check_width(len(table.columns))
        self._check(len(rows), "rows of constants in one table", self.dialect.most_rows, SMALLER_FIT)
        return self.dialect.spell_table(table.name, list(table.columns), rows)

    def _clauses(self, items: Sequence[str], source: str, layer: int, indent: str) -> list[str]:
        self.check_width(len(items))
        joins = [f"LEFT JOIN {table.name} ON {table.condition.text}" for table in self._joined[layer]]
        return ["SELECT" + indent + f",{indent}".join(items), f"FROM {source} AS {self.prefix}", *joins]

    def _new_name(self) -> str:
        return f"{self.prefix}{next(self._numbers)}"
