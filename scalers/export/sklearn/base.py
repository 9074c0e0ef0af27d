"""Applying a fit as a scikit-learn transformer does, with only the public names of scikit-learn."""

import io
from collections.abc import Mapping, Sequence
from typing import Any, Self, get_args

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from scalers.column_order import column_order
from scalers.errors import ConfigError
from scalers.export.sklearn import inputs, parameters, tables
from scalers.export.sklearn.tables import Container
from scalers.formula.plan import Plan
from scalers.frames.transformer import Transformer
from scalers.model.scaler import FittedScaler, load
from scalers.ragged import Array
from scalers.steps import Step


# scikit-learn's own `set_output` would send a frame of the other library through one array of floats.
class BaseScaler(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[misc, call-arg]
    """All but how the fit comes about. A subclass has `fit`, and the attribute `fitted_`."""

    fitted_: FittedScaler
    _container: Container | None = None

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit, and transform the same rows. A `TargetMean` encodes each from the other folds alone."""
        return self.fit(X, y, **fit_params)._transform(X, is_fitting=True)

    def transform(self, X: Any) -> Any:
        """Apply the fit. A frame may lack the `target` and `fold_by` columns that it had in `fit`."""
        check_is_fitted(self)
        return self._transform(X, is_fitting=False)

    def inverse_transform(self, X: Any) -> Any:
        """The input's columns again, in the container that `transform` gives."""
        check_is_fitted(self)
        data, names = X, tables.column_names(X)
        if names is None:
            names = list(self.get_feature_names_out())
            data = inputs.array_of(X, names)
        transformer = self.fitted_.transformer(inverse=True)
        added = {output.name for output in self._forward.plan.outputs if not output.replaces}
        return self._apply(transformer, data, names, added, X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` gives."""
        given = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return self._names_out(dict(zip(self._input_names(), given, strict=True)))

    def set_output(self, *, transform: Container | None = None) -> Self:
        """Give `pandas` or `polars` frames, whose columns keep their types; or arrays, the `default`."""
        if transform not in (None, *get_args(Container)):
            raise ConfigError(f"set_output cannot give {transform!r}", "choose default, pandas or polars")
        self._container = transform or self._container
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fitted_")

    def __sklearn_clone__(self) -> Any:
        return super().__sklearn_clone__().set_output(transform=self._container)

    def __getstate__(self) -> dict[str, Any]:
        """A step becomes its options and a fit its artifact, which skops can save and later versions read."""
        return {name: _packed(value) for name, value in super().__getstate__().items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: _unpacked(value) for name, value in state.items()})

    def _array_names(self, width: int) -> list[str]:
        """The names of an array's columns: those of the frame that `fit` saw, or else x0, x1, ..."""
        if hasattr(self, "feature_names_in_"):
            return list(self.feature_names_in_)
        return [f"x{place}" for place in range(width)]

    def _are_new(self, names: Sequence[str], is_fitting: bool) -> bool:
        """Whether rows with these columns are known not to have been in the fit."""
        return not is_fitting

    def _validated(self, X: Any) -> Any:
        return inputs.validate(self, X, reset=False, optional=self._withheld)

    def _input_names(self) -> list[str]:
        return self._array_names(self.n_features_in_)

    @property
    def _forward(self) -> Transformer:
        return self.fitted_.transformer(new_rows=True)

    @property
    def _withheld(self) -> set[str]:
        """The columns that would give the target away."""
        targets = {name for record in self.fitted_.model.steps for name in _targets(record.options)}
        folds = {fit.settings.fold_by for fit in self.fitted_.fits if fit.settings.fold_by is not None}
        return targets | folds

    def _names_out(self, shown: Mapping[str, str]) -> Array:
        """`shown` has each input column, with the name to use for it."""
        withheld, names = self._withheld, []
        for each in column_order(shown, self._forward.plan.outputs):
            name, source = (each, each) if isinstance(each, str) else (each.name, each.source)
            if name not in withheld:
                names.append(shown.get(source, source) + name.removeprefix(source))
        return np.array(names, object)

    def _transform(self, X: Any, is_fitting: bool) -> Any:
        data = self._validated(X)
        names = tables.column_names(data) or self._array_names(data.shape[1])
        transformer = self.fitted_.transformer(new_rows=self._are_new(names, is_fitting))
        return self._apply(transformer, data, names, self._withheld, X)

    def _apply(self, transformer: Transformer, data: Any, names: list[str], dropped: set[str], X: Any) -> Any:
        """`data` is X as it was validated, and `names` has its columns."""
        plan, container = transformer.plan, self._container or get_config()["transform_output"]
        made = [each if isinstance(each, str) else each.name for each in column_order(names, plan.outputs)]
        kept = [name for name in made if name not in dropped]
        if container == "default" and tables.has_plain_numbers(data) and _needs_no_frame(plan, names, made):
            data = data.to_numpy()  # for a wide frame, this is ten times as fast as column by column
        if tables.is_matrix(data) and all(output.dtype.is_numeric() for output in plan.outputs):
            result = transformer.array(data, [names])
        else:
            result = transformer.apply(tables.as_frame(data, names))
        return tables.convert(tables.select(result, made, kept), kept, container, X)


def _needs_no_frame(plan: Plan, names: Sequence[str], made: Sequence[str]) -> bool:
    """Floats would round an integer key, and only a frame has an index, or reports a repeated name."""
    reads_numbers = set(plan.inputs.values()) == {"number"}
    are_distinct = all(len(set(each)) == len(each) for each in (names, made))
    return reads_numbers and are_distinct and plan.inputs.keys() <= set(names)


def _targets(options: Mapping[str, Any]) -> list[str]:
    """From a step's stored options, since the class of a link beside the target's may be absent."""
    links = options["steps"] if options["method"] == "chain" else [options]
    return [link["target"] for link in links if link["method"] == "target"]


def _packed(value: Any) -> Any:
    if isinstance(value, FittedScaler):
        file = io.BytesIO()
        value.save(file)
        return {"scalers.artifact": file.getvalue()}
    if isinstance(value, Step):
        return {"scalers.step": parameters.to_state(value)}
    return type(value)(map(_packed, value)) if type(value) in (list, tuple) else value


def _unpacked(value: Any) -> Any:
    match value:
        case {"scalers.artifact": data}:
            return load(io.BytesIO(data))
        case {"scalers.step": state}:
            return parameters.from_state(state)
    return type(value)(map(_unpacked, value)) if type(value) in (list, tuple) else value
