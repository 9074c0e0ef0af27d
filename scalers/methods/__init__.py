"""Scaling methods, a file per family. A method is arithmetic: it knows nothing of files or Dask."""

from typing import TypeAlias, get_args

from scalers.methods.linear import MaxAbs, MeanNorm, MinMax, Robust, Standard
from scalers.methods.power import Power
from scalers.methods.ranks import Quantile, Winsorize
from scalers.methods.step import Step
from scalers.methods.unit import UnitLength

__all__ = [
    "METHODS",
    "AnyStep",
    "MaxAbs",
    "MeanNorm",
    "MinMax",
    "Power",
    "Quantile",
    "Robust",
    "Standard",
    "Step",
    "UnitLength",
    "Winsorize",
]

# The registry: config files, artifacts and the command line know exactly these methods.
AnyStep: TypeAlias = (
    Standard | MinMax | MeanNorm | UnitLength | MaxAbs | Robust | Quantile | Power | Winsorize
)

METHODS: dict[str, type[Step]] = {str(cls.__struct_config__.tag): cls for cls in get_args(AnyStep)}
