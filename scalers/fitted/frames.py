"""Polars, Arrow and pandas frames behind one small interface. Only needed columns are converted."""

import sys
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import cache
from numbers import Number
from typing import Any

import numpy as np
import polars as pl

from scalers.errors import ConfigError, DataError, first_line
from scalers.fitted import apply, selection
from scalers.fitted.apply import Scaled, Unit
from scalers.fitted.notices import Notices

PLACE = "the frame"

_name_of = cache(str)  # NumPy takes 10 µs to name a type


def is_instance(value: object, module: str, *names: str) -> bool:
    """`isinstance` that never imports: a library that is not loaded made no value."""
    return isinstance(value, tuple(getattr(sys.modules.get(module), name, ()) for name in names))


class Frame:
    """An eager Polars frame, and the base of the others."""

    def __init__(self, data: Any) -> None:
        self.data = data

    @staticmethod
    def of(data: Any) -> "Frame":
        if isinstance(data, pl.DataFrame):
            return Frame(data)
        if is_instance(data, "pyarrow", "Table", "RecordBatch"):
            return _Arrow(data)
        if is_instance(data, "pandas", "DataFrame"):
            return _Pandas(data)
        raise ConfigError(
            f"cannot scale a {type(data).__name__}",
            "give a Polars, Arrow, pandas or Dask frame, or a NumPy array",
        )

    def types(self) -> dict[str, str]:
        return {name: selection.type_name(dtype) for name, dtype in self.data.schema.items()}

    def index(self) -> frozenset[str]:
        """The columns that hold a pandas index."""
        return frozenset()

    def column(self, name: str) -> pl.Series:
        """A column without its name, which Polars might read as a pattern."""
        series: pl.Series = self.data.get_column(name).alias("")
        return series

    def with_columns(self, columns: Mapping[str, Scaled], sources: Mapping[str, str]) -> Any:
        new = {name: scaled.series for name, scaled in columns.items()}
        return pl.DataFrame(list(({series.name: series for series in self.data} | new).values()))


class _Arrow(Frame):
    def types(self) -> dict[str, str]:
        return _unique([(field.name, self._type(field)) for field in self.data.schema])

    def column(self, name: str) -> pl.Series:
        return pl.Series(self.data.column(name)).alias("")

    def with_columns(self, columns: Mapping[str, Scaled], sources: Mapping[str, str]) -> Any:
        import pyarrow as pa

        from scalers.parquet import annotations

        fields = {field.name: field for field in self.data.schema}
        arrays = dict(zip(fields, self.data.columns, strict=True))
        changes = []
        for name, (series, _) in columns.items():
            arrays[name] = series.to_arrow()
            if pa.types.is_list(fields[sources[name]].type):
                arrays[name] = arrays[name].cast(pa.list_(arrays[name].type.value_type))
            kind = selection.type_name(series.dtype)
            changes.append(
                annotations.Change(
                    sources[name], name, selection.element_of(kind), True, selection.is_vector(kind)
                )
            )
        fields |= {name: pa.field(name, arrays[name].type) for name in columns}
        schema = pa.schema(
            fields.values(), annotations.rewrite(self.data.schema.metadata or {}, changes) or None
        )
        return type(self.data).from_arrays(list(arrays.values()), schema=schema)

    def index(self) -> frozenset[str]:
        from scalers.parquet import annotations

        return annotations.pandas_index((self.data.schema.metadata or {}).get(annotations.PANDAS))

    def _type(self, field: Any) -> str:
        try:
            return selection.type_name(pl.Schema([field])[field.name])
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, TypeError):
            return str(field.type)


