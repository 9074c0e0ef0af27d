"""`to_onnx`, which can be imported where the `onnx` package is not installed."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from scalers.dataset.store import PathLike
from scalers.errors import ConfigError
from scalers.export.plan import exported_plan, table_types
from scalers.formula.compile import Direction
from scalers.model.scaler import FittedScaler, resolve

if TYPE_CHECKING:
    from onnx import ModelProto


def to_onnx(
    fitted: FittedScaler | PathLike, *, inverse: bool = False, new_rows: bool = False
) -> "ModelProto":  # noqa: UP037 - quoted, so that `inspect.signature` works without onnx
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
    plan = exported_plan(fitted, Direction(inverse=inverse, new_rows=new_rows))
    if not plan.outputs:
        raise ConfigError("this fit's inverse changes no column, so there is nothing to export")
    return build_model(plan, table_types(fitted, inverse), fitted.artifact_id)
