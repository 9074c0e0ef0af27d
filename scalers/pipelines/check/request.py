"""What a check measures in new data, and the columns that it cannot measure."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from scalers import column_types
from scalers.formula.fitted_step import FittedStep
from scalers.pipelines.fit.check_schemas import DatasetSchema
from scalers.pipelines.fit.request import StatisticsRequest, StepRequest
from scalers.reports.drift.scope import Scope
from scalers.stats.counts import CountView
from scalers.stats.numbers import RAW, Numbers, View
from scalers.steps.selection import ColumnSelection
from scalers.steps.step import NUMBERS, InputTypes

if TYPE_CHECKING:
    from scalers.dataset.where import Where

_KEYS = InputTypes(frozenset(), column_types.SCALAR | {column_types.PARTITION_KEY})


def request_for(
    scope: Scope, training: Numbers, weight: str | None, where: Where | None
) -> StatisticsRequest:
    """A column gets a quantile summary only if the training data has one to compare it with."""

    def selection(names: Iterable[str], types: InputTypes = NUMBERS) -> ColumnSelection:
        return ColumnSelection(tuple(dict.fromkeys(names)), (), types, replaces=False)

    steps = [
        StepRequest(selection(feature.column for feature in scope.features), ((RAW, False),)),
        StepRequest(
            selection(each.column for each in scope.features if each in training.summaries), ((RAW, True),)
        ),
        StepRequest(selection(scope.presence_only, _KEYS), ()),
    ]
    if scope.categorical:
        steps.append(StepRequest(selection(scope.categorical, _KEYS), (), counts=CountView(None)))
    for by, features in scope.groupings.items():
        steps.append(StepRequest(selection(each.column for each in features), ((View(by), False),), View(by)))
    return StatisticsRequest(tuple(steps), weight, where, lenient=True)


def problems_of(
    scope: Scope, fits: Sequence[FittedStep], schema: DatasetSchema, widths: Mapping[str, tuple[str, int]]
) -> dict[str, str]:
    """Why a transform could not take some of the columns."""
    fitted_widths = {column.name: column.width for fit in fits for column in fit.columns}
    numeric, problems = {feature.column for feature in scope.features}, {}
    for name in scope.columns:
        width = fitted_widths.get(name)
        accepts = column_types.is_number if name in numeric else _KEYS.named.__contains__
        accepts = column_types.is_vector if width else accepts
        if not (kinds := schema.types.get(name)):
            problems[name] = "column is missing" if name in fitted_widths else "key column is missing"
        elif wrong := [kind for kind in kinds if kind != column_types.NULL and not accepts(kind)]:
            problems[name] = f"type changed to {wrong[0]}"
        elif widths.get(name, ("", width))[1] != width:
            problems[name] = "vector length changed"
    return problems
