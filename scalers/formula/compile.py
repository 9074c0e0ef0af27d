"""The one compile step. It wraps each formula in what all steps share: missing values, the look-up
of a row's group, period and fold, unseen keys, and the output's type.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, reduce
from operator import or_

import polars as pl

from scalers.column_types import POLARS_NUMBERS
from scalers.errors import ConfigError
from scalers.formula.bind import Binder, ParameterValues
from scalers.formula.fitted_step import OWN_TYPE, FittedColumn, FittedStep, Missing
from scalers.formula.plan import Output, Plan
from scalers.formula.row_slot import Key, RowSlot
from scalers.formula.stored import LOST, MISSING
from scalers.formula.tree import ARITHMETIC, Expr, constant, walk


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

    def step(self, fit: FittedStep) -> StepCompiler:
        if fit not in self._steps:
            self._steps[fit] = StepCompiler(fit, self)
        return self._steps[fit]

    def name(self, fitted_name: str) -> str:
        return self.direction.names.get(fitted_name, fitted_name)

    def column(self, fitted_name: str) -> Expr:
        name = self.name(fitted_name)
        return self._columns.setdefault(name, Expr("column", data=name))

    def key(self, name: str) -> Key:
        """For an inverse, a key that the same fit encoded is decoded first.

        The infrequent categories cannot be told apart again, so they are lost.
        """
        if not self.direction.inverse or name in self._decoding:
            return Key(self.column(name))
        for fit in self.fits:
            for at, column in enumerate(fit.columns):
                if column.name == name and not fit.settings.suffix:
                    self._decoding.add(name)
                    decoded = self.step(fit).outputs_of([at])
                    self._decoding.remove(name)
                    if decoded and decoded[0].value.op == "gather_key":
                        return Key(decoded[0].value, decoded[0].value.args[0] == LOST)
        return Key(self.column(name))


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
        fold_by = None if compiler.direction.new_rows else fit.settings.fold_by
        self._row = RowSlot(fit, compiler.key, None if fold_by is None else compiler.column(fold_by))

    def outputs(self) -> list[Output]:
        columns = self.fit.columns
        in_norm = [at for at, column in enumerate(columns) if not column.width] if self.fit.is_rowwise else []
        normalised = dict(zip(in_norm, self.outputs_of(in_norm), strict=True)) if in_norm else {}
        outputs: list[Output] = []
        for at in range(len(columns)):
            outputs += [normalised[at]] if at in normalised else self.outputs_of([at])
        return outputs

    def outputs_of(self, positions: Sequence[int]) -> list[Output]:
        """The outputs of one column, or of all those that share a row's norm."""
        if self.inverse and not self._can_invert():
            return []
        first = self.fit.columns[positions[0]]
        source = self.compiler.column(self.input_names(first)[0])
        if first.width and not self.compiler.direction.split_vectors:
            return [self.matrix_output(positions, source)]
        if first.width:
            inputs = [Expr("element", source, data=(at, first.width)) for at in range(first.width)]
            names = [source.data] * first.width
        else:
            inputs = [self._input(self.fit.columns[at]) for at in positions]
            names = [self.compiler.name(self.fit.columns[at].name) for at in positions]
        features, slots, values = self.fit.feature_positions(positions).tolist(), self.fit.slots, []
        for feature, name, x in zip(features, names, inputs, strict=True):
            binder = Binder(self._row.slot, (name,), self._row.fold)
            values.append(_Value(binder, x, cells=slice(feature * slots, (feature + 1) * slots)))
        self._apply_links(values)
        if first.width:
            checks = [check for value in values for check in value.binder.checks]
            values[0].x, values[0].binder.checks = Expr("pack", *(value.x for value in values)), checks
        return [
            output for at, value in zip(positions, values, strict=False) for output in self._finish(at, value)
        ]

    def matrix_output(self, positions: Sequence[int], source: Expr) -> Output:
        """One tree for a matrix that holds the features of one vector, or of columns without groups."""
        features = self.fit.feature_positions(positions)
        cell = constant(features * self.fit.slots)
        if self._row.slot.op != "constant":
            cell = Expr("add", Expr("per_row", self._row.slot), cell)
        names = [self.fit.columns[at] for at in positions]
        columns = tuple(self.compiler.name(each.name) for each in names for _ in range(each.width or 1))
        value = _Value(
            Binder(cell, columns), Expr("matrix", source, data=(source.data, len(features))), slice(None)
        )
        self._apply_links([value])
        return replace(self._finish(positions[0], value)[0], source=source.data)

    @property
    def reads_numbers(self) -> bool:
        return all(_is_numeric(link.formula.forward_tree) for link in self.fit.links)

    def input_names(self, column: FittedColumn) -> Sequence[str]:
        return self.fit.output_names(column) if self.inverse else [column.name]

    def _input(self, column: FittedColumn) -> Expr:
        if not self.inverse or column.indicators is None:
            return self.compiler.column(self.input_names(column)[0])
        return _largest_indicator([self.compiler.column(name) for name in column.indicators])

    def _can_invert(self) -> bool:
        formulas = [link.formula for link in self.fit.links]
        if any(formula.inverse is None and not formula.no_inverse for formula in formulas):
            return False
        for formula in formulas:
            if formula.no_inverse:
                raise ConfigError(
                    f"column {self.fit.columns[0].name!r}: {formula.no_inverse}",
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
        column, name = self.fit.columns[number], self.compiler.name
        sources = tuple(map(name, self.input_names(column)))
        blanks, checks = self._row.without_parameters(number, name(column.name))
        y, dtype_name = value.x, column.restored if self.inverse else column.dtype
        if not self.inverse and dtype_name != OWN_TYPE:
            y = value.binder.number(y)
        elif dtype_name == OWN_TYPE:
            dtype_name = column.restored
        if y.kind == "number" and (value.missing == "null" or (self.inverse and column.indicators)):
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
                width=column.width,
                fills_absent=not self.inverse and any(link.formula.fills_absent for link in self.fit.links),
            )

        all_checks, blank = (*checks, *value.binder.checks), reduce(or_, blanks) if blanks else None
        if self.inverse:
            restored = sources[0] if column.indicators is None else name(column.name + self.settings.suffix)
            return [output(restored, y, sources)]
        replaces = () if self.settings.suffix else sources
        if column.indicators is None:
            return [output(sources[0] + self.settings.suffix, y, replaces)]
        one, zero = constant(1.0), constant(0.0)
        return [
            output(indicator, Expr("where", y == at, one, zero), replaces)
            for at, indicator in enumerate(column.indicators)
        ]


def _largest_indicator(indicators: Sequence[Expr]) -> Expr:
    """The position of the first largest one, or -1 if none is above 0."""
    candidates = [(constant(-1.0), constant(0.0))]
    candidates += [(constant(float(at)), Expr("number", column)) for at, column in enumerate(indicators)]
    while len(candidates) > 1:  # pairwise, so that the tree stays shallow
        pairs = zip(candidates[::2], candidates[1::2], strict=False)
        winners = [
            (Expr("where", left < right, right_at, left_at), Expr("maximum", left, right))
            for (left_at, left), (right_at, right) in pairs
        ]
        candidates = [*winners, *candidates[2 * len(winners) :]]
    [(position, largest)] = candidates
    return Expr("where", Expr("is_missing", largest), MISSING, position)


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
