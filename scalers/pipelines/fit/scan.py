"""A fit task: read a share of the files in batches, and return only their statistics."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from operator import itemgetter
from typing import TypeVar

import polars as pl

from scalers.dataset.folder_keys import key_values
from scalers.dataset.listing import DataFile
from scalers.dataset.reader import ParquetFile, Part, read_columns
from scalers.errors import DataError
from scalers.execution.cancel import Token
from scalers.parquet.footer import Group
from scalers.parquet.thrift import unzigzag
from scalers.pipelines.fit.gather import BATCH_ROWS, SORTED_ROWS, Gathered, gather
from scalers.pipelines.fit.plan import Share, batches
from scalers.pipelines.fit.request import ALL_COLUMNS, Layout, Request, Stripe
from scalers.stats.table import fold
from scalers.threads import one_at_a_time, overlap

T = TypeVar("T")
R = TypeVar("R")

# In the size of a batch, this many values of a list column count as one row.
_VALUES_PER_ROW = 16

_Opened = tuple[DataFile, ParquetFile]


class FileRows:
    """Row groups of files that share a schema."""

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

    def _column(self, name: str, stored: pl.Series | None) -> pl.Series:
        if name in self.layout.keys:
            return key_values(name, self.files, [part.rows for part in self.parts], stored)
        return pl.Series(dtype=pl.Null).clear(self.count) if stored is None else stored


def open_files(files: Sequence[DataFile]) -> list[_Opened]:
    return _each(lambda file: (file, ParquetFile(file.store, file.file)), files, files)


def _each(function: Callable[[T], R], items: Sequence[T], files: Sequence[DataFile]) -> list[R]:
    remote = not all(file.store.is_local for file in files)
    with one_at_a_time(not remote):
        return list(overlap(function, items, remote))


def scan_footers(_: None, share: Share, token: Token) -> Gathered:
    """The layouts alone."""
    return Gathered.merge([_counted(share, layout, run) for layout, run in _runs(open_files(share.files))])


def scan(request: Request, share: Share, token: Token) -> Gathered:
    opened = open_files(share.files)
    runs = _runs(opened)
    most = SORTED_ROWS if request.summarises_groups else BATCH_ROWS
    batched = [(layout, pieces) for layout, run in runs for pieces in _batches(run, share, most)]
    # Summaries are thinned to a budget that all columns share, so a stripe cannot merge batches.
    stripe = share.stripe if len(batched) == 1 else ALL_COLUMNS
    if stripe.number != share.stripe.number:
        return Gathered()

    def parts() -> Iterator[Gathered]:
        for layout, pieces in batched:
            token.check()
            yield _gather(layout, pieces, request, stripe)

    gathered = fold(parts(), Gathered.merge, request.fan_in)
    _each(ParquetFile.verify, [source for _, source in opened], share.files)
    counted = [] if stripe.number else [_counted(share, layout, run) for layout, run in runs]
    return Gathered.merge([*counted, gathered])


def _gather(
    layout: Layout, pieces: list[tuple[DataFile, Part]], request: Request, stripe: Stripe
) -> Gathered:
    rows, source = FileRows(layout, pieces), pieces[0][1].source
    try:
        with source if len(pieces) == 1 else nullcontext():
            gathered = gather(rows, request, source.name, stripe)
    except DataError:
        # Find the file to blame. If none fails alone, they fail together, and merging says how.
        Gathered.merge([_gather(layout, [piece], request, stripe) for piece in pieces if pieces[1:]])
        raise
    shared = request.consulted if stripe.number else ()
    gathered.bytes_read = sum(size for name, size in rows.bytes_read.items() if name not in shared)
    return gathered


def _runs(opened: Sequence[_Opened]) -> list[tuple[Layout, list[_Opened]]]:
    """Consecutive files that have one schema and the same partition keys."""
    runs: list[tuple[Layout, list[_Opened]]] = []
    for file, source in opened:
        schema, keys = source.footer.schema, tuple([name for name, _ in file.keys])
        if not runs or runs[-1][0].keys != keys or not schema.matches(runs[-1][1][0][1].footer.schema):
            runs.append((Layout(schema.types, keys, schema.index), []))
        runs[-1][1].append((file, source))
    return runs


def _counted(share: Share, layout: Layout, run: list[_Opened]) -> Gathered:
    files = 0 if share.number else len(run)
    return Gathered(
        layouts={layout: (run[0][1].name, files)}, bytes_read=sum(source.footer.size for _, source in run)
    )


def _batches(run: list[_Opened], share: Share, most: int) -> Iterator[list[tuple[DataFile, Part]]]:
    """Several whole files, or some row groups of one, of at most `most` rows if they can be."""
    pieces = ((file, part, size) for file, source in run for part, size in _parts(source, share, most))
    for batch in batches(pieces, itemgetter(2), most, len(run)):
        yield [(file, part) for file, part, _ in batch]


def _parts(source: ParquetFile, share: Share, most: int) -> Iterator[tuple[Part, int]]:
    """The share's rows of a file, each run with its size in a batch."""
    footer, count = source.footer, len(source.footer.groups)
    if share.of == 1 and not footer.schema.nested_leaves and 0 < footer.rows <= most:
        yield Part(source, range(count), footer.rows), footer.rows
        return

    def bulk(group: Group) -> int:
        listed = (unzigzag(group.chunks[leaf].values) for leaf in footer.schema.nested_leaves)
        return max(group.rows, max(listed, default=0) // _VALUES_PER_ROW)

    ours = range(count * share.number // share.of, count * (share.number + 1) // share.of)
    sizes = {at: bulk(footer.groups[at]) for at in ours if footer.groups[at].rows}
    for some in batches(sizes, sizes.__getitem__, most, len(sizes)):
        part = Part(source, range(some[0], some[-1] + 1), sum(footer.groups[at].rows for at in some))
        # Less than a file must stand alone.
        yield part, sum(map(sizes.__getitem__, some)) if part.rows == footer.rows else most + 1
