"""What the SQL and ONNX exports both start from."""

from collections.abc import Collection, Mapping

from scalers import column_types
from scalers.column_order import column_order
from scalers.errors import ConfigError
from scalers.formula.compile import Direction
from scalers.formula.plan import NEW_ROWS_HINT, Plan
from scalers.model.scaler import FittedScaler


def exported_plan(fitted: FittedScaler, direction: Direction) -> Plan:
    plan = fitted.plan(direction)
    if plan.fold_columns:
        raise ConfigError(
            "a target encoding with folds is exported only for new rows: a row that was in the fit "
            "would get a mean that includes its own target",
            NEW_ROWS_HINT,
        )
    return plan


def table_types(fitted: FittedScaler, inverse: bool) -> Mapping[str, Collection[str]]:
    """The columns of the table that an export reads from, each with the types that it may have."""
    types = fitted.training.input_types
    if not inverse:
        return types
    transformed: dict[str, Collection[str]] = {}
    for column in column_order(types, fitted.plan(Direction(new_rows=True)).outputs):
        if isinstance(column, str):
            transformed[column] = types[column]
        else:
            own = types.get(column.source, ())
            transformed[column.name] = own if column.keeps_type else [column_types.type_name(column.dtype)]
    return transformed
