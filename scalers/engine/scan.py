"""A fit task: read a share of the files in batches, and return only their statistics."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from scalers.dataset.listing import DataFile
from scalers.dataset.reader import ParquetFile, Part, read_columns
from scalers.engine.cancel import Token
from scalers.engine.gather import BATCH_ROWS, Gathered, gather
from scalers.engine.plan import Share, batches
from scalers.engine.request import Layout, Request
from scalers.errors import DataError
from scalers.parquet.thrift import unzigzag
from scalers.stats.table import fold
from scalers.threads import one_at_a_time, overlap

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
        self.bytes_read = 0
        self._columns = self.parts[0].source.footer.schema.columns

    def width(self, name: str) -> int:
        leaf = self._columns[name].leaves[0]
        return -(
            -sum(unzigzag(group.chunks[leaf]["values"]) for part in self.parts for group in part.row_groups)
            // self.count
        )

    def read(self, names: Sequence[str]) -> pl.DataFrame:
        stored = [self._columns[name] for name in names if name in self._columns]
        frame = pl.DataFrame()
        if stored:
            frame, size = read_columns(self.parts, stored)
            self.bytes_read += size
        if len(stored) == len(names):
            return frame
        found = iter(frame)
        return pl.DataFrame(
            [
                (next(found) if name in self._columns else self._key(name)).alias(str(at))
                for at, name in enumerate(names)
            ]
        )

    def _key(self, name: str) -> pl.Series:
        if name not in self.layout.keys:
            return pl.Series(dtype=pl.Null).clear(self.count)
        each = pl.Series([dict(file.keys)[name] for file in self.files], dtype=pl.String)
        return each.gather(
            np.repeat(np.arange(len(each), dtype=np.uint32), [part.rows for part in self.parts])
        )


def open_files(files: Sequence[DataFile]) -> list[_Opened]:
    remote = not all(file.store.is_local for file in files)
    with one_at_a_time(not remote):
        return list(overlap(lambda file: (file, ParquetFile(file.store, file.file)), files, remote))


def scan_footers(_: None, share: Share, token: Token) -> Gathered:
    """The layouts alone."""
    return Gathered.merge([_counted(share, layout, run) for layout, run in _runs(open_files(share.files))])


def scan(request: Request, share: Share, token: Token) -> Gathered:
    opened = open_files(share.files)
    runs = _runs(opened)

    def parts() -> Iterator[Gathered]:
        for layout, run in runs:
            for pieces in _batches(run, share):
                token.check()
                yield _gather(layout, pieces, request)

    gathered = fold(parts(), Gathered.merge, request.fan_in)
    for _ in overlap(lambda item: item[1].verify(), opened, not share.files[0].store.is_local):
        pass
    return Gathered.merge([*(_counted(share, layout, run) for layout, run in runs), gathered])


def _gather(layout: Layout, pieces: list[tuple[DataFile, Part]], request: Request) -> Gathered:
    rows, source = FileRows(layout, pieces), pieces[0][1].source
    if len(pieces) == 1:
        with source:
            gathered = gather(rows, request, source.name)
    else:
        try:
            gathered = gather(rows, request, source.name)
        except DataError:
            # Find the file to blame. If none fails alone, they fail together, and merging says how.
            Gathered.merge([_gather(layout, [piece], request) for piece in pieces])
            raise
    gathered.bytes_read = rows.bytes_read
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


def _groups(source: ParquetFile, share: Share) -> list[int]:
    """The share's row groups that hold rows."""
    groups = source.footer.groups
    return [
        at
        for at in range(len(groups) * share.number // share.of, len(groups) * (share.number + 1) // share.of)
        if groups[at].rows
    ]


def _batches(run: list[_Opened], share: Share) -> Iterator[list[tuple[DataFile, Part]]]:
    """Several whole files, or some row groups of one."""
    nested = run[0][1].footer.schema.nested_leaves
    pieces: list[tuple[DataFile, Part, int]] = []
    for file, source in run:
        groups = source.footer.groups
        bulk = {
            at: max(
                [
                    groups[at].rows,
                    *(unzigzag(groups[at].chunks[leaf]["values"]) // _VALUES_PER_ROW for leaf in nested),
                ]
            )
            for at in _groups(source, share)
        }
        for some in batches(bulk, bulk.__getitem__, BATCH_ROWS, len(bulk)):
            part = Part(source, range(some[0], some[-1] + 1), sum(groups[at].rows for at in some))
            pieces.append(
                (
                    file,
                    part,
                    sum(map(bulk.__getitem__, some)) if part.rows == source.footer.rows else BATCH_ROWS + 1,
                )
            )
    for batch in batches(pieces, lambda piece: piece[2], BATCH_ROWS, len(pieces)):
        yield [(file, part) for file, part, _ in batch]
