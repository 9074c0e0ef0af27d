"""A fit as the scikit-learn scaler that gives the same numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from scalers.errors import ConfigError
from scalers.formula.fitted_step import features_of
from scalers.model.record import Model
from scalers.stats import moments
from scalers.stats.statistics import Statistics
from scalers.steps import MaxAbs, MinMax, Robust, Standard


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
    found = statistics.raw.moments_of(features_of([fit]))[:, :, 0] if statistics else None
    if isinstance(step, Standard):
        scaler = preprocessing().StandardScaler(with_mean=step.with_mean, with_std=step.with_std)
        scaler.mean_ = center if step.with_mean or found is None else found[moments.MEAN]
        scaler.scale_ = scale if step.with_std else None
        scaler.var_ = (scale if found is None else found[moments.STD]) ** 2 if step.with_std else None
    elif isinstance(step, MinMax):
        scaler = preprocessing().MinMaxScaler(step.feature_range, clip=step.clip)
        scaler.scale_ = (step.feature_range[1] - step.feature_range[0]) / scale
        scaler.min_ = step.feature_range[0] - center * scaler.scale_
        scaler.data_min_ = center
        scaler.data_max_ = center + scale if found is None or step.quantile_range else found[moments.MAX]
        scaler.data_range_ = scaler.data_max_ - scaler.data_min_
    elif isinstance(step, MaxAbs):
        scaler = preprocessing().MaxAbsScaler(clip=step.clip)
        scaler.scale_ = scale
        scaler.max_abs_ = scale if found is None else np.maximum(-found[moments.MIN], found[moments.MAX])
    else:
        options = {
            name: getattr(step, name)
            for name in ("with_centering", "with_scaling", "quantile_range", "unit_variance")
        }
        scaler = preprocessing().RobustScaler(**options)
        scaler.center_ = center if step.with_centering else None
        scaler.scale_ = scale if step.with_scaling else None
    scaler.n_features_in_ = len(center)
    if not isinstance(step, Robust):
        uneven = (
            isinstance(step, Standard) and found is not None and (found[moments.COUNT] != training.rows).any()
        )
        scaler.n_samples_seen_ = (
            found[moments.COUNT] if uneven and found is not None else np.int64(training.rows)
        )
    if not training.from_array and not any(column.width for column in fit.columns):
        scaler.feature_names_in_ = np.array(columns, object)
    return scaler
