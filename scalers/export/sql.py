"""A fit as one SQL SELECT."""

import csv
from collections.abc import Callable, Iterator, Sequence
from functools import cache, reduce
from itertools import product
from operator import and_
from typing import Any

import numpy as np
import polars as pl
import sqlglot
from sqlglot import exp

from scalers.errors import ConfigError, LimitError, first_line, suggest
from scalers.export.expressions import NULL, Query, Sql, binary, call, case, column, named_call, number, text
from scalers.export.sql_functions import Row, SqlFunctions
from scalers.fitted.step_fit import StepFit
from scalers.fitted.units import Binding, Unit, bind, outputs
from scalers.model.scaler import FittedScaler
from scalers.stats.groups import parse
from scalers.steps.knots import Knots
from scalers.steps.operations import Affine

MOST_PARAMETERS = 1_000_000

DIALECTS = sorted({name.lower() for name in sqlglot.dialects.DIALECTS} - {"dax", "prql", "solr", "tableau"})

_NAN_EQUALS_ITSELF = {
    "duckdb",
    "postgres",
    "redshift",
    "materialize",
    "risingwave",
    "snowflake",
    "spark",
    "spark2",
    "databricks",
}
_CAN_REPLACE_IN_STAR = {"duckdb", "bigquery", "snowflake"}
# Most engines refuse to cast a message to a number. These would give 0 or null.
_FAILURES: dict[str, Callable[[Sql], Sql]] = {
    **dict.fromkeys(("spark", "databricks"), lambda message: named_call("raise_error", message)),
    **dict.fromkeys(("hive", "spark2"), lambda message: named_call("assert_true", message.is_null())),
    "sqlite": lambda message: named_call("json_extract", text("{}"), message),  # a malformed path
    "mysql": lambda message: call(exp.Exp, call(exp.Length, message) + 1000.0),  # out of range
}
_CANNOT_FAIL = {"doris", "druid", "singlestore", "starrocks"}
_SQL_FLOATS = {"float32": "FLOAT", "float64": "DOUBLE"}


def to_sql(fitted: FittedScaler, dialect: str, table: str = "data") -> str:
    """A SELECT that scales `table` and keeps its other columns.

    `table` may have a schema before a dot; a name that holds a dot goes in double quotes.

    >>> import polars as pl, scalers
    >>> sql = scalers.to_sql(scalers.fit(pl.DataFrame({"price": [10, 14]})), "postgres", "sales")
    >>> " ".join(sql.split())
    'SELECT ( CAST("price" AS DOUBLE PRECISION) - 12.0e0 ) / 2.0e0 AS "price" FROM "sales"'
    """
    dialect = {"postgresql": "postgres"}.get(dialect.lower(), dialect.lower())
    if dialect not in DIALECTS:
        raise ConfigError(f"unknown dialect {dialect!r}", suggest(dialect, DIALECTS))
    parts = next(csv.reader([table.replace("\n", " ")], delimiter="."))
    if not 0 < len(parts) <= 3 or not all(parts):
        raise ConfigError(
            f"{table!r} is not a table's name", "write table, schema.table or catalog.schema.table"
        )
    size = sum(
        len(values.values if isinstance(values, Knots) else values)
        for fit in fitted.fits
        for values in fit.parameters.values()
    )
    if size > MOST_PARAMETERS:
        raise LimitError(
            f"the fit has {size:,} parameters, and SQL is written for at most {MOST_PARAMETERS:,}",
            "export fewer columns with `select`, or join the artifact as a table",
        )

    query, units = Query(dialect), bind(fitted.fits, False)
    steps = {fit: _StepSql(query, fit, dialect) for fit in fitted.fits}
    made = {name: value for unit in units for name, value in steps[unit.fit].scaled(unit)}
    results = {binding.output: _aliased(made[binding.output], binding.output) for binding in outputs(units)}
    inputs = fitted.training.input_types
    if dialect in _CAN_REPLACE_IN_STAR:  # which also keeps columns that the fit never saw
        star = exp.Star(
            except_=[column(name).node for name in query.helpers],
            replace=[results[name] for name in results if name in inputs],
        )
        columns = [star, *(results[name] for name in results if name not in inputs)]
    else:
        columns = list(({name: column(name).node for name in inputs} | results).values())
    names = [exp.to_identifier(part, True) for part in reversed(parts)]
    try:
        select = query.select(columns, exp.Table(**dict(zip(("this", "db", "catalog"), names, strict=False))))
        return select.sql(dialect, pretty=True, unsupported_level=sqlglot.ErrorLevel.RAISE)
    except sqlglot.errors.SqlglotError as error:
        raise ConfigError(f"this fit cannot be written for {dialect}: {first_line(error)}") from None


