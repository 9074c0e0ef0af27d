"""An estimator for scikit-learn pipelines."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import polars as pl

from scalers.frames.kinds import eager_frame, is_instance
from scalers.model.scaler import FittedScaler
from scalers.model.to_sklearn import preprocessing
from scalers.pipelines.fit.run import fit
from scalers.ragged import Array
from scalers.steps import Step

preprocessing()  # says how to install scikit-learn, if it is missing

from sklearn import get_config  # noqa: E402
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin  # noqa: E402
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data  # noqa: E402

_WEIGHT = "sample weight"


class Scaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Applies `steps`, by default `Standard` on every numeric column, and passes the rest through.

    An array's columns are x0, x1, ... After `fit`, `fitted_` is the `FittedScaler`, which can be
    saved and used anywhere else.

    >>> import scalers
    >>> scalers.sklearn.Scaler([scalers.MinMax()]).fit_transform([[1, 200], [5, 100]]).tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """

    fitted_: FittedScaler

    def __init__(self, steps: Step | Sequence[Step] | None = None) -> None:
        self.steps = steps

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        data = self._validated(X, reset=True)
        if sample_weight is None:
            self.fitted_ = fit(data, self.steps)
        else:
            weights = pl.Series(
                _WEIGHT,
                _check_sample_weight(sample_weight, np.empty((len(data), 1)), ensure_non_negative=True),
            )
            frame = eager_frame(self._named(data) if isinstance(data, np.ndarray) else data)
            weighted = pl.DataFrame([*(frame.series(name).alias(name) for name in frame.types()), weights])
            self.fitted_ = fit(weighted, self.steps, weight=_WEIGHT)
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._applied(self._validated(X, reset=False), super().get_feature_names_out(), False)

    def inverse_transform(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._applied(X, self.get_feature_names_out(), True)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The input's names, then those that a `suffix` adds."""
        names = super().get_feature_names_out(input_features)
        given = dict(zip(super().get_feature_names_out(), names, strict=True))
        added = [
            given[target.column] + fit.settings.suffix
            for fit in self.fitted_.fits
            for target in fit.targets
            if fit.settings.suffix
        ]
        return np.array([*names, *added], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _validated(self, X: Any, reset: bool) -> Any:
        """A frame with names stays one, since it may hold text to group by."""
        if _is_named(X):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return validate_data(self, X, reset=reset, ensure_all_finite=False)

    def _named(self, matrix: Array) -> pl.DataFrame:
        return pl.DataFrame(matrix, [f"x{at}" for at in range(matrix.shape[1])], orient="row")

    def _applied(self, data: Any, names: Array, inverse: bool) -> Any:
        if not _is_named(data) or not hasattr(self, "feature_names_in_"):
            return self.fitted_.transformer(inverse=inverse).array(np.asarray(data), [names.tolist()])
        result = (self.fitted_.inverse_transform if inverse else self.fitted_.transform)(data)
        # Where `set_output` asks for this kind of frame, each column keeps its own type.
        wanted = getattr(self, "_sklearn_output_config", {}).get(
            "transform", get_config()["transform_output"]
        )
        return result if not inverse and type(result).__module__.startswith(wanted) else result.to_numpy()


def _is_named(data: Any) -> bool:
    is_frame = isinstance(data, pl.DataFrame) or is_instance(data, "pandas", "DataFrame")
    return is_frame and all(isinstance(name, str) for name in data.columns)
