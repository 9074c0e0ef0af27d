"""The statistics of one batch of rows, from files or from memory."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import polars as pl

from scalers import column_types, floats, keys
from scalers.encoded import EncodedValues
from scalers.errors import DataError
from scalers.folds import Folds
from scalers.forks import use_polars
from scalers.pipelines.fit.pass_result import PassResult
from scalers.pipelines.fit.request import ALL_COLUMNS, ColumnSlice, Layout, LayoutRequest, StatisticsRequest
from scalers.ragged import Array
from scalers.stats.batch import Batch
from scalers.stats.counts import Counts, CountView, check_target
from scalers.stats.numbers import RAW
from scalers.stats.partition_sample import NO_RUNS, PartitionSampler, Runs
from scalers.stats.statistics import Statistics
from scalers.steps.step import Domain
from scalers.threads import parallel_map

if TYPE_CHECKING:
    from scalers.dataset.where import Condition

BATCH_ROWS = 1 << 20
SORTED_ROWS = 1 << 23

_BLOCK_VALUES = 1 << 24
_TEXT_WIDTH = 3  # a row of text takes about as much memory as this many numbers


class Rows(Protocol):
    """Rows that share a layout."""

    layout: Layout
    count: int

    def width(self, name: str) -> int:
        """About how many values a row has in a vector column."""

    def read(self, names: Sequence[str]) -> pl.DataFrame:
        """These columns in order, under any names. Partition keys are text, and absent ones null."""

    def read_encoded(self, name: str) -> EncodedValues | None:
        """A column as a dictionary and indices, if it is stored so."""


class _Selection(NamedTuple):
    """The rows that count (None for all), their weights, and how many rows `where` selects."""

    kept: Array | None
    weights: Array | None
    selected: int

    def of(self, column: pl.Series) -> pl.Series:
        return column if self.kept is None else column.filter(self.kept)


def aggregate(
    rows: Rows,
    request: StatisticsRequest,
    place: str,
    columns: ColumnSlice = ALL_COLUMNS,
    partitions: Runs = NO_RUNS,
) -> PassResult:
    """Measure some rows, reading each column once and only a block of columns at a time."""
    use_polars()
    request = request.suited_to(rows.layout)
    wanted = request.for_layout(rows.layout)
    if not rows.count:
        return PassResult()
    # A key that is also stored is read, to be checked against its folder.
    unstored = set(rows.layout.keys) - dict(rows.layout.types).keys()
    conditions = request.where.on_rows(unstored) if request.where else ()
    controls = list(
        dict.fromkeys([*request.controls, *(name for each in conditions for name in sorted(each.names))])
    )
    ours = dict.fromkeys(columns.cut(wanted.columns))
    widths = {name: rows.width(name) for name in wanted.vectors}
    bulks = {name: _TEXT_WIDTH for name in wanted.counts if name and name not in wanted.numbers[RAW]} | widths
    unread = [name for name in ours if name not in controls]
    tallied = [name for name in unread if name in wanted.tallied]
    first, *later = _blocks([name for name in unread if name not in wanted.tallied], bulks, rows.count)

    frame = rows.read([*first, *controls]) if first or controls else pl.DataFrame()
    control = {name: frame.to_series(len(first) + at) for at, name in enumerate(controls)}
    selection = _select(rows, request, conditions, control)
    count = rows.count if selection.kept is None else int(selection.kept.sum())
    if not count:
        return PassResult(rows=selection.selected)
    control = {name: selection.of(control[name]) for name in request.controls}
    batch = Batch(wanted.numbers, rows=count, keys=control, weights=selection.weights, widths=widths)
    counter = _Counter(wanted, rows.layout, control, selection, count)
    sampler = PartitionSampler(
        partitions.among(selection.kept),
        batch,
        counts=wanted.counts,
        key_columns=control,
        weights=selection.weights,
    )

    def measure(names: list[str], block: pl.DataFrame) -> None:
        positions = [at for at, name in enumerate(names) if name in ours]
        if len(positions) < len(names):
            names, block = [names[at] for at in positions], block[:, positions]
        if names:
            block = block if selection.kept is None else block.filter(selection.kept)
            block = block.rechunk() if len(partitions.ids) else block  # a sample is slow to draw from chunks
            counter.add_columns(names, block)
            sampler.add(names, block)
            numeric = [at for at, name in enumerate(names) if name in wanted.numbers[RAW]]
            if len(numeric) < len(names):
                names, block = [names[at] for at in numeric], block[:, numeric]
            _check_domains(names, block, wanted.domains)
            batch.add(names, block)

    def tally(name: str) -> tuple[EncodedValues, pl.Series, Array] | None:
        if (column := rows.read_encoded(name)) is None:
            return None
        column = column.filter(selection.kept)
        return column, *column.tally(selection.weights)

    measure([*first, *controls], frame)
    del frame  # one block in memory at a time
    for block in later:
        measure(block, rows.read(block))
    undone = []
    for name, encoded in zip(tallied, parallel_map(tally, tallied), strict=True):
        if encoded is None:
            undone.append(name)
            continue
        column, values, counts = encoded
        sampler.add_encoded(name, column)
        if name in wanted.numbers[RAW]:
            _check_domains([name], values.to_frame(), wanted.domains)
            batch.add_tally(name, values, counts)
        else:
            view = CountView(name)
            counter.counts[view] = Counts.merge(view, [Counts.of_tally(values, counts)])
    for block in _blocks(undone, bulks, rows.count) if undone else ():
        measure(block, rows.read(block))

    statistics = Statistics(batch.finish(), counter.finish(), sampler.finish())
    found = {
        name: (place, dimension + 1) for name, dimension in statistics.raw.features if dimension is not None
    }
    return PassResult(statistics, widths=found, rows=selection.selected)


class _Counter:
    """Counts the columns of one batch. `control` has the keys and targets of the rows that count."""

    def __init__(
        self,
        wanted: LayoutRequest,
        layout: Layout,
        control: Mapping[str, pl.Series],
        selection: _Selection,
        rows: int,
    ) -> None:
        self.views, self.control, self.selection, self.rows = wanted.counts, control, selection, rows
        self.counts: dict[CountView, Counts] = {}
        self._targets: dict[str | None, Array | None] = {None: None}
        self._folds: dict[CountView, pl.Series] = {}
        for view in self.views.get(None, ()):
            if view.target is not None:
                self._targets[view.target] = target = floats.numbers(control[view.target]).astype(np.float64)
                check_target(target, view.target)
                if view.fold_by is not None:
                    kind = layout.all_types().get(view.fold_by, column_types.NULL)
                    self._folds[view] = _folds(control[view.fold_by], view, target, kind)

    def add_columns(self, names: Sequence[str], block: pl.DataFrame) -> None:
        work = [
            (view, block.to_series(at)) for at, name in enumerate(names) for view in self.views.get(name, ())
        ]
        self.counts.update(
            zip((view for view, _ in work), parallel_map(lambda item: self._count(*item), work), strict=True)
        )

    def finish(self) -> dict[CountView, Counts]:
        for view in self.views.get(None, ()):
            if view == CountView(None) and self.selection.weights is None:
                self.counts[view] = Counts.of_tally(pl.Series([None]), np.array([self.rows]))
            else:
                self.counts[view] = self._count(view, pl.Series(dtype=pl.Boolean).clear(self.rows))
        return self.counts

    def _count(self, view: CountView, values: pl.Series) -> Counts:
        if view.presence_only:
            values = keys.canonical(values).is_not_null().replace(False, None)
        folds = [] if view.fold_by is None else [self._folds[view._replace(column=None)]]
        columns = [*(self.control[name] for name in view.keys), *folds, values]
        return Counts.of(columns, self.selection.weights, self._targets[view.target])


def _folds(column: pl.Series, view: CountView, target: Array, kind: str) -> pl.Series:
    folds = Folds(view.folds, is_text=kind in column_types.TEXT).of(column)
    if ((folds < 0) & ~np.isnan(target)).any():
        raise DataError(
            f"column {view.fold_by!r} has a missing value, so that row's fold is unknown",
            "choose a `fold_by` column that every row has, or leave such rows out with `where`",
        )
    return pl.Series(np.maximum(folds, 0))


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
    rows: Rows, request: StatisticsRequest, conditions: Sequence["Condition"], control: dict[str, pl.Series]
) -> _Selection:
    kept = weights = None
    if conditions:
        kept = np.logical_and.reduce(
            [each.holds(control, rows.layout.keys, rows.count) for each in conditions]
        )
    selected = rows.count if kept is None else int(kept.sum())
    if request.weight is not None:
        weights = floats.numbers(control[request.weight]).astype(np.float64)
        considered = weights if kept is None else weights[kept]
        if len(wrong := considered[~((considered >= 0) & (considered < np.inf))]):
            found = "null or NaN" if np.isnan(wrong[0]) else f"{wrong[0]:g}"
            raise DataError(
                f"the weight column {request.weight!r} holds {found}",
                "weights must be finite and 0 or more; `where` can leave such rows out",
            )
        kept = weights > 0 if kept is None else kept & (weights > 0)
        weights = weights[kept]
    return _Selection(None if kept is None or kept.all() else kept, weights, selected)


def _check_domains(names: list[str], frame: pl.DataFrame, domains: dict[str, Domain]) -> None:
    for at, name in enumerate(names if domains else ()):
        if name in domains:
            column = frame.to_series(at)
            flat = floats.elements(column, name)[0] if floats.is_vector(column.dtype) else column
            lowest = flat.min() if flat.dtype != pl.Null else None
            if lowest is not None and float(lowest) <= domains[name].above:  # type: ignore[arg-type]
                raise DataError(
                    domains[name].complaint(name, float(lowest)),  # type: ignore[arg-type]
                    "leave such rows out with `where`, or choose a method that takes them",
                )
