"""The one compile step. It wraps each formula in what all steps share: missing values, the look-up
of a row's group, period and fold, unseen keys, and the output's type.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, reduce
from operator import or_

import numpy as np
import polars as pl

from scalers.column_types import POLARS_NUMBERS
from scalers.errors import ConfigError
from scalers.formula.bind import Binder, Check, ParameterValues
from scalers.formula.fitted_step import OWN_TYPE, FittedStep, Missing, Target
from scalers.formula.plan import NEW_ROWS_HINT, Output, Plan
from scalers.formula.stored import LOST, MISSING
from scalers.formula.tree import ARITHMETIC, Expr, constant, walk
from scalers.ragged import Array


@dataclass(frozen=True)
class Direction:
    """How a fit is applied.

    Attributes:
        inverse: restore transformed columns.
        new_rows: no row was in the fit, so target means come from all folds.
        names: the data's name for each column that it names otherwise than the fit.
        split_vectors: give each element of a vector its own tree, for back ends without matrices.
    """

    inverse: bool = False
    new_rows: bool = False
    names: Mapping[str, str] = field(default_factory=dict)
    split_vectors: bool = False


class Compiler:
    def __init__(self, fits: Sequence[FittedStep], direction: Direction) -> None:
        self.fits, self.direction = fits, direction
        self._columns: dict[str, Expr] = {}
        self._steps: dict[FittedStep, StepCompiler] = {}
        self._decoding: set[str] = set()

    def plan(self) -> Plan:
        """A tree for each output column, in the order of the steps."""
        outputs = tuple(output for fit in self.fits for output in self.step(fit).outputs())
        return Plan(outputs, self.direction.inverse)

    def step(self, fit: FittedStep) -> "StepCompiler":
        if fit not in self._steps:
            self._steps[fit] = StepCompiler(fit, self)
        return self._steps[fit]

    def name(self, fitted_name: str) -> str:
        return self.direction.names.get(fitted_name, fitted_name)

    def column(self, fitted_name: str) -> Expr:
        name = self.name(fitted_name)
        return self._columns.setdefault(name, Expr("column", data=name))

    def key(self, name: str) -> tuple[Expr, Expr | None]:
        """A column that picks parameters, and the rows in which it is lost.

        For an inverse, a key that the same fit encoded is decoded first. The infrequent categories
        cannot be told apart again.
        """
        for fit in self.fits if self.direction.inverse and name not in self._decoding else ():
            for at, target in enumerate(fit.targets):
                if target.column == name and not fit.settings.suffix:
                    self._decoding.add(name)
                    decoded = self.step(fit).outputs_of([at])
                    self._decoding.remove(name)
                    if decoded and decoded[0].value.op == "gather_key":
                        return decoded[0].value, decoded[0].value.args[0] == LOST
        return self.column(name), None


@dataclass
class _Value:
    """A column or a matrix on its way through the links."""

    binder: Binder
    x: Expr
    cells: slice
    missing: Missing = "kept"


class StepCompiler:
    def __init__(self, fit: FittedStep, compiler: Compiler) -> None:
        self.fit, self.compiler, self.settings = fit, compiler, fit.settings
        self.inverse = compiler.direction.inverse
        self._shared = Binder(constant(0), ())

    def outputs(self) -> list[Output]:
        targets = range(len(self.fit.targets))
        together = [at for at in targets if self.fit.is_rowwise and not self.fit.targets[at].width]
        made = dict(zip(together, self.outputs_of(together), strict=True)) if together else {}
        return [output for at in targets for output in ([made[at]] if at in made else self.outputs_of([at]))]

    def outputs_of(self, targets: Sequence[int]) -> list[Output]:
        """The outputs of one target, or of all those that share a row's norm."""
        if self.inverse and not self._can_invert():
            return []
        first = self.fit.targets[targets[0]]
        source = self.compiler.column(self.input_names(first)[0])
        if first.width and not self.compiler.direction.split_vectors:
            return [self.matrix_output(targets, source)]
        if first.width:
            inputs = [Expr("element", source, data=(at, first.width)) for at in range(first.width)]
            names = [source.data] * first.width
        else:
            inputs = [self._input(self.fit.targets[at]) for at in targets]
            names = [self.compiler.name(self.fit.targets[at].column) for at in targets]
        slots = self.fit.slots
        values = [
            _Value(Binder(self._slot, (name,), self._fold), x, slice(feature * slots, (feature + 1) * slots))
            for feature, name, x in zip(
                self.fit.feature_positions(targets).tolist(), names, inputs, strict=True
            )
        ]
        self._apply_links(values)
        if first.width:
            checks = [check for value in values for check in value.binder.checks]
            values[0].x, values[0].binder.checks = Expr("pack", *(value.x for value in values)), checks
        return [
            output for at, value in zip(targets, values, strict=False) for output in self._finish(at, value)
        ]

    def matrix_output(self, targets: Sequence[int], source: Expr) -> Output:
        """One tree for a matrix that holds the features of one vector, or of targets without groups."""
        features = self.fit.feature_positions(targets)
        cell = constant(features * self.fit.slots)
        if self._slot.op != "constant":
            cell = Expr("add", Expr("per_row", self._slot), cell)
        names = [self.fit.targets[at] for at in targets]
        columns = tuple(self.compiler.name(each.column) for each in names for _ in range(each.width or 1))
        value = _Value(
            Binder(cell, columns), Expr("matrix", source, data=(source.data, len(features))), slice(None)
        )
        self._apply_links([value])
        return replace(self._finish(targets[0], value)[0], source=source.data)

    @property
    def reads_numbers(self) -> bool:
        return all(_is_numeric(link.formula.forward_tree) for link in self.fit.links)

    def input_names(self, target: Target) -> Sequence[str]:
        return self.fit.output_names(target) if self.inverse else [target.column]

    def _input(self, target: Target) -> Expr:
        if not self.inverse or target.indicators is None:
            return self.compiler.column(self.input_names(target)[0])
        # The position of the largest indicator, or -1 if none is above 0.
        position, largest = constant(-1.0), constant(0.0)
        flags = [Expr("number", self.compiler.column(name)) for name in target.indicators]
        pairs = [(position, largest), *((constant(float(at)), flag) for at, flag in enumerate(flags))]
        while len(pairs) > 1:  # pairwise, so that the tree stays shallow
            winners = [
                (Expr("where", a[1] < b[1], b[0], a[0]), Expr("maximum", a[1], b[1]))
                for a, b in zip(pairs[::2], pairs[1::2], strict=False)
            ]
            pairs = [*winners, *pairs[2 * len(winners) :]]
        return Expr("where", Expr("is_missing", pairs[0][1]), MISSING, pairs[0][0])

    def _can_invert(self) -> bool:
        formulas = [link.formula for link in self.fit.links]
        if any(formula.inverse is None and not formula.no_inverse for formula in formulas):
            return False
        for formula in formulas:
            if formula.no_inverse:
                raise ConfigError(
                    f"column {self.fit.targets[0].column!r}: {formula.no_inverse}",
                    "`select` the other columns, and invert those",
                )
        return True

    def _apply_links(self, values: list[_Value]) -> None:
        for link in reversed(self.fit.links) if self.inverse else self.fit.links:
            formula = link.formula
            tree = formula.inverse_tree if self.inverse else formula.forward_tree
            assert tree is not None
            own = [link.of_cells(value.cells).parameters for value in values]
            row_norm = _shared_norm(tree, values, own)
            missing = "kept" if self.inverse else formula.missing
            for value, its_parameters in zip(values, own, strict=True):
                binder = value.binder.ungrouped() if formula.ungrouped else value.binder
                x = binder.number(value.x) if _is_numeric(tree) else value.x
                y = binder.bind(tree, its_parameters, x, row_norm)
                if missing == "kept" and value.missing != "filled" and y.kind == "number":
                    y = y if _propagates(y, x) else Expr("where", Expr("is_missing", x), MISSING, y)
                value.x, value.missing = y, value.missing if missing == "kept" else missing

    def _finish(self, number: int, value: _Value) -> list[Output]:
        target, name = self.fit.targets[number], self.compiler.name
        sources = tuple(map(name, self.input_names(target)))
        blanks, checks = self._without_parameters(number)
        y, dtype_name = value.x, target.restored if self.inverse else target.dtype
        if not self.inverse and dtype_name != OWN_TYPE:
            y = value.binder.number(y)
        elif dtype_name == OWN_TYPE:
            dtype_name = target.restored
        if y.kind == "number" and (value.missing == "null" or (self.inverse and target.indicators)):
            blanks.append(Expr("is_missing", y))

        def output(output_name: str, tree: Expr, replaces: tuple[str, ...]) -> Output:
            return Output(
                name=output_name,
                source=sources[0],
                value=tree,
                dtype=POLARS_NUMBERS[dtype_name] if dtype_name != OWN_TYPE else _key_type(tree),
                replaces=replaces,
                checks=all_checks,
                blank=blank,
                keeps_nulls=value.missing == "kept" and (y.kind == "number" or y.op == "column"),
                keeps_type=tree.op in ("coalesce", "column"),
                width=target.width,
                fills_absent=not self.inverse and any(link.formula.fills_absent for link in self.fit.links),
            )

        all_checks, blank = (*checks, *value.binder.checks), reduce(or_, blanks) if blanks else None
        if self.inverse:
            restored = sources[0] if target.indicators is None else name(target.column + self.settings.suffix)
            return [output(restored, y, sources)]
        replaces = () if self.settings.suffix else sources
        if target.indicators is None:
            return [output(sources[0] + self.settings.suffix, y, replaces)]
        one, zero = constant(1.0), constant(0.0)
        return [
            output(indicator, Expr("where", y == at, one, zero), replaces)
            for at, indicator in enumerate(target.indicators)
        ]

    def _without_parameters(self, number: int) -> tuple[list[Expr], list[Check]]:
        """The rows to make null because no parameters are their own, and the checks that tell of them."""
        if not self.settings.keys:
            return [], self._fold_checks
        columns = (self.compiler.name(self.fit.targets[number].column),)
        blanks, checks = [], list(self._fold_checks)
        if lost := [flag for _, flag in self._keys if flag is not None]:
            blanks.append(reduce(or_, lost))
            checks.append(Check(blanks[0], columns, "lost_key"))
        lacking = self._lacking(self._has_values[number])
        if self.settings.as_of is not None:
            blanks.append(lacking)
            checks.append(Check(lacking, columns, "short_history"))
        if self.settings.by and self.settings.unseen == "error":
            keys = ", ".join(f"{name} = {{value}}" for name in self.settings.by)
            message = f"the fit saw no value of column {{column}} in the unseen group {keys}"
            shown = tuple(key for key, _ in self._keys[: len(self.settings.by)])
            unseen = lacking if self.settings.as_of is None else self._group < 0
            checks.append(
                Check(unseen, columns, None, message, 'refit, or set unseen = "global" or "null"', shown)
            )
        elif self.settings.as_of is None:
            checks.append(Check(lacking, columns, "unseen"))
            if self.settings.unseen == "null":
                blanks.append(lacking)
        return blanks, checks

    def _lacking(self, has_values: Array) -> Expr:
        if has_values[1:].all():
            return self._in_no_slot
        return Expr("gather", self._slot, data=np.append(0, has_values[1:]).astype(np.int8)) < 1

    @cached_property
    def _in_no_slot(self) -> Expr:
        return self._slot < 1

    @cached_property
    def _has_values(self) -> Array:
        """For each target and slot, whether any of its features had values."""
        by_feature = self.fit.has_values.reshape(-1, self.fit.slots)
        return np.asarray(np.logical_or.reduceat(by_feature, self.fit.starts[:-1], axis=0))

    @cached_property
    def _keys(self) -> list[tuple[Expr, Expr | None]]:
        return [self.compiler.key(name) for name in self.settings.keys]

    @cached_property
    def _group(self) -> Expr:
        table = self.fit.keys if self.settings.as_of is None else self.fit.history.groups
        by = [key for key, _ in self._keys[: len(self.settings.by)]]
        return Expr("lookup", *by, data=table) if by else constant(0)

    @cached_property
    def _slot(self) -> Expr:
        if not self.settings.keys:
            return constant(0)
        group = self._shared.call("add", self._group, constant(1))
        if self.settings.as_of is None:
            return group
        _, periods, lists = self.fit.history
        latest_before = Expr("subtract", Expr("rank", self._keys[-1][0], data=periods), constant(1))
        earlier = Expr("search", group, latest_before, data=lists)
        slot = Expr("add", earlier, self._shared.gather(lists.offsets[:-1], group))
        return Expr("where", earlier > 0, slot, constant(0))

    @cached_property
    def _row_fold(self) -> Expr | None:
        if self.settings.fold_by is None or self.compiler.direction.new_rows:
            return None
        return Expr("fold", self.compiler.column(self.settings.fold_by), data=self.settings.folds)

    @cached_property
    def _fold(self) -> Expr:
        if self._row_fold is None:
            return constant(self.settings.folds)
        return Expr("maximum", self._row_fold, constant(0))

    @cached_property
    def _fold_checks(self) -> list[Check]:
        if self._row_fold is None:
            return []
        message = "column {column} has a missing value, so that row's fold is unknown"
        return [Check(self._row_fold < 0, (self._row_fold.args[0].data,), None, message, NEW_ROWS_HINT)]


