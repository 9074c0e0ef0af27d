"""The fitted scaler: the one object that jobs, frames, services and exports all work from."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, BinaryIO, cast

import polars as pl

from scalers import notices
from scalers.dataset.disk import open_store
from scalers.dataset.store import PathLike, StorageOptions
from scalers.errors import ConfigError, abridge
from scalers.forks import use_polars
from scalers.formula import polars_backend
from scalers.formula.compile import Direction
from scalers.formula.fitted_step import FittedStep
from scalers.formula.plan import Plan
from scalers.frames.transformer import Transformer, actual_names
from scalers.model import artifact, to_sklearn
from scalers.model.artifact_file import ArtifactFile
from scalers.model.parameter_table import ParameterTable
from scalers.model.record import Model, Training
from scalers.model.select import select
from scalers.reports import overview, text
from scalers.reports.result import FitResult
from scalers.stats.statistics import Statistics
from scalers.steps import Step
from scalers.steps.registry import StoredStep, restore_step

_MOST_TRANSFORMERS = 16
_MOST_ROWS_SHOWN = 60


class FittedScaler:
    """Steps with their fitted parameters. It never changes, and threads may share it.

    `scalers.fit`, `load`, `merge`, `from_sklearn` and `from_parameters` make one.

    Attributes:
        result: After `fit`, the job's counts and reports.
    """

    def __init__(
        self, model: Model, statistics: Statistics | artifact.StatisticsReader, steps: Sequence[Step] = ()
    ) -> None:
        self.model = model
        self.result: FitResult | None = None
        self._statistics, self._steps = statistics, steps
        self._transformers: dict[object, Transformer] = {}

    @property
    def artifact_id(self) -> str:
        """A digest of all that decides a transformed value."""
        return self.model.artifact_id

    @property
    def steps(self) -> list[Step | StoredStep]:
        """The steps. One whose class this process lacks shows its options, but cannot be fitted again."""
        return list(self._steps) or [restore_step(record.options) for record in self.model.steps]

    @property
    def columns(self) -> list[str]:
        """The fitted input columns: in the order of the steps, or of the array that was fitted."""
        return list(self.model.columns)

    @property
    def output_columns(self) -> list[str]:
        """The columns that the steps produce, in the order of the steps: a model's features."""
        return [name for fit in self.fits for column in fit.columns for name in fit.output_names(column)]

    @cached_property
    def parameters(self) -> pl.DataFrame:
        """A row for each step, column and group. `group` is null on the row for the whole data."""
        return pl.concat(ParameterTable(self.fits).frames())

    def categories(self, column: str) -> pl.DataFrame:
        """An encoded column's categories, each with its `code` and its `count` in the training rows.

        For `onehot` the code is the position of the category's column, or -1 if that was dropped.
        Infrequent categories share one code. `frequency` and `target` give no codes.

        Args:
            column: The input column's name.

        >>> import polars as pl, scalers
        >>> fitted = scalers.fit(pl.DataFrame({"size": ["S", "M", "S"]}), scalers.Ordinal())
        >>> fitted.categories("size").rows()
        [('M', 0, 1), ('S', 1, 2)]
        """
        return overview.categories(self.fits, column, lambda: self.read_statistics(whole_only=True))

    def transform[Data](
        self, data: Data, rename: Mapping[str, str] | None = None, *, new_rows: bool = False
    ) -> Data:
        """Apply the fit to a frame or an array. The result is of the same kind, and lazy if `data` is.

        Each step says what it makes of null and NaN. Other columns stay as they are.

        Args:
            data: A Polars (eager or lazy), Arrow, pandas or Dask frame, or a NumPy array.
            rename: Maps the frame's names to the fitted ones.
            new_rows: No row was in the fit, so `TargetMean` encodes from all folds.

        >>> import polars as pl, scalers
        >>> fitted = scalers.fit(pl.DataFrame({"size": [1, 5]}), [scalers.MinMax()])
        >>> fitted.transform(pl.DataFrame({"size": [3, None, 9]}))["size"].to_list()
        [0.5, None, 2.0]
        """
        return cast(Data, self.transformer(rename=rename, new_rows=new_rows).apply(data))

    def inverse_transform[Data](self, data: Data, rename: Mapping[str, str] | None = None) -> Data:
        """Restore transformed columns in place. What was clipped or filled stays so, as do null and NaN.

        Args:
            data: As for `transform`. It needs every output, so `select` those that it has.
            rename: Maps the frame's names to the fitted ones.

        >>> import polars as pl, scalers
        >>> fitted = scalers.fit(pl.DataFrame({"price": [10, 14], "age": [20, 60]})).select("price")
        >>> fitted.inverse_transform(pl.DataFrame({"guess": [0.5]}), rename={"guess": "price"}).rows()
        [(13.0,)]
        """
        return cast(Data, self.transformer(inverse=True, rename=rename).apply(data))

    def transform_one(self, row: Mapping[str, Any], *, new_rows: bool = False) -> dict[str, Any]:
        """Apply the fit to one row, as in a service. Other entries are kept, and None is null.

        Args:
            row: Each column's value by name, with any `by` and `as_of` keys.
            new_rows: The row was not in the fit, so `TargetMean` encodes from all folds. That is taken
                for granted if its `fold_by` is absent or None.

        >>> import polars as pl, scalers
        >>> fitted = scalers.fit(pl.DataFrame({"price": [10, 14]}))
        >>> fitted.transform_one({"price": 16, "store": "a"})
        {'price': 2.0, 'store': 'a'}
        """
        return self.transformer(new_rows=new_rows).row(row)

    def inverse_transform_one(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """Restore one transformed row. Other entries are kept, and None is null.

        Args:
            row: Each output's value by name. It needs every output, so `select` those that it has.

        >>> import polars as pl, scalers
        >>> scalers.fit(pl.DataFrame({"price": [10, 14]})).inverse_transform_one({"price": 2})
        {'price': 16.0}
        """
        return self.transformer(inverse=True).row(row)

    def to_polars(self, *, inverse: bool = False, new_rows: bool = False) -> list[pl.Expr]:
        """A Polars expression for each output column, for `with_columns` or `select`.

        Linear methods and fills without `by` are native expressions. Any other output is a Python function
        of the columns that it reads. Null and NaN are treated as in `transform`.

        Args:
            inverse: Restore transformed columns.
            new_rows: No row was in the fit, so `TargetMean` encodes from all folds.

        >>> import polars as pl, scalers
        >>> fitted = scalers.fit(pl.DataFrame({"price": [10, 14]}))
        >>> pl.LazyFrame({"price": [16]}).with_columns(fitted.to_polars()).collect().rows()
        [(2.0,)]
        """
        return polars_backend.expressions(self.transformer(inverse=inverse, new_rows=new_rows).plan.outputs)

    def select(self, columns: str | Sequence[str]) -> FittedScaler:
        """The fit of some columns alone.

        Args:
            columns: Their names, as inputs or as outputs. An array then follows this order.

        >>> import polars as pl, scalers
        >>> scalers.fit(pl.DataFrame({"a": [1, 2], "b": [3, 4]})).select("b").output_columns
        ['b']
        """
        names = columns if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]
        model = select(self.model, [str(name) for name in names])
        return FittedScaler(
            model, lambda whole_only: self.read_statistics(whole_only).only(set(model.columns))
        )

    def save(
        self, path: PathLike | BinaryIO, overwrite: bool = False, storage_options: StorageOptions = None
    ) -> None:
        """Write the artifact.

        Args:
            path: A path or URL, where it appears only whole; or a binary file object.
            overwrite: Replace a different artifact. No other file is ever replaced.
            storage_options: fsspec's options, or a table of them for each protocol.

        >>> import io, polars as pl, scalers
        >>> file = io.BytesIO()
        >>> scalers.fit(pl.DataFrame({"price": [10, 14]})).save(file)
        >>> scalers.load(io.BytesIO(file.getvalue())).columns
        ['price']
        """
        if _is_file_object(path, "write"):
            artifact.write(cast(BinaryIO, path), self.model, self.read_statistics())
        else:
            store = open_store(cast(PathLike, path), storage_options)
            artifact.save(store, self.model, self.read_statistics(), overwrite)

    def to_html(self, path: PathLike | None = None, storage_options: StorageOptions = None) -> str | None:
        """Write a page that needs no network, with each column's distribution or commonest categories.

        Args:
            path: A path or URL. Without it, the page is returned as text.
            storage_options: fsspec's options, or a table of them for each protocol.

        >>> import polars as pl, scalers
        >>> scalers.fit(pl.DataFrame({"price": [10, 14]})).to_html()[:15]
        '<!doctype html>'
        """
        from scalers.reports import html

        cards = html.fit_cards(self.fits, self.read_statistics(whole_only=True))
        page = html.page("Fitted scaler", [self._summary, *notices.lines(self.training.reports)], cards)
        return html.deliver(page, path, storage_options)

    def to_sklearn(self) -> Any:
        """The fitted scikit-learn scaler that gives the same numbers, for one plain linear step.

        >>> import polars as pl, scalers
        >>> scalers.fit(pl.DataFrame({"price": [10, 14]})).to_sklearn().mean_
        array([12.])
        """
        return to_sklearn.convert(self.model, self.steps, self.read_statistics(whole_only=True))

    # What the jobs and exports of this package work with.

    @property
    def fits(self) -> Sequence[FittedStep]:
        return self.model.fits

    @property
    def training(self) -> Training:
        return self.model.training

    def read_statistics(self, whole_only: bool = False) -> Statistics:
        """The training statistics, which are false if the parameters were fitted elsewhere.

        With `whole_only`, the numbers of groups may be left out.
        """
        return self._statistics(whole_only) if callable(self._statistics) else self._statistics

    def plan(self, direction: Direction) -> Plan:
        use_polars()  # an export converts the keys with it
        return Transformer(self.fits, direction, self._array_layouts).plan

    def transformer(
        self, *, inverse: bool = False, rename: Mapping[str, str] | None = None, new_rows: bool = False
    ) -> Transformer:
        """The fit, compiled once for each way in which it is applied."""
        if rename is not None and not isinstance(rename, Mapping):
            raise ConfigError("rename must be a dict", 'for example, rename={"prediction": "price"}')
        key = (inverse, new_rows, tuple(rename.items()) if rename else None)
        if (transformer := self._transformers.get(key)) is None:
            if len(self._transformers) >= _MOST_TRANSFORMERS:
                self._transformers.clear()
            direction = Direction(inverse, new_rows, actual_names(self.fits, inverse, rename or {}))
            transformer = self._transformers[key] = Transformer(self.fits, direction, self._array_layouts)
        return transformer

    def __reduce__(self) -> tuple[Any, ...]:
        return FittedScaler, (self.model, self.read_statistics())

    def __repr__(self) -> str:
        lines = [f"FittedScaler {self.artifact_id}, from {self.training.rows:,} rows"]
        for number, step in enumerate(self.steps):
            if fits := [fit for fit in self.fits if fit.number == number]:
                columns = abridge(column.name for fit in fits for column in fit.columns)
                unit = "groups" if fits[0].settings.as_of is None else "windows"
                lines.append(
                    f"  {step!r}: {columns}"
                    + (f" ({unit}: {len(fits[0].keys):,})" if fits[0].settings.keys else "")
                )
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        described = overview.describe(self.fits, self.read_statistics(whole_only=True))
        left_out = described.height - _MOST_ROWS_SHOWN
        notes = [f"and {left_out:,} more; to_html has them all"] if left_out > 0 else []
        shown = overview.for_reading(described.head(_MOST_ROWS_SHOWN))
        return text.html_table(shown, [*notes, self._summary, *notices.lines(self.training.reports)])

    @property
    def _summary(self) -> str:
        return f"Artifact {self.artifact_id}, fitted on {text.count(self.training.rows, 'row')}."

    @property
    def _array_layouts(self) -> list[list[str]]:
        """What an array's columns may be: the fitted ones, or all those of the array that was fitted."""
        return [self.columns, *([list(self.training.input_types)] if self.training.from_array else [])]


