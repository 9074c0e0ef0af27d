"""From statistics to fitted steps."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import count

import msgspec
import numpy as np
import polars as pl

from scalers import column_types
from scalers.column_types import POLARS_NUMBERS
from scalers.errors import DataError
from scalers.formula.bind import ParameterValues
from scalers.formula.fitted_step import OWN_TYPE, FittedStep, Link, Target, features_of
from scalers.key_table import KeyTable
from scalers.model.fit_links import FittedPiece, LinkFitter
from scalers.model.slots import Slots, count_view, widths_of
from scalers.notices import Notices
from scalers.ragged import Lists
from scalers.stats import moments
from scalers.stats.statistics import Statistics
from scalers.steps import Step
from scalers.steps.ranks import refuse_too_many_knots
from scalers.steps.sample import EarlierFit
from scalers.threads import parallel_map

SMALL_GROUP = 10
ROUGH_RANK_ERROR = 2e-4


@dataclass
class Estimator:
    """`types` has every type that each column was seen with. `earlier` has the fit whose codes are kept."""

    statistics: Statistics
    types: dict[str, list[str]]
    weight: str | None
    earlier: Sequence[FittedStep] | None
    notices: Notices

    def fit(self, steps: Sequence[Step], chosen: Sequence[Sequence[str]]) -> list[FittedStep]:
        fitted: list[tuple[FittedStep, list[str] | None]] = []
        for number, (step, columns) in enumerate(zip(steps, chosen, strict=True)):
            if targets := self._targets(step, columns):
                fitted += self._fit_step(number, step, targets)
        if not fitted:
            raise DataError("none of the chosen columns has a finite value to fit")
        fits = _with_indicator_names(fitted, self.types)
        features = features_of(fits)
        infinite = self.statistics.raw.moments_of(features)[moments.INFINITE, :, 0]
        for at in np.flatnonzero(infinite):
            self.notices.add("infinite", features[at].column, infinite[at])
        return fits

    def _targets(self, step: Step, columns: Sequence[str]) -> list[Target]:
        """The columns that have values. One that has none is an error if the step names it."""
        widths, raw = widths_of(self.statistics, set(columns)), self.statistics.raw
        counts = dict(zip(raw.features, raw.moments[moments.COUNT, :, 0].tolist(), strict=True))
        needs_values, encodes, named = step.needs_values, step.encodes_input, set(step.columns or ())
        dtypes = {kinds: step.output_type(kinds) for kinds in {tuple(self.types[name]) for name in columns}}
        targets = []
        for column in columns:
            kinds, width = self.types[column], widths.get(column)
            if count_view(step, column) in self.statistics.counts:
                has_values = step.target_column is not None or bool(self.statistics.present_in(column))
            else:
                has_values = all(counts.get(feature) for feature in Target(column, "", "", width).features)
            is_vector = any(map(column_types.is_vector, kinds))
            if has_values or not (needs_values or is_vector):
                dtype = dtypes[tuple(kinds)]
                keeps_type = encodes or dtype == OWN_TYPE
                restored = _own_type(kinds) if keeps_type else column_types.float_type(kinds)
                targets.append(Target(column, dtype, restored, width))
            elif column in named:
                raise DataError(
                    f"column {column!r} has no {'' if encodes else 'finite '}values to fit",
                    "leave it out, or select rows that have values",
                )
            else:
                self.notices.add("no_values", column)
        return targets

    def _fit_step(
        self, number: int, step: Step, targets: list[Target]
    ) -> list[tuple[FittedStep, list[str] | None]]:
        """Each fitted part of the step, with the labels of the indicators that it adds."""
        slots = Slots(step, self.statistics, self.types)
        fitter = LinkFitter(
            slots, self.weight, lambda link, column: self._earlier(step, link, column), self.notices
        )
        table = KeyTable(slots.keys.get_columns())
        # Categories, and fills that keep a column's type, differ in type from column to column.
        is_typed = any(
            link.reads_keys and (link.needs or link.missing != "filled" or not link.is_ungrouped)
            for link in step.links
        )
        runs = [[target] for target in targets] if is_typed else [targets]

        def fit_run(run: list[Target]) -> tuple[FittedStep, list[str] | None]:
            features = [feature for target in run for feature in target.features]
            pieces, fitted, knots = list(slots.pieces(features)), [], 0
            for piece, found in zip(pieces, parallel_map(fitter.fit, pieces), strict=True):
                fitted.append(_without_whole(found) if piece.groups.start else found)
                lists = [values for link in found.links for values in link.parameters.values()]
                knots += max((len(values.values) for values in lists if isinstance(values, Lists)), default=0)
                if not is_typed:
                    refuse_too_many_knots(knots)
            links = tuple(
                Link(
                    parts[0].formula,
                    {
                        name: _concat([part.parameters[name] for part in parts])
                        for name in parts[0].parameters
                    },
                )
                for parts in zip(*(found.links for found in fitted), strict=True)
            )
            has_values = np.concatenate([found.has_values for found in fitted])
            labels = fitted[0].labels
            if labels is not None:
                earlier = self._earlier(step, step.links[-1], run[0].column, report=False)
                run = [msgspec.structs.replace(run[0], indicators=earlier.indicators if earlier else ())]
            return FittedStep(number, step.settings, tuple(run), table, links, has_values), labels

        if step.by and step.as_of is None and not fitter.formulas[-1].is_rowwise:
            self.notices.add("small_groups", ", ".join(step.by), (slots.rows < SMALL_GROUP).sum())
        return list(parallel_map(fit_run, runs))

    def _earlier(self, step: Step, link: Step, column: str, report: bool = True) -> EarlierFit | None:
        """What the same method fitted for the column before, if it gives codes."""
        if self.earlier is None or not (link.is_encoder and link.is_ungrouped):
            return None
        alike_first = sorted(self.earlier, key=lambda fit: fit.settings.suffix != step.settings.suffix)
        for fit in alike_first:
            for formula, parameters in fit.links:
                if formula.method == link.method and fit.targets[0].column == column:
                    return EarlierFit(parameters, fit.targets[0].indicators)
        if report:
            self.notices.add("codes_not_kept", column)
        return None


def rank_error(statistics: Statistics, notices: Notices) -> float | None:
    """The widest step in rank between two kept values of any summary, if there are summaries."""
    errors = [
        (feature, summary.rank_error())
        for numbers in statistics.numbers.values()
        for feature, summary in numbers.summaries.items()
    ]
    for column in dict.fromkeys(feature.column for feature, error in errors if error > ROUGH_RANK_ERROR):
        notices.add("rough_quantiles", column)
    return max((error for _, error in errors), default=None)


def _own_type(kinds: Collection[str]) -> str:
    """The plain numeric type that holds all of these; for any others, that of the fitted keys."""
    present = set(kinds) - {column_types.NULL}
    return np.result_type(*present).name if present and present <= POLARS_NUMBERS.keys() else OWN_TYPE


def _without_whole(piece: FittedPiece) -> FittedPiece:
    """Every piece starts with the whole data's cell, which a feature needs only once."""
    return FittedPiece(
        [link.of_cells(slice(1, None)) for link in piece.links], piece.has_values[1:], piece.labels
    )


