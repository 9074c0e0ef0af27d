"""Telling the kinds of data apart, without importing their libraries."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl

from scalers.errors import ConfigError, DataError
from scalers.frames.arrow_frame import ArrowFrame
from scalers.frames.frame import Frame, PolarsFrame
from scalers.frames.pandas_frame import PandasFrame


def is_instance(value: object, module: str, *names: str) -> bool:
    """`isinstance` that never imports: a library that is not loaded made no value."""
    return isinstance(value, tuple(getattr(sys.modules.get(module), name, ()) for name in names))


def is_array(data: object) -> bool:
    return isinstance(data, np.ndarray | list | tuple)


def is_series(data: object) -> bool:
    return (
        isinstance(data, pl.Series)
        or is_instance(data, "pandas", "Series")
        or is_instance(data, "dask.dataframe", "Series")
    )


def is_dask_frame(data: object) -> bool:
    return is_instance(data, "dask.dataframe", "DataFrame")


@contextmanager
def explaining_dask_text() -> Iterator[None]:
    """Dask turns each column of objects into text, such as one of lists, or of None alone."""
    try:
        yield
    except DataError as error:
        if not error.message.endswith("is not numeric: its type is string"):
            raise
        raise DataError(
            error.message,
            f"{error.hint}. If it held lists or other objects, Dask made text of them: "
            'first call dask.config.set({"dataframe.convert-string": False})',
        ) from None


def is_dask_array(data: object) -> bool:
    return is_instance(data, "dask.array", "Array")


def eager_frame(data: Any) -> Frame:
    if isinstance(data, pl.DataFrame):
        return PolarsFrame(data)
    if is_instance(data, "pyarrow", "Table", "RecordBatch"):
        return ArrowFrame(data)
    if is_instance(data, "pandas", "DataFrame"):
        return PandasFrame(data)
    hint = "give a Polars, Arrow, pandas or Dask frame, or a NumPy array"
    if isinstance(data, str | os.PathLike):
        hint = "for files, call scalers.transform(source, output, fitted)"
    elif isinstance(data, Mapping):
        hint = "for one row, call transform_one(row); for columns, make a frame of them"
    raise ConfigError(f"cannot scale a {type(data).__name__}", hint)
