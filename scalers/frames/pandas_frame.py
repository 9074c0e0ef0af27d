"""pandas frames. A column keeps its label, and stays nullable or Arrow-backed if it was."""

import sys
import uuid
from collections.abc import Collection, Mapping, Sized
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from scalers import column_types, floats, keys
from scalers.errors import DataError, first_line
from scalers.forks import use_polars
from scalers.formula.evaluate import Column
from scalers.formula.plan import Output
from scalers.frames import arrow_frame
from scalers.frames.frame import Frame

# What `pandas.api.types.infer_dtype` finds in a column of objects.
_OBJECT_TYPES = {
    "empty": column_types.NULL,
    "integer": "int64",
    **dict.fromkeys(["floating", "mixed-integer-float", "integer-na"], "float64"),
    **dict.fromkeys(["datetime", "datetime64"], "timestamp"),
    **dict.fromkeys(["timedelta", "timedelta64"], "duration"),
    **dict.fromkeys(["period", "interval"], "other"),
    "bytes": "binary",
    **{name: name for name in ("string", "decimal", "boolean", "date", "time")},
}

_FEW_COLUMNS = 8
_SHORT_COLUMN = 1 << 15

_name_of = cache(str)  # NumPy takes 10 µs to name a type


class PandasFrame(Frame):
    """A named level of the index can be read like a column, unless a column has its name."""

    def __init__(self, data: Any) -> None:
        self._labels, self._dtypes = data.columns.tolist(), data.dtypes.tolist()
        names = [str(label) for label in self._labels]
        levels = {
            str(name): at
            for at, name in enumerate(data.index.names)
            if name is not None and str(name) not in names
        }
        self._levels = [data.index.get_level_values(at).to_series() for at in levels.values()]
        self._dtypes += [level.dtype for level in self._levels]
        super().__init__(data, [*names, *levels], frozenset(levels))

    def type_at(self, position: int) -> str:
        dtype = self._dtypes[position]
        return _name_of(dtype) if _is_plain(dtype) else _type_name(self._at(position))

    def column(self, name: str) -> Column:
        try:
            return _read(self._at(self.position(name)), name)
        except DataError as error:
            raise error.within(f"column {name!r}") if repr(name) not in error.message else error from None
        except (ValueError, TypeError, OverflowError, pl.exceptions.PolarsError) as error:
            raise DataError(f"cannot read column {name!r}: {first_line(error)}") from None

    def columns(self, names: Collection[str]) -> dict[str, Column]:
        alike: dict[Any, list[str]] = {}
        for name in names:
            if name not in self.index and _is_plain(dtype := self._dtypes[self.position(name)]):
                alike.setdefault(dtype, []).append(name)
        found: dict[str, Column] = {}
        for some in filter(self._go_together, alike.values()):
            matrix = self.data.take([self.positions[name] for name in some], axis=1).to_numpy()
            found.update(zip(some, matrix.T, strict=True))
        return {name: found[name] if name in found else self.column(name) for name in names}

    def with_outputs(self, made: Mapping[Output, Column]) -> Any:
        pd, index = sys.modules["pandas"], self.data.index
        arranged = [
            each for each in self.arranged(list(made)) if isinstance(each, Output) or each < len(self._labels)
        ]
        kept = [each for each in arranged if isinstance(each, int)]
        values = {output: self._like_source(output, column) for output, column in made.items()}
        alike: dict[Any, list[Output]] = {}
        for output, column in values.items():
            if isinstance(column, np.ndarray):
                alike.setdefault(column.dtype, []).append(output)
        blocks = list(filter(self._go_together, alike.values()))
        pieces = [
            pd.DataFrame(np.array([values.pop(each) for each in block]).T, index, copy=False)
            for block in blocks
        ]
        if kept:
            pieces.append(self.data.take(kept, axis=1))
        if values:
            pieces.append(pd.DataFrame(dict(enumerate(values.values())), index, copy=False))
        places = {each: at for at, each in enumerate(chain(*blocks, kept, values))}
        result = pd.concat(pieces, axis=1, ignore_index=True).take(
            [places[each] for each in arranged], axis=1
        )
        labels = [self._label(each) for each in arranged]
        result.columns = self.data.columns if labels == self._labels else labels
        return result.__finalize__(self.data)

    def _at(self, position: int) -> Any:
        stored = len(self._labels)
        return self.data.iloc[:, position] if position < stored else self._levels[position - stored]

    def _go_together(self, columns: Sized) -> bool:
        """pandas takes longer to find or make a short column than to copy it, so many go as a matrix."""
        return len(columns) > _FEW_COLUMNS and self.rows < _SHORT_COLUMN

    def _label(self, column: int | Output) -> Any:
        if isinstance(column, int):
            return self._labels[column]
        position = self.positions.get(column.name, len(self.names))
        return self._labels[position] if position < len(self._labels) else column.name

    def _like_source(self, output: Output, values: Column) -> Any:
        position = self.position(output.source)
        pd, dtype = sys.modules["pandas"], self._dtypes[position]
        if output.keeps_type and isinstance(values, pl.Series) and not isinstance(dtype, pd.ArrowDtype):
            like = _in_own_type(self._at(position), values)
        else:
            like = _like(dtype, output, values)
        if isinstance(like, np.ndarray):
            return like
        return pd.Series(like, self.data.index, like.dtype, copy=False)  # so that pandas guesses no type


