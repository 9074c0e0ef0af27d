"""From statistics to fitted steps."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import msgspec
import numpy as np

from scalers import column_types
from scalers.column_types import POLARS_NUMBERS
from scalers.errors import DataError
from scalers.formula.fitted_step import OWN_TYPE, FittedColumn, FittedStep, Settings, features_of
from scalers.key_table import KeyTable
from scalers.model.fit_links import LinkFitter
from scalers.model.slots import Slots, count_view, widths_of
from scalers.notices import Notices
from scalers.stats import moments
from scalers.stats.statistics import Statistics
from scalers.steps import Step
from scalers.steps.step_statistics import EarlierFit
from scalers.threads import parallel_map

SMALL_GROUP = 10
ROUGH_RANK_ERROR = 2e-4


class _Fitted(NamedTuple):
    """`labels` name the indicator columns that it adds, if it makes such."""

    fit: FittedStep
    labels: list[str] | None


@dataclass
class StepFitter:
    """`types` has every type that each column was seen with. `earlier` has the fit whose codes are kept."""

    statistics: Statistics
    types: dict[str, list[str]]
    weight: str | None
    earlier: Sequence[FittedStep] | None
    notices: Notices

    def fit(self, steps: Sequence[Step], chosen: Sequence[Sequence[str]]) -> list[FittedStep]:
        fitted: list[_Fitted] = []
        for number, (step, names) in enumerate(zip(steps, chosen, strict=True)):
            if columns := self._columns_with_values(step, names):
                fitted += self._fit_step(number, step, columns)
        if not fitted:
            raise DataError("none of the chosen columns has a finite value to fit")
        fits = _with_indicator_names(fitted, self.types)
        features = features_of(fits)
        infinite = self.statistics.raw.moments_of(features)[moments.INFINITE, :, 0]
        for at in np.flatnonzero(infinite):
            self.notices.add("infinite", features[at].column, infinite[at])
        return fits

    def _columns_with_values(self, step: Step, names: Sequence[str]) -> list[FittedColumn]:
        """A column that has no values is an error if the step names it, and is otherwise left out."""
        widths, raw = widths_of(self.statistics, set(names)), self.statistics.raw
        counts = dict(zip(raw.features, raw.moments[moments.COUNT, :, 0].tolist(), strict=True))
        needs_values, encodes, named = step.needs_values, step.encodes_input, set(step.columns or ())
        dtypes = {kinds: step.output_type(kinds) for kinds in {tuple(self.types[name]) for name in names}}
        columns = []
        for name in names:
            kinds = self.types[name]
            dtype = dtypes[tuple(kinds)]
            restored = _own_type(kinds) if encodes or dtype == OWN_TYPE else column_types.float_type(kinds)
            column = FittedColumn(name, dtype, restored, widths.get(name))
            if count_view(step, name) in self.statistics.counts:
                has_values = step.target_column is not None or bool(self.statistics.present_in(name))
            else:
                has_values = all(counts.get(feature) for feature in column.features)
            has_values = has_values or self._earlier(step, step.links[0], name) is not None
            if has_values or not (needs_values or any(map(column_types.is_vector, kinds))):
                columns.append(column)
            elif name in named:
                raise DataError(
                    f"column {name!r} has no {'' if encodes else 'finite '}values to fit",
                    "leave it out, or select rows that have values",
                )
            else:
                self.notices.add("no_values", name)
        return columns

    def _fit_step(self, number: int, step: Step, columns: list[FittedColumn]) -> list[_Fitted]:
        slots = Slots(step, self.statistics, self.types)
        fitter = LinkFitter(slots, self.weight, partial(self._earlier, step), self.notices)
        keys, settings = KeyTable(slots.keys.get_columns()), self._settings(step)
        if step.by and step.as_of is None and not fitter.formulas[-1].is_rowwise:
            self.notices.add("small_groups", ", ".join(step.by), int((slots.rows < SMALL_GROUP).sum()))
        for link in step.links if self.earlier else ():
            for column in columns if link.gives_codes else ():
                self.notices.add("codes_not_kept", column.name, not self._earlier(step, link, column.name))

        def fit_together(together: list[FittedColumn]) -> _Fitted:
            features = [each for column in together for each in column.features]
            links, has_values, labels = fitter.fit(features)
            if step.as_of is not None:
                # A feature's first cell is the whole data, and the others are its windows.
                for feature, cells in zip(features, has_values.reshape(len(features), -1), strict=True):
                    self.notices.add("no_history", str(feature), not cells[1:].any())
            if labels is not None:  # the indicators of the earlier fit come first
                [column] = together
                earlier = self._earlier(step, step.links[-1], column.name)
                together = [msgspec.structs.replace(column, indicators=earlier.indicators if earlier else ())]
            fit = FittedStep(number, settings, tuple(together), keys, tuple(links), has_values)
            return _Fitted(fit, labels)

        runs = [[column] for column in columns] if fitter.has_keys_as_parameters else [columns]
        return list(parallel_map(fit_together, runs))

    def _settings(self, step: Step) -> Settings:
        if (name := step.settings.fold_by) is None:
            return step.settings
        kinds = set(self.types[name]) - {column_types.NULL}
        if kinds & column_types.TEXT and kinds - column_types.TEXT:
            raise DataError(
                f"the `fold_by` column {name!r} is {' and '.join(sorted(kinds))} in different files, "
                "so one value could get two folds",
                "store the column with one type in every file",
            )
        return msgspec.structs.replace(step.settings, fold_by_is_text=kinds <= column_types.TEXT)

    def _earlier(self, step: Step, link: Step, column: str) -> EarlierFit | None:
        """What the same method fitted for the column before, if it gives codes."""
        if not link.gives_codes:
            return None
        found = self._earlier_fits.get((link.method, column), {})
        return found.get(step.settings.suffix) or next(iter(found.values()), None)

    @cached_property
    def _earlier_fits(self) -> dict[tuple[str, str], dict[str, EarlierFit]]:
        """By method and column, and then by suffix."""
        found: dict[tuple[str, str], dict[str, EarlierFit]] = {}
        for fit in self.earlier or ():
            column = fit.columns[0]
            for formula, parameters in fit.links:
                by_suffix = found.setdefault((formula.method, column.name), {})
                by_suffix.setdefault(fit.settings.suffix, EarlierFit(parameters, column.indicators))
        return found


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


def _with_indicator_names(fitted: list[_Fitted], inputs: Collection[str]) -> list[FittedStep]:
    """Name each new indicator. A name that is taken, even in other letter case, gets a numbered ending."""
    outputs = (name for fit, _ in fitted for column in fit.columns for name in fit.output_names(column))
    taken = {name.casefold() for name in (*inputs, *outputs)}
    wanted = [
        [f"{fit.columns[0].name}{fit.settings.suffix}_{label}" for label in labels or ()]
        for fit, labels in fitted
    ]
    reserved = {name.casefold() for names in wanted for name in names}

    def take(name: str) -> str:
        free, number = name, 1
        while free.casefold() in taken or (number > 1 and free.casefold() in reserved):
            number += 1
            free = f"{name}_{number}"
        taken.add(free.casefold())
        return free

    fits = []
    for (fit, labels), names in zip(fitted, wanted, strict=True):
        if labels is not None:
            [column] = fit.columns
            indicators = (*(column.indicators or ()), *map(take, names))
            fit = replace(fit, columns=(msgspec.structs.replace(column, indicators=indicators),))
        fits.append(fit)
    return fits
