"""Estimators for scikit-learn pipelines."""

from scalers.model.to_sklearn import preprocessing

preprocessing()  # says how to install scikit-learn, if it is missing

from scalers.export.sklearn.estimators import FrozenScaler, Scaler  # noqa: E402

__all__ = ["FrozenScaler", "Scaler"]
