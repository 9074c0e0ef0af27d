"""From a plan's outputs to trees of the nodes that `writer.py` knows."""

from collections.abc import Collection, Mapping
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
import polars as pl

from scalers import column_types
from scalers.errors import ConfigError
from scalers.export.sql.dialect import SEARCH_PROBE, Dialect, Vectors
from scalers.export.sql.expand import EXPANSIONS
from scalers.export.sql.keys import KeyReader
from scalers.export.sql.writer import is_null, literal, sql
from scalers.formula.bind import Binder, Check
from scalers.formula.numpy_backend import FUNCTIONS
from scalers.formula.plan import Output
from scalers.formula.tree import ARITHMETIC, Expr, constant, walk
from scalers.ragged import Array, Lists

# These treat null and NaN as the other back ends do.
_PLAIN = {"column", "number", "element", "constant", "add", "subtract", "multiply", "divide"}

_NULL = literal("NULL")


class Lowering:
    """Rewrites trees for one dialect.

    Args:
        types: The types that each of the table's columns may have.
        substitutes: Nodes to write in place of others.
    """

    def __init__(
        self, dialect: Dialect, types: Mapping[str, Collection[str]], substitutes: Mapping[Expr, Expr]
    ) -> None:
        self.dialect, self.types, self._substitutes = dialect, types, substitutes
        self._keys = KeyReader(dialect, types)
        self._lowered: dict[Expr, Expr] = {}
        self._guards: dict[Check, Expr | None] = {}

    def output(self, output: Output) -> Expr:
        """The column, in its type and with its nulls. It fails the query where a check refuses a row."""
        source, null = Expr("column", data=output.source), _NULL
        guards = [self._guard(check) for check in output.checks if check.kind is None]
        blanks = [] if output.blank is None else [output.blank]
        if output.width:
            vectors = self._vectors(output.source, output.width)
            length, null = sql(vectors.length, source), literal(vectors.null)
            message = [
                f"column {output.source!r} holds a vector of ",
                f" numbers, but the fit had {output.width}",
            ]
            guards.append(self._keys.fail_if(sql(f"({{0}} <> {output.width})", length), message, [length]))
            elements = [
                self._number(value, output, self._element(source, at))
                for at, value in enumerate(output.value.args)
            ]
            result = sql(vectors.pack, *elements)
            if output.keeps_nulls:
                blanks.append(is_null(length))
        elif output.value.kind == "number":
            result = self._number(output.value, output, source)
        else:
            result = self._key(output)
        if blanks:
            result = Expr("where", reduce(or_, blanks), null, result)
        for guard in guards:
            if guard is not None:
                result = Expr("where", guard, result, null)
        return self.lower(result)

    def lower(self, node: Expr) -> Expr:
        node = self._substitutes.get(node, node)
        if node not in self._lowered:
            args = [self.lower(arg) for arg in node.args]
            replacement = self._replacement(node, args)
            if replacement is not None:
                lowered = self.lower(replacement)
            else:
                lowered = Expr(node.op, *args, data=node.data)
                lowered.kind = node.kind
            self._lowered[node] = self._lowered[lowered] = lowered
        return self._lowered[node]

    def _replacement(self, node: Expr, args: list[Expr]) -> Any:
        """A simpler tree for a node whose arguments are lowered, or None if it can be written as it is."""
        op, keys = node.op, self._keys
        if (folded := _folded(node, args)) is not None:
            return folded
        if op == "number":
            return keys.number(*args)
        if op == "element":
            return sql("CAST({0} AS {double})", self._element(args[0], node.data[0]))
        if op == "lookup":
            return keys.lookup(node.data, *args)
        if op == "rank":
            return keys.rank(node.data, *args)
        if op == "is_missing":
            is_key = args[0].kind == "key"
            return keys.is_missing(*args) if is_key else is_null(Expr("without_nan", *args))
        if op == "without_nan" and (self.dialect.has_nan == "no" or _is_never_nan(args[0])):
            return args[0]
        if op in ("less", "less_equal", "equal") and self.dialect.has_nan == "greatest":
            # A NaN on the left is neither below nor equal to any number.
            return None if _is_never_nan(args[1]) else Expr(op, args[0], Expr("without_nan", args[1]))
        if op == "divide" and (divisors := _possible_values(args[1])) is not None and divisors.all():
            return Expr("quotient", *args)
        if op == "multiply" and args[0] is args[1] and self.dialect.fails_on_underflow:
            return sql("CASE WHEN ABS({0}) < 1e-160 THEN {zero} ELSE {0} * {0} END", args[0])
        if op == "search" and self.dialect.search:
            return _looped_search(self.dialect.search, node.data, *args)
        if op in EXPANSIONS:
            return EXPANSIONS[op](*args) if node.data is None else EXPANSIONS[op](node.data, *args)
        return None

    def _guard(self, check: Check) -> Expr | None:
        """A flag that fails the query on the rows that the check refuses, or None if it refuses none."""
        if check not in self._guards:
            condition = self.lower(check.condition)
            message = check.message.replace("{column}", repr(check.columns[0]))
            parts = message.split("{value}", len(check.shown))
            shown = [self.lower(value) for value in check.shown[: len(parts) - 1]]
            is_never = condition.op == "constant" and not condition.data
            self._guards[check] = None if is_never else self._keys.fail_if(condition, parts, shown)
        return self._guards[check]

    def _number(self, value: Expr, output: Output, source: Expr) -> Expr:
        """The value in the output's type, with null and NaN where a file would have them."""
        dialect = self.dialect
        if output.dtype.is_integer():
            fits_int32 = output.dtype in (pl.Int8, pl.Int16, pl.Int32)
            integer = dialect.integer if fits_int32 else dialect.big_integer
            return sql(f"CAST({{0}} AS {integer})", Expr("without_nan", value))
        if dialect.has_nan != "no" and not (output.keeps_nulls and _is_plain(value)):
            value = sql("COALESCE({0}, {nan})", value)
            if output.keeps_nulls:
                value = Expr("where", is_null(source), _NULL, value)
        return sql(dialect.float32, value) if output.dtype == pl.Float32 and dialect.float32 else value

    def _key(self, output: Output) -> Expr:
        key, types = self.lower(output.value), set(self.types.get(output.source, ()))
        is_float32 = output.dtype == pl.Float32
        if key.op == "coalesce" and any("float" in kind for kind in types):  # in which NaN is missing too
            result = Binder(constant(0), ()).number(key)
            is_float32 = column_types.float_type(types) == "float32"
        else:
            result = self._keys.value(key)
        return sql(self.dialect.float32, result) if is_float32 and self.dialect.float32 else result

    def _element(self, column: Expr, at: int) -> Expr:
        return sql(self._vectors(column.data).element.replace("{at}", str(at + 1)), column)

    def _vectors(self, name: str, width: int = 0) -> Vectors:
        vectors = self.dialect.vectors
        if vectors is None:
            cause = "has no arrays of numbers"
        elif vectors.most_elements and width > vectors.most_elements:
            cause = f"builds no array of over {vectors.most_elements} numbers"
        else:
            return vectors
        raise ConfigError(
            f"column {name!r} is a vector, and {self.dialect.name} {cause}",
            "export the other columns, with `fitted.select`",
        )