class _StepSql:
    def __init__(self, query: Query, fit: StepFit, dialect: str) -> None:
        self.query, self.fit, self.dialect = query, fit, dialect
        self.tabled = {
            name: values.reshape(-1, fit.slots)
            for name, values in fit.parameters.items()
            if isinstance(values, np.ndarray)
        }
        self.slot: Sql | None = None
        self.grouped_parameter = cache(self._grouped_parameter)
        if fit.step.by:
            slot, *self.fields = self._join_groups()
            self.slot = query.name(call(exp.Coalesce, slot.cast("DOUBLE"), 0.0))

    def scaled(self, unit: Unit) -> Iterator[tuple[str, Sql]]:
        """Each output's name and expression."""
        features = self.fit.features_of([binding.number for binding in unit.bindings]).tolist()
        given = [value for binding in unit.bindings for value in _elements(binding, self.dialect)]
        functions = [
            SqlFunctions(self.query, self.fit, feature, self.slot, self.grouped_parameter)
            for feature in features
        ]
        formula = self.fit.step.formula()
        # Subtracting and dividing treat NaN rightly. Comparisons do not, so it travels as null.
        plain = all(isinstance(operation, Affine) for operation in formula)
        values = (
            given
            if plain
            else [self._checked(value, feature) for value, feature in zip(given, features, strict=True)]
        )
        for operation in formula:
            row = Row(values if plain else [self.query.name(value) for value in values])
            for f in functions:
                f.row = row
            values = [operation.forward(value, f) for value, f in zip(row.values, functions, strict=True)]
        results = iter(
            values
            if plain
            else [
                case(self._without_nan(old).is_null(), old, new) if self.fit.step.fill is None else new
                for new, old in zip(values, given, strict=True)
            ]
        )
        for binding in unit.bindings:
            parts = [next(results) for _ in binding.target.features]
            parts = [
                part.cast(_SQL_FLOATS[binding.dtype]) if binding.dtype == "float32" else part
                for part in parts
            ]
            result = parts[0]
            if binding.target.width:
                result = Sql(exp.Array(expressions=[part.node for part in parts]))
                result = (
                    case(column(binding.source).is_null(), NULL, result)
                    if self.fit.step.fill is None
                    else result
                )
            yield binding.output, self._unless_unseen(binding, result)

    def _without_nan(self, x: Sql) -> Sql:
        if self.dialect in _NAN_EQUALS_ITSELF:
            return Sql(exp.Nullif(this=x.node, expression=text("NaN").cast("DOUBLE").node), x.layer)
        return case(x.equals(x), x, NULL)

    def _checked(self, x: Sql, feature: int) -> Sql:
        x = self._without_nan(x)
        if domain := self.fit.step.domain:
            needs = f"{domain.formula} needs values above {domain.above:g}"
            complaint = f"{needs}, but {self.fit.features[feature]} holds "
            return case(x <= domain.above, self._failure(complaint, x).cast("DOUBLE"), x)
        return x

    def _unless_unseen(self, binding: Binding, result: Sql) -> Sql:
        if self.slot is None or self.fit.step.unseen == "global":
            return result
        slots = [number(slot) for slot in np.flatnonzero(~self.fit.seen[binding.number]).tolist()]
        unseen = Sql(exp.In(this=self.slot.node, expressions=slots))
        if self.fit.step.unseen == "null":
            return case(unseen, NULL, result)
        failure = self._failure(f"unseen group for {binding.source}: ", column(self.fit.step.by[0])).cast(
            "DOUBLE"
        )
        return case(case(unseen, failure, 0.0).equals(0.0), result, NULL)

    def _failure(self, message: str, value: Sql) -> Sql:
        """What fails once it is cast to a number. It names a value, or planners would fail early."""
        if self.dialect in _CANNOT_FAIL:
            raise ConfigError(
                f"this fit must fail on some rows, and a query for {self.dialect} cannot",
                'leave out log1p, Box-Cox and unseen = "error", or scale the files instead',
            )
        described = binary(exp.DPipe, text(message), call(exp.Coalesce, value.cast("TEXT"), text("null")))
        return _FAILURES[self.dialect](described) if self.dialect in _FAILURES else described

    def _grouped_parameter(self, name: str, feature: int) -> Sql:
        return self.query.name(
            self.fields[list(self.tabled).index(name) * len(self.fit.features) + feature].cast("DOUBLE")
        )

    def _join_groups(self) -> list[Sql]:
        """Each row's slot and parameters."""
        keys = self.fit.keys
        kinds = [_key_type(key) for key in keys]
        numbers = np.vstack([np.arange(self.fit.slots), *self.tabled.values()]).T[1:].tolist()
        spellings = zip(*map(_spellings, keys, kinds), strict=True)
        rows = (
            [*spelt, *map(number, row)]
            for each, row in zip(spellings, numbers, strict=True)
            for spelt in product(*each)
        )

        def matches(fields: list[Sql]) -> Sql:
            conditions = []
            for name, key, kind, known in zip(self.fit.step.by, keys, kinds, fields, strict=False):
                actual = column(name, Query.ROWS).cast(kind)
                actual = self._without_nan(actual) if kind == "DOUBLE" else actual
                equal = actual.equals(known.cast(kind))
                conditions.append(equal | (actual.is_null() & known.is_null()) if key.has_nulls() else equal)
            return reduce(and_, conditions)

        return self.query.lookup(rows, keys.width + len(numbers[0]), matches)[keys.width :]


