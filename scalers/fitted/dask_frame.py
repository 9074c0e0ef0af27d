"""Applying a fit to a Dask DataFrame, as a step that Dask's query planner can see into."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import polars as pl
from dask._collections import new_collection
from dask.dataframe.dask_expr._expr import Elemwise, Expr
from dask.dataframe.dask_expr._repartition import Repartition
from dask.dataframe.dispatch import concat
from dask.task_spec import List, Task, TaskRef

from scalers.fitted import apply
from scalers.fitted.frame_transform import transform_eager
from scalers.fitted.frames import Frame
from scalers.fitted.notices import Notices
from scalers.fitted.pandas_frame import PandasFrame
from scalers.fitted.units import Unit
from scalers.threads import busy


def transform(data: Any, units: Sequence[Unit], key_names: Mapping[str, str], token: object) -> Any:
    """`token` tells this work from any other, which saves Dask from hashing the parameters."""
    return new_collection(Scale(data.expr, _Work(units, key_names, token)))


class _Work:
    def __init__(self, units: Sequence[Unit], key_names: Mapping[str, str], token: object) -> None:
        self.units, self.key_names, self.token = units, key_names, token
        self.inputs = {*(binding.source for unit in units for binding in unit.bindings), *key_names.values()}
        self.is_cheap = not key_names and not any(fit.is_costly for fit in {unit.fit for unit in units})

    def __dask_tokenize__(self) -> object:
        return self.token

    def __call__(self, frame: Frame) -> Any:
        notices = Notices()
        with busy():
            result = transform_eager(frame, self.units, self.key_names, notices)
        notices.warn()
        return result

    def joined(self, partitions: list[Any]) -> Any:
        frames = [PandasFrame(partition) for partition in partitions if len(partition)]
        if (
            0 < len(frames) <= sum(frame.rows for frame in frames) // apply.SHORT_COLUMN
            and all(list(frame.dtypes.items()) == list(frames[0].dtypes.items()) for frame in frames)
            and self.inputs <= frames[0].plain()
        ):
            return self(_Partitions(frames))
        return concat([self(frame) for frame in frames] or [self(PandasFrame(partitions[0]))], uniform=True)


class _Partitions(PandasFrame):
    """Frames of the same columns as one. Only the columns that stay as they are have to be joined."""

    def __init__(self, frames: Sequence[PandasFrame]) -> None:
        super().__init__(frames[0].data)
        self._frames, self.rows = frames, sum(frame.rows for frame in frames)

    def column(self, name: str) -> pl.Series:
        return pl.concat([frame.column(name) for frame in self._frames])

    def chunks(self, name: str) -> Sequence[Any]:
        return [chunk for frame in self._frames for chunk in frame.chunks(name)]

    def only(self, names: Sequence[str]) -> Any:
        return concat([frame.only(names) for frame in self._frames], uniform=True)

    holding = only


class Scale(Elemwise):
    """Each partition, scaled.

    A selection of columns is not passed on to the source. Dask would then join a different number of
    files for each selection, and a model's features and labels would no longer line up.
    """

    _parameters = ["frame", "work"]  # noqa: RUF012

    @staticmethod
    def operation(partition: Any, work: _Work) -> Any:
        return work(Frame.of(partition))

    def _simplify_up(self, parent: Any, dependents: Any) -> Any:
        if type(parent) is Repartition and parent.operand("new_partitions") == 1 and self.work.is_cheap:
            return ScaleAndJoin(self.frame, self.work, self._meta)
        return None


class ScaleAndJoin(Expr):
    """All partitions, scaled straight into one, as `compute` wants them.

    A cheap formula takes no longer than the copy that would otherwise join its results on one thread.
    """

    _parameters = ["frame", "work", "meta"]  # noqa: RUF012

    @cached_property
    def _meta(self) -> Any:
        return self.operand("meta")

    def _divisions(self) -> tuple[Any, Any]:
        return self.frame.divisions[0], self.frame.divisions[-1]

    def _task(self, name: Any, index: int) -> Any:
        return Task(name, self.work.joined, List(*map(TaskRef, self.frame.__dask_keys__())))
