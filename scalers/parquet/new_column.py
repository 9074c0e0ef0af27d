"""A new column as one file declares it. PyArrow, which may encode its chunks, chooses the declaration."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from scalers.errors import DataError
from scalers.parquet import decode, thrift
from scalers.parquet.annotations import arrow
from scalers.parquet.changes import Change, Declaration, arrow_type
from scalers.parquet.excerpt import schema_fields
from scalers.parquet.footer import closing_bytes, parse_file
from scalers.parquet.format import MAGIC, SchemaElement
from scalers.parquet.schema import Column, Schema
from scalers.parquet.thrift import Field, Struct

_NUMBER_TYPES = {
    pa.from_numpy_dtype(dtype): np.dtype(dtype)
    for dtype in ("f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")
}


@dataclass(frozen=True, eq=False)
class NewColumn:
    """`elements` are its part of the schema, and `path` is its leaf's path in a chunk's metadata.

    `number_type` is None unless it holds one plain number in each row.
    """

    change: Change
    type: pa.DataType
    number_type: np.dtype[np.number] | None
    elements: list[Struct]
    path: Field

    @staticmethod
    def of(change: Change, schema: Schema) -> NewColumn:
        if change.like:
            kind = change.like.stored
        elif change.dtype is None:
            kind = _own_type(schema.columns[change.source or ""])
        else:
            kind = arrow_type(change.dtype)
        top, *nested = _elements(kind, change.optional)
        top = top | {SchemaElement.NAME: thrift.binary(change.name.encode())}
        if old := schema.columns.get(change.name):
            # Its field id stays, as do any fields of a later version of the format.
            top |= {
                number: field
                for number, field in old.elements[0].items()
                if number == SchemaElement.FIELD_ID or number > SchemaElement.LOGICAL_TYPE
            }
        path = thrift.listing(thrift.BINARY, [element[SchemaElement.NAME][1] for element in (top, *nested)])
        return NewColumn(change, kind, _NUMBER_TYPES.get(kind), [top, *nested], path)


def declaration_of(name: str, schema: Schema) -> Declaration:
    return Declaration(_own_type(schema.columns[name]), arrow.field_of(name, schema.entries))


@lru_cache(maxsize=64)
def _elements(kind: pa.DataType, optional: bool) -> list[Struct]:
    sink = pa.BufferOutputStream()
    pq.ParquetWriter(sink, pa.schema([pa.field("column", kind, optional)]), store_schema=False).close()
    return parse_file(sink.getvalue().to_pybytes()).schema.columns["column"].elements


def _own_type(column: Column) -> pa.DataType:
    """The type that PyArrow reads a column as, and so writes in the same way."""
    if column.unit:
        return pa.duration(column.unit)
    if not decode.is_lossless(column):
        raise DataError(
            f"column {column.name!r} holds numbers of over 64 bits or 38 digits, which cannot be written",
            "use a step that gives floats, or store the column in a narrower type",
        )
    empty_file = pq.ParquetFile(
        pa.BufferReader(MAGIC + closing_bytes(schema_fields(column.elements), [], 0)),
        coerce_int96_timestamp_unit="us",
        arrow_extensions_enabled=True,
        binary_type=pa.large_binary(),
    )
    return empty_file.schema_arrow.field(0).type
