"""How a column's values travel in a tensor, given that ONNX has no null and few types."""

import uuid
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from onnx import TensorProto

from scalers import column_types, keys
from scalers.errors import ConfigError
from scalers.ragged import Array

# Unicode sets this character aside for uses like this one, so that no text should hold it.
MISSING_TEXT = "\uffff"
# NumPy stores NaT as this number too.
MISSING_INTEGER = -(2**63)

_WHOLE_IN_DOUBLE = 2**53


class Form(NamedTuple):
    """A tensor's element type, the type of the keys that it stands for, and its meaning in words."""

    element: int
    key_type: pl.DataType
    meaning: str

    @property
    def missing(self) -> Any:
        by_element: dict[int, Any] = {TensorProto.STRING: MISSING_TEXT, TensorProto.INT64: MISSING_INTEGER}
        return by_element.get(self.element, np.nan)

    @property
    def description(self) -> str:
        missing = {MISSING_TEXT: "the character U+FFFF", MISSING_INTEGER: "-2^63"}.get(self.missing, "NaN")
        return f"{self.meaning}; {missing} if missing"


DOUBLE = Form(TensorProto.DOUBLE, pl.Float64(), "number")
FLOAT = Form(TensorProto.FLOAT, pl.Float32(), "number")
BOOLEAN = Form(TensorProto.DOUBLE, pl.Boolean(), "0 for false, 1 for true")
LARGE_INTEGER = Form(TensorProto.INT64, pl.Int64(), "integer")
TEXT = Form(TensorProto.STRING, pl.String(), "text")
UUID = Form(TensorProto.STRING, pl.Binary(), "UUID as lower-case text with hyphens")
DATE = Form(TensorProto.INT64, pl.Date(), "days since 1970-01-01")
TIMESTAMP = Form(
    TensorProto.INT64, pl.Datetime("us"), "microseconds since 1970-01-01, in UTC if it has a zone"
)
TIME = Form(TensorProto.INT64, pl.Time(), "microseconds since midnight")
DURATION = Form(TensorProto.INT64, pl.Duration("us"), "duration in microseconds")

_BY_TYPE_NAME = {
    **dict.fromkeys(column_types.NUMERIC, DOUBLE),
    "float32": FLOAT,
    "boolean": BOOLEAN,
    "uuid": UUID,
    "date": DATE,
    "timestamp": TIMESTAMP,
    "time": TIME,
    "duration": DURATION,
}


def form_of(types: Collection[str], tables: Sequence[pl.Series] = ()) -> Form:
    """For a column that had these types in the fit, and whose values meet these fitted keys."""
    types = {column_types.element_of(kind) for kind in types} - {column_types.NULL}
    tables = [table.drop_nulls() for table in tables if table.null_count() < len(table)]
    if column_types.float_type(types) == "float32":
        return FLOAT
    if types == {"uuid"}:
        return UUID
    if tables:  # which know the type of a partition key too
        dtype = keys.shared_type([table.dtype for table in tables])
        if dtype.is_integer() and any(_has_large_integers(table) for table in tables):
            return LARGE_INTEGER
        types = {column_types.type_name(dtype)}
    forms = {_BY_TYPE_NAME.get(kind, TEXT) for kind in types}
    return forms.pop() if len(forms) == 1 else TEXT if TEXT in forms else DOUBLE


def _has_large_integers(table: pl.Series) -> bool:
    return table.dtype.is_integer() and bool((table.cast(pl.Float64).abs() >= _WHOLE_IN_DOUBLE).any())


def encode(table: pl.Series, form: Form, column: str) -> Array:
    """Keys as a tensor of this form holds them, with floats widened to doubles."""
    present = table.drop_nulls()
    if form.element == TensorProto.STRING:
        values = _as_text(present, form, column)
    elif form.element == TensorProto.INT64:
        values = _as_integers(present, form, column)
    else:
        values = _as_doubles(present, form, column)
    encoded = np.full(len(table), form.missing, values.dtype)
    encoded[table.is_not_null().to_numpy()] = values
    return encoded


def _as_text(present: pl.Series, form: Form, column: str) -> Array:
    if form == UUID and present.dtype == pl.Binary:
        return np.array([str(uuid.UUID(bytes=key)) for key in present], object)
    text = keys.convert(present, pl.String())
    if present.dtype == pl.Binary:
        is_text = (text.cast(pl.Binary) == present) | (present.bin.size() == 16)  # or else a UUID
        _refuse(present.filter(~is_text), column, "its strings must be UTF-8")
    _refuse(text.filter(text == MISSING_TEXT), column, "that stands for missing text")
    _refuse(text.filter(text.str.contains("\0")), column, "runtimes cut a string at a NUL character")
    return np.array(text.to_list(), object)


def _as_integers(present: pl.Series, form: Form, column: str) -> Array:
    if isinstance(present.dtype, pl.Datetime):
        present = present.dt.replace_time_zone(None)  # keys with a zone are in UTC
    converted = keys.convert(present, form.key_type)
    integers = converted.to_physical().cast(pl.Int64)
    is_exact = integers.is_not_null() & (integers != MISSING_INTEGER)
    if form == TIME:
        integers, is_exact = integers // 1000, is_exact & (integers % 1000 == 0)
    reason = "it must fit an int64 above -2^63" if form == LARGE_INTEGER else "times are whole microseconds"
    _refuse(present.filter(~is_exact), column, reason)
    return integers.to_numpy()


def _as_doubles(present: pl.Series, form: Form, column: str) -> Array:
    if isinstance(present.dtype, pl.Decimal):
        doubles = [float(key) for key in present]
        is_lost = [Decimal(repr(double)) != key for double, key in zip(doubles, present, strict=True)]
        _refuse(present.filter(is_lost), column, "a double has too few digits")
        return np.array(doubles)
    is_text_or_float32 = present.dtype in (pl.String, pl.Float32)
    converted = keys.convert(present, form.key_type) if is_text_or_float32 else present.cast(form.key_type)
    _refuse(present.filter(converted.is_null()), column, "the column's other keys are numbers")
    return converted.cast(pl.Float64).to_numpy()


def _refuse(inexact: pl.Series, column: str, reason: str) -> None:
    if len(inexact):
        key = inexact.dt.to_string("iso")[0] if inexact.dtype.is_temporal() else repr(inexact[0])
        raise refusal(f"ONNX cannot hold the key {key} of column {column!r}: {reason}")


def refusal(message: str) -> ConfigError:
    return ConfigError(
        message, "give the column other values or another type and fit again, or `select` the others"
    )
