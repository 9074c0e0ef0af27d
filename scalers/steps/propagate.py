"""The statistics of a link's output, worked out from those of its input, so that a chain needs one pass.

Moments go through a fill or a linear link, counts through an encoder, and the quantile summary
through the rest. Which of these a link is, is read off its formula.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import polars as pl

from scalers import floats, ragged
from scalers.formula.bind import Binder
from scalers.formula.fitted_step import Link
from scalers.formula.numpy_backend import as_series
from scalers.formula.program import Program
from scalers.formula.tree import Expr, walk
from scalers.ragged import Array
from scalers.stats import moments
from scalers.stats.cells import CellCounts, Cells, Need, apply_functions
from scalers.stats.counts import COUNT
from scalers.stats.moments import INFINITE, MAX, MEAN, MIN, NEGATIVE_INFINITE, RESIDUAL, STD
from scalers.steps.step import Step

# What a link does to the values that are not missing.
type Shape = Literal["constant", "identity", "linear", "other"]

_MOMENTS, _SUMMARY, _COUNTS = Need("moments"), Need("summary"), Need("counts")


def shape_of(link: Step) -> Shape:
    if link.is_linear:
        return "linear"
    shapes: dict[Expr, Shape] = {}
    for node in walk([link.formula().forward_tree]):
        shapes[node] = shape = _shape(node, shapes)
    return shape


def _shape(node: Expr, known: dict[Expr, Shape]) -> Shape:
    args = [known[arg] for arg in node.args]
    if node.op in ("input", "row_fold"):
        return "identity" if node.op == "input" else "other"
    if node.op in ("number", "check", "fill"):
        return args[0]
    if node.op == "where" and node.args[0].op == "is_missing" and known[node.args[0].args[0]] == "identity":
        return args[2]
    if set(args) <= {"constant"}:
        return "constant"
    is_scaling = (node.op == "multiply" and "constant" in args) or (
        node.op == "divide" and args[1] == "constant"
    )
    is_linear = "other" not in args and (is_scaling or node.op in ("add", "subtract", "negative"))
    return "linear" if is_linear else "other"


def needs_of(links: Sequence[Step]) -> list[frozenset[Need]]:
    """For each link, the statistics of its input that it and the later links need; then none."""
    needs: list[frozenset[Need]] = [frozenset()]
    for at in reversed(range(len(links))):
        has_target = any(link.target_column is not None for link in links[at:])
        earlier = {_need_before(links[at], need, has_target) for need in needs[0]}
        if not links[at].reads_keys and needs[0]:
            earlier.add(_MOMENTS)
        needs.insert(0, links[at].needs | earlier)
    return needs


def _need_before(link: Step, need: Need, has_target: bool) -> Need:
    shape = shape_of(link)
    if shape == "identity" or (shape == "linear" and need == _MOMENTS):
        return need
    if link.reads_keys:
        return _COUNTS
    if need == _COUNTS:
        # Bins are few, so their counts need not come from those of every distinct value.
        return _SUMMARY if link.output_type(["float64"]).startswith("int") and not has_target else _COUNTS
    return _SUMMARY


def push(cells: Cells, step: Step, link: Link, needs: Collection[Need]) -> Cells:
    """The statistics of a fitted link's output, as far as they are needed."""
    apply, shape = _Applier(link), shape_of(step)
    from_counts = step.reads_keys and shape != "identity"
    counts = None
    if cells.counts and (_COUNTS in needs or from_counts):
        old = cells.counts
        values = apply(old.categories.gather(old.codes), old.cells, old.folds)
        counts = CellCounts.of(as_series(values)[0], old.cells, old.folds, old.sums, len(cells))
    if counts and (from_counts or set(needs) == {_COUNTS}):
        if not counts.categories.dtype.is_numeric():
            return Cells(cells.rows, {}, {}, counts)
        values = floats.numbers(counts.categories)[counts.codes].astype(np.float64)
        pushed = Cells.of_points(values, counts.offsets, counts.sums[COUNT], needs)
    else:
        needs = {*needs, _SUMMARY} if _COUNTS in needs and not counts else needs
        pushed = _finite_values(cells, apply, shape, needs).add(_other_values(cells, apply, needs))
        if _COUNTS in needs and not counts:
            counts = _counted(replace(pushed, rows=cells.rows))
    return replace(pushed, rows=cells.rows, counts=counts)