def _is_plain(dtype: Any) -> bool:
    """Whether NumPy and Polars both compute on it as it is."""
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf" and dtype.char != "e"


def _type_name(column: Any) -> str:
    pd, dtype = sys.modules["pandas"], column.dtype
    if isinstance(dtype, pd.ArrowDtype):
        return arrow_frame.type_name(dtype.pyarrow_dtype)
    if isinstance(dtype, pd.CategoricalDtype):
        return "string" if dtype.categories.inferred_type == "string" else "categorical"
    if isinstance(dtype, pd.StringDtype):
        return "string"
    if isinstance(dtype, pd.PeriodDtype | pd.IntervalDtype):
        return "other"
    dtype = dtype.subtype if isinstance(dtype, pd.SparseDtype) else getattr(dtype, "numpy_dtype", dtype)
    if dtype.kind in "iuf":
        return _name_of(dtype)
    if dtype.kind != "O":
        return {"b": "boolean", "M": "timestamp", "m": "duration"}.get(dtype.kind, str(dtype))
    present = column.dropna()
    kind = _OBJECT_TYPES.get(pd.api.types.infer_dtype(present))
    if kind == "int64" and present.max() >= 2**63:
        return "uint64" if present.min() >= 0 and present.max() < 2**64 else "int128"
    if kind:
        return kind
    if all(map(floats.is_number, present)):
        return "float64"
    first = present.iloc[0]
    if isinstance(first, list | tuple | np.ndarray):
        elements = first if isinstance(first, np.ndarray) else pd.Series(first, dtype=object)
        return f"list<{_type_name(pd.Series(elements)) if elements.ndim == 1 else 'nested'}>"
    return "uuid" if isinstance(first, uuid.UUID) else "object"


def _read(column: Any, name: str) -> Column:
    pd = sys.modules["pandas"]
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        numbers: Column = column.to_numpy()
        return numbers.astype(np.float32) if numbers.dtype == np.float16 else numbers  # type: ignore[union-attr]
    use_polars()
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = pl.Series(column.cat.codes.to_numpy()).replace(-1, None)
        categories = _read(column.cat.categories.to_series(), name)
        return (categories if isinstance(categories, pl.Series) else pl.Series(categories)).gather(codes)
    kind = _type_name(column)
    if kind == "object":
        raise DataError(
            f"column {name!r} mixes values of several types", "give it one type, such as with astype(str)"
        )
    if column.dtype == object and kind == "float64":
        return pl.Series(floats.of_objects(column.to_numpy()), nan_to_null=True)
    # PyArrow takes no UUID, and no Python int over 63 bits.
    if kind == "other" or (column.dtype == object and kind in ("uuid", "int64", "uint64", "int128")):
        codes, distinct = pd.factorize(column)
        return keys.from_values(list(distinct)).gather(pl.Series(codes).replace(-1, None))
    return arrow_frame.as_series(pa.array(column, from_pandas=True), name)


def _like(dtype: Any, output: Output, values: Column) -> Any:
    """A new column's values, in the kind of array that its source has. Its type never depends on them."""
    pd = sys.modules["pandas"]
    if isinstance(values, np.ndarray) and values.dtype.kind == "f" and isinstance(dtype, np.dtype):
        return values
    if isinstance(dtype, pd.ArrowDtype):
        return pd.arrays.ArrowExtensionArray(arrow_frame.as_arrow(output, values, dtype.pyarrow_dtype))
    if output.width or not output.dtype.is_numeric() or output.dtype == pl.Decimal:
        return pd.Series(values.to_arrow().to_pandas()).array  # type: ignore[union-attr]
    may_be_null = output.blank is not None or output.value.kind == "key"
    is_masked = hasattr(dtype, "numpy_dtype") or (output.dtype.is_integer() and may_be_null)
    nulls = (
        values.is_null().to_numpy(writable=True)
        if isinstance(values, pl.Series)
        else np.zeros(len(values), bool)
    )
    if isinstance(values, pl.Series):
        values = (values.fill_null(0) if output.dtype.is_integer() else values).to_numpy(writable=True)
    if not is_masked:
        return values
    return (pd.arrays.IntegerArray if output.dtype.is_integer() else pd.arrays.FloatingArray)(values, nulls)


def _in_own_type(source: Any, filled: pl.Series) -> Any:
    """The source, with the values that were put in the place of its missing ones."""
    pd, is_missing = sys.modules["pandas"], source.isna().to_numpy()
    fills = filled.filter(is_missing).to_list()
    if isinstance(source.dtype, pd.SparseDtype):
        source = source.sparse.to_dense()
    if isinstance(source.dtype, pd.IntervalDtype):
        source = source.astype("category")
    if isinstance(source.dtype, pd.PeriodDtype):
        fills = [pd.Period(ordinal=each, freq=source.dtype.freq) for each in fills]
    elif isinstance(source.dtype, pd.CategoricalDtype):
        known = source.cat.categories
        if _type_name(known) == "other":  # intervals or periods
            by_key = dict(zip(keys.from_values(list(known)), known, strict=True))
            fills = [by_key.get(each, each) for each in fills]
        source = source.cat.add_categories(sorted(set(fills) - {*known, None}))
    elif source.dtype == object and _type_name(source) == "uuid":
        fills = [each and uuid.UUID(bytes=each) for each in fills]
    values = source.array.copy()
    if fills:
        values[is_missing] = fills
    return values
