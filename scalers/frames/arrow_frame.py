"""Arrow tables and record batches as frames."""

import sys
from collections.abc import Mapping
from typing import Any

import polars as pl
import pyarrow as pa

from scalers import column_types, keys
from scalers.errors import DataError, first_line
from scalers.forks import use_polars
from scalers.formula.evaluate import Column
from scalers.formula.plan import Output
from scalers.frames.frame import Frame
from scalers.parquet import annotations
from scalers.parquet.annotations import pandas
from scalers.parquet.changes import Change

_WIDEST_POLARS_DECIMAL = 38
_NAMES = {
    pa.types.is_decimal: "decimal",
    pa.types.is_null: column_types.NULL,
    pa.types.is_boolean: "boolean",
    pa.types.is_date: "date",
    pa.types.is_timestamp: "timestamp",
    pa.types.is_time: "time",
    pa.types.is_duration: "duration",
    **dict.fromkeys([pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view], "string"),
    **dict.fromkeys([pa.types.is_binary, pa.types.is_large_binary, pa.types.is_binary_view], "binary"),
    pa.types.is_fixed_size_binary: "binary",
}
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def type_name(kind: pa.DataType) -> str:
    """An Arrow type under the name that a file's column of that type has."""
    if isinstance(kind, pa.BaseExtensionType):
        is_vector = isinstance(kind.storage_type, _LISTS)
        return type_name(kind.storage_type) if is_vector else "uuid" if kind == pa.uuid() else "other"
    if isinstance(kind, _LISTS):
        return f"list<{type_name(kind.value_type)}>"
    if pa.types.is_dictionary(kind):
        return "string" if type_name(kind.value_type) == "string" else "categorical"
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return str(kind) if pa.types.is_integer(kind) else f"float{kind.bit_width}"
    return next((name for is_of_kind, name in _NAMES.items() if is_of_kind(kind)), str(kind))


def as_series(values: Any, name: str) -> pl.Series:
    """An Arrow array or chunked array as a column that steps can read."""
    use_polars()
    if pa.types.is_dictionary(values.type) and type_name(values.type) != "string":
        chunks = getattr(values, "chunks", [values])
        values = pa.chunked_array([chunk.dictionary_decode() for chunk in chunks], values.type.value_type)
    if isinstance(values.type, pa.BaseExtensionType):
        if values.type.extension_name == "pandas.interval":
            interval, closed = sys.modules["pandas"].Interval, values.type.closed
            ends = values.cast(values.type.storage_type).to_pylist()
            return keys.from_values([each and interval(**each, closed=closed) for each in ends])
        values = values.cast(values.type.storage_type)
    if pa.types.is_decimal(values.type) and values.type.precision > _WIDEST_POLARS_DECIMAL:
        values = values.cast(pa.float64())
    if pa.types.is_timestamp(values.type) and values.type.tz:  # Polars lacks offsets such as +05:30
        values = values.cast(pa.timestamp(values.type.unit, "UTC"))
    try:
        return pl.Series(values).alias("")
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, TypeError) as error:
        raise DataError(f"cannot read column {name!r}: {first_line(error)}") from None


def as_arrow(output: Output, values: Column, source: pa.DataType | None) -> Any:
    """A result as an Arrow array, of its source's own type or kind of list where it keeps that."""
    array = (values if isinstance(values, pl.Series) else pl.Series(values)).to_arrow()
    if source is None or pa.types.is_null(source):
        return array
    if output.width and pa.types.is_list(source):
        return array.cast(pa.list_(array.type.value_type))
    if output.keeps_type and pa.types.is_dictionary(source):
        is_extension = isinstance(source.value_type, pa.BaseExtensionType)
        return (array if is_extension else array.cast(source.value_type)).dictionary_encode()
    if output.keeps_type and not isinstance(source, pa.BaseExtensionType):
        return array.cast(source)
    return array


class ArrowFrame(Frame):
    def __init__(self, data: Any) -> None:
        self._metadata = data.schema.metadata or {}
        super().__init__(data, data.column_names, pandas.index_columns(self._metadata.get(pandas.KEY)))

    def type_at(self, position: int) -> str:
        return type_name(self.data.schema.field(position).type)

    def column(self, name: str) -> Column:
        return as_series(self.data.column(self.position(name)), name)

    def with_outputs(self, made: Mapping[Output, Column]) -> Any:
        schema, fields, arrays, changes = self.data.schema, [], [], []
        for each in self.arranged(list(made)):
            if isinstance(each, int):
                fields.append(schema.field(each))
                arrays.append(self.data.column(each))
                continue
            arrays.append(as_arrow(each, made[each], schema.field(self.position(each.source)).type))
            fields.append(pa.field(each.name, arrays[-1].type))
            dtype = None if each.keeps_type else each.polars_type(pl.Null())
            changes.append(Change(each.name, dtype, source=each.source, replaces=each.replaces))
        metadata = annotations.rewrite(self._metadata, tuple(changes))
        return type(self.data).from_arrays(arrays, schema=pa.schema(fields, metadata or None))
