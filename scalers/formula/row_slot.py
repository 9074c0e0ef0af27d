"""Which of a step's parameters a row gets: the look-up of its group, its period and its fold."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from scalers.folds import Folds
from scalers.formula.bind import Binder, Check
from scalers.formula.fitted_step import FittedStep
from scalers.formula.plan import NEW_ROWS_HINT
from scalers.formula.tree import Expr, constant
from scalers.ragged import Array


class Key(NamedTuple):
    """A column that picks parameters. For an inverse, `is_lost` marks the rows that cannot be decoded."""

    value: Expr
    is_lost: Expr | None = None


@dataclass
class RowSlot:
    """`key` gives a key column by its fitted name. `fold_column` is None where rows are in no fold."""

    fit: FittedStep
    key: Callable[[str], Key]
    fold_column: Expr | None

    def __post_init__(self) -> None:
        self.settings = self.fit.settings
        self._binder = Binder(constant(0), ())

    @cached_property
    def slot(self) -> Expr:
        """0 for the whole data's parameters, and else 1 + the row of the fit's keys."""
        if not self.settings.keys:
            return constant(0)
        group = self._binder.call("add", self._group, constant(1))
        if self.settings.as_of is None:
            return group
        _, periods, lists = self.fit.history
        latest_before = Expr("subtract", Expr("rank", self._keys[-1].value, data=periods), constant(1))
        earlier = Expr("search", group, latest_before, data=lists)
        slot = Expr("add", earlier, self._binder.gather(lists.offsets[:-1], group))
        return Expr("where", earlier > 0, slot, constant(0))

    @cached_property
    def fold(self) -> Expr:
        """The fold to leave out, or the number of folds to leave out none."""
        if self._own_fold is None:
            return constant(self.settings.folds)
        return Expr("maximum", self._own_fold, constant(0))

    def without_parameters(self, position: int, name: str) -> tuple[list[Expr], list[Check]]:
        """For one column: the rows to make null for want of parameters, and the checks that tell of them."""
        blanks: list[Expr] = []
        checks = list(self._fold_checks)
        if not self.settings.keys:
            return blanks, checks
        if lost := [key.is_lost for key in self._keys if key.is_lost is not None]:
            blanks.append(reduce(or_, lost))
            checks.append(Check(blanks[0], (name,), "lost_key"))
        lacking = self._lacking(self._has_values[position])
        if self.settings.as_of is not None:
            blanks.append(lacking)
            checks.append(Check(lacking, (name,), "short_history"))
        if self.settings.by and self.settings.unseen == "error":
            checks.append(self._refusal(lacking if self.settings.as_of is None else self._group < 0, name))
        elif self.settings.as_of is None:
            checks.append(Check(lacking, (name,), "unseen"))
            if self.settings.unseen == "null":
                blanks.append(lacking)
        return blanks, checks

    def _refusal(self, is_unseen: Expr, name: str) -> Check:
        group = ", ".join(f"{key} = {{value}}" for key in self.settings.by)
        return Check(
            is_unseen,
            (name,),
            message=f"the fit saw no value of column {{column}} in the unseen group {group}",
            hint='refit, or set unseen = "global" or "null"',
            shown=tuple(self._by),
        )

    def _lacking(self, has_values: Array) -> Expr:
        if has_values[1:].all():
            return self._in_no_slot
        return Expr("gather", self.slot, data=np.append(0, has_values[1:]).astype(np.int8)) < 1

    @cached_property
    def _in_no_slot(self) -> Expr:
        return self.slot < 1

    @cached_property
    def _has_values(self) -> Array:
        """For each column and slot, whether any of its features had values."""
        by_feature = self.fit.has_values.reshape(-1, self.fit.slots)
        return np.asarray(np.logical_or.reduceat(by_feature, self.fit.starts[:-1], axis=0))

    @cached_property
    def _keys(self) -> list[Key]:
        return [self.key(name) for name in self.settings.keys]

    @property
    def _by(self) -> list[Expr]:
        return [key.value for key in self._keys[: len(self.settings.by)]]

    @cached_property
    def _group(self) -> Expr:
        table = self.fit.keys if self.settings.as_of is None else self.fit.history.groups
        return Expr("lookup", *self._by, data=table) if self.settings.by else constant(0)

    @cached_property
    def _own_fold(self) -> Expr | None:
        folds = Folds(self.settings.folds, self.settings.fold_by_is_text)
        return None if self.fold_column is None else Expr("fold", self.fold_column, data=folds)

    @cached_property
    def _fold_checks(self) -> list[Check]:
        if self._own_fold is None:
            return []
        message = "column {column} has a missing value, so that row's fold is unknown"
        return [Check(self._own_fold < 0, (self._own_fold.args[0].data,), None, message, NEW_ROWS_HINT)]
