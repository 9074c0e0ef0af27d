"""`to_onnx`, which can be imported where the `onnx` package is not installed."""

from collections.abc import Collection
from importlib.util import find_spec
from typing import TYPE_CHECKING

from scalers.column_types import type_name
from scalers.errors import ConfigError
from scalers.formula.compile import Direction
from scalers.formula.plan import NEW_ROWS_HINT
from scalers.model.scaler import FittedScaler, resolve

if TYPE_CHECKING:
    from onnx import ModelProto

    from scalers.dataset.store import PathLike


def to_onnx(
    fitted: "FittedScaler | PathLike", *, inverse: bool = False, new_rows: bool = False
) -> "ModelProto":
    """A fit as an ONNX model that computes in float64. It needs the `onnx` extra.

    Each column that the fit reads is an input of its name. The outputs follow `fitted.output_columns`,
    with `_out` after each name. A missing value is NaN among numbers, the character U+FFFF among text,
    and −2⁶³ among dates and times. Keys that ONNX cannot hold exactly are refused.

    Args:
        fitted: A fit, or the path of an artifact.
        inverse: Restore transformed columns.
        new_rows: State that the model will see no row of the fit. A `TargetMean` with folds needs it.

    Examples:
        >>> import polars as pl, scalers
        >>> fitted = scalers.fit(pl.DataFrame({"size": ["S", "M"]}), scalers.OneHot())
        >>> graph = scalers.to_onnx(fitted).graph
        >>> [each.name for each in graph.input], [each.name for each in graph.output]
        (['size'], ['size_M_out', 'size_S_out'])
    """
    if find_spec("onnx") is None:
        raise ConfigError("the ONNX export needs the onnx package", "install scalers with its `onnx` extra")
    from scalers.export.onnx.assemble import build_model

    fitted = resolve(fitted)
    plan = fitted.plan(Direction(inverse=inverse, new_rows=new_rows))
    if not plan.outputs:
        raise ConfigError("this fit's inverse changes no column, so there is nothing to export")
    if plan.fold_columns:
        raise ConfigError(
            "a target encoding with folds is exported only for new rows, since it would leak the target "
            "of a row that was in the fit",
            NEW_ROWS_HINT,
        )
    types = _transformed_types(fitted) if inverse else fitted.training.input_types
    return build_model(plan, types, fitted.artifact_id)


def _transformed_types(fitted: FittedScaler) -> dict[str, Collection[str]]:
    types: dict[str, Collection[str]] = dict(fitted.training.input_types)
    for output in fitted.plan(Direction(new_rows=True)).outputs:
        types[output.name] = types[output.source] if output.keeps_type else [type_name(output.dtype)]
    return types
