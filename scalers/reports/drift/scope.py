"""What a check looks at, which follows from a fit and its statistics."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from scalers.column_types import Feature
from scalers.formula.fitted_step import FittedStep, features_of
from scalers.reports import overview
from scalers.stats.statistics import Statistics


class Scope(NamedTuple):
    """`columns` has every column that new data must have: those of the steps, and then their keys.

    Attributes:
        features: Those that are compared as numbers.
        categorical: The columns whose categories are compared.
        presence_only: The columns of which only the missing values were counted.
        groupings: Each set of `by` keys, with the features that are compared in its groups.
    """

    columns: list[str]
    features: list[Feature]
    categorical: list[str]
    presence_only: list[str]
    groupings: dict[tuple[str, ...], list[Feature]]

    @staticmethod
    def of(
        fits: Sequence[FittedStep], statistics: Statistics, chosen: Collection[str], excluded: Collection[str]
    ) -> Scope:
        """The keys of a chosen column come with it, unless they are excluded."""
        wanted = set(chosen) - set(excluded)
        needed = {key for fit in fits if wanted.intersection(_inputs(fit)) for key in fit.settings.keys}
        covered = (wanted | needed) - set(excluded)
        fitted = dict.fromkeys(name for fit in fits for name in _inputs(fit) if name in covered)
        measured = statistics.raw.positions
        features = [each for each in features_of(fits) if each.column in fitted and each in measured]
        numeric = {feature.column for feature in features}
        categorical = [name for name in overview.categorical(fits, statistics) if name in covered]
        groupings: dict[tuple[str, ...], list[Feature]] = {}
        for fit in fits:
            if (by := fit.settings.by) and covered.issuperset(by):
                own = [each for each in features_of([fit]) if each.column in numeric]
                groupings[by] = list(dict.fromkeys([*groupings.get(by, ()), *own]))
        return Scope(
            columns=[name for name in checkable(fits) if name in covered],
            features=features,
            categorical=categorical,
            presence_only=sorted(fitted.keys() - numeric - set(categorical)),
            groupings=groupings,
        )


def checkable(fits: Sequence[FittedStep]) -> dict[str, None]:
    """The columns of the steps, and then their keys."""
    keys = [key for fit in fits for key in fit.settings.keys]
    return dict.fromkeys([*(name for fit in fits for name in _inputs(fit)), *keys])


def _inputs(fit: FittedStep) -> list[str]:
    return [column.name for column in fit.columns]
