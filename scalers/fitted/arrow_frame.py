"""Arrow tables and record batches as frames."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from scalers.fitted import selection
from scalers.fitted.frames import Block, Frame, Scaled, as_series, by_name
from scalers.parquet import annotations
from scalers.parquet.annotations import pandas
from scalers.parquet.changes import Change, Edit
from scalers.stats.ragged import Array

# The names of the plain numeric types, by Arrow's id.
_NUMBERS = {
    pa.type_for_alias(name).id: name for name in selection.NUMERIC if name.endswith(("t8", "16", "32", "64"))
}


class ArrowFrame(Frame):
    def types(self) -> dict[str, str]:
        return by_name(
            [(field.name, _NUMBERS.get(field.type.id) or self._type(field)) for field in self.data.schema]
        )

    def column(self, name: str) -> pl.Series:
        return pl.Series(self.data.column(name)).alias("")

    def plain(self) -> set[str]:
        return {
            name
            for name, column in zip(self.data.column_names, self.data.columns, strict=True)
            if not column.null_count and column.type.id in _NUMBERS
        }

    def chunks(self, name: str) -> Sequence[Any]:
        column = self.data.column(name)
        return getattr(column, "chunks", [column])

    def matrix(self, names: Sequence[str]) -> Array:
        return np.array([self.data.column(name).to_numpy() for name in names], np.float64).T

    def with_columns(
        self, sources: Mapping[str, str], columns: Mapping[str, Scaled], blocks: Sequence[Block]
    ) -> Any:
        fields = {field.name: field for field in self.data.schema}
        arrays = dict(zip(fields, self.data.columns, strict=True))
        changes = []
        for name, series in as_series(sources, columns, blocks).items():
            arrays[name] = series.to_arrow()
            if pa.types.is_list(fields[sources[name]].type):
                arrays[name] = arrays[name].cast(pa.list_(arrays[name].type.value_type))
            changes.append(Change(name, series.dtype, source=sources[name]))
        fields |= {name: pa.field(name, arrays[name].type) for name in sources}
        schema = pa.schema(
            fields.values(),
            annotations.rewrite(self.data.schema.metadata or {}, Edit(tuple(changes))) or None,
        )
        return type(self.data).from_arrays(list(arrays.values()), schema=schema)

    def index(self) -> frozenset[str]:
        return pandas.index_columns((self.data.schema.metadata or {}).get(pandas.KEY))

    def _type(self, field: Any) -> str:
        try:
            return selection.type_name(pl.Schema([field])[field.name])
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, TypeError):
            return str(field.type)
