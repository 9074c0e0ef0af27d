"""The estimator that fits steps, and the one that carries a finished fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import msgspec

from scalers.dataset.store import PathLike
from scalers.errors import DataError, abridge
from scalers.export.sklearn import inputs, parameters, tables
from scalers.export.sklearn.base import BaseScaler
from scalers.model.scaler import FittedScaler, resolve
from scalers.pipelines.fit.run import fit
from scalers.ragged import Array
from scalers.steps import Standard, Step
from scalers.steps.registry import as_steps

_DEFAULT = Standard()
_WEIGHT = "sample weight"


class Scaler(BaseScaler):
    """Applies `steps`, by default `Standard` on every numeric column, and passes the rest through.

    An array's columns are x0, x1, ... A step's option is the parameter `<method>__<option>`. Dask data
    and a Polars LazyFrame stay lazy. Each step says what it makes of null and NaN.

    A `TargetMean` takes its target from `y` if X lacks it. `fit_transform` encodes each row from the
    other folds, and `transform` takes rows as new. Neither passes on `target` or `fold_by`.

    Args:
        steps: A step, or a list of them.

    Attributes:
        fitted_: The `FittedScaler`, which can be saved and used anywhere else.

    Examples:
        >>> import scalers
        >>> scalers.sklearn.Scaler([scalers.MinMax()]).fit_transform([[1, 200], [5, 100]]).tolist()
        [[0.0, 1.0], [1.0, 0.0]]
    """

    __module__ = "scalers.sklearn"  # the name under which saved models know it

    def __init__(self, steps: Step | Sequence[Step] | None = None) -> None:
        self.steps = steps

    @staticmethod
    def frozen(fitted: FittedScaler | PathLike, *, new_rows: bool = False) -> FrozenScaler:
        """A pipeline step that applies a fit, or an artifact, and that fitting leaves as it is.

        Any row may have been in that fit, so a `TargetMean` encodes it from the other folds. Once the
        pipeline is fitted, a frame without `fold_by` is taken as new.

        Args:
            fitted: A fit, or the path of an artifact.
            new_rows: No row was in the fit, so `TargetMean` always encodes from all folds.

        Examples:
            >>> import polars as pl, scalers
            >>> step = scalers.sklearn.Scaler.frozen(scalers.fit(pl.DataFrame({"price": [10, 14]})))
            >>> step.fit_transform(pl.DataFrame({"price": [16, 18]})).tolist()
            [[2.0], [3.0]]
        """
        return FrozenScaler(resolve(fitted), new_rows=new_rows)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        steps = self._steps()
        data = inputs.validate(self, X, reset=True)
        names = self._input_names()
        targets = [step.target_column for step in steps if step.target_column is not None]
        added = {name: inputs.target(y, data, name) for name in targets if name not in names}
        if sample_weight is not None:
            added[_WEIGHT] = inputs.weights(sample_weight, data)
        source = data if tables.is_matrix(data) and not added else tables.as_frame(data, names)
        for name, values in added.items():
            source = tables.with_column(source, name, values)
        fitted = fit(source, steps, weight=None if sample_weight is None else _WEIGHT)
        was_made_a_frame = source is not data and tables.column_names(data) is None
        self.fitted_ = _as_fit_of_array(fitted, names, steps) if was_made_a_frame else fitted
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        own: dict[str, Any] = super().get_params(deep=False)
        return own | parameters.nested(self._unchecked_steps()) if deep else own

    def set_params(self, **params: Any) -> Self:
        """Also takes a step by its method's name, or an option alone for every step that has it."""
        own = self.get_params(deep=False)
        super().set_params(**{name: value for name, value in params.items() if name in own})
        if nested := {path: value for path, value in params.items() if path not in own}:
            self.steps = parameters.with_parameters(self._steps(), nested)
        return self

    def __sklearn_tags__(self) -> Any:
        tags, steps = super().__sklearn_tags__(), self._unchecked_steps()
        tags.transformer_tags.preserves_dtype = [
            name for name in ("float64", "float32") if all(step.output_type([name]) == name for step in steps)
        ]
        return tags

    def _steps(self) -> list[Step]:
        return as_steps(_DEFAULT if self.steps is None else self.steps)

    def _unchecked_steps(self) -> list[Step]:
        """For the methods that must not fail before `fit`, whatever `steps` holds."""
        steps = _DEFAULT if self.steps is None else self.steps
        listed = steps if isinstance(steps, list | tuple) else [steps]
        return [step for step in listed if isinstance(step, Step)]


class FrozenScaler(BaseScaler):
    """What `Scaler.frozen` makes. Its `fit` notes X's columns and changes nothing else.

    Args:
        fitted: The fit.
        new_rows: As for `Scaler.frozen`.

    Examples:
        >>> import polars as pl, scalers
        >>> fitted = scalers.fit(pl.DataFrame({"price": [10, 14]}))
        >>> scalers.sklearn.FrozenScaler(fitted).transform([[16]]).tolist()
        [[2.0]]
    """

    __module__ = "scalers.sklearn"

    def __init__(self, fitted: FittedScaler, *, new_rows: bool = False) -> None:
        self.fitted, self.new_rows = fitted, new_rows

    @property
    def fitted_(self) -> FittedScaler:  # type: ignore[override]
        return self.fitted

    def fit(self, X: Any, y: Any = None) -> Self:
        inputs.validate(self, X, reset=True)
        self._forward.plan.require(self._input_names(), "X")
        return self

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Before `fit`, the input is taken to have the columns that the fit's own data had."""
        if hasattr(self, "n_features_in_"):
            return super().get_feature_names_out(input_features)
        names = self.fitted.training.input_types if input_features is None else input_features
        return self._names_out({name: name for name in names})

    def __sklearn_clone__(self) -> FrozenScaler:
        """A fit never changes, so clones share it."""
        return FrozenScaler(self.fitted, new_rows=self.new_rows).set_output(transform=self._container)

    def _array_names(self, width: int) -> list[str]:
        if hasattr(self, "feature_names_in_"):
            return super()._array_names(width)
        layouts = self._forward.layouts
        for names in layouts:
            if len(names) == width:
                return list(names)
        raise DataError(
            f"the array has {width} columns, but the fit has {len(layouts[0])}: {abridge(layouts[0])}",
            "give a frame with names",
        )

    def _are_new(self, names: Sequence[str], is_fitting: bool) -> bool:
        has_folds = any(fit.settings.fold_by in names for fit in self.fitted.fits)
        is_predicting = hasattr(self, "n_features_in_") and not is_fitting
        return self.new_rows or (is_predicting and not has_folds)

    def _validated(self, X: Any) -> Any:
        if hasattr(self, "n_features_in_"):
            return super()._validated(X)
        return inputs.validate(FrozenScaler(self.fitted), X, reset=True)  # which leaves this one unchanged


def _as_fit_of_array(fitted: FittedScaler, names: list[str], steps: list[Step]) -> FittedScaler:
    """The same fit, which takes arrays whose columns are in the order of `names`."""
    input_types = {name: fitted.training.input_types[name] for name in names}
    training = msgspec.structs.replace(fitted.training, input_types=input_types, from_array=True)
    columns = set(fitted.columns)
    model = replace(fitted.model, training=training, columns=tuple(name for name in names if name in columns))
    of_array = FittedScaler(model, fitted.read_statistics(), steps)
    of_array.result = fitted.result
    return of_array
