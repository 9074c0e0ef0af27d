"""A fit as one SQL SELECT.

`lower.py` rewrites each output's tree with nodes that every engine has, helped by `keys.py` and
`expand.py`. `writer.py` turns those into expressions, and `query.py` nests them in SELECTs. All that
differs between engines is a `Dialect`, in `engines.py` or `warehouses.py`.
"""

import csv
import re
from collections.abc import Iterable, Sequence

from scalers import column_types
from scalers.column_order import column_order
from scalers.dataset.store import PathLike
from scalers.errors import ConfigError, LimitError, suggest
from scalers.export.plan import exported_plan, table_types
from scalers.export.sql.dialect import Dialect
from scalers.export.sql.engines import CLICKHOUSE, DUCKDB, MYSQL, POSTGRES, SPARK, SQLITE
from scalers.export.sql.lower import Lowering
from scalers.export.sql.query import SMALLER_FIT, Query
from scalers.export.sql.warehouses import ATHENA, BIGQUERY, DATABRICKS, REDSHIFT, SNOWFLAKE, TRINO
from scalers.export.sql.writer import Writer
from scalers.export.ties import tolerant_comparisons
from scalers.formula.compile import Direction
from scalers.formula.plan import Output, Plan
from scalers.formula.tree import walk
from scalers.model.scaler import FittedScaler, resolve
from scalers.ragged import Lists

MOST_PARAMETERS = 1_000_000
# pandas stores a filtered frame's row labels in Parquet under such a name. A database's table lacks it.
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")

_ENGINES = (DUCKDB, POSTGRES, SPARK, SQLITE, MYSQL, CLICKHOUSE)
_WAREHOUSES = (BIGQUERY, SNOWFLAKE, DATABRICKS, REDSHIFT, TRINO, ATHENA)
DIALECTS = {each.name: each for each in (*_ENGINES, *_WAREHOUSES)}


def to_sql(
    fitted: FittedScaler | PathLike,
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
        fitted: A fit, or the path of an artifact.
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
    engine, fitted = _dialect(dialect), resolve(fitted)
    plan = exported_plan(fitted, Direction(inverse=inverse, new_rows=new_rows, split_vectors=True))
    _check_parameters(plan)
    types = table_types(fitted, inverse)
    seen = [name for name in types if name in plan.inputs or not _UNNAMED_INDEX.fullmatch(name)]
    names = list(seen if columns is None else columns)
    for name in plan.inputs:
        column_types.require(name, names, "`columns`")
    plan.check_types(dict.fromkeys(names, column_types.NULL))
    selected = column_order(names, plan.outputs)
    _check_case(names, engine)
    _check_case(map(_name, selected), engine)

    query = Query(engine, _table_parts(table), taken=[*names, *map(_name, selected)])
    query.check_width(len(selected))
    lowering = Lowering(engine, types, tolerant_comparisons(plan))
    try:
        values = Writer(query).write([lowering.output(output) for output in plan.outputs])
    except RecursionError:
        raise LimitError("the formulas are nested too deeply for SQL", "simplify them") from None
    results = {output.name: value for output, value in zip(plan.outputs, values, strict=True)}

    # `*` also keeps columns that the fit never saw, but cannot put several columns in the place of one.
    is_one_for_one = all(output.replaces in ((), (output.name,)) for output in plan.outputs)
    if columns is None and engine.star_except and is_one_for_one:
        select = query.select_star(results, names)
    else:
        items = {name: results.get(name) or query.column(name) for name in map(_name, selected)}
        select = query.select(items, names)
    _check_length(select, engine, max_bytes or engine.most_bytes)
    return select


def _dialect(name: str) -> Dialect:
    name = {"postgresql": "postgres"}.get(name.lower(), name.lower())
    if name not in DIALECTS:
        raise ConfigError(f"SQL is not written for the dialect {name!r}", suggest(name, DIALECTS))
    return DIALECTS[name]


def _name(column: str | Output) -> str:
    return column if isinstance(column, str) else column.name


def _table_parts(table: str) -> list[str]:
    parts = next(csv.reader([table.replace("\n", " ").replace("\r", " ")], delimiter="."))
    if not 0 < len(parts) <= 3 or not all(parts):
        raise ConfigError(
            f"{table!r} is not a table's name", "write table, schema.table or catalog.schema.table"
        )
    return parts


def _check_parameters(plan: Plan) -> None:
    nodes = walk(root for output in plan.outputs for root in output.roots)
    tables = [node.data for node in nodes if node.op in ("gather", "gather_key", "lookup", "rank", "search")]
    size = sum(len(each.values if isinstance(each, Lists) else each) for each in tables)
    if size > MOST_PARAMETERS:
        raise LimitError(
            f"the query would hold {size:,} keys and parameters, and the limit is {MOST_PARAMETERS:,}",
            SMALLER_FIT,
        )


def _check_case(names: Iterable[str], dialect: Dialect) -> None:
    first: dict[str, str] = {}
    for name in names if dialect.ignores_case else ():
        if first.setdefault(name.lower(), name) != name:
            raise ConfigError(
                f"the columns {first[name.lower()]!r} and {name!r} are one name in {dialect.name}",
                "rename one, and fit again",
            )


def _check_length(select: str, dialect: Dialect, most_bytes: int | None) -> None:
    size = len(select.encode())
    if most_bytes and size > most_bytes:
        raise LimitError(
            f"the query has {size:,} bytes, and {dialect.name} takes {most_bytes:,}",
            f"if the server's limit can be raised, give it with --max-bytes (max_bytes); or {SMALLER_FIT}",
        )