class _Applier:
    """A link's formula for values that each come with their cell."""

    def __init__(self, link: Link) -> None:
        self._keeps_missing = link.formula.missing == "kept"
        binder = Binder(
            Expr("number", Expr("column", data="cell")), (), Expr("number", Expr("column", data="fold"))
        )
        binder = binder.ungrouped() if link.formula.ungrouped else binder
        self._tree = binder.bind(link.formula.forward_tree, link.parameters, Expr("column", data="x"))
        self._binder = binder

    def __call__(self, x: Array | pl.Series, cells: Array, folds: Array | None = None) -> Any:
        tree = self._binder.number(self._tree) if isinstance(x, np.ndarray) else self._tree
        columns = {"x": x, "cell": cells, "fold": np.zeros(len(cells)) if folds is None else folds}
        y, is_missing = Program([tree, Expr("is_missing", Expr("column", data="x"))]).run(columns)
        if isinstance(y, pl.Series):
            return y
        return np.where(is_missing & self._keeps_missing, np.nan, y)


def _finite_values(cells: Cells, apply: _Applier, shape: Shape, needs: Collection[Need]) -> Cells:
    """The statistics of what the finite values become."""
    throughs = {(), *(need.through for need in needs)}
    summarised = [need.through for need in needs if need.kind == "summary"]
    if shape == "identity":
        found = {through: cells.moments[through].copy() for through in throughs}
        for each in found.values():
            each[INFINITE:MIN] = 0
        return Cells(cells.rows, found, {through: cells.summaries[through] for through in summarised})
    pushed = Cells(cells.rows, {}, {})
    if () in cells.summaries:
        summary = cells.summaries[()]
        values = apply(summary.values, ragged.owners(summary.offsets))
        pushed = Cells.of_points(values, summary.offsets, summary.masses(), needs)
        for through in summarised:  # a map that keeps the order also keeps the rows between the values
            pushed.summaries[through] = (
                summary.mapped(apply_functions(values, through)) or pushed.summaries[through]
            )
    if shape == "linear":
        pushed.moments[()] = _through_linear(cells.moments[()], apply)
    return pushed


def _through_linear(old: Array, apply: _Applier) -> Array:
    new = moments.empty(old.shape[1])
    cells = np.flatnonzero(old[moments.COUNT] > 0)
    old = old[:, cells]
    low, high, mean = (apply(old[field], cells) for field in (MIN, MAX, MEAN))
    slope = np.where(old[MAX] > old[MIN], (high - low) / (old[MAX] - old[MIN]), 0)
    new[moments.COUNT, cells] = old[moments.COUNT]
    new[MIN, cells], new[MAX, cells] = np.minimum(low, high), np.maximum(low, high)
    new[MEAN, cells], new[STD, cells] = mean + slope * old[RESIDUAL], np.abs(slope) * old[STD]
    return new


def _other_values(cells: Cells, apply: _Applier, needs: Collection[Need]) -> Cells:
    """The statistics of what the missing and the infinite values become."""
    old = cells.moments[()]
    weights = np.column_stack(
        [moments.missing(cells.rows, old), old[NEGATIVE_INFINITE], old[INFINITE] - old[NEGATIVE_INFINITE]]
    )
    cell, kind = np.nonzero(weights > 0)
    values = apply(np.array([np.nan, -np.inf, np.inf])[kind], cell)
    return Cells.of_points(values, cell.searchsorted(np.arange(len(cells) + 1)), weights[cell, kind], needs)


def _counted(cells: Cells) -> CellCounts:
    """Counts from a summary of few values."""
    summary, missing = cells.summaries[()], moments.missing(cells.rows, cells.moments[()])
    lacking = np.flatnonzero(missing)
    values = pl.Series(np.append(summary.values, np.full(len(lacking), np.nan)))
    owners, sums = (
        np.append(ragged.owners(summary.offsets), lacking),
        np.append(summary.masses(), missing[lacking]),
    )
    return CellCounts.of(values, owners, np.zeros(len(owners), np.intp), sums[None], len(cells))
