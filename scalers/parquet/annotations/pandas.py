"""The entry from which pandas restores a frame's index, column labels and dtypes."""

import ast
import json
from contextlib import suppress
from typing import Any

import polars as pl

from scalers.parquet.changes import Change, Edit, arrange

KEY = b"pandas"
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError, SyntaxError)

_OBJECT_TYPES = {
    pl.String: "unicode",
    pl.Binary: "bytes",
    pl.Date: "date",
    pl.Time: "time",
    pl.Decimal: "decimal",
}


def index_columns(entry: bytes | None) -> frozenset[str]:
    with suppress(*MALFORMED):
        return frozenset(name for name in json.loads(entry or b"")["index_columns"] if isinstance(name, str))
    return frozenset()


def rewrite(entry: bytes, edit: Edit) -> bytes:
    described = json.loads(entry)
    old = {column.get("field_name", column["name"]): column for column in described["columns"]}
    columns = {}
    for column in arrange(old, edit):
        if isinstance(column, str):
            columns[column] = old[column]
        else:
            types = old[column.source] if column.dtype is None else _types(column.dtype)
            label = old[column.name]["name"] if column.name in old else column.name
            columns[column.name] = {**types, "name": label, "field_name": column.name}
    index = [each for each in described["index_columns"] if not isinstance(each, str) or each in columns]
    added = [change for change in edit if change.name not in old]
    if added and (levels := described.get("column_indexes")):
        _label_added({name: column for name, column in columns.items() if name not in index}, added, levels)
    return json.dumps({**described, "index_columns": index, "columns": list(columns.values())}).encode()


def _types(dtype: pl.DataType) -> dict[str, Any]:
    metadata = None
    if dtype.is_integer() or dtype.is_float():
        pandas_type = numpy_type = str(dtype).lower()
    elif dtype == pl.Boolean:
        pandas_type = numpy_type = "bool"
    elif isinstance(dtype, pl.Datetime):
        pandas_type = "datetimetz" if dtype.time_zone else "datetime"
        numpy_type = f"datetime64[{dtype.time_unit}]"
        metadata = {"timezone": dtype.time_zone} if dtype.time_zone else None
    elif isinstance(dtype, pl.Duration):
        pandas_type, numpy_type = "timedelta", f"timedelta64[{dtype.time_unit}]"
    elif isinstance(dtype, pl.List | pl.Array):
        pandas_type, numpy_type = f"list[{str(dtype.inner).lower()}]", "object"
    else:
        pandas_type, numpy_type = _OBJECT_TYPES.get(dtype.base_type(), "object"), "object"
    return {"pandas_type": pandas_type, "numpy_type": numpy_type, "metadata": metadata}


def _label_added(
    columns: dict[str, dict[str, Any]], added: list[Change], levels: list[dict[str, Any]]
) -> None:
    """Give added columns labels that fit among the others, which keep theirs.

    A label is stored as text, that of a tuple if there are several levels, and pandas casts each level
    to its stated type. A new label is text, so a level of numbers that gains one is declared mixed,
    and its numbers are stored as numbers.
    """
    is_tuple, names = len(levels) > 1, {change.name for change in added}
    labels = {
        name: list(ast.literal_eval(column["name"])) if is_tuple else [column["name"]]
        for name, column in columns.items()
        if name not in names
    }
    new_labels = {change.name: _new_label(change, len(levels)) for change in added}
    for number, level in enumerate(levels):
        is_touched = number == len(levels) - 1 or any(label[number] == "" for label in new_labels.values())
        if not is_touched or level["pandas_type"] in ("unicode", "string"):
            continue
        if level["pandas_type"].startswith(("int", "uint", "float")):
            for label in labels.values():
                label[number] = json.loads(label[number])
        level.update(pandas_type="mixed", numpy_type="object", metadata=None)
    for name, label in (labels | new_labels).items():
        columns[name]["name"] = str(tuple(label)) if is_tuple else label[0]


def _new_label(change: Change, levels: int) -> list[Any]:
    """`('a', 'x')_z` is labelled `('a', 'x_z')`. Any other name is padded, as pandas pads one."""
    if levels > 1 and change.source and change.name.startswith(change.source):
        with suppress(*MALFORMED):
            *upper, last = ast.literal_eval(change.source)
            if len(upper) == levels - 1:
                return [*upper, f"{last}{change.name.removeprefix(change.source)}"]
    return [*[""] * (levels - 1), change.name]
