"""A fit as the scikit-learn scaler that gives the same numbers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from scalers.errors import ConfigError
from scalers.formula.fitted_step import features_of
from scalers.model.record import Model
from scalers.ragged import Array
from scalers.stats import moments
from scalers.stats.statistics import Statistics
from scalers.steps import MaxAbs, MinMax, Robust, Standard


class _Fitted(NamedTuple):
    """A number for each column. `measured` has their moments, unless the fit was made elsewhere."""

    center: Array
    scale: Array
    measured: Array | None
    rows: np.int64


def preprocessing() -> Any:
    try:
        import sklearn.preprocessing
    except ImportError:
        raise ConfigError(
            "scikit-learn is not installed",
            "install scalers with its sklearn extra: pip install '.[sklearn]' in its checkout",
        ) from None
    return sklearn.preprocessing


def convert(model: Model, steps: Sequence[object], statistics: Statistics) -> Any:
    fit, step, training, columns = model.fits[0], steps[model.fits[0].number], model.training, model.columns
    is_plain = len(model.fits) == 1 and not fit.settings.keys and not fit.settings.suffix
    if (
        not isinstance(step, Standard | MinMax | MaxAbs | Robust)
        or not is_plain
        or step.log1p
        or step.fill is not None
    ):
        raise ConfigError(
            "only one standard, minmax, maxabs or robust step, without by, fill, log1p or suffix, "
            "has a scikit-learn twin",
            "`select` the columns of one such step, or use scalers.sklearn.Scaler",
        )
    position = {column.name: at for at, column in enumerate(fit.columns)}
    fit = fit.only([position[name] for name in columns])
    center, scale = (np.array(fit.links[0].parameters[name]) for name in ("center", "scale"))
    measured = statistics.raw.moments_of(features_of([fit]))[:, :, 0] if statistics else None
    fitted = _Fitted(center, scale, measured, np.int64(training.rows))
    match step:
        case Standard():
            scaler = _standard(step, fitted)
        case MinMax():
            scaler = _min_max(step, fitted)
        case MaxAbs():
            scaler = _max_abs(step, fitted)
        case Robust():
            scaler = _robust(step, fitted)
    scaler.n_features_in_ = len(center)
    if not training.from_array and not any(column.width for column in fit.columns):
        scaler.feature_names_in_ = np.array(columns, object)
    return scaler


def _standard(step: Standard, fitted: _Fitted) -> Any:
    center, scale, measured, rows = fitted
    scaler = preprocessing().StandardScaler(with_mean=step.with_mean, with_std=step.with_std)
    scaler.mean_ = center if step.with_mean or measured is None else measured[moments.MEAN]
    scaler.scale_ = scale if step.with_std else None
    scaler.var_ = (scale if measured is None else measured[moments.STD]) ** 2 if step.with_std else None
    scaler.n_samples_seen_ = rows
    if measured is not None and (measured[moments.COUNT] != rows).any():
        scaler.n_samples_seen_ = measured[moments.COUNT]
    return scaler


def _min_max(step: MinMax, fitted: _Fitted) -> Any:
    center, scale, measured, rows = fitted
    low, high = step.feature_range
    scaler = preprocessing().MinMaxScaler(step.feature_range, clip=step.clip)
    scaler.scale_ = (high - low) / scale
    scaler.min_ = low - center * scaler.scale_
    scaler.data_min_ = center
    scaler.data_max_ = center + scale if measured is None or step.quantile_range else measured[moments.MAX]
    scaler.data_range_ = scaler.data_max_ - scaler.data_min_
    scaler.n_samples_seen_ = rows
    return scaler


def _max_abs(step: MaxAbs, fitted: _Fitted) -> Any:
    _, scale, measured, rows = fitted
    scaler = preprocessing().MaxAbsScaler(clip=step.clip)
    scaler.scale_ = scale
    scaler.max_abs_ = scale if measured is None else np.maximum(-measured[moments.MIN], measured[moments.MAX])
    scaler.n_samples_seen_ = rows
    return scaler


def _robust(step: Robust, fitted: _Fitted) -> Any:
    scaler = preprocessing().RobustScaler(
        with_centering=step.with_centering,
        with_scaling=step.with_scaling,
        quantile_range=step.quantile_range,
        unit_variance=step.unit_variance,
    )
    scaler.center_ = fitted.center if step.with_centering else None
    scaler.scale_ = fitted.scale if step.with_scaling else None
    return scaler
