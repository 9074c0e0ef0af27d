"""Cutting a run of items into batches."""

from collections.abc import Callable, Iterable, Iterator


def batches[T](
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
