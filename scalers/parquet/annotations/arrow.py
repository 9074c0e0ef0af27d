"""The Arrow schema that PyArrow, Polars and pandas store in a footer."""

import base64
import io
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa

from scalers.parquet.changes import Change, Edit, arrange, arrow_type

KEY = b"ARROW:schema"
POLARS_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError)

_UNREADABLE = (pa.ArrowException, OSError, ValueError)
_EXTENSION_NAME = b"ARROW:extension:name"
# The keys of a field's metadata that describe its type: an extension, or a Polars Enum or Categorical.
_TYPE_KEYS = (b"ARROW:extension", b"_PL_")


class Meaning(NamedTuple):
    """What only the Arrow schema says of a column: its type's name, a duration's unit, a time's zone."""

    type: str | None = None
    unit: str | None = None
    zone: str | None = None


@lru_cache(maxsize=32)
def meanings(entry: bytes) -> dict[str, Meaning]:
    """For each column that the Parquet schema does not describe in full, the rest."""
    with suppress(*_UNREADABLE):
        return {field.name: meaning for field in _read(entry) if (meaning := _meaning(field))}
    with suppress(*POLARS_FAILURES):
        schema = _read_by_polars(entry)
        return {name: meaning for name, dtype in schema.items() if (meaning := _polars_meaning(dtype))}
    return {}


def field_of(name: str, entries: Mapping[bytes, bytes]) -> pa.Field | None:
    with suppress(KeyError, *_UNREADABLE):
        return _read(entries[KEY]).field(name)
    return None


def rewrite(
    entry: bytes, edit: Edit, rewrite_metadata: Callable[[Mapping[bytes, bytes]], dict[bytes, bytes]]
) -> bytes:
    try:
        schema = _read(entry)
    except _UNREADABLE:
        return _rewrite_by_polars(entry, edit)
    old = {field.name: field for field in schema}
    fields = [
        old[column] if isinstance(column, str) else _field(column, old) for column in arrange(old, edit)
    ]
    return base64.b64encode(pa.schema(fields, rewrite_metadata(schema.metadata or {}) or None).serialize())


def _read(entry: bytes) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(entry)))


def _read_by_polars(entry: bytes) -> pl.Schema:
    """PyArrow cannot read a schema that holds Polars' 128-bit integers."""
    end_of_stream = b"\xff\xff\xff\xff\0\0\0\0"
    return pl.read_ipc_stream(io.BytesIO(base64.b64decode(entry) + end_of_stream)).schema


def _meaning(field: pa.Field) -> Meaning | None:
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if pa.types.is_duration(kind):
        return Meaning("duration", unit=kind.unit)
    if pa.types.is_timestamp(kind) and kind.tz not in (None, "UTC"):
        return Meaning(zone=kind.tz)
    if isinstance(kind, pa.UuidType):
        return Meaning("uuid")
    if isinstance(kind, pa.BaseExtensionType) and not pa.types.is_nested(kind.storage_type):
        return Meaning("other")
    if (field.metadata or {}).get(_EXTENSION_NAME, b"").startswith(b"pandas."):
        return Meaning("other")
    return None


def _polars_meaning(dtype: pl.DataType) -> Meaning | None:
    if dtype in (pl.Int128, pl.UInt128):
        return Meaning(str(dtype).lower())
    if isinstance(dtype, pl.Duration | pl.Datetime):
        return _meaning(pa.field("", arrow_type(dtype)))
    return None


def _field(change: Change, old: Mapping[Any, pa.Field]) -> pa.Field:
    if change.like and change.like.described:
        return _filled(change.like.described, change)
    if change.dtype is None:
        return _filled(old[change.source], change)
    kind = change.like.stored if change.like else arrow_type(change.dtype)
    if change.is_vector and change.source in old:
        listed = getattr(old[change.source].type, "storage_type", old[change.source].type)
        if not pa.types.is_large_list(listed):
            kind = pa.list_(kind.value_field, getattr(listed, "list_size", -1))
    return pa.field(change.name, kind, change.optional, _without_type(old.get(change.name)))


def _filled(field: pa.Field, change: Change) -> pa.Field:
    """The field of a column that keeps its type.

    A categorical is encoded anew and may gain a value. So it loses its order, any narrow type of index,
    and an Enum's list, outside which Polars would read null.
    """
    if pa.types.is_dictionary(field.type):
        kind = pa.dictionary(pa.int32(), field.type.value_type)
        return pa.field(change.name, kind, change.optional, _without_type(field))
    return field.with_name(change.name).with_nullable(change.optional)


def _without_type(field: pa.Field | None) -> dict[bytes, bytes] | None:
    metadata = field.metadata if field else None
    return {key: value for key, value in (metadata or {}).items() if not key.startswith(_TYPE_KEYS)} or None


def _rewrite_by_polars(entry: bytes, edit: Edit) -> bytes:
    old = _read_by_polars(entry)
    schema = {}
    for column in arrange(old, edit):
        if isinstance(column, str):
            schema[column] = old[column]
            continue
        source = old.get(column.source or "")
        if isinstance(column.dtype, pl.List) and isinstance(source, pl.Array):
            schema[column.name] = pl.Array(column.dtype.inner, source.size)
        else:
            dtype = column.dtype or old[column.source or ""]
            schema[column.name] = pl.Categorical() if isinstance(dtype, pl.Enum) else dtype
    stream = pl.DataFrame(schema=schema).write_ipc_stream(None).getvalue()
    # The stream's first message is its schema: a marker, a length, and that many bytes.
    return base64.b64encode(stream[: 8 + int.from_bytes(stream[4:8], "little")])
