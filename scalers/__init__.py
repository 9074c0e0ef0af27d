"""Feature scaling for data too large for memory: fit once, save, and apply anywhere."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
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
    from scalers.export.sql import to_sql
    from scalers.fitted.assemble import merge
    from scalers.fitted.drift import CheckResult
    from scalers.fitted.imported import from_parameters, from_sklearn
    from scalers.fitted.result import FitResult, TransformResult
    from scalers.fitted.scaler import FittedScaler, load
    from scalers.methods import (
        MaxAbs,
        MeanNorm,
        MinMax,
        Power,
        Quantile,
        Robust,
        Standard,
        Step,
        UnitLength,
        Winsorize,
    )
    from scalers.pipelines.check.run import check
    from scalers.pipelines.fit.run import fit
    from scalers.pipelines.transform.run import transform

__version__ = "0.3.0"

__all__ = [
    "CheckResult",
    "ClusterError",
    "ConfigError",
    "DataError",
    "FitResult",
    "FittedScaler",
    "LimitError",
    "MaxAbs",
    "MeanNorm",
    "MinMax",
    "Power",
    "Quantile",
    "Robust",
    "ScalersError",
    "ScalersWarning",
    "Standard",
    "Step",
    "StorageError",
    "TransformResult",
    "UnitLength",
    "Winsorize",
    "check",
    "fit",
    "from_parameters",
    "from_sklearn",
    "load",
    "merge",
    "to_sql",
    "transform",
]

# Names load on first use, so that `--help` imports no Polars and a service no Dask.
_HOMES = {
    "pipelines.check.run": ["check"],
    "pipelines.fit.run": ["fit"],
    "pipelines.transform.run": ["transform"],
    "errors": [name for name in __all__ if name.endswith(("Error", "Warning"))],
    "export.sql": ["to_sql"],
    "fitted.assemble": ["merge"],
    "fitted.drift": ["CheckResult"],
    "fitted.imported": ["from_parameters", "from_sklearn"],
    "fitted.result": ["FitResult", "TransformResult"],
    "fitted.scaler": ["FittedScaler", "load"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "sklearn":
            return import_module("scalers.sklearn")
        if name not in __all__:
            raise AttributeError(f"module 'scalers' has no attribute {name!r}")
        home = next((module for module, names in _HOMES.items() if name in names), "methods")
        globals()[name] = getattr(import_module(f"scalers.{home}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "sklearn", "__version__"]
