"""One pass over rows, from files or from memory, and what it found."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol

import numpy as np
import polars as pl

from scalers.errors import DataError
from scalers.methods.step import Domain
from scalers.pipelines.fit.request import ALL_COLUMNS, Layout, Request, Stripe
from scalers.stats import table, values
from scalers.stats.batch import Batch, Found
from scalers.stats.ragged import Array
from scalers.stats.table import RAW, Statistics, View

if TYPE_CHECKING:
    from scalers.dataset.where import Condition

BATCH_ROWS = 1 << 20
SORTED_ROWS = 1 << 22

_BLOCK_VALUES = 1 << 24


class Rows(Protocol):
    """Rows that share a layout."""

    layout: Layout
    count: int

    def width(self, name: str) -> int:
        """About how many values a row has in a vector column."""

    def read(self, names: Sequence[str]) -> pl.DataFrame:
        """These columns in order, under any names. Partition keys are text, and absent ones null."""


@dataclass
class Gathered:
    """`layouts` has the first file and the number of files with each, and `widths` likewise."""

    statistics: Statistics = field(default_factory=dict)
    layouts: dict[Layout, tuple[str, int]] = field(default_factory=dict)
    widths: dict[str, tuple[str, int]] = field(default_factory=dict)
    rows: int = 0
    bytes_read: int = 0
    files_skipped: int = 0

    @staticmethod
    def merge(parts: Sequence["Gathered"]) -> "Gathered":
        merged = Gathered()
        for part in parts:
            for layout, (place, files) in part.layouts.items():
                first, count = merged.layouts.get(layout, (place, 0))
                merged.layouts[layout] = (first, count + files)
            for name, (place, width) in part.widths.items():
                first, expected = merged.widths.setdefault(name, (place, width))
                if width != expected:
                    raise DataError(
                        f"column {name!r} has lists of {expected} values in {first}, but of {width} "
                        f"in {place}",
                        "a vector column needs lists of one length",
                    )
            merged.rows += part.rows
            merged.bytes_read += part.bytes_read
            merged.files_skipped += part.files_skipped
        merged.statistics = table.merge([part.statistics for part in parts])
        return merged

    @staticmethod
    def join(stripes: Sequence["Gathered"]) -> "Gathered":
        """The columns of all the stripes of some rows."""
        measured = [stripe.statistics for stripe in stripes if stripe.statistics]
        return replace(
            stripes[0],
            statistics={
                view: table.side_by_side([each[view] for each in measured]) for view in stripes[0].statistics
            },
            widths={name: width for stripe in stripes for name, width in stripe.widths.items()},
            bytes_read=sum(stripe.bytes_read for stripe in stripes),
        )


def gather(rows: Rows, request: Request, place: str, stripe: Stripe = ALL_COLUMNS) -> Gathered:
    """Measure some rows, reading each column once and only a block of columns at a time."""
    request = request.suited_to(rows.layout)
    plan = request.plan(rows.layout)
    if not rows.count:
        return Gathered()
    # A key that is also stored is read, to be checked against its folder.
    unstored = set(rows.layout.keys) - dict(rows.layout.types).keys()
    conditions = request.where.on_rows(unstored) if request.where else ()
    controls = list(
        dict.fromkeys(
            [*request.controls, *(name for condition in conditions for name in sorted(condition.names))]
        )
    )
    widths = {name: rows.width(name) for name in plan.vectors}
    ours = dict.fromkeys(stripe.cut(list(plan.wanted[RAW])))
    names, *later = _blocks([name for name in ours if name not in controls], widths, rows.count)
    frame = rows.read([*names, *controls]) if names or controls else pl.DataFrame()
    control = {name: frame.to_series(len(names) + at) for at, name in enumerate(controls)}
    kept, weights, selected = _select(rows, request, conditions, control)
    count = rows.count if kept is None else int(kept.sum())
    if not count:
        return Gathered(rows=selected)
    keys = {name: control[name] if kept is None else control[name].filter(kept) for name in request.keys}
    batch = Batch(count, plan.wanted, keys, weights, widths, request.ranks_only)

    def measure(names: list[str], frame: pl.DataFrame) -> list[tuple[View, Found]]:
        if not (wanted := [at for at, name in enumerate(names) if name in ours]):
            return []
        if len(wanted) < len(names):
            names, frame = [names[at] for at in wanted], frame[:, wanted]
        frame = frame if kept is None else frame.filter(kept)
        _check_domains(names, frame, plan.domains)
        return batch.measure(names, frame)

    measured = measure([*names, *controls], frame)
    del frame  # one block in memory at a time
    for block in later:
        measured += measure(block, rows.read(block))
    statistics = batch.assemble(measured)
    found = {
        name: (place, dimension + 1) for name, dimension in statistics[RAW].features if dimension is not None
    }
    return Gathered(statistics, widths=found, rows=selected)


def _blocks(names: list[str], widths: dict[str, int], rows: int) -> list[list[str]]:
    """Runs of columns of about equal bulk, since each costs a scan of the footers."""
    bulk = rows * sum(widths.get(name, 1) for name in names)
    most = -(-bulk // max(1, round(bulk / _BLOCK_VALUES)))
    blocks: list[list[str]] = [[]]
    size = 0
    for name in names:
        if size >= most:
            blocks.append([])
            size = 0
        size += rows * widths.get(name, 1)
        blocks[-1].append(name)
    return blocks


def _select(
    rows: Rows, request: Request, conditions: Sequence["Condition"], control: dict[str, pl.Series]
) -> tuple[Array | None, Array | None, int]:
    """The rows that count (None for all), their weights, and how many rows `where` selects."""
    kept = weights = None
    if conditions:
        keys = rows.layout.keys
        kept = np.logical_and.reduce([condition.holds(control, keys, rows.count) for condition in conditions])
    selected = rows.count if kept is None else int(kept.sum())
    if request.weight is not None:
        weights = values.numbers(control[request.weight]).astype(np.float64)
        considered = weights if kept is None else weights[kept]
        if len(wrong := considered[~((considered >= 0) & (considered < np.inf))]):
            found = "null or NaN" if np.isnan(wrong[0]) else f"{wrong[0]:g}"
            raise DataError(
                f"the weight column {request.weight!r} holds {found}",
                "weights must be finite and 0 or more; `where` can leave such rows out",
            )
        kept = weights > 0 if kept is None else kept & (weights > 0)
        weights = weights[kept]
    return None if kept is None or kept.all() else kept, weights, selected


def _check_domains(names: list[str], frame: pl.DataFrame, domains: dict[str, Domain]) -> None:
    for at, name in enumerate(names if domains else ()):
        if name in domains:
            column = frame.to_series(at)
            flat = values.elements(column, name)[0] if values.is_vector(column.dtype) else column
            lowest = np.fmin.reduce(values.numbers(flat), initial=np.inf, dtype=np.float64)
            if lowest <= domains[name].above:
                raise DataError(
                    domains[name].complaint(name, lowest),
                    "leave such rows out with `where`, or choose a method that takes them",
                )
