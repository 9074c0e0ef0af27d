"""Fitting a step's links on some cells, one after another, with the rules that all methods share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from scalers import keys, ragged
from scalers.column_types import Feature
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
from scalers.steps.ranks import refuse_too_many_knots
from scalers.steps.step_statistics import EarlierFit, StepStatistics
from scalers.threads import parallel_map

_MOST_NAMED_GROUPS = 20
# The nodes that name a parameter, and what it must be for each.
_PARAMETER_TYPES: dict[str, Any] = {
    "parameter": np.ndarray,
    **dict.fromkeys(["item", "size", "count_upto"], Lists),
    "find": Lists | KeyTable,
    "category": KeyTable,
    "fill": pl.Series,
}


class FittedLinks(NamedTuple):
    """`labels` name the indicator columns that the last link adds, if it makes such."""

    links: list[Link]
    has_values: Array
    labels: list[str] | None

    def without_first_cell(self) -> FittedLinks:
        links = [link.of_cells(slice(1, None)) for link in self.links]
        return FittedLinks(links, self.has_values[1:], self.labels)

    @property
    def knots(self) -> int:
        """How many numbers its longest list parameter has, over all cells."""
        parameters = (values for link in self.links for values in link.parameters.values())
        return max((len(values.values) for values in parameters if isinstance(values, Lists)), default=0)

    @staticmethod
    def concat(parts: Sequence[FittedLinks]) -> FittedLinks:
        links = []
        for at, (formula, parameters) in enumerate(parts[0].links):
            joined = {
                name: _concat([part.links[at].parameters[name] for part in parts]) for name in parameters
            }
            links.append(Link(formula, joined))
        return FittedLinks(links, np.concatenate([part.has_values for part in parts]), parts[0].labels)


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

    @property
    def has_keys_as_parameters(self) -> bool:
        """Whether it fits categories or typed fills, whose type differs from column to column."""
        return any(
            link.reads_keys and (link.needs or link.missing != "filled" or not link.is_ungrouped)
            for link in self.links
        )

    def fit(self, features: Sequence[Feature]) -> FittedLinks:
        pieces, fitted, knots = list(self.slots.pieces(features)), [], 0
        for piece, found in zip(pieces, parallel_map(self._fit_piece, pieces), strict=True):
            # Every piece starts with the whole data's cell, which a feature needs only once.
            fitted.append(found.without_first_cell() if piece.groups.start else found)
            knots += found.knots
            if not self.has_keys_as_parameters:
                refuse_too_many_knots(knots)
        return FittedLinks.concat(fitted)

    @np.errstate(all="ignore")
    def _fit_piece(self, piece: Piece) -> FittedLinks:
        cells = self.slots.cells(piece)
        per_feature = len(cells) // len(piece.features)
        is_whole = np.arange(len(cells)) % per_feature == 0
        has_values, fitted, labels = np.ones(len(cells), bool), [], None
        for link, formula, later_needs in zip(self.links, self.formulas, self.needs[1:], strict=True):
            # Codes are kept even where the column has no value left.
            needs_values = link.needs_values and not self.earlier(link, piece.features[0].column)
            counts = link.count_values(cells) if needs_values else np.full(len(cells), np.inf)
            self._refuse_unusable(link, cells, counts[is_whole], piece)
            if not formula.ungrouped:
                has_values &= counts > 0 if self.step.as_of is None else counts >= self.step.min_rows
            is_fitted = is_whole if formula.ungrouped else counts > 0
            parameters, labels = self._fit_link(link, formula, cells, is_fitted, has_values, piece)
            fitted.append(Link(formula, parameters))
            if later_needs:
                cells = propagate.push(cells, link, fitted[-1], later_needs)
                if self.step.by and self.step.as_of is None:
                    cells = _with_whole_merged(cells, per_feature)
        if self.step.as_of is None:
            self._report("empty_groups", ~has_values, piece)
        return FittedLinks(fitted, has_values, labels)

    def _fit_link(
        self, link: Step, formula: Formula, cells: Cells, is_fitted: Array, has_values: Array, piece: Piece
    ) -> tuple[dict[str, ParameterValues], list[str] | None]:
        """The step sees only the cells that are fitted. The others repeat their feature's whole data."""
        per_feature = len(cells) // len(piece.features)
        # For each cell, its place among the fitted ones, and that of its feature's whole data.
        place = is_fitted.cumsum() - 1
        place_of_whole = np.repeat(place[::per_feature], per_feature)

        stats = self._statistics(link, cells, np.flatnonzero(is_fitted), place_of_whole[is_fitted], piece)
        found = link.parameters(stats)
        link.require(isinstance(found, Mapping), "parameters must return a dict of arrays")
        given = {**found, **_fill(link, stats.cells)}
        labels = given.pop("labels", None) if formula.ungrouped else None
        parameters = {name: _checked(link, name, values, stats) for name, values in given.items()}
        _check_use(link, formula, parameters)
        if isinstance(scale := parameters.get("scale"), np.ndarray):
            stats.reports["no_spread"] = scale == 0
            borrowed = scale[stats.fallback]
            parameters["scale"] = np.where(scale != 0, scale, np.where(borrowed != 0, borrowed, 1))
        for kind, flags in stats.reports.items():
            self._report(kind, is_fitted & has_values & flags[place], piece)
        if not formula.ungrouped and not is_fitted.all():
            source = np.where(is_fitted, place, place_of_whole)
            parameters = {name: cells_of(values, source) for name, values in parameters.items()}
        return parameters, labels

    def _statistics(
        self, link: Step, cells: Cells, used: Array, wholes: Array, piece: Piece
    ) -> StepStatistics:
        """Those of the `used` cells. `wholes` has the place among them of each one's whole data."""
        per_feature, column = len(cells) // len(piece.features), piece.features[0].column
        own = cells if len(used) == len(cells) else cells.take(used)
        whole_moments = None
        if link.borrows_from_whole and self.step.as_of is None:
            whole_moments = own.moments[link.through][:, wholes]
        elif link.borrows_from_whole:
            whole_moments = self.slots.whole_windows(piece)[:, used]
        return StepStatistics(
            cells=own,
            through=link.through,
            whole_moments=whole_moments,
            fallback=wholes if self.step.as_of is None else np.arange(len(used)),
            is_whole=used % per_feature == 0,
            column_of=lambda cell: str(piece.features[used[cell] // per_feature]),
            types=self.slots.types[column] if link is self.links[0] else (),
            weight=self.weight,
            earlier=self.earlier(link, column),
        )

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


def _concat(parts: list[ParameterValues]) -> ParameterValues:
    first = parts[0]
    if len(parts) == 1 or isinstance(first, KeyTable):
        return first
    join = {Lists: Lists.concat, pl.Series: pl.concat, np.ndarray: np.concatenate}[type(first)]
    joined: ParameterValues = join(parts)  # type: ignore[operator]
    return joined


def _with_whole_merged(cells: Cells, per_feature: int) -> Cells:
    """The cells, with each feature's whole data made anew from its groups."""
    places = np.arange(len(cells)).reshape(-1, per_feature)
    wholes = cells.take(places[:, 1:].ravel()).merged(len(places))
    places[:, 0] = len(cells) + np.arange(len(places))
    return Cells.concat([cells, wholes]).take(places.ravel())


def _fill(link: Step, cells: Cells) -> dict[str, Any]:
    if link.fill is None:
        return {}
    if link.fill == "median":
        return {"fill": cells.summaries[()].percentiles(50)}
    return {"fill": cells.moments[()][MEAN] if link.fill == "mean" else link.fill}


def _checked(link: Step, name: str, values: Any, stats: StepStatistics) -> ParameterValues:
    """A parameter as the type that stands for it, with a finite value for each cell."""
    size = len(stats.cells)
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
    numbers = np.add(values.values, 0.0, dtype=np.float64)  # one zero, so that equal fits have equal ids
    if not (is_finite := np.isfinite(numbers)).all():
        cell = ragged.owners(values.offsets)[is_finite.argmin()]
        raise DataError(
            f"the {link.method} {name} of column {stats.column_of(cell)!r} is beyond what float64 can hold",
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
