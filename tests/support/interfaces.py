"""One table in every form that the library takes, and any result as plain lists."""

from contextlib import suppress
from itertools import count

import dask
import dask.dataframe as dd
import pandas as pd
import polars as pl
import pyarrow as pa

import scalers
from tests.support.files import read_all, write_parts

_folders = (f"table-{number}" for number in count())


def forms(data):
    """An Arrow table or a pandas frame as files, frames and rows, by name, in each form that can hold it."""
    is_pandas = isinstance(data, pd.DataFrame)
    frame = data if is_pandas else data.to_pandas(integer_object_nulls=True)
    with dask.config.set({"dataframe.convert-string": False}):  # or it makes text of every object
        in_dask = dd.from_map(frame.iloc.__getitem__, [slice(1), slice(1, None)], meta=frame[:0])
    found = {"pandas": frame, "dask": in_dask, "pandas rows": frame.to_dict("records")}
    with suppress(pa.ArrowException, OverflowError):
        found["arrow"] = table = pa.table(data)
        if not any(pa.types.is_struct(getattr(kind, "storage_type", kind)) for kind in table.schema.types):
            found["files"] = write_parts(next(_folders), table, 2)
    if not is_pandas:
        found |= {
            "pandas on arrow": data.to_pandas(types_mapper=pd.ArrowDtype),
            "arrow rows": data.to_pylist(),
        }
        with suppress(pl.exceptions.ComputeError):
            in_polars = pl.DataFrame(dict(zip(data.column_names, pl.DataFrame(data), strict=True)))
            found |= {"polars": in_polars, "lazy": in_polars.lazy()}
    return found


def transformed(fitted, data, *names):
    """These columns of the result, for data in any of the `forms`."""
    if isinstance(data, list):
        rows = [fitted.transform_one(row) for row in data]
        return [[row[name] for row in rows] for name in names]
    if isinstance(data, str):
        scalers.transform(data, output := next(_folders), fitted)
        result = read_all(output)
    else:
        result = fitted.transform(data)
    if isinstance(result, pl.LazyFrame):
        result = result.collect()
    if isinstance(result, dd.DataFrame):
        result = result.compute()
    columns = [result[name] for name in names]
    lists = [each.to_pylist() if isinstance(each, pa.ChunkedArray) else each.to_list() for each in columns]
    return [[None if value is pd.NA else value for value in values] for values in lists]
