"""A fit as one SQL SELECT."""

import csv
from collections.abc import Collection, Mapping, Sequence

from scalers import column_types
from scalers.errors import ConfigError, LimitError, suggest
from scalers.export.plan import exported_plan, table_types
from scalers.export.sql.dialect import Dialect
from scalers.export.sql.engines import CLICKHOUSE, DUCKDB, MYSQL, POSTGRES, SPARK, SQLITE
from scalers.export.sql.lower import Lowering
from scalers.export.sql.query import FEWER_COLUMNS, Query
from scalers.export.sql.warehouses import ATHENA, BIGQUERY, DATABRICKS, REDSHIFT, SNOWFLAKE, TRINO
from scalers.export.sql.writer import Writer
from scalers.export.ties import tolerant_comparisons
from scalers.formula.compile import Direction
from scalers.formula.plan import Output, Plan, column_order
from scalers.formula.tree import walk
from scalers.model.scaler import FittedScaler
from scalers.ragged import Lists

MOST_PARAMETERS = 1_000_000

TESTED = (DUCKDB, POSTGRES, SPARK, SQLITE, MYSQL, CLICKHOUSE)
DIALECTS = {each.name: each for each in (*TESTED, BIGQUERY, SNOWFLAKE, DATABRICKS, REDSHIFT, TRINO, ATHENA)}


def to_sql(
    fitted: FittedScaler,
    dialect: str,
    table: str = "data",
    *,
    inverse: bool = False,
    new_rows: bool = False,
    columns: Sequence[str] | None = None,
    max_bytes: int | None = None,
) -> str:
    """A SELECT that transforms `table` and keeps its other columns.

    Null and NaN give what they give in files, but SQLite and MySQL have only null. A fit that the
    dialect cannot apply exactly is refused, with the cause.

    Args:
        fitted: The fit.
        dialect: duckdb, postgres, spark, sqlite, mysql or clickhouse, which are tested; or bigquery,
            snowflake, databricks, redshift, trino or athena.
        table: Its name, with any schema before a dot. A name that holds a dot goes in double quotes.
        inverse: Restore a transformed table.
        new_rows: No row of the table was in the fit. A target encoding with folds needs this.
        columns: The table's columns, if they are not those that the fit saw.
        max_bytes: The longest query that the server takes, if that is not the engine's default.

    >>> import polars as pl, scalers
    >>> print(scalers.to_sql(scalers.fit(pl.DataFrame({"price": [10, 14]})), "sqlite", "sales"))
    SELECT
      ((CAST(sc_."price" AS REAL) - 12.0) / 2.0) AS "price"
    FROM "sales" AS sc_
    """
    engine = _dialect(dialect)
    plan = exported_plan(fitted, Direction(inverse=inverse, new_rows=new_rows, split_vectors=True))
    _check_size(plan)
    types = table_types(fitted, inverse)
    names = list(types if columns is None else columns)
    for name in plan.inputs:
        column_types.require(name, names, "`columns`")
    plan.check_types(dict.fromkeys(names, column_types.NULL))
    try:
        select = _select(plan, engine, table, names, types, may_use_star=columns is None)
    except RecursionError:
        raise LimitError("the formulas are nested too deeply for SQL", "simplify them") from None
    size, most = len(select.encode()), max_bytes or engine.most_bytes
    if most and size > most:
        raise LimitError(
            f"the query has {size:,} bytes, and {engine.name} takes {most:,}",
            f"{FEWER_COLUMNS}; or raise the server's limit, and say so with --max-bytes (max_bytes)",
        )
    return select


def _dialect(name: str) -> Dialect:
    name = {"postgresql": "postgres"}.get(name.lower(), name.lower())
    if name not in DIALECTS:
        raise ConfigError(f"SQL is not written for the dialect {name!r}", suggest(name, DIALECTS))
    return DIALECTS[name]


def _check_size(plan: Plan) -> None:
    nodes = walk(root for output in plan.outputs for root in output.roots)
    tables = [node.data for node in nodes if node.op in ("gather", "gather_key", "lookup", "rank", "search")]
    size = sum(len(each.values if isinstance(each, Lists) else each) for each in tables)
    if size > MOST_PARAMETERS:
        raise LimitError(
            f"the query would hold {size:,} keys and parameters, and the limit is {MOST_PARAMETERS:,}",
            f"{FEWER_COLUMNS}, or use fewer groups or quantiles",
        )


def _select(
    plan: Plan,
    dialect: Dialect,
    table: str,
    names: Sequence[str],
    types: Mapping[str, Collection[str]],
    may_use_star: bool,
) -> str:
    parts = next(csv.reader([table.replace("\n", " ").replace("\r", " ")], delimiter="."))
    if not 0 < len(parts) <= 3 or not all(parts):
        raise ConfigError(
            f"{table!r} is not a table's name", "write table, schema.table or catalog.schema.table"
        )
    source = ".".join(map(dialect.identifier, parts))
    ordered = column_order(names, plan.outputs)
    for distinct in (names, [each if isinstance(each, str) else each.name for each in ordered]):
        _check_case(distinct, dialect)

    query = Query(dialect, taken=[*names, *parts, *(output.name for output in plan.outputs)])
    query.check_width(len(ordered))
    lowering = Lowering(dialect, types, tolerant_comparisons(plan))
    results = Writer(query).write([lowering.output(output) for output in plan.outputs])
    made = dict(zip(plan.outputs, results, strict=True))

    def item(column: str | Output) -> str:
        value, name = (
            (query.column(column), column) if isinstance(column, str) else (made[column], column.name)
        )
        return f"{value.text} AS {dialect.identifier(name)}"

    def with_star(helpers: list[str]) -> list[str]:
        star = f"{query.rows}.*"
        if helpers:
            star += f" {dialect.star_except} ({', '.join(helpers)})"
        if replacing := [item(output) for output in plan.outputs if output.replaces]:
            star += " REPLACE (\n    " + ",\n    ".join(replacing) + ")"
        return [star, *(item(output) for output in plan.outputs if not output.replaces)]

    # `*` also keeps columns that the fit never saw, but cannot put several columns in the place of one.
    is_one_for_one = all(output.replaces in ((), (output.name,)) for output in plan.outputs)
    if may_use_star and dialect.star_except and is_one_for_one:
        return query.select(source, results, with_star, kept=None)
    return query.select(source, results, lambda _: [item(column) for column in ordered], kept=names)


def _check_case(names: Sequence[str], dialect: Dialect) -> None:
    first: dict[str, str] = {}
    for name in names if dialect.ignores_case else ():
        if first.setdefault(name.lower(), name) != name:
            raise ConfigError(
                f"the columns {first[name.lower()]!r} and {name!r} are one name in {dialect.name}",
                "rename one, and fit again",
            )