class _Pandas(Frame):
    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self.labels = _unique([(str(label), label) for label in data.columns])
        self.columns = dict(data.items())

    def types(self) -> dict[str, str]:
        return {name: self._type(name, self.columns[label].dtype) for name, label in self.labels.items()}

    def column(self, name: str) -> pl.Series:
        column = self.columns[self.labels[name]]
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
            return pl.Series(column.to_numpy())
        try:
            if column.dtype == "category":
                codes = pl.Series(column.cat.codes.to_numpy()).replace(-1, None)
                return pl.Series("", column.cat.categories.to_series()).gather(codes)
            return pl.Series("", column, nan_to_null=True)
        except (ValueError, TypeError, OverflowError, pl.exceptions.PolarsError) as error:
            raise DataError(f"cannot read column {name!r}: {first_line(error)}") from None

    def with_columns(self, columns: Mapping[str, Scaled], sources: Mapping[str, str]) -> Any:
        pd = sys.modules["pandas"]
        parts = dict(self.columns)
        for name, (series, numbers) in columns.items():
            source = self.columns[self.labels[sources[name]]].dtype
            if isinstance(source, pd.ArrowDtype):
                scaled = pd.arrays.ArrowExtensionArray(series.to_arrow())
            elif series.dtype.is_nested():
                scaled = series.to_arrow().to_numpy(zero_copy_only=False)
            elif isinstance(source, np.dtype):
                scaled = series.to_numpy(writable=True) if numbers is None else numbers
            else:
                scaled = pd.arrays.FloatingArray(
                    series.to_numpy(writable=True), series.is_null().to_numpy(writable=True)
                )
            parts[self.labels.get(name, name)] = scaled
        result = pd.DataFrame(parts, index=self.data.index, copy=False)
        if len(parts) == len(self.labels):
            result.columns = self.data.columns
        return result.__finalize__(self.data)

    def _type(self, name: str, dtype: Any) -> str:
        if hasattr(dtype, "pyarrow_dtype"):
            return selection.type_name(self.column(name).dtype)
        if dtype.kind in "iuf":
            return _name_of(getattr(dtype, "numpy_dtype", dtype))
        if dtype != np.dtype(object):
            return {"b": "boolean", "M": "timestamp"}.get(dtype.kind, str(dtype))
        first = next(iter(self.columns[self.labels[name]].dropna()), None)
        if first is None or isinstance(first, list | np.ndarray | Number | Decimal):
            try:
                return selection.type_name(self.column(name).dtype)
            except DataError:
                return "object"
        return "object"


def transform_eager(data: Any, units: Sequence[Unit], key_names: Mapping[str, str], notices: Notices) -> Any:
    frame = Frame.of(data)
    bindings = _checked(units, key_names, frame.types())
    column = cache(frame.column)
    scaled = apply.scale_columns(units, column, lambda name: column(key_names[name]), notices)
    return frame.with_columns(
        {binding.output: scaled[binding.output] for binding in bindings},
        {binding.output: binding.source for binding in bindings},
    )


def transform_lazy(data: pl.LazyFrame, units: Sequence[Unit], key_names: Mapping[str, str]) -> pl.LazyFrame:
    """One row-by-row expression, so that Polars can still stream, and push filters past it."""
    schema = data.collect_schema()
    bindings = _checked(
        units, key_names, {name: selection.type_name(dtype) for name, dtype in schema.items()}
    )
    positions = {name: position for position, name in enumerate(schema)}
    inputs = list(dict.fromkeys([*(binding.source for binding in bindings), *key_names.values()]))

    def scale(columns: Sequence[pl.Series]) -> pl.Series:
        column: Callable[[str], pl.Series] = dict(zip(inputs, columns, strict=True)).__getitem__
        notices = Notices()
        scaled = apply.scale_columns(units, column, lambda name: column(key_names[name]), notices)
        notices.warn()
        return pl.DataFrame(
            [scaled[binding.output].series.alias(str(at)) for at, binding in enumerate(bindings)]
        ).to_struct()

    dtype = pl.Struct(
        {str(at): apply.output_type(binding, schema[binding.source]) for at, binding in enumerate(bindings)}
    )
    computed = pl.map_batches(
        [pl.nth(positions[name]).alias(str(at)) for at, name in enumerate(inputs)],
        scale,
        dtype,
        is_elementwise=True,
    )
    result = {name: pl.nth(position) for name, position in positions.items()}
    result |= {
        binding.output: pl.nth(len(schema)).struct.field(str(at)).alias(binding.output)
        for at, binding in enumerate(bindings)
    }
    return data.with_columns(computed.alias("_".join(["scaled", *sorted(schema, key=len)[-1:]]))).select(
        result.values()
    )


def _checked(
    units: Sequence[Unit], key_names: Mapping[str, str], types: Mapping[str, str]
) -> list[apply.Binding]:
    bindings = apply.outputs(units)
    for name in [*(binding.source for binding in bindings), *key_names.values()]:
        selection.require(name, types, PLACE)
    apply.check_columns(bindings, types)
    return bindings


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        names = [name for name, _ in pairs]
        raise DataError(
            f"{PLACE} has two columns named {next(name for name in names if names.count(name) > 1)!r}"
        )
    return found