def _concat(parts: list[ParameterValues]) -> ParameterValues:
    first = parts[0]
    if len(parts) == 1 or isinstance(first, KeyTable):
        return first
    join = {Lists: Lists.concat, pl.Series: pl.concat, np.ndarray: np.concatenate}[type(first)]
    joined: ParameterValues = join(parts)  # type: ignore[operator]
    return joined


def _with_indicator_names(
    fitted: list[tuple[FittedStep, list[str] | None]], inputs: Collection[str]
) -> list[FittedStep]:
    """Name each new indicator. A name that is taken, even in other letter case, gets a numbered ending."""
    outputs = (name for fit, _ in fitted for target in fit.targets for name in fit.output_names(target))
    taken = {name.casefold() for name in (*inputs, *outputs)}
    wanted = [
        [f"{fit.targets[0].column}{fit.settings.suffix}_{label}" for label in labels or ()]
        for fit, labels in fitted
    ]
    plain = {name.casefold() for names in wanted for name in names}
    fits = []
    for (fit, labels), names in zip(fitted, wanted, strict=True):
        indicators = list(fit.targets[0].indicators or ())
        for name in names:
            if name.casefold() in taken:
                numbered = (f"{name}_{number}" for number in count(2))
                name = next(
                    each for each in numbered if each.casefold() not in taken and each.casefold() not in plain
                )
            taken.add(name.casefold())
            indicators.append(name)
        if labels is not None:
            fit = replace(
                fit, targets=(msgspec.structs.replace(fit.targets[0], indicators=tuple(indicators)),)
            )
        fits.append(fit)
    return fits
