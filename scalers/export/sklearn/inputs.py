"""Checking what an estimator is given, with the errors and warnings that scikit-learn's users know."""

import warnings
from collections.abc import Collection, Sequence
from datetime import date, time, timedelta
from typing import Any

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from scalers.errors import ConfigError, DataError, abridge
from scalers.export.sklearn import tables
from scalers.frames import kinds

_NOT_NUMBERS = (str, bytes, date, time, timedelta)
_MOST_NAMES_SHOWN = 5


def validate(estimator: Any, X: Any, *, reset: bool, optional: Collection[str] = ()) -> Any:
    """X as a frame with names, a Dask array or a NumPy array. A frame may lack the `optional` columns."""
    names = tables.column_names(X)
    if names is None or not (reset or hasattr(estimator, "feature_names_in_")):
        if names is not None:
            warnings.warn("X has feature names, but Scaler was fitted without feature names", stacklevel=2)
        array = _as_array(X)
        if tables.is_lazy(array):
            validate_data(estimator, np.zeros((1, *array.shape[1:])), reset=reset)  # for its shape alone
            return array
        dtype = None if _holds_text(array) else "numeric"
        return validate_data(estimator, array, reset=reset, dtype=dtype, ensure_all_finite=False)
    # scikit-learn cannot read the names of a lazy frame.
    if reset:
        estimator.feature_names_in_, estimator.n_features_in_ = np.array(names, object), len(names)
    else:
        given = [name for name in names if name not in optional]
        _require_names(given, [name for name in estimator.feature_names_in_ if name not in optional])
    return X


def array_of(X: Any, names: Sequence[str]) -> Any:
    """X, which has no names of its own, as a Dask or NumPy array with these columns."""
    array = _as_array(X)
    array = array if tables.is_lazy(array) else np.asarray(array)
    if array.shape[1:] != (len(names),):
        raise DataError(f"X has the shape {array.shape}, but needs {len(names)} columns: {abridge(names)}")
    return array


def _as_array(X: Any) -> Any:
    """A frame whose names are not used, or rows that mix text and numbers, as an array."""
    if kinds.is_dask_frame(X):
        return X.to_dask_array()
    if tables.column_names(X) is not None:
        if tables.is_lazy(X):
            raise DataError(
                "the fit was of an array, so a LazyFrame's names mean nothing", "collect it first"
            )
        return tables.as_array(X)
    if tables.is_pandas(X) and not any(isinstance(label, str) for label in X.columns):
        return X.to_numpy() if tables.has_plain_numbers(X) else tables.as_array(X)
    if isinstance(X, list | tuple) and _holds_text(objects := np.array(X, object)):
        return objects
    return X


def _holds_text(array: Any) -> bool:
    if not isinstance(array, np.ndarray):
        return False
    if array.dtype == object:
        return any(isinstance(value, _NOT_NUMBERS) for value in array.flat)
    return array.dtype.kind in "UST"


def _require_names(given: Sequence[str], fitted: Sequence[str]) -> None:
    if given == fitted:
        return
    lines = ["The feature names should match those that were passed during fit."]
    differences = {
        "Feature names unseen at fit time:": sorted(set(given) - set(fitted)),
        "Feature names seen at fit time, yet now missing:": sorted(set(fitted) - set(given)),
    }
    for heading, names in differences.items():
        if names:
            lines += [heading, *(f"- {name}" for name in names[:_MOST_NAMES_SHOWN])]
    if not lines[1:]:
        lines.append("Feature names must be in the same order as they were in fit.")
    raise DataError("\n".join(lines) + "\n")


def target(y: Any, data: Any, name: str) -> Any:
    """y, for a step whose target is not a column of X."""
    if y is None:
        raise ConfigError(f"X has no column {name!r}, and the target y is None", "pass y to fit")
    return _one_for_each_row(y, data, "y")


def weights(sample_weight: Any, data: Any) -> Any:
    if np.isscalar(sample_weight) and not tables.is_lazy(data):
        sample_weight = np.full(len(data), sample_weight)
    values = _one_for_each_row(sample_weight, data, "sample_weight")
    if isinstance(values, np.ndarray):
        check_array(values, ensure_2d=False, ensure_non_negative=True, input_name="sample_weight")
        if not values.any():
            raise DataError("every sample weight is zero")
    return values


def _one_for_each_row(values: Any, data: Any, name: str) -> Any:
    if kinds.is_instance(values, "dask.dataframe", "Series"):
        values = values.astype(np.float64).to_dask_array()
    if kinds.is_dask_array(values) and (kinds.is_dask_array(data) or kinds.is_dask_frame(data)):
        return values
    try:
        array = check_array(values, ensure_2d=False, dtype=np.float64, ensure_all_finite=False)
    except ValueError:
        raise DataError(
            f"{name} must hold numbers or booleans", "for two classes, compare the labels with one"
        ) from None
    array = array[:, 0] if array.shape[1:] == (1,) else array
    if array.ndim != 1 or (not tables.is_lazy(data) and len(array) != len(data)):
        raise DataError(f"{name} has the shape {array.shape}, but needs one value for each row of X")
    return array
