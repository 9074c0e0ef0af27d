"""The fitted scaler: the one object that jobs, frames, services and exports all work from."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
import polars as pl

from scalers.errors import ConfigError, abridge, suggest
from scalers.fitted import arrays, frame_transform, frames, layout, overview
from scalers.fitted.notices import Notices
from scalers.fitted.record import Training, identify
from scalers.fitted.step_fit import StepFit
from scalers.fitted.units import Unit, bind, merged
from scalers.methods import Step
from scalers.stats.ragged import Array
from scalers.stats.table import RAW, Statistics, Table

if TYPE_CHECKING:
    from scalers.dataset.store import PathLike, StorageOptions
    from scalers.fitted.result import FitResult

Data = TypeVar("Data")


class FittedScaler:
    """Steps with their fitted parameters. It never changes, and threads may share it.

    `scalers.fit`, `load`, `merge`, `from_sklearn` and `from_parameters` make one.
    """

    def __init__(
        self,
        fits: Sequence[StepFit],
        training: Training,
        statistics: Statistics | Callable[[bool], Statistics],
    ) -> None:
        self.fits = tuple(fits)
        self.training = training
        self.result: FitResult | None = None
        self._statistics = statistics

    @cached_property
    def artifact_id(self) -> str:
        """A digest of the steps and their parameters."""
        return identify(self.fits)

    @property
    def steps(self) -> list[Step]:
        return [fit.step for fit in self.fits]

    @property
    def columns(self) -> list[str]:
        """The fitted columns: in the order of the steps, or of the array that was fitted."""
        names = dict.fromkeys(target.column for fit in self.fits for target in fit.targets)
        return (
            [name for name in self.training.input_types if name in names]
            if self.training.from_array
            else list(names)
        )

    @cached_property
    def parameters(self) -> pl.DataFrame:
        """A row per step, column and group. `group` is null on the row for the whole data."""
        return pl.concat(
            layout.parameter_rows(self.fits, number, range(len(fit.features)))
            for number, fit in enumerate(self.fits)
        )

    def transform(self, data: Data, rename: Mapping[str, str] | None = None) -> Data:
        """Scale a Polars (eager or lazy), Arrow, pandas or Dask frame, or a NumPy array.

        The result is of the same kind, and lazy if `data` is. Null and NaN stay as they are,
        unless a step has `fill`. `rename` maps the frame's names to the fitted ones.

        >>> import polars as pl, scalers
        >>> fitted = scalers.fit(pl.DataFrame({"size": [1, 5]}), [scalers.MinMax()])
        >>> fitted.transform(pl.DataFrame({"size": [3, None, 9]}))["size"].to_list()
        [0.5, None, 2.0]
        """
        return cast(Data, self._apply(data, False, rename))

    def inverse_transform(self, data: Data, rename: Mapping[str, str] | None = None) -> Data:
        """Restore scaled columns in place. What `clip`, `winsorize` and `fill` changed stays so."""
        return cast(Data, self._apply(data, True, rename))

    def transform_one(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """Scale one row, as in a service. Other entries are kept, and None stays None.

        >>> import polars as pl, scalers
        >>> fitted = scalers.fit(pl.DataFrame({"price": [10, 14]}))
        >>> fitted.transform_one({"price": 16, "store": "a"})
        {'price': 2.0, 'store': 'a'}
        """
        result, notices = dict(row), Notices()
        with np.errstate(all="ignore"):
            for unit in self._row_units:
                unit.scale(row, result, notices)
        if notices.reports:
            notices.warn()
        return result

    def select(self, columns: str | Sequence[str]) -> "FittedScaler":
        """The fit of some columns alone, named as they are before or after a suffix."""
        names = [columns] if isinstance(columns, str) else list(columns)
        order = {name: position for position, name in enumerate(names)}
        known = {
            target.column + suffix
            for fit in self.fits
            for target in fit.targets
            for suffix in ("", fit.step.suffix)
        }
        for name in names or [""]:
            if name not in known:
                raise ConfigError(f"{name!r} is not a fitted column", suggest(name, sorted(known)))
        picks = sorted(
            (order.get(target.column, order.get(target.column + fit.step.suffix, -1)), number, at)
            for number, fit in enumerate(self.fits)
            for at, target in enumerate(fit.targets)
        )
        runs: list[tuple[int, list[int]]] = []
        for _, number, at in (pick for pick in picks if pick[0] >= 0):
            if not runs or runs[-1][0] != number:
                runs.append((number, []))
            runs[-1][1].append(at)
        for number, targets in runs:
            fit = self.fits[number]
            joint = {at for at, target in enumerate(fit.targets) if not target.width}
            if fit.step.is_rowwise and joint & set(targets) and joint - set(targets):
                raise ConfigError("the columns of a row's norm must be selected all together, or not at all")
        return FittedScaler(
            [self.fits[number].only(targets) for number, targets in runs], self.training, self._statistics
        )

    def save(
        self, path: "PathLike", overwrite: bool = False, storage_options: "StorageOptions" = None
    ) -> None:
        """Write the artifact, atomically. Replacing a different one needs `overwrite`."""
        from scalers.dataset.disk import open_store
        from scalers.fitted import artifact

        artifact.write(
            open_store(path, storage_options), self.fits, self.training, self.statistics(), overwrite
        )

    def to_sklearn(self) -> Any:
        """The fitted scikit-learn scaler that gives the same numbers."""
        from scalers.fitted.to_sklearn import convert

        return convert(self.fits, self.training, self.columns, self.distribution())

    def statistics(self) -> Statistics:
        """All the training statistics; none if the parameters were fitted elsewhere."""
        return self._statistics(False) if callable(self._statistics) else self._statistics

    def distribution(self) -> Table | None:
        """The statistics of each column as it stood, over the whole data."""
        return (self._statistics(True) if callable(self._statistics) else self._statistics).get(RAW)

    def apply_to_array(self, data: Any, layouts: Sequence[Sequence[str]], inverse: bool) -> Array:
        """Transform an array whose columns are those of the first layout that has as many."""
        notices = Notices()
        result = arrays.transform_array(
            data, bind(self.fits, True) if inverse else self._forward_units, layouts, notices
        )
        notices.warn()
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return FittedScaler, (self.fits, self.training, self.statistics())

    def __repr__(self) -> str:
        steps = [
            f"  {fit.step!r}: {abridge(target.column for target in fit.targets)}"
            + (f" (groups: {fit.keys.height:,})" if fit.step.by else "")
            for fit in self.fits
        ]
        return "\n".join([f"FittedScaler {self.artifact_id}, from {self.training.rows:,} rows", *steps])

    def _repr_html_(self) -> str:
        from html import escape

        table = overview.describe(self.fits, self.distribution())
        return f"<pre>{escape(repr(self))}</pre>{table._repr_html_()}"

    @cached_property
    def _row_units(self) -> list[arrays.RowUnit]:
        return [arrays.RowUnit(unit) for unit in merged(self._forward_units)]

    @cached_property
    def _forward_units(self) -> list[Unit]:
        return bind(self.fits, False)

    def _apply(self, data: Any, inverse: bool, rename: Mapping[str, str] | None) -> Any:
        if isinstance(data, np.ndarray | list | tuple):
            if rename:
                raise ConfigError("an array has no names for `rename` to map")
            return self.apply_to_array(data, self._array_layouts(inverse), inverse)
        units = bind(self.fits, inverse, rename) if inverse or rename else self._forward_units
        actual = {fitted: present for present, fitted in (rename or {}).items()}
        key_names = {name: actual.get(name, name) for step in self.steps for name in step.by}
        if isinstance(data, pl.LazyFrame):
            return frame_transform.transform_lazy(data, units, key_names)
        if frames.is_instance(data, "dask.dataframe", "DataFrame"):
            from scalers.fitted import dask_frame

            token = (self.artifact_id, inverse, sorted(actual.items()))
            return dask_frame.transform(data, units, key_names, token)
        notices = Notices()
        result = frame_transform.transform_eager(frames.Frame.of(data), units, key_names, notices)
        notices.warn()
        return result

    def _array_layouts(self, inverse: bool) -> list[list[str]]:
        """What an array's columns may be: the fitted ones, or all those of the array that was fitted."""
        layouts = [self.columns, *([list(self.training.input_types)] if self.training.from_array else [])]
        added = [
            target.column + fit.step.suffix for fit in self.fits for target in fit.targets if fit.step.suffix
        ]
        if not inverse or not added:
            return layouts
        scaled = [target.column + fit.step.suffix for fit in self.fits for target in fit.targets]
        return [*([*names, *added] for names in layouts), scaled]


def load(path: "PathLike", storage_options: "StorageOptions" = None) -> FittedScaler:
    """Open an artifact."""
    from scalers.dataset.disk import open_store
    from scalers.fitted import artifact

    opened = artifact.read(open_store(path, storage_options))
    return FittedScaler(opened.fits, opened.training, opened.statistics)


def resolve(scaler: "FittedScaler | PathLike", storage_options: "StorageOptions" = None) -> FittedScaler:
    return scaler if isinstance(scaler, FittedScaler) else load(scaler, storage_options)
