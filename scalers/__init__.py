"""Scale, impute and encode tables too large for memory: fit once, save, and apply anywhere."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scalers import formula as formula
    from scalers import sklearn as sklearn
    from scalers.errors import (
        ClusterError,
        ConfigError,
        DataError,
        LimitError,
        ScalersError,
        ScalersWarning,
        StorageError,
    )
    from scalers.export.onnx.model import to_onnx
    from scalers.export.sql import to_sql
    from scalers.model.assemble import merge
    from scalers.model.imported import from_parameters, from_sklearn
    from scalers.model.scaler import FittedScaler, load
    from scalers.pipelines.check.run import check
    from scalers.pipelines.fit.run import fit
    from scalers.pipelines.transform.run import transform
    from scalers.reports.check_result import CheckResult
    from scalers.reports.result import FitResult, TransformResult
    from scalers.steps import (
        Bins,
        Chain,
        Clip,
        Frequency,
        Impute,
        MaxAbs,
        MeanNorm,
        MinMax,
        MissingFlag,
        OneHot,
        Ordinal,
        Power,
        Quantile,
        Robust,
        Squash,
        Standard,
        Step,
        TargetMean,
        UnitLength,
        Winsorize,
    )

__version__ = "0.4.0"

__all__ = [
    "Bins",
    "Chain",
    "CheckResult",
    "Clip",
    "ClusterError",
    "ConfigError",
    "DataError",
    "FitResult",
    "FittedScaler",
    "Frequency",
    "Impute",
    "LimitError",
    "MaxAbs",
    "MeanNorm",
    "MinMax",
    "MissingFlag",
    "OneHot",
    "Ordinal",
    "Power",
    "Quantile",
    "Robust",
    "ScalersError",
    "ScalersWarning",
    "Squash",
    "Standard",
    "Step",
    "StorageError",
    "TargetMean",
    "TransformResult",
    "UnitLength",
    "Winsorize",
    "check",
    "fit",
    "from_parameters",
    "from_sklearn",
    "load",
    "merge",
    "to_onnx",
    "to_sql",
    "transform",
]

# Names load on first use, so that `--help` imports no Polars and a service no Dask.
_HOMES = {
    "pipelines.check.run": ["check"],
    "pipelines.fit.run": ["fit"],
    "pipelines.transform.run": ["transform"],
    "errors": [name for name in __all__ if name.endswith(("Error", "Warning"))],
    "export.onnx.model": ["to_onnx"],
    "export.sql": ["to_sql"],
    "model.assemble": ["merge"],
    "reports.check_result": ["CheckResult"],
    "model.imported": ["from_parameters", "from_sklearn"],
    "reports.result": ["FitResult", "TransformResult"],
    "model.scaler": ["FittedScaler", "load"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("formula", "sklearn"):
            return import_module(f"scalers.{name}")
        if name not in __all__:
            raise AttributeError(f"module 'scalers' has no attribute {name!r}")
        home = next((module for module, names in _HOMES.items() if name in names), "steps")
        globals()[name] = getattr(import_module(f"scalers.{home}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "formula", "sklearn", "__version__"]
