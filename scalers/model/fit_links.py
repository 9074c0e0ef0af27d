"""Fitting a step's links on some cells, one after another, with the rules that all methods share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from scalers import keys, ragged
from scalers.errors import ConfigError, DataError
from scalers.formula.bind import ParameterValues, cells_of
from scalers.formula.fitted_step import Formula, Link
from scalers.formula.tree import walk
from scalers.key_table import KeyTable
from scalers.model.slots import Piece, Slots
from scalers.notices import Notices
from scalers.ragged import Array, Lists
from scalers.stats.cells import Cells
from scalers.stats.moments import MEAN, MIN
from scalers.steps import Step, propagate
from scalers.steps.sample import EarlierFit, Sample

_MOST_NAMED_GROUPS = 20
# The nodes that name a parameter, and what it must be for each.
_PARAMETER_TYPES: dict[str, Any] = {
    "parameter": np.ndarray,
    **dict.fromkeys(["item", "size", "count_upto"], Lists),
    "find": Lists | KeyTable,
    "category": KeyTable,
    "fill": pl.Series,
}


class FittedPiece(NamedTuple):
    """`labels` name the indicator columns that the last link adds, if it makes such."""

    links: list[Link]
    has_values: Array
    labels: list[str] | None


@dataclass
class LinkFitter:
    """`earlier` gives what an older artifact fitted for a link and a column, if codes are to be kept."""

    slots: Slots
    weight: str | None
    earlier: Callable[[Step, str], EarlierFit | None]
    notices: Notices
    links: Sequence[Step] = field(init=False)

    def __post_init__(self) -> None:
        self.step = self.slots.step
        self.links = self.step.links
        self.formulas = [link.formula() for link in self.links]
        self.needs = propagate.needs_of(self.links)

    @np.errstate(all="ignore")
    def fit(self, piece: Piece) -> FittedPiece:
        cells = self.slots.cells(piece)
        each = len(cells) // len(piece.features)
        has_values, fitted, labels = np.ones(len(cells), bool), [], None
        for link, formula, later_needs in zip(self.links, self.formulas, self.needs[1:], strict=True):
            counts = link.count_values(cells) if link.needs_values else np.full(len(cells), np.inf)
            self._refuse_unusable(link, cells, counts[::each], piece)
            if formula.ungrouped:
                counts = np.where(np.arange(len(cells)) % each, 0, counts)
            else:
                has_values &= counts > 0 if self.step.as_of is None else counts >= self.step.min_rows
            parameters, labels = self._fit_link(link, formula, cells, counts > 0, piece)
            fitted.append(Link(formula, parameters))
            if later_needs:
                cells = propagate.push(cells, link, fitted[-1], later_needs)
                if self.step.by and self.step.as_of is None:
                    cells = _with_whole_merged(cells, each)
        if self.step.as_of is None:
            self._report("empty_groups", ~has_values, piece)
        return FittedPiece(fitted, has_values, labels)

    def _fit_link(
        self, link: Step, formula: Formula, cells: Cells, has_values: Array, piece: Piece
    ) -> tuple[dict[str, ParameterValues], list[str] | None]:
        """Only the cells that have values are fitted. The others repeat their feature's whole data."""
        each, used = len(cells) // len(piece.features), np.flatnonzero(has_values)
        places = has_values.cumsum() - 1
        whole = np.repeat(places[::each], each)
        column = piece.features[0].column
        own = cells if has_values.all() else cells.take(used)
        whole_moments = None
        if link.borrows_from_whole and self.step.as_of is None:
            whole_moments = own.moments[link.through][:, whole[used]]
        elif link.borrows_from_whole:
            whole_moments = self.slots.whole_windows(piece)[:, used]
        sample = Sample(
            cells=own,
            through=link.through,
            whole_moments=whole_moments,
            fallback=whole[used] if self.step.as_of is None else np.arange(len(used)),
            is_whole=used % each == 0,
            column_of=lambda cell: str(piece.features[used[cell] // each]),
            types=self.slots.types[column] if link is self.links[0] else (),
            weight=self.weight,
            earlier=self.earlier(link, column),
        )
        found = link.parameters(sample)
        link.require(isinstance(found, Mapping), "parameters must return a dict of arrays")
        given = {**found, **_fill(link, own)}
        labels = given.pop("labels") if formula.ungrouped and "labels" in given else None
        parameters = {name: _checked(link, name, values, sample) for name, values in given.items()}
        _check_use(link, formula, parameters)
        if isinstance(scale := parameters.get("scale"), np.ndarray):
            sample.reports["no_spread"] = scale == 0
            lent = scale[sample.fallback]
            parameters["scale"] = np.where(scale != 0, scale, np.where(lent != 0, lent, 1))
        for kind, flags in sample.reports.items():
            self._report(kind, has_values & flags[places], piece)
        if not formula.ungrouped and not has_values.all():
            source = np.where(has_values, places, whole)
            parameters = {name: cells_of(values, source) for name, values in parameters.items()}
        return parameters, labels

    def _refuse_unusable(self, link: Step, cells: Cells, whole_counts: Array, piece: Piece) -> None:
        if not whole_counts.all():
            name = piece.features[int(whole_counts.argmin())].column
            raise DataError(f"column {name!r} has no values for {link.method} to be fitted on")
        if link.domain and () in cells.moments:
            lowest = cells.moments[()][MIN].reshape(len(piece.features), -1).min(axis=1)
            if lowest.min() <= link.domain.above:
                raise DataError(
                    link.domain.complaint(piece.features[int(lowest.argmin())].column, lowest.min()),
                    "clip it first, or choose a method that takes such values",
                )

    def _report(self, kind: str, flags: Array, piece: Piece) -> None:
        """Count the flagged groups of each feature, or the whole data if it alone is flagged."""
        by_feature = flags.reshape(len(piece.features), -1)
        for at in np.flatnonzero(by_feature.any(axis=1)).tolist():
            name, groups = str(piece.features[at]), np.flatnonzero(by_feature[at, 1:])
            self.notices.add(kind, name, max(1, len(groups)))
            if kind == "no_spread" and self.step.as_of is None:
                for group in groups[:_MOST_NAMED_GROUPS].tolist():
                    described = keys.describe(self.step.by, self.slots.keys.row(group))
                    self.notices.add("no_spread_groups", f"{name} where {described}")


def _with_whole_merged(cells: Cells, each: int) -> Cells:
    """The cells, with each feature's whole data made anew from its groups."""
    places = np.arange(len(cells)).reshape(-1, each)
    wholes = cells.take(places[:, 1:].ravel()).merged(len(places))
    places[:, 0] = len(cells) + np.arange(len(places))
    return Cells.concat([cells, wholes]).take(places.ravel())


def _fill(link: Step, cells: Cells) -> dict[str, Any]:
    if link.fill is None:
        return {}
    if link.fill == "median":
        return {"fill": cells.summaries[()].percentiles(50)}
    return {"fill": cells.moments[()][MEAN] if link.fill == "mean" else link.fill}


def _checked(link: Step, name: str, values: Any, sample: Sample) -> ParameterValues:
    """A parameter as the type that stands for it, with a finite value for each cell."""
    size = len(sample.cells)
    if isinstance(values, KeyTable) or (isinstance(values, pl.Series) and len(values) == size):
        return values
    if not isinstance(values, Lists):
        array = np.asarray(values)
        is_shaped = array.ndim == 0 or (array.ndim <= 2 and len(array) == size and array.size > 0)
        link.require(
            is_shaped and array.dtype.kind in "biufU" and (array.dtype.kind != "U" or array.ndim < 2),
            f"the parameter {name!r} must be a number, or an array with a number or a row of them "
            "for each of stats.count",
        )
        if array.dtype.kind == "U":
            return pl.Series(np.broadcast_to(array, size).tolist())
        array = np.broadcast_to(array, array.shape or size)
        values = Lists(np.arange(size + 1) * (array.size // size), array.ravel())
        is_list = array.ndim == 2
    else:
        is_list = True
    numbers = values.values.astype(np.float64) + 0.0  # one zero, so that equal fits have equal ids
    if not (is_finite := np.isfinite(numbers)).all():
        cell = ragged.owners(values.offsets)[is_finite.argmin()]
        raise DataError(
            f"the {link.method} {name} of column {sample.column_of(cell)!r} is beyond what float64 can hold",
            "check the column for sentinel values, and the step's options",
        )
    return Lists(values.offsets, numbers) if is_list else numbers


def _check_use(link: Step, formula: Formula, parameters: Mapping[str, ParameterValues]) -> None:
    trees = [formula.forward_tree, *([] if formula.inverse_tree is None else [formula.inverse_tree])]
    for node in walk(trees):
        if node.op in _PARAMETER_TYPES and not isinstance(
            parameters.get(node.data), _PARAMETER_TYPES[node.op]
        ):
            problem = "returns with another shape" if node.data in parameters else "does not return"
            raise ConfigError(
                f"{link.method}: its formula needs the parameter {node.data!r}, which `parameters` {problem}"
            )
