"""The kinds of data that a pipeline passes along: reading their names, and turning one into another."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import polars as pl
import pyarrow as pa

from scalers import column_types, floats, keys
from scalers.errors import DataError
from scalers.frames import kinds
from scalers.ragged import Array

Container = Literal["default", "pandas", "polars"]


def is_pandas(data: object) -> bool:
    return kinds.is_instance(data, "pandas", "DataFrame")


def is_matrix(data: Any) -> bool:
    """Whether it is an array of numbers, in NumPy or Dask."""
    is_array = isinstance(data, np.ndarray) or kinds.is_dask_array(data)
    return is_array and data.dtype.kind in "iufb"


def has_plain_numbers(data: Any) -> bool:
    """Whether it is a frame whose own `to_numpy` gives the numbers that `as_array` would."""
    if isinstance(data, pl.DataFrame):
        return set(data.dtypes) <= {pl.Float64(), pl.Float32(), pl.Int64(), pl.Int32()}
    return is_pandas(data) and set(data.dtypes) <= set(map(np.dtype, ("f8", "f4", "i8", "i4")))


def is_lazy(data: object) -> bool:
    return isinstance(data, pl.LazyFrame) or kinds.is_dask_frame(data) or kinds.is_dask_array(data)


def column_names(data: Any) -> list[str] | None:
    """A frame's names. As in scikit-learn, labels that are not text do not count as names."""
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.collect_schema().names()
    if isinstance(data, pa.Table | pa.RecordBatch):
        return list(data.column_names)
    if is_pandas(data) or kinds.is_dask_frame(data):
        labels = data.columns.tolist()
        return labels if all(isinstance(label, str) for label in labels) else None
    return None


def as_frame(data: Any, names: Sequence[str]) -> Any:
    """An array as a frame with these names, lazy if it is. A frame stays as it is."""
    if kinds.is_dask_array(data):
        import dask.dataframe as dd

        return dd.from_dask_array(data, columns=list(names))
    if not isinstance(data, np.ndarray):
        return data
    if data.dtype.kind in "iuf":
        columns = floats.columns_of(data).get_columns()
    else:
        columns = [keys.from_values(column.tolist()) for column in data.T]
    return pl.DataFrame(dict(zip(names, columns, strict=True)))


def with_column(frame: Any, name: str, values: Any) -> Any:
    """A frame with one more column. The values meet its rows by position, whatever its index."""
    if kinds.is_dask_frame(frame):
        return _with_lazy_column(frame, name, values)
    if is_pandas(frame):
        return frame.assign(**{name: values})
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.with_columns(pl.Series(name, values))
    return frame.append_column(name, pa.array(values))


def _with_lazy_column(frame: Any, name: str, values: Any) -> Any:
    """Dask's `assign` would join on the index, which often starts again in each partition."""
    import dask.array as da
    import dask.dataframe as dd
    from dask.base import compute
    from dask.delayed import delayed

    parts = frame.to_delayed()
    lengths = compute(*map(delayed(len), parts))
    values = da.asarray(values).compute_chunk_sizes()
    if values.shape != (sum(lengths),):
        raise DataError(f"{name} has the shape {values.shape}, but X has {sum(lengths):,} rows")
    blocks = values.astype(np.float64).rechunk((lengths,)).to_delayed()
    joined = [delayed(with_column)(part, name, block) for part, block in zip(parts, blocks, strict=True)]
    return dd.from_delayed(joined, frame.assign(**{name: 0.0}), verify_meta=False)


def select(data: Any, names: Sequence[str], kept: Sequence[str]) -> Any:
    """Some columns of a frame or an array whose columns are `names`."""
    if list(kept) == list(names):
        return data
    places = {name: place for place, name in enumerate(names)}
    if isinstance(data, np.ndarray) or kinds.is_dask_array(data):
        return data[:, [places[name] for name in kept]]
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.select(pl.nth([places[name] for name in kept]))
    return data.select(kept) if isinstance(data, pa.Table | pa.RecordBatch) else data[list(kept)]


def convert(data: Any, names: Sequence[str], container: Container, original: Any) -> Any:
    """A result in the container that `set_output` asks for. A frame gets the original's index."""
    if kinds.is_dask_frame(original) and kinds.is_dask_array(data):
        import dask.dataframe as dd

        return dd.from_dask_array(data, list(names), original.index)
    if is_lazy(data):
        return data
    if container == "default":
        return data if isinstance(data, np.ndarray) else as_array(data)
    if container == "polars":
        return _as_polars(as_frame(data, names))
    if is_pandas(data):
        return data
    import pandas as pd

    if isinstance(data, np.ndarray):
        frame = pd.DataFrame(data, columns=names, copy=False)
    else:
        frame = pd.DataFrame({column.name: _as_pandas(column) for column in _as_polars(data)}, copy=False)
    return frame.set_axis(original.index) if is_pandas(original) else frame


def as_array(data: Any) -> Array:
    """Floats if every column holds numbers or booleans, and else objects. A missing number is NaN."""
    frame = kinds.eager_frame(data)
    types = {name: frame.type_at(place) for place, name in enumerate(frame.names[: data.shape[1]])}
    is_numeric = all(map(column_types.is_number, types.values()))
    if is_pandas(data) and not is_numeric:
        return np.asarray(data.astype(object).to_numpy(na_value=np.nan))
    dtype = column_types.float_type(types.values()) if is_numeric else object
    array = np.empty((frame.rows, len(types)), dtype, order="F")
    for place, (name, kind) in enumerate(types.items()):
        column = frame.series([name])[name]
        array[:, place] = floats.numbers(column) if is_numeric else np.fromiter(column.to_list(), object)
        if not is_numeric and column_types.is_number(kind):
            array[column.is_null().to_numpy(), place] = np.nan
    return array


def _as_polars(data: Any) -> pl.DataFrame:
    if isinstance(data, pl.DataFrame):
        return data
    return pl.from_pandas(data) if is_pandas(data) else pl.DataFrame(data)


def _as_pandas(column: pl.Series) -> Any:
    if column.has_nulls() and (column.dtype.is_integer() or column.dtype == pl.Boolean):
        # Plain pandas would make floats of these, and round large ids.
        return column.to_pandas(use_pyarrow_extension_array=True).convert_dtypes()
    return column.to_pandas()
