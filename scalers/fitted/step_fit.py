"""One step with its fitted parameters, and the arithmetic that applies them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import polars as pl

from scalers.errors import ConfigError, DataError
from scalers.fitted import selection
from scalers.fitted.notices import Notices
from scalers.methods import Step
from scalers.methods.functions import ArrayFunctions
from scalers.methods.operations import Operation
from scalers.methods.step import Domain, Parameters
from scalers.stats import groups, ragged
from scalers.stats.ragged import Array
from scalers.stats.table import Feature


class Target(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A fitted column, with its type once scaled and once restored, and a vector's length."""

    column: str
    dtype: str
    restored: str
    width: int | None = None

    @property
    def features(self) -> list[Feature]:
        return [
            Feature(self.column, dimension) for dimension in (range(self.width) if self.width else [None])
        ]

    def accepts(self, kind: str) -> bool:
        return kind == "null" or (selection.is_vector(kind) if self.width else kind in selection.NUMERIC)


@dataclass(frozen=True, eq=False)
class StepFit:
    """Parameters lie cell by cell: feature after feature, each with a run of `slots`.

    Slot 0 is the whole data, which unseen groups fall back on, and slot i + 1 is row i of `keys`.
    A cell whose group has no values holds the whole-data parameters, and is false in `has_values`.
    """

    step: Step
    targets: tuple[Target, ...]
    keys: pl.DataFrame
    parameters: Parameters
    has_values: Array

    @cached_property
    def slots(self) -> int:
        return self.keys.height + 1

    @cached_property
    def features(self) -> list[Feature]:
        return [feature for target in self.targets for feature in target.features]

    @cached_property
    def starts(self) -> Array:
        """Each target's first feature, and at the end the number of features."""
        return ragged.offsets_of(np.array([target.width or 1 for target in self.targets], np.int64))

    @cached_property
    def is_costly(self) -> bool:
        return any(operation.is_costly for operation in self._formula)

    def features_of(self, targets: Sequence[int]) -> Array:
        chosen = np.array(targets, np.intp)
        return chosen if len(self.features) == len(self.targets) else ragged.pick(self.starts, chosen)[1]

    def locate(self, keys: Sequence[pl.Series]) -> Array:
        """The slot of each row, given its `by` columns."""
        return groups.locate(groups.key_frame(keys), self.keys) + 1

    def unseen(
        self, target: int, slots: Array, keys: Sequence[pl.Series], notices: Notices, repeats: int = 1
    ) -> Array | None:
        """Deal with rows that have no parameters of their own. Returns those to be made null."""
        if self.seen[target, 1:].all() and slots.all():
            return None
        unseen = ~self.seen[target][slots]
        if not (count := int(np.count_nonzero(unseen))):
            return None
        column = self.targets[target].column
        if self.step.unseen == "error":
            group = ", ".join(
                f"{name} = {key[int(unseen.argmax())]!r}"
                for name, key in zip(self.step.by, keys, strict=True)
            )
            raise DataError(
                f"the fit saw no value of column {column!r} in the unseen group {group}",
                'refit, or set unseen = "global" or "null"',
            )
        notices.add("unseen", column, count * repeats)
        return unseen if self.step.unseen == "null" else None

    @cached_property
    def seen(self) -> Array:
        """For each target and slot, whether it stands for a group that had values."""
        seen: Array = np.logical_or.reduceat(
            self.has_values.reshape(-1, self.slots), self.starts[:-1], axis=0
        )
        seen[:, 0] = False
        return seen

    def compute(
        self, x: Array, cell: Array | int, inverse: bool, notices: Notices, out: Array | None = None
    ) -> Array:
        """Apply the formula to float64 values. Call it with NumPy's warnings switched off.

        The result may be put in `out`, which is float64 too.
        """
        f = ArrayFunctions(self.parameters, cell, out)
        y = x
        if not inverse:
            if self._domain and (outside := x <= self._domain.above).any():
                raise DataError(self._domain.complaint(self._columns_at(cell, outside)[0][0], x[outside][0]))
            for operation in self._formula:
                y = operation.forward(y, f)
            return y
        for operation in reversed(self._formula):
            y = operation.inverse(y, f)
        if any(operation.has_gaps for operation in self._formula):
            for column, count in self._columns_at(cell, np.isnan(y) & ~np.isnan(x)):
                notices.add("undefined", column, count)
        return y

    def refuse_inverse(self) -> None:
        if self.step.is_rowwise:
            raise ConfigError(
                "unit scaling of rows has no inverse, since their lengths are not kept",
                '`select` the other columns, or fit with axis = "column"',
            )

    def only(self, targets: Sequence[int]) -> "StepFit":
        """The fit of some of the targets."""
        chosen = tuple(self.targets[target] for target in targets)
        cells = (self.features_of(targets)[:, None] * self.slots + np.arange(self.slots)).ravel()
        step = msgspec.structs.replace(
            self.step, columns=tuple(target.column for target in chosen), exclude=()
        )
        parameters: Mapping[str, Any] = self.parameters
        return StepFit(
            step,
            chosen,
            self.keys,
            {name: values.take(cells) for name, values in parameters.items()},
            self.has_values[cells],
        )

    @cached_property
    def _formula(self) -> list[Operation]:
        return self.step.formula()

    @cached_property
    def _domain(self) -> Domain | None:
        return self.step.domain

    def _columns_at(self, cell: Array | int, marked: Array) -> list[tuple[str, int]]:
        features, counts = np.unique(
            np.broadcast_to(cell, marked.shape)[marked] // self.slots, return_counts=True
        )
        return [
            (self.features[feature].column, count) for feature, count in zip(features, counts, strict=True)
        ]


def distinct_features(fits: Sequence[StepFit]) -> list[Feature]:
    """Each fitted feature once, though several steps may scale it."""
    return list(dict.fromkeys(feature for fit in fits for feature in fit.features))
