"""A fit task: read a slice of the files in batches, and return only their statistics."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from operator import itemgetter

import polars as pl

from scalers.dataset.folder_keys import key_values
from scalers.dataset.listing import DataFile
from scalers.dataset.reader import ParquetFile, Part, read_columns, read_encoded
from scalers.encoded import EncodedValues
from scalers.errors import DataError
from scalers.execution.cancel import Token
from scalers.parquet.footer import Group
from scalers.parquet.thrift import unzigzag
from scalers.pipelines.batches import batches
from scalers.pipelines.fit.aggregate import BATCH_ROWS, SORTED_ROWS, aggregate
from scalers.pipelines.fit.pass_result import PassResult
from scalers.pipelines.fit.request import ALL_COLUMNS, ColumnSlice, Layout, StatisticsRequest
from scalers.pipelines.fit.slices import FileSlice
from scalers.stats.partition_sample import NO_RUNS, Runs
from scalers.stats.statistics import fold
from scalers.stats.variation import partition_id
from scalers.threads import one_at_a_time, overlap

# In the size of a batch, this many values of a list column count as one row.
_VALUES_PER_ROW = 16

type _Opened = tuple[DataFile, ParquetFile]


class FileRows:
    """Row groups of files that have one schema."""

    def __init__(self, layout: Layout, pieces: Sequence[tuple[DataFile, Part]]) -> None:
        self.layout = layout
        self.files = [file for file, _ in pieces]
        self.parts = [part for _, part in pieces]
        self.count = sum(part.rows for part in self.parts)
        self.bytes_read: dict[str, int] = {}
        self._columns = self.parts[0].source.footer.schema.columns

    def width(self, name: str) -> int:
        leaf = self._columns[name].leaves[0]
        return -(
            -sum(unzigzag(group.chunks[leaf].values) for part in self.parts for group in part.row_groups)
            // self.count
        )

    def read(self, names: Sequence[str]) -> pl.DataFrame:
        stored = [self._columns[name] for name in names if name in self._columns]
        frame = pl.DataFrame()
        if stored:
            frame, sizes = read_columns(self.parts, stored)
            self.bytes_read.update(zip((column.name for column in stored), sizes, strict=True))
        if len(stored) == len(names) and set(names).isdisjoint(self.layout.keys):
            return frame
        found = dict(zip((column.name for column in stored), frame, strict=True))
        return pl.DataFrame(
            [self._column(name, found.get(name)).alias(str(at)) for at, name in enumerate(names)]
        )

    def read_encoded(self, name: str) -> EncodedValues | None:
        column = self._columns.get(name)
        if not column or name in self.layout.keys or not (encoded := read_encoded(self.parts, column)):
            return None
        chunks = (group.chunks[column.leaves[0]] for part in self.parts for group in part.row_groups)
        self.bytes_read[name] = sum(unzigzag(chunk.size) for chunk in chunks)
        return encoded

    def partitions(self, last_id: int) -> Runs:
        if not self.layout.keys or last_id < 0:
            return NO_RUNS
        ids = {keys: partition_id(keys) for keys in {file.keys for file in self.files}}
        return Runs.of([ids[file.keys] for file in self.files], [part.rows for part in self.parts], last_id)

    def _column(self, name: str, stored: pl.Series | None) -> pl.Series:
        if name in self.layout.keys:
            return key_values(name, self.files, [part.rows for part in self.parts], stored)
        return pl.Series(dtype=pl.Null).clear(self.count) if stored is None else stored


def open_files(files: Sequence[DataFile]) -> list[_Opened]:
    return _each(lambda file: (file, ParquetFile(file.store, file.file)), files, files)


def _each[T, R](function: Callable[[T], R], items: Sequence[T], files: Sequence[DataFile]) -> list[R]:
    remote = not all(file.store.is_local for file in files)
    with one_at_a_time(not remote):
        return list(overlap(function, items, remote))


def read_footers(_: None, file_slice: FileSlice, token: Token) -> PassResult:
    """The layouts alone."""
    return PassResult.merge(
        [_counted(file_slice, layout, run) for layout, run in _runs(open_files(file_slice.files))]
    )


def read_slice(request: StatisticsRequest, file_slice: FileSlice, token: Token) -> PassResult:
    opened = open_files(file_slice.files)
    runs = _runs(opened)
    most = SORTED_ROWS if request.summarises_groups else BATCH_ROWS
    batched = [(layout, pieces) for layout, run in runs for pieces in _batches(run, file_slice, most)]
    # Summaries are thinned to a budget for all columns, so a column slice cannot merge batches.
    columns = file_slice.columns if len(batched) == 1 else ALL_COLUMNS
    if columns.number != file_slice.columns.number:
        return PassResult()

    def parts() -> Iterator[PassResult]:
        for layout, pieces in batched:
            token.check()
            yield _aggregate(layout, pieces, request, columns)

    found = fold(parts(), PassResult.merge, request.fan_in)
    _each(ParquetFile.verify, [source for _, source in opened], file_slice.files)
    counted = [] if columns.number else [_counted(file_slice, layout, run) for layout, run in runs]
    return PassResult.merge([*counted, found])


def _aggregate(
    layout: Layout, pieces: list[tuple[DataFile, Part]], request: StatisticsRequest, columns: ColumnSlice
) -> PassResult:
    rows, source = FileRows(layout, pieces), pieces[0][1].source
    try:
        with source if len(pieces) == 1 else nullcontext():
            found = aggregate(rows, request, source.name, columns, rows.partitions(request.last_partition))
    except DataError:
        # Find the file to blame. If none fails alone, they fail together, and merging says how.
        PassResult.merge([_aggregate(layout, [piece], request, columns) for piece in pieces if pieces[1:]])
        raise
    found.layouts = {layout: (source.name, 0)}  # for a merge's messages; `_counted` counts the files
    shared = request.consulted if columns.number else ()
    found.bytes_read = sum(size for name, size in rows.bytes_read.items() if name not in shared)
    return found


def _runs(opened: Sequence[_Opened]) -> list[tuple[Layout, list[_Opened]]]:
    """Consecutive files that have one schema and the same partition keys."""
    runs: list[tuple[Layout, list[_Opened]]] = []
    for file, source in opened:
        schema, keys = source.footer.schema, tuple([name for name, _ in file.keys])
        if not runs or runs[-1][0].keys != keys or not schema.matches(runs[-1][1][0][1].footer.schema):
            runs.append((Layout(schema.types, keys, schema.index), []))
        runs[-1][1].append((file, source))
    return runs


def _counted(file_slice: FileSlice, layout: Layout, run: list[_Opened]) -> PassResult:
    files = 0 if file_slice.number else len(run)
    return PassResult(
        layouts={layout: (run[0][1].name, files)}, bytes_read=sum(source.footer.size for _, source in run)
    )


def _batches(run: list[_Opened], file_slice: FileSlice, most: int) -> Iterator[list[tuple[DataFile, Part]]]:
    """Several whole files, or some row groups of one, of at most `most` rows if they can be."""
    pieces = ((file, part, size) for file, source in run for part, size in _parts(source, file_slice, most))
    for batch in batches(pieces, itemgetter(2), most, len(run)):
        yield [(file, part) for file, part, _ in batch]


def _parts(source: ParquetFile, file_slice: FileSlice, most: int) -> Iterator[tuple[Part, int]]:
    """The slice's rows of a file, each run with its size in a batch."""
    footer, count = source.footer, len(source.footer.groups)
    if file_slice.of == 1 and not footer.schema.nested_leaves and 0 < footer.rows <= most:
        yield Part(source, range(count), footer.rows), footer.rows
        return

    def bulk(group: Group) -> int:
        listed = (unzigzag(group.chunks[leaf].values) for leaf in footer.schema.nested_leaves)
        return max(group.rows, max(listed, default=0) // _VALUES_PER_ROW)

    ours = range(count * file_slice.number // file_slice.of, count * (file_slice.number + 1) // file_slice.of)
    sizes = {at: bulk(footer.groups[at]) for at in ours if footer.groups[at].rows}
    for some in batches(sizes, sizes.__getitem__, most, len(sizes)):
        part = Part(source, range(some[0], some[-1] + 1), sum(footer.groups[at].rows for at in some))
        # Part of a file is never batched with other files, because a scan can slice only one.
        yield part, sum(map(sizes.__getitem__, some)) if part.rows == footer.rows else most + 1
