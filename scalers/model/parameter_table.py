"""A fit's parameters as a table, with a row for each step, link, column and group."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Literal

import numpy as np
import polars as pl
import pyarrow as pa

from scalers.column_types import Feature
from scalers.forks import use_polars
from scalers.formula.bind import ParameterValues, cells_of
from scalers.formula.fitted_step import FittedStep, Link, features_of
from scalers.key_table import KeyTable
from scalers.ragged import Array, Lists
from scalers.stats import moments
from scalers.stats.numbers import RAW, View
from scalers.stats.statistics import Statistics

type Form = Literal["number", "list", "key", "categories"]
# For each parameter: the table's column that holds it, and in what form.
type Places = dict[str, tuple[str, Form]]

LABELS = ("step", "link", "column", "dimension", "method")
STATISTICS = ("rows", "missing", "count", "infinite", "min", "max", "mean", "std")

_VALUES_AT_ONCE = 1 << 19


def rows_per_feature(fit: FittedStep, link: Link) -> int:
    return 1 if link.formula.ungrouped else fit.slots


class ParameterTable:
    """The table's columns. Two parameters or keys of one name but of different types get one each."""

    def __init__(self, fits: Sequence[FittedStep]) -> None:
        use_polars()
        self.fits = fits
        self._has_chains = any(len(fit.links) > 1 for fit in fits)
        self._parameters: dict[str, pl.DataType] = {"center": pl.Float64(), "scale": pl.Float64()}
        self._keys: dict[str, pl.DataType] = {}
        self.key_fields = {
            fit: [
                _place(name, dtype, self._keys)
                for name, dtype in zip(fit.settings.keys, fit.keys.frame.dtypes, strict=True)
            ]
            for fit in fits
        }
        self.places: dict[FittedStep, list[Places]] = {
            fit: [self._places(link) for link in fit.links] for fit in fits
        }

    def frames(self, statistics: Statistics | None = None) -> Iterator[pl.DataFrame]:
        """The table in slices that have one schema; with `statistics`, each cell's moments too."""
        for fit in self.fits:
            features = features_of([fit])
            for number, link in enumerate(fit.links):
                each = rows_per_feature(fit, link)
                sizes = [
                    len(values.values) for values in link.parameters.values() if isinstance(values, Lists)
                ]
                total = each * len(features)
                step = max(1, _VALUES_AT_ONCE * total // (total + sum(sizes)))
                for start in range(0, total, step):
                    cells = np.arange(start, min(start + step, total))
                    frame = self._frame(fit, number, features, cells)
                    yield (
                        frame
                        if statistics is None
                        else frame.hstack(_moments(fit, each, features, cells, statistics))
                    )

    def _places(self, link: Link) -> Places:
        places: Places = {}
        for name, values in link.parameters.items():
            form, dtype = _form(values)
            is_reserved = name in (*LABELS, *STATISTICS, "group", "has_values")
            places[name] = _place(f"{name}_parameter" if is_reserved else name, dtype, self._parameters), form
        return places

    def _frame(self, fit: FittedStep, number: int, features: list[Feature], cells: Array) -> pl.DataFrame:
        link, rows = fit.links[number], len(cells)
        feature, slot = np.divmod(cells, rows_per_feature(fit, link))
        some, within = features[feature[0] : feature[-1] + 1], feature - feature[0]
        columns = {
            "step": pl.Series(np.full(rows, fit.number, np.int32)),
            **({"link": pl.Series(np.full(rows, number, np.int32))} if self._has_chains else {}),
            "column": pl.Series([each.column for each in some]).gather(within),
            "dimension": pl.Series([each.dimension for each in some], dtype=pl.Int32).gather(within),
            "method": pl.Series([link.formula.method]).new_from_index(0, rows),
            "group": self._groups(fit).gather(pl.Series(slot - 1).replace(-1, None)),
            **{name: pl.Series(dtype=dtype).clear(rows) for name, dtype in self._parameters.items()},
            "has_values": pl.Series(fit.has_values[feature * fit.slots + slot]),
        }
        for name, (column, _) in self.places[fit][number].items():
            columns[column] = _column(cells_of(link.parameters[name], slice(cells[0], cells[-1] + 1)), cells)
        return pl.DataFrame(columns)

    def _groups(self, fit: FittedStep) -> pl.Series:
        """A step's keys as a struct that has a field for every key of every step."""
        if not self._keys:
            return pl.Series(dtype=pl.String)
        fields = {name: pl.Series(dtype=dtype).clear(len(fit.keys)) for name, dtype in self._keys.items()}
        fields |= dict(zip(self.key_fields[fit], fit.keys.frame, strict=True))
        return pl.DataFrame(fields).to_struct()


def _place(name: str, dtype: pl.DataType, columns: dict[str, pl.DataType]) -> str:
    """The first column of this name, or of it with a number, that has the type or is free."""
    name = name or "unnamed"
    numbered = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(each for each in numbered if columns.setdefault(each, dtype) == dtype)


def _form(values: ParameterValues) -> tuple[Form, pl.DataType]:
    if isinstance(values, KeyTable):
        return "categories", pl.List(values.frame.dtypes[0])
    if isinstance(values, pl.Series):
        return "key", values.dtype
    return ("list", pl.List(pl.Float64)) if isinstance(values, Lists) else ("number", pl.Float64())


def _column(values: ParameterValues, cells: Array) -> pl.Series:
    if isinstance(values, KeyTable):  # on the whole data's row alone
        categories = values.frame.to_series().implode()
        if cells.tolist() == [0]:  # gathering would copy them all
            return categories
        return categories.gather(pl.Series(cells).set(pl.Series(cells > 0), None))
    if isinstance(values, Lists):  # through Polars, since `pa.array` would import pandas
        return pl.Series(
            pa.LargeListArray.from_arrays(
                *(pl.Series(each).to_arrow() for each in (values.offsets, values.values))
            )
        )
    return pl.Series(values)


def _moments(
    fit: FittedStep, each: int, features: list[Feature], cells: Array, statistics: Statistics
) -> list[pl.Series]:
    """For people and other programs to read: the moments of each row's input column and group."""
    feature, slot = np.divmod(cells, each)
    some, within = features[feature[0] : feature[-1] + 1], feature - feature[0]
    found = np.full((len(STATISTICS), len(cells)), np.nan)
    grouped = View(fit.settings.by) if fit.settings.as_of is None else None
    for view, rows, groups in ((RAW, slot == 0, slot), (grouped, slot > 0, slot - 1)):
        if view in statistics.numbers and rows.any():
            numbers = statistics.numbers[view]
            positions = np.array([numbers.positions.get(one, -1) for one in some])[within]
            rows = rows & (positions >= 0)
            own, total = numbers.moments[:, positions[rows], groups[rows]], numbers.rows[groups[rows]]
            own[moments.MIN :, own[moments.COUNT] == 0] = np.nan
            fields = [own[moments.FIELDS.index(name)] for name in STATISTICS[2:]]
            found[:, rows] = [total, moments.missing(total, own), *fields]
    return [pl.Series(name, values, nan_to_null=True) for name, values in zip(STATISTICS, found, strict=True)]
