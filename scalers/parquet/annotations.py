"""The schemas that Arrow, pandas and Spark keep in a footer's key-value entries.

Their readers trust these over the Parquet schema, so a column that changes type must change here.
"""

import base64
import io
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa

ARROW = b"ARROW:schema"
PANDAS = b"pandas"
SPARK = b"org.apache.spark.sql.parquet.row.metadata"

# Schemas that would contradict a changed column, and that their readers can do without.
_DROPPED = (
    b"parquet.avro.schema",
    b"avro.schema",
    b"parquet.proto.",
    b"thrift.",
    b"iceberg.schema",
    b"huggingface",
    b"writer.model.name",
)
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, RecursionError)
_UNREADABLE = (pa.ArrowException, OSError, ValueError)
_POLARS_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError)


class Change(NamedTuple):
    """A column of floats made from `source`: in its place if `name` is the same, else at the end."""

    source: str
    name: str
    dtype: str
    optional: bool
    vector: bool


def pandas_index(entry: bytes | None) -> frozenset[str]:
    with suppress(*_MALFORMED):
        return frozenset(name for name in json.loads(entry or b"")["index_columns"] if isinstance(name, str))
    return frozenset()


@lru_cache(maxsize=32)
def hidden_types(entry: bytes) -> dict[str, str]:
    """The columns that only the Arrow schema tells apart from plain integers or bytes."""
    with suppress(*_UNREADABLE):
        return {
            field.name: "other"
            for field in _arrow_schema(entry)
            if pa.types.is_duration(field.type)
            or (
                isinstance(field.type, pa.BaseExtensionType)
                and not pa.types.is_nested(field.type.storage_type)
            )
            or (field.metadata or {}).get(b"ARROW:extension:name", b"").startswith(b"pandas.")
        }
    with suppress(*_POLARS_FAILURES):
        names = {pl.Duration: "other", pl.Int128: "int128", pl.UInt128: "uint128"}
        return {
            name: names[type(dtype)] for name, dtype in _polars_schema(entry).items() if type(dtype) in names
        }
    return {}


def rewrite(entries: Mapping[bytes, bytes], changes: Sequence[Change]) -> dict[bytes, bytes]:
    """The entries, made true of the changed columns. One that cannot be read is dropped."""
    rewriters: dict[bytes, Callable[[bytes, Sequence[Change]], bytes]] = {
        ARROW: _arrow,
        PANDAS: _pandas,
        SPARK: _spark,
    }
    rewritten = {}
    for key, value in entries.items():
        if key in rewriters:
            with suppress(*_MALFORMED, *_POLARS_FAILURES):
                rewritten[key] = rewriters[key](value, changes)
        elif not key.startswith(_DROPPED):
            rewritten[key] = value
    return rewritten


def _arrow_schema(entry: bytes) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(entry)))


def _polars_schema(entry: bytes) -> pl.Schema:
    """PyArrow cannot read a schema that holds Polars' 128-bit integers."""
    return pl.read_ipc_stream(io.BytesIO(base64.b64decode(entry) + b"\xff\xff\xff\xff\0\0\0\0")).schema


def _arrow(entry: bytes, changes: Sequence[Change]) -> bytes:
    try:
        schema = _arrow_schema(entry)
    except _UNREADABLE:
        return _arrow_by_polars(entry, changes)
    originals = {field.name: field for field in schema}
    fields = dict(originals)
    for change in changes:
        old, new = originals[change.source], pa.type_for_alias(change.dtype)
        if change.vector:
            element, stored = pa.field("element", new), getattr(old.type, "storage_type", old.type)
            new = (
                pa.large_list(element)
                if pa.types.is_large_list(stored)
                else pa.list_(element, getattr(stored, "list_size", -1))
            )
        kept = {
            key: value
            for key, value in (old.metadata or {}).items()
            if not key.startswith(b"ARROW:extension")
        }
        fields[change.name] = pa.field(
            change.name, new, change.optional, kept if change.name == old.name else None
        )
    metadata = rewrite(
        {key: value for key, value in (schema.metadata or {}).items() if key != ARROW}, changes
    )
    return base64.b64encode(pa.schema(fields.values(), metadata or None).serialize())


def _arrow_by_polars(entry: bytes, changes: Sequence[Change]) -> bytes:
    originals = _polars_schema(entry)
    schema = dict(originals)
    for change in changes:
        old, new = originals[change.source], pl.Float32() if change.dtype == "float32" else pl.Float64()
        vector = pl.Array(new, old.size) if isinstance(old, pl.Array) else pl.List(new)
        schema[change.name] = vector if change.vector else new
    stream = pl.DataFrame(schema=schema).write_ipc_stream(None).getvalue()
    return base64.b64encode(stream[: 8 + int.from_bytes(stream[4:8], "little")])


def _pandas(entry: bytes, changes: Sequence[Change]) -> bytes:
    described = json.loads(entry)
    columns = {column.get("field_name", column["name"]): column for column in described["columns"]}
    for change in changes:
        label = columns.get(change.name, {}).get("name", change.name)
        columns[change.name] = {
            "name": label,
            "field_name": change.name,
            "pandas_type": f"list[{change.dtype}]" if change.vector else change.dtype,
            "numpy_type": "object" if change.vector else change.dtype,
            "metadata": None,
        }
    if any(change.name != change.source for change in changes):
        described["column_indexes"] = []  # they may say that every column's label is an integer
    return json.dumps({**described, "columns": list(columns.values())}).encode()


def _spark(entry: bytes, changes: Sequence[Change]) -> bytes:
    described = json.loads(entry)
    fields = {field["name"]: field for field in described["fields"]}
    for change in changes:
        kind: Any = "float" if change.dtype == "float32" else "double"
        if change.vector:
            kind = {"type": "array", "elementType": kind, "containsNull": True}
        metadata = fields.get(change.name, {}).get("metadata", {})
        fields[change.name] = {
            "name": change.name,
            "type": kind,
            "nullable": change.optional,
            "metadata": metadata,
        }
    return json.dumps({**described, "fields": list(fields.values())}).encode()
