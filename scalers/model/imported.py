"""Scalers that were fitted elsewhere. They transform and invert, but have no statistics."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from scalers import column_types
from scalers.errors import ConfigError, first_line
from scalers.forks import use_polars
from scalers.formula.fitted_step import FittedColumn, FittedStep, Link
from scalers.key_table import KeyTable
from scalers.model.record import Model, StepRecord, Training
from scalers.model.scaler import FittedScaler
from scalers.model.to_sklearn import preprocessing
from scalers.ragged import Array
from scalers.stats.statistics import Statistics
from scalers.steps import MaxAbs, MinMax, Robust, Standard, Step
from scalers.steps.registry import options_of


def from_parameters(table: Any) -> FittedScaler:
    """A fit that gives (x − center) / scale, for parameters from elsewhere. Null and NaN stay as they are.

    Args:
        table: Anything that Polars takes as a frame, with the columns `column`, `center` and `scale`.

    >>> import scalers
    >>> fitted = scalers.from_parameters({"column": ["age"], "center": [40], "scale": [10]})
    >>> fitted.transform_one({"age": 55})
    {'age': 1.5}
    """
    use_polars()
    try:
        frame = pl.DataFrame(table)
        for name in ("column", "center", "scale"):
            column_types.require(name, frame.columns, "the table of parameters")
        center, scale = (frame[name].cast(pl.Float64).to_numpy() for name in ("center", "scale"))
    except (TypeError, pl.exceptions.PolarsError) as error:
        raise ConfigError(f"cannot read the table of parameters: {first_line(error)}") from None
    names = frame["column"].cast(pl.String).to_list()
    return _scaler(
        Standard(names), center, scale, Training(input_types={name: ["float64"] for name in names})
    )


def from_sklearn(scaler: Any, columns: Sequence[str] | None = None) -> FittedScaler:
    """A fit that gives the numbers of a scikit-learn scaler. Null and NaN stay as they are.

    Args:
        scaler: A fitted `StandardScaler`, `MinMaxScaler`, `MaxAbsScaler` or `RobustScaler`.
        columns: The features' names, if it was fitted on an array. By default they are x0, x1, ...

    >>> import scalers
    >>> from sklearn.preprocessing import StandardScaler
    >>> scalers.from_sklearn(StandardScaler().fit([[10], [14]]), ["price"]).transform_one({"price": 16})
    {'price': 2.0}
    """
    sk = preprocessing()
    if not isinstance(scaler, sk.StandardScaler | sk.MinMaxScaler | sk.MaxAbsScaler | sk.RobustScaler):
        raise ConfigError(
            f"cannot convert a {type(scaler).__name__}",
            "give a StandardScaler, MinMaxScaler, MaxAbsScaler or RobustScaler",
        )
    if not hasattr(scaler, "scale_"):
        raise ConfigError(f"the {type(scaler).__name__} is not fitted")
    width = scaler.n_features_in_
    names = [str(name) for name in (scaler.get_feature_names_out() if columns is None else columns)]
    if len(names) != width:
        raise ConfigError(
            f"the {type(scaler).__name__} has {width} features, but `columns` has {len(names)} names"
        )
    center, scale = np.zeros(width), np.ones(width) if scaler.scale_ is None else scaler.scale_
    step: Step
    if isinstance(scaler, sk.StandardScaler):
        step = Standard(names, with_mean=scaler.with_mean, with_std=scaler.with_std)
        center = scaler.mean_ if scaler.with_mean else center
    elif isinstance(scaler, sk.MinMaxScaler):
        step = MinMax(names, feature_range=scaler.feature_range, clip=scaler.clip)
        # scikit-learn takes a tiny range for none; its `scale_` tells where it did.
        implied = (step.feature_range[1] - step.feature_range[0]) / scale
        center, scale = (
            scaler.data_min_,
            np.where(np.isclose(implied, scaler.data_range_, rtol=1e-5, atol=0), scaler.data_range_, 1),
        )
    elif isinstance(scaler, sk.MaxAbsScaler):
        step = MaxAbs(names, clip=scaler.clip)
    else:
        step = Robust(names, **{name: value for name, value in scaler.get_params().items() if name != "copy"})
        center = scaler.center_ if scaler.with_centering else center
    training = Training(
        input_types={name: ["float64"] for name in names},
        rows=int(np.max(getattr(scaler, "n_samples_seen_", 0))),
        from_array=columns is None and not hasattr(scaler, "feature_names_in_"),
    )
    return _scaler(step, center, scale, training)


def _scaler(step: Step, center: Array, scale: Array, training: Training) -> FittedScaler:
    names = step.columns or ()
    if len(set(names)) < len(names):
        raise ConfigError(
            f"column {next(name for name in names if names.count(name) > 1)!r} has two sets of parameters"
        )
    if not (usable := np.isfinite(center) & np.isfinite(scale) & (scale != 0)).all():
        raise ConfigError(
            f"column {names[int(usable.argmin())]!r} needs a finite center, and a finite scale that is not 0",
            "give a constant column a scale of 1",
        )
    columns = tuple(FittedColumn(name, "float64", "float64") for name in names)
    parameters = {"center": center.astype(np.float64) + 0.0, "scale": scale.astype(np.float64)}
    link = Link(step.formula(), parameters)
    fit = FittedStep(0, step.settings, columns, KeyTable([]), (link,), np.ones(len(names), bool))
    model = Model([StepRecord(options_of(step), tuple(names))], [fit], tuple(names), training)
    return FittedScaler(model, Statistics(), [step])
