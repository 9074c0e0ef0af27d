"""SQL expressions with Python's operators, and the nested SELECTs that give them names."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from sqlglot import exp

Operand: TypeAlias = "Sql | float"
Matcher: TypeAlias = Callable[[list["Sql"]], "Sql"]


@dataclass(frozen=True, eq=False)
class Sql:
    """An expression, and the first of the nested SELECTs in which all that it names is known."""

    node: exp.Expr
    layer: int = 0

    __array_ufunc__ = None  # NumPy's scalars then leave the operators to this class

    def __add__(self, other: Operand) -> "Sql":
        return binary(exp.Add, self, other)

    def __radd__(self, other: Operand) -> "Sql":
        return binary(exp.Add, other, self)

    def __sub__(self, other: Operand) -> "Sql":
        return binary(exp.Sub, self, other)

    def __rsub__(self, other: Operand) -> "Sql":
        return binary(exp.Sub, other, self)

    def __mul__(self, other: Operand) -> "Sql":
        return binary(exp.Mul, self, other)

    def __rmul__(self, other: Operand) -> "Sql":
        return binary(exp.Mul, other, self)

    def __truediv__(self, other: Operand) -> "Sql":
        return binary(exp.Div, self, other)

    def __neg__(self) -> "Sql":
        return 0.0 - self

    def __lt__(self, other: Operand) -> "Sql":
        return binary(exp.LT, self, other)

    def __le__(self, other: Operand) -> "Sql":
        return binary(exp.LTE, self, other)

    def __gt__(self, other: Operand) -> "Sql":
        return binary(exp.GT, self, other)

    def __ge__(self, other: Operand) -> "Sql":
        return binary(exp.GTE, self, other)

    def __and__(self, other: "Sql") -> "Sql":
        return binary(exp.And, self, other)

    def __or__(self, other: "Sql") -> "Sql":
        return binary(exp.Or, self, other)

    def equals(self, other: Operand) -> "Sql":
        return binary(exp.EQ, self, other)

    def is_null(self) -> "Sql":
        return binary(exp.Is, self, NULL)

    def cast(self, kind: str) -> "Sql":
        return Sql(exp.Cast(this=self.node, to=exp.DataType.build(kind)), self.layer)


NULL = Sql(exp.Null())


def number(value: float) -> exp.Expr:
    """With an exponent, since a plain 0.1 is a decimal to most engines."""
    text = repr(float(value))
    return exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False)


def lift(value: Operand) -> Sql:
    return value if isinstance(value, Sql) else Sql(number(value))


def text(value: str) -> Sql:
    return Sql(exp.Literal.string(value))


def column(name: str, table: str | None = None, layer: int = 0) -> Sql:
    return Sql(exp.column(name, table, quoted=True), layer)


def binary(kind: type[exp.Expr], left: Operand, right: Operand) -> Sql:
    def operand(value: Operand) -> exp.Expr:
        node = lift(value).node
        compound = isinstance(node, exp.Binary) or (
            isinstance(node, exp.Literal) and node.name.startswith("-")
        )
        return exp.Paren(this=node) if compound else node

    # A typed division is left as it is, where another would be cast again in some dialects.
    options = {"typed": True} if kind is exp.Div else {}
    return Sql(kind(this=operand(left), expression=operand(right), **options), _layer([left, right]))


def call(kind: type[exp.Func], first: Operand, *rest: Operand) -> Sql:
    others = {"expressions": [lift(value).node for value in rest]} if rest else {}
    return Sql(kind(this=lift(first).node, **others), _layer([first, *rest]))


def named_call(name: str, *arguments: Sql) -> Sql:
    """A function of one dialect, which sqlglot leaves as it is."""
    return Sql(exp.Anonymous(this=name, expressions=[value.node for value in arguments]), _layer(arguments))


def case(condition: Sql, then: Operand, otherwise: Operand) -> Sql:
    node = exp.Case(ifs=[exp.If(this=condition.node, true=lift(then).node)], default=lift(otherwise).node)
    return Sql(node, _layer([condition, then, otherwise]))


def total(terms: Sequence[Sql]) -> Sql:
    """A balanced sum, since parsers limit how deep brackets go."""
    middle = len(terms) // 2
    return total(terms[:middle]) + total(terms[middle:]) if middle else terms[0]


def _layer(values: Iterable[Operand]) -> int:
    return max(lift(value).layer for value in values)


@dataclass
class _Layer:
    named: list[exp.Expr] = field(default_factory=list)
    joins: list[exp.Join] = field(default_factory=list)


class Query:
    """Nested SELECTs, each of which keeps every column of the one inside it and names more.

    SQLite cannot name the fields of a constant table, so they have the names that it gives them.
    """

    ROWS = "_scalers_rows"

    def __init__(self, dialect: str) -> None:
        self.names_fields = dialect != "sqlite"
        # PostgreSQL would paste each named expression into all its uses, unless OFFSET stops it.
        self.fenced = dialect == "postgres"
        self.helpers: list[str] = []
        self._layers: dict[int, _Layer] = {}
        self._tables = 0

    def name(self, value: Sql) -> Sql:
        if isinstance(value.node, exp.Column) and not value.node.table:
            return value
        self.helpers.append(name := f"_scalers_{len(self.helpers)}")
        self._layer(value.layer).named.append(exp.Alias(this=value.node, alias=exp.to_identifier(name, True)))
        return column(name, layer=value.layer + 1)

    def lookup(self, rows: Iterable[Sequence[exp.Expr]], width: int, matches: Matcher) -> list[Sql]:
        """The columns of the one row of a constant table that `matches`, or nulls."""
        self._tables += 1
        stem = "_scalers_field_" if self.names_fields else "column"
        table, names = f"_scalers_table_{self._tables}", [f"{stem}{at + 1}" for at in range(width)]
        condition = matches([column(name, table) for name in names])
        alias = exp.TableAlias(
            this=exp.to_identifier(table, True),
            columns=[exp.to_identifier(name, True) for name in names if self.names_fields],
        )
        values = exp.Values(expressions=[exp.Tuple(expressions=list(row)) for row in rows], alias=alias)
        self._layer(condition.layer).joins.append(exp.Join(this=values, side="LEFT", on=condition.node))
        return [column(name, table, condition.layer) for name in names]

    def select(self, columns: Sequence[exp.Expr], table: exp.Table) -> exp.Select:
        source: exp.Expr = table
        for _, layer in sorted(self._layers.items()):
            source.set("alias", exp.TableAlias(this=exp.to_identifier(self.ROWS, True)))
            everything = exp.Column(this=exp.Star(), table=exp.to_identifier(self.ROWS, True))
            source = exp.Subquery(
                this=exp.Select(
                    expressions=[everything, *layer.named],
                    from_=exp.From(this=source),
                    joins=layer.joins,
                    offset=exp.Offset(expression=exp.Literal.number(0)) if self.fenced else None,
                )
            )
        if self._layers:
            source.set("alias", exp.TableAlias(this=exp.to_identifier(self.ROWS, True)))
        return exp.Select(expressions=list(columns), from_=exp.From(this=source))

    def _layer(self, number: int) -> _Layer:
        return self._layers.setdefault(number, _Layer())
