"""The methods, a file for each family. A step is arithmetic: it knows nothing of files or Dask."""

from scalers.steps.bounds import Clip, Squash, Winsorize
from scalers.steps.chain import Chain
from scalers.steps.codes import Ordinal
from scalers.steps.gaps import Impute, MissingFlag
from scalers.steps.linear import MaxAbs, MeanNorm, MinMax, Robust, Standard
from scalers.steps.means import Frequency, TargetMean
from scalers.steps.onehot import OneHot
from scalers.steps.power import Power
from scalers.steps.ranks import Bins, Quantile
from scalers.steps.step import Step
from scalers.steps.unit import UnitLength

__all__ = [
    "METHODS",
    "Bins",
    "Chain",
    "Clip",
    "Frequency",
    "Impute",
    "MaxAbs",
    "MeanNorm",
    "MinMax",
    "MissingFlag",
    "OneHot",
    "Ordinal",
    "Power",
    "Quantile",
    "Robust",
    "Squash",
    "Standard",
    "Step",
    "TargetMean",
    "UnitLength",
    "Winsorize",
]

# The built-in methods by name.
METHODS: dict[str, type[Step]] = {
    str(cls.__struct_config__.tag): cls
    for cls in (
        *(Standard, MinMax, MeanNorm, UnitLength, MaxAbs, Robust, Quantile, Power, Winsorize, Clip, Squash),
        *(Impute, MissingFlag, Bins, Ordinal, OneHot, Frequency, TargetMean, Chain),
    )
}
