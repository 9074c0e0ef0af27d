"""Cutting a listing into tasks. Rows are cut by the files alone, never by the threads or workers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, TypeVar

from scalers.dataset.listing import DataFile
from scalers.pipelines.fit.request import ALL_COLUMNS, Stripe

T = TypeVar("T")

FIT_BYTES = 64 << 20
FIT_FILES = 128
STRIPE_BYTES = 8 << 20
STRIPE_BYTES_PER_FILE = 1 << 20


class Share(NamedTuple):
    """A batch of whole files, or run `number` out of `of` runs of one file's row groups."""

    files: tuple[DataFile, ...]
    number: int = 0
    of: int = 1
    stripe: Stripe = ALL_COLUMNS

    @property
    def size(self) -> int:
        return sum(file.file.size for file in self.files) // self.of


def fit_shares(
    files: Sequence[DataFile],
    target_bytes: int = FIT_BYTES,
    most_files: int | None = None,
    by_partition: bool = False,
) -> list[Share]:
    """With `by_partition`, a partition's shares are the same whichever others are selected."""
    shares = []
    for _, run in groupby(files, lambda file: file.keys if by_partition else ()):
        for batch in batches(run, lambda file: file.file.size, target_bytes, most_files or FIT_FILES):
            count = max(1, batch[0].file.size // target_bytes)
            shares += [Share(tuple(batch), index, count) for index in range(count)]
    return shares


def count_stripes(shares: Sequence[Share], threads: int) -> int:
    """How many tasks to give each share's columns to, where there are too few shares for the threads.

    A column's statistics are the same in any stripe, so this alone may depend on the threads.
    """
    files = sum(len(share.files) for share in shares)
    smallest = max(STRIPE_BYTES * len(shares), STRIPE_BYTES_PER_FILE * files)  # each reads every footer
    return max(1, min(-(-threads // len(shares)), sum(share.size for share in shares) // smallest))


def batches(
    items: Iterable[T], size_of: Callable[[T], int], most_size: int, most_items: int
) -> Iterator[list[T]]:
    """Consecutive items up to a total size. One that is larger stands alone."""
    batch: list[T] = []
    total = 0
    for item in items:
        size = size_of(item)
        if batch and (total + size > most_size or len(batch) == most_items):
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += size
    if batch:
        yield batch