def _elements(binding: Binding, dialect: str) -> list[Sql]:
    source = column(binding.source)
    if not binding.target.width:
        return [source.cast("DOUBLE")]
    first = sqlglot.Dialect.get_or_raise(dialect).INDEX_OFFSET
    return [
        Sql(exp.Bracket(this=source.node, expressions=[exp.Literal.number(first + at)], offset=first)).cast(
            "DOUBLE"
        )
        for at in range(binding.target.width)
    ]


def _key_type(key: pl.Series) -> str:
    """The type in which a table's column is compared with these keys, whatever its own."""
    if key.dtype.is_numeric():
        exact = not key.dtype.is_float() and (key.cast(pl.Float64).abs() >= 2**53).any()
        return "DECIMAL(38, 0)" if exact else "DOUBLE"
    kinds: dict[Any, str] = {pl.Date: "DATE", pl.Datetime: "TIMESTAMP", pl.Boolean: "BOOLEAN"}
    return kinds.get(key.dtype.base_type(), "TEXT")


def _spellings(key: pl.Series, kind: str) -> Sequence[list[exp.Expr]]:
    """Each key as text. An engine may read the folder 007 as 7, so that is listed too if it is free."""
    texts = key.cast(pl.String)
    plain = parse(texts, pl.Int64()).cast(pl.String) if kind == "TEXT" else texts
    owners: dict[str | None, set[str | None]] = {}
    for written, short in zip(texts, plain, strict=True):
        owners.setdefault(short, set()).add(written)
    return [
        [NULL.cast("TEXT").node]
        if written is None
        else [
            text(form).node
            for form in dict.fromkeys([written, *([short] if short and len(owners[short]) == 1 else [])])
        ]
        for written, short in zip(texts, plain, strict=True)
    ]


def _aliased(value: Sql, name: str) -> exp.Expr:
    return exp.Alias(this=value.node, alias=exp.to_identifier(name, True))
