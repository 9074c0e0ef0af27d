"""The partitions that are missing from a run of dates or whole numbers."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from datetime import date, timedelta
from itertools import pairwise
from typing import TYPE_CHECKING

import polars as pl

from scalers import spellings
from scalers.dataset.partitions import Keys
from scalers.errors import DataError

if TYPE_CHECKING:
    from scalers.dataset.where import Where

# How far past the first and last partition `where` is asked for its own ends.
_REACH = 400
_EPOCH = date(1970, 1, 1)


def describe_gaps(partitions: Collection[Keys], where: Where | None) -> list[str]:
    """Such as `day=2026-10-03 to 2026-10-05`. Each key is looked at within each folder above it."""
    siblings: dict[tuple[Keys, str], set[str]] = defaultdict(set)
    for keys in partitions:
        for depth, (name, value) in enumerate(keys):
            if value:
                siblings[keys[:depth], name].add(value)
    gaps = []
    for (above, name), values in sorted(siblings.items(), key=lambda item: (len(item[0][0]), str(item[0]))):
        folder = "".join(f"{key}={value}/" for key, value in above)
        # `where` may be unable to compare a made-up value, and the calendar has an end.
        with suppress(DataError, OverflowError):
            gaps += [f"{folder}{name}={run}" for run in _missing(above, name, values, where)]
    return gaps


def _missing(above: Keys, name: str, values: set[str], where: Where | None) -> list[str]:
    texts = pl.Series(sorted(values))
    dates = spellings.parse(texts, pl.Date())
    present = spellings.parse(texts, pl.Int64()) if dates.has_nulls() else dates.to_physical()
    if present.has_nulls():
        return []

    def spell(number: int) -> str:
        if dates.has_nulls():
            return str(number).zfill(min(map(len, values)))
        return (_EPOCH + timedelta(days=number)).strftime("%Y%m%d" if texts[0].isdigit() else "%Y-%m-%d")

    def selected(numbers: range) -> list[int]:
        if not where:
            return list(numbers)
        admitted = where.admits([(*above, (name, spell(number))) for number in numbers])
        return [number for number, kept in zip(numbers, admitted, strict=True) if kept]

    numbers = sorted(set(present))
    between = [range(low + 1, high) for low, high in pairwise(numbers) if high - low > 1]
    runs = [(gap[0], gap[-1]) for gap in between if len(gap) > _REACH and not where]
    missing = [number for gap in between if len(gap) <= _REACH for number in selected(gap)]
    # Past the ends, partitions are missing only if `where` itself ends nearby.
    for outward in (
        range(numbers[0] - 1, numbers[0] - _REACH, -1),
        range(numbers[-1] + 1, numbers[-1] + _REACH),
    ):
        if where and outward[-1] not in (wanted := selected(outward)):
            missing += wanted
    runs += _runs(sorted(missing))
    return [spell(low) if low == high else f"{spell(low)} to {spell(high)}" for low, high in sorted(runs)]


def _runs(numbers: list[int]) -> list[tuple[int, int]]:
    runs: list[tuple[int, int]] = []
    for number in numbers:
        first = runs.pop()[0] if runs and runs[-1][1] == number - 1 else number
        runs.append((first, number))
    return runs
