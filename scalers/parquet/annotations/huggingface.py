"""The features that Hugging Face `datasets` stores in a footer, such as a label's class names."""

import json
from typing import Any

import polars as pl

from scalers.parquet.changes import Edit, arrange, arrow_type

KEY = b"huggingface"

# Where `datasets` does not call a type what Arrow does.
_NAMES: dict[Any, str] = {
    pl.Float16: "float16",
    pl.Float32: "float32",
    pl.Float64: "float64",
    pl.Date: "date32",
}


def rewrite(entry: bytes, edit: Edit) -> bytes:
    described = json.loads(entry)
    old = described["info"]["features"]
    features = {}
    for column in arrange(old, edit):
        if isinstance(column, str):
            features[column] = old[column]
        elif column.dtype is None:
            features[column.name] = old[column.source]
        else:
            features[column.name] = _feature(column.dtype, old.get(column.source))
    described["info"]["features"] = features
    described.pop("fingerprint", None)  # it would lead to results cached for the old values
    return json.dumps(described).encode()


def _feature(dtype: Any, source: Any) -> Any:
    if not isinstance(dtype, pl.List | pl.Array):
        return {"dtype": _NAMES.get(dtype.base_type()) or str(arrow_type(dtype)), "_type": "Value"}
    element = _feature(dtype.inner, None)
    if isinstance(source, dict) and "feature" in source:  # a kind of list, with its length
        return {**source, "feature": element}
    return [element] if isinstance(source, list) else {"feature": element, "_type": "LargeList"}
