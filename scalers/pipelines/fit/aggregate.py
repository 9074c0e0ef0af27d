"""The statistics of one batch of rows, from files or from memory."""

from collections.abc import Container, Mapping, Sequence
from typing import Protocol

import numpy as np
import polars as pl

from scalers import column_types
from scalers.encoded import EncodedValues
from scalers.errors import DataError
from scalers.forks import use_polars
from scalers.pipelines.fit.pass_result import PassResult
from scalers.pipelines.fit.request import ALL_COLUMNS, ColumnSlice, Layout, LayoutRequest, StatisticsRequest
from scalers.pipelines.fit.row_selection import RowSelection, RowSelector
from scalers.ragged import Array
from scalers.stats import moments
from scalers.stats.batch import Batch
from scalers.stats.counter import BatchCounter
from scalers.stats.numbers import RAW, Numbers
from scalers.stats.partition_sample import NO_RUNS, PartitionSampler, Runs
from scalers.stats.statistics import Statistics
from scalers.steps.step import Domain
from scalers.threads import parallel_map

BATCH_ROWS = 1 << 20
SORTED_ROWS = 1 << 23

_BLOCK_VALUES = 1 << 23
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
    selector, widths = RowSelector(request, rows.layout), {name: rows.width(name) for name in wanted.vectors}
    ours, controls = dict.fromkeys(columns.cut(wanted.columns)), selector.columns
    bulks = {name: _TEXT_WIDTH for name in wanted.counts if name and name not in wanted.numbers[RAW]} | widths
    unread = [name for name in ours if name not in controls]
    first, *later = _blocks([name for name in unread if name not in wanted.tallied], bulks, rows.count)

    # The controls come with the first block, since each read costs a scan of the footers.
    frame = rows.read([*first, *controls]) if first or controls else pl.DataFrame()
    control = {name: frame.to_series(len(first) + at) for at, name in enumerate(controls)}
    selection = selector.select(control, rows.count)
    if not selection.rows:
        return PassResult(rows=selection.selected)
    control = {name: control[name] for name in request.controls}
    aggregator = _Aggregator(wanted, rows.layout, selection, control, widths, partitions)
    aggregator.add(*_only([*first, *controls], frame, ours))
    del frame  # one block in memory at a time
    not_encoded = aggregator.add_encoded(rows, [name for name in unread if name in wanted.tallied])
    for block in filter(None, [*later, *_blocks(not_encoded, bulks, rows.count)]):
        aggregator.add(block, rows.read(block))

    statistics = aggregator.finish()
    _check_domains(statistics.raw, wanted.domains)
    lengths = {name: (place, at + 1) for name, at in statistics.raw.features if at is not None}
    return PassResult(statistics, widths=lengths, rows=selection.selected)


class _Aggregator:
    """Gives the rows that count to each kind of statistic."""

    def __init__(
        self,
        wanted: LayoutRequest,
        layout: Layout,
        selection: RowSelection,
        controls: Mapping[str, pl.Series],
        widths: Mapping[str, int],
        partitions: Runs,
    ) -> None:
        kept, rows, weights, _ = self.selection = selection
        self.numeric = wanted.numbers[RAW]
        if kept is not None:
            controls = {name: column.filter(kept) for name, column in controls.items()}
        text = {name for name, kind in layout.types if kind in column_types.TEXT}
        self.numbers = Batch(wanted.numbers, rows=rows, keys=controls, weights=weights, widths=widths)
        self.counter = BatchCounter(wanted.counts, rows=rows, controls=controls, text=text, weights=weights)
        self.sampler = PartitionSampler(
            partitions.among(kept), self.numbers, counts=wanted.counts, key_columns=controls, weights=weights
        )

    def add(self, names: list[str], block: pl.DataFrame) -> None:
        """Measure a block, whose columns are `names` in order."""
        if names:
            block = (block if self.selection.kept is None else block.filter(self.selection.kept)).rechunk()
            self.counter.add(names, block)
            self.sampler.add(names, block)
            self.numbers.add(*_only(names, block, self.numeric))

    def add_encoded(self, rows: Rows, names: list[str]) -> list[str]:
        """Measure columns from their dictionaries and indices. Returns those that are not stored so."""

        def tally(name: str) -> tuple[EncodedValues, pl.Series, Array] | None:
            if (column := rows.read_encoded(name)) is None:
                return None
            column = column.filter(self.selection.kept)
            return column, *column.tally(self.selection.weights)

        not_encoded = []
        for name, tallied in zip(names, parallel_map(tally, names), strict=True):
            if tallied is None:
                not_encoded.append(name)
                continue
            column, values, counts = tallied
            self.sampler.add_encoded(name, column)
            (self.numbers if name in self.numeric else self.counter).add_tally(name, values, counts)
        return not_encoded

    def finish(self) -> Statistics:
        return Statistics(self.numbers.finish(), self.counter.finish(), self.sampler.finish())


def _only(names: list[str], block: pl.DataFrame, wanted: Container[str]) -> tuple[list[str], pl.DataFrame]:
    positions = [at for at, name in enumerate(names) if name in wanted]
    return [names[at] for at in positions], block if len(positions) == len(names) else block[:, positions]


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


def _check_domains(raw: Numbers, domains: Mapping[str, Domain]) -> None:
    if not domains:
        return
    found = raw.moments[:, :, 0]
    lowest = np.where(found[moments.NEGATIVE_INFINITE] > 0, -np.inf, found[moments.MIN]).tolist()
    for (name, _), value in zip(raw.features, lowest, strict=True):
        if name in domains and value <= domains[name].above:
            raise DataError(
                domains[name].complaint(name, value),
                "leave such rows out with `where`, or choose a method that takes them",
            )