def _looped_search(template: str, lists: Lists, position: Expr, x: Expr) -> Expr:
    powers = reversed(range(int(lists.sizes.max()).bit_length()))
    start, size = (Expr("gather", position, data=each) for each in (lists.offsets[:-1], lists.sizes))
    probed = Expr("gather", literal(SEARCH_PROBE), data=lists.values)
    template = template.replace("{steps}", ", ".join(str(2**power) for power in powers))
    return sql(template, start, size, Expr("without_nan", x), probed)


def _folded(node: Expr, args: list[Expr]) -> Expr | None:
    """The node's value, if that is a constant or one of its arguments."""
    is_constant = [arg.op == "constant" for arg in args]
    if (node.op in ARITHMETIC or node.op == "gather") and all(is_constant):
        data = [] if node.data is None else [node.data]
        with np.errstate(all="ignore"):
            value = FUNCTIONS[node.op](*data, *(np.asarray(arg.data) for arg in args))
        return constant(np.asarray(value)[()])
    if node.op == "gather" and np.array_equal(node.data, np.arange(len(node.data))):  # as codes often are
        return args[0]
    if node.op == "where" and is_constant[0]:
        return args[1] if args[0].data else args[2]
    if node.op in ("and", "or") and any(is_constant):
        known, other = args if is_constant[0] else args[::-1]
        return other if bool(known.data) == (node.op == "and") else known
    if node.op == "is_missing" and (values := _possible_values(args[0])) is not None:
        return None if np.isnan(values).any() else constant(False)
    return None


def _possible_values(node: Expr) -> Array | None:
    return np.asarray(node.data) if node.op in ("constant", "gather") else None


def _is_never_nan(node: Expr) -> bool:
    if node.op == "where":
        return all(arg.op != "where" and _is_never_nan(arg) for arg in node.args[1:])
    if (values := _possible_values(node)) is not None:
        return not np.isnan(values).any()
    return node.op in ("without_nan", "match", "pick", "literal")


def _is_plain(value: Expr) -> bool:
    """Whether SQL's arithmetic keeps null and NaN apart by itself."""
    return all(
        node.op in _PLAIN
        and (node.op != "divide" or (node.args[1].op == "constant" and node.args[1].data != 0))
        for node in walk([value])
    )
