"""pandas frames. A column keeps its label, and stays nullable or Arrow-backed if it was."""

import sys
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from functools import cache, cached_property
from itertools import chain
from numbers import Number
from typing import Any

import numpy as np
import polars as pl

from scalers.errors import DataError, first_line
from scalers.fitted import selection
from scalers.fitted.apply import SHORT_COLUMN
from scalers.fitted.frames import Block, Frame, Scaled, by_name
from scalers.stats.ragged import Array
from scalers.stats.values import series_of

_FEW_COLUMNS = 8

_name_of = cache(str)  # NumPy takes 10 µs to name a type


class PandasFrame(Frame):
    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self.labels = by_name([(str(label), label) for label in data.columns.tolist()])
        self.dtypes = dict(zip(self.labels, data.dtypes.tolist(), strict=True))

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.labels)}

    def types(self) -> dict[str, str]:
        return {name: self._type(name, dtype) for name, dtype in self.dtypes.items()}

    def plain(self) -> set[str]:
        return {name for name, dtype in self.dtypes.items() if _is_plain(dtype)}

    def chunks(self, name: str) -> Sequence[Any]:
        return [self.data[self.labels[name]]]

    def matrix(self, names: Sequence[str]) -> Array:
        matrix: Array = self.only(names).to_numpy(np.float64)
        return matrix

    def column(self, name: str) -> pl.Series:
        column = self.data[self.labels[name]]
        if _is_plain(column.dtype):
            return pl.Series(column.to_numpy())
        try:
            if column.dtype == "category":
                codes = pl.Series(column.cat.codes.to_numpy()).replace(-1, None)
                return pl.Series("", column.cat.categories.to_series()).gather(codes)
            return pl.Series("", column, nan_to_null=True)
        except (ValueError, TypeError, OverflowError, pl.exceptions.PolarsError) as error:
            raise DataError(f"cannot read column {name!r}: {first_line(error)}") from None

    def columns(self, names: Collection[str]) -> dict[str, pl.Series]:
        """Short columns of one type come together, since pandas takes longer to find one than to copy it."""
        alike: dict[Any, list[str]] = {}
        for name in names if self.rows < SHORT_COLUMN else ():
            if _is_plain(self.dtypes[name]):
                alike.setdefault(self.dtypes[name], []).append(name)
        found: dict[str, pl.Series] = {}
        for some in alike.values():
            if len(some) > _FEW_COLUMNS:
                found.update(zip(some, series_of(self.only(some).to_numpy()), strict=True))
        return found | super().columns([name for name in names if name not in found])

    def with_columns(
        self, sources: Mapping[str, str], columns: Mapping[str, Scaled], blocks: Sequence[Block]
    ) -> Any:
        pd = sys.modules["pandas"]
        made = {name: _like(self.dtypes[sources[name]], scaled) for name, scaled in columns.items()}
        order = list(self.labels | dict(sources))
        kept = [name for name in self.labels if name not in sources]
        if not blocks and len(kept) <= _FEW_COLUMNS:
            holder = self.holding(kept)
            made |= {name: holder[self.labels[name]] for name in kept}
            result = pd.DataFrame(dict(enumerate(map(made.get, order))), holder.index, copy=False)
        else:  # which costs more at first, but nothing for each column
            holder = self.only(kept)
            pieces = [
                holder,
                *([pd.DataFrame(dict(enumerate(made.values())), holder.index, copy=False)] if made else []),
                *(pd.DataFrame(block.matrix, holder.index, copy=False) for block in blocks),
            ]
            names = chain(kept, made, *(block.names for block in blocks))
            places = {name: at for at, name in enumerate(names)}
            result = pd.concat(pieces, axis=1, ignore_index=True).take(
                [places[name] for name in order], axis=1
            )
        same = len(order) == len(self.labels)
        result.columns = self.data.columns if same else [self.labels.get(name, name) for name in order]
        return result.__finalize__(self.data)

    def only(self, names: Sequence[str]) -> Any:
        return self.data.take([self.positions[name] for name in names], axis=1)

    def holding(self, names: Sequence[str]) -> Any:
        """A frame with these columns, and any others that cost nothing."""
        return self.data

    def _type(self, name: str, dtype: Any) -> str:
        if hasattr(dtype, "pyarrow_dtype"):
            return selection.type_name(self.column(name).dtype)
        if dtype.kind in "iuf":
            return _name_of(getattr(dtype, "numpy_dtype", dtype))
        if dtype != np.dtype(object):
            return {"b": "boolean", "M": "timestamp"}.get(dtype.kind, str(dtype))
        first = next(iter(self.data[self.labels[name]].dropna()), None)
        if first is None or isinstance(first, list | np.ndarray | Number | Decimal):
            try:
                return selection.type_name(self.column(name).dtype)
            except DataError:
                return "object"
        return "object"


def _like(source: Any, scaled: Scaled) -> Any:
    """A new column's values, in the kind of array that a column of the type `source` has."""
    if not isinstance(scaled, pl.Series):
        return scaled
    pd = sys.modules["pandas"]
    if isinstance(source, pd.ArrowDtype):
        return pd.arrays.ArrowExtensionArray(scaled.to_arrow())
    if scaled.dtype.is_nested():
        return scaled.to_arrow().to_numpy(zero_copy_only=False)
    numbers = scaled.to_numpy(writable=True)
    if isinstance(source, np.dtype):
        return numbers
    return pd.arrays.FloatingArray(numbers, scaled.is_null().to_numpy(writable=True))


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"