def _shared_norm(
    tree: Expr, values: list[_Value], parameters: list[Mapping[str, ParameterValues]]
) -> Callable[[str, Expr], Expr]:
    """How to make the one node for the norm over all the values."""
    nodes = _norms_in(tree)
    parts = [
        Binder(value.binder.cell, ()).bind(node.args[0], own, value.x)
        for node in nodes[:1]
        for value, own in zip(values, parameters, strict=True)
    ]
    norm = Expr("norm", *parts, data=nodes[0].data if nodes else None)
    return lambda kind, x: norm


@lru_cache(maxsize=256)
def _norms_in(tree: Expr) -> list[Expr]:
    return [node for node in walk([tree]) if node.op == "row_norm"]


@lru_cache(maxsize=256)
def _is_numeric(tree: Expr) -> bool:
    """Whether a formula reads its input only as a number."""
    uses = [node.op for node in walk([tree]) if any(arg.op == "input" for arg in node.args)]
    return bool(uses) and set(uses) == {"number"}


def _propagates(y: Expr, x: Expr) -> bool:
    """Whether y is sure to be missing wherever x is."""
    sure = {x}
    for node in walk([y]):
        if node.op == "where":
            is_sure = sure.issuperset(node.args[1:])
        else:  # NaN ** 0 is 1
            is_arithmetic = node.op in ARITHMETIC and node.op != "power" and node.kind == "number"
            is_sure = is_arithmetic and not sure.isdisjoint(node.args)
        if is_sure:
            sure.add(node)
    return y in sure


def _key_type(tree: Expr) -> pl.DataType:
    tables = [node.data for node in walk([tree]) if node.op == "gather_key"]
    return tables[-1].dtype if tables else pl.String()
