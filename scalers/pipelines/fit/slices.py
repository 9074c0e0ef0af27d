"""Cutting a listing into tasks. Rows are cut by the files alone, never by the threads or workers."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from scalers.dataset.listing import DataFile
from scalers.pipelines.batches import batches
from scalers.pipelines.fit.request import ALL_COLUMNS, ColumnSlice

FIT_BYTES = 64 << 20
FIT_FILES = 128
COLUMN_SLICE_BYTES = 8 << 20
COLUMN_SLICE_BYTES_PER_FILE = 1 << 20


class FileSlice(NamedTuple):
    """A batch of whole files, or run `number` out of `of` runs of one file's row groups."""

    files: tuple[DataFile, ...]
    number: int = 0
    of: int = 1
    columns: ColumnSlice = ALL_COLUMNS

    @property
    def size(self) -> int:
        return sum(file.file.size for file in self.files) // self.of


def file_slices(
    files: Sequence[DataFile],
    target_bytes: int = FIT_BYTES,
    most_files: int | None = None,
    by_partition: bool = False,
) -> list[FileSlice]:
    """With `by_partition`, a partition's slices are the same whichever others are selected."""
    slices = []
    for _, run in groupby(files, lambda file: file.keys if by_partition else ()):
        for batch in batches(run, lambda file: file.file.size, target_bytes, most_files or FIT_FILES):
            count = max(1, batch[0].file.size // target_bytes)
            slices += [FileSlice(tuple(batch), index, count) for index in range(count)]
    return slices


def count_column_slices(slices: Sequence[FileSlice], threads: int) -> int:
    """How many tasks to give each file slice's columns to, where there are too few slices for the threads.

    A column's statistics are the same in any column slice, so this alone may depend on the threads.
    """
    files = sum(len(file_slice.files) for file_slice in slices)
    smallest = max(
        COLUMN_SLICE_BYTES * len(slices), COLUMN_SLICE_BYTES_PER_FILE * files
    )  # each reads every footer
    return max(1, min(-(-threads // len(slices)), sum(file_slice.size for file_slice in slices) // smallest))