def load(path: PathLike | BinaryIO, storage_options: StorageOptions = None) -> FittedScaler:
    """Open an artifact of this or any earlier version. It needs none of its steps' classes.

    Args:
        path: A path or URL, or a binary file object.
        storage_options: fsspec's options, or a table of them for each protocol.

    >>> import polars as pl, scalers
    >>> scalers.fit(pl.DataFrame({"price": [10, 14]})).save("scaler.parquet")
    >>> scalers.load("scaler.parquet").transform_one({"price": 16})
    {'price': 2.0}
    """
    if _is_file_object(path, "read"):
        file = ArtifactFile.of_bytes(
            str(getattr(path, "name", "the file object")), cast(BinaryIO, path).read()
        )
    else:
        file = artifact.open_artifact(open_store(cast(PathLike, path), storage_options))
    return FittedScaler(*artifact.read(file))


def resolve(scaler: FittedScaler | PathLike, storage_options: StorageOptions = None) -> FittedScaler:
    return scaler if isinstance(scaler, FittedScaler) else load(scaler, storage_options)


def _is_file_object(value: object, method: str) -> bool:
    if not hasattr(value, method) or isinstance(value, os.PathLike):
        return False
    if hasattr(value, "encoding") and "b" not in getattr(value, "mode", ""):
        raise ConfigError(
            "an artifact is binary, but the file is open as text", f'open it with the mode "{method[0]}b"'
        )
    return True
