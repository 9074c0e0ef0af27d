"""The schema that Spark stores in a footer, and reads in preference to Parquet's own."""

import json
from typing import Any

import polars as pl

from scalers.parquet.changes import Edit, arrange

KEY = b"org.apache.spark.sql.parquet.row.metadata"

_TYPES: dict[Any, str] = {
    pl.Boolean: "boolean",
    pl.Int8: "byte",
    pl.Int16: "short",
    pl.Int32: "integer",
    pl.Int64: "long",
    pl.UInt8: "short",
    pl.UInt16: "integer",
    pl.UInt32: "long",
    pl.UInt64: "decimal(20,0)",
    pl.Float32: "float",
    pl.Float64: "double",
    pl.String: "string",
    pl.Binary: "binary",
    pl.Date: "date",
}


def rewrite(entry: bytes, edit: Edit) -> bytes:
    """Raises KeyError for a type that Spark has no name for; without the entry, it infers one."""
    described = json.loads(entry)
    old = {field["name"]: field for field in described["fields"]}
    fields = []
    for column in arrange(old, edit):
        if isinstance(column, str):
            fields.append(old[column])
            continue
        # Spark's own keys describe the old values: a VARCHAR's length, a collation, a feature's range.
        metadata = old.get(column.name, {}).get("metadata", {})
        kept = {key: value for key, value in metadata.items() if not key.startswith(("__", "ml_attr"))}
        kind = old[column.source]["type"] if column.dtype is None else _type(column.dtype)
        fields.append({"name": column.name, "type": kind, "nullable": column.optional, "metadata": kept})
    return json.dumps({**described, "fields": fields}).encode()


def _type(dtype: Any) -> Any:
    if isinstance(dtype, pl.List | pl.Array):
        return {"type": "array", "elementType": _type(dtype.inner), "containsNull": True}
    if isinstance(dtype, pl.Decimal):
        return f"decimal({dtype.precision},{dtype.scale})"
    if isinstance(dtype, pl.Datetime) and dtype.time_unit != "ns":
        return "timestamp" if dtype.time_zone else "timestamp_ntz"
    return _TYPES[dtype.base_type()]
