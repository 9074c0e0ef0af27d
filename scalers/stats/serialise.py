"""Statistics as bytes, for the cache and the artifact alike: an Arrow stream for each column."""

import io
import zlib
from collections.abc import Callable, Sequence

import msgspec
import polars as pl

from scalers.stats.counts import Counts, CountView
from scalers.stats.numbers import Numbers, View
from scalers.stats.statistics import Statistic, Statistics
from scalers.stats.variation import PartitionView, Variation

_WORTH_COMPRESSING = 1 << 12


class Stream(msgspec.Struct, frozen=True, array_like=True):
    """Where one column's bytes lie."""

    start: int
    size: int
    checksum: int


class Index(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The streams of each view, by the name of their column."""

    numbers: list[tuple[View, dict[str, Stream]]] = []
    counts: list[tuple[CountView, dict[str, Stream]]] = []
    variation: list[tuple[PartitionView, dict[str, Stream]]] = []


class DamagedStatistics(Exception):
    """The bytes are not those that were written."""


def write(statistics: Statistics, put: Callable[[bytes], object], start: int = 0) -> Index:
    """Hand the streams to `put`. The first will lie at `start`."""
    position = start

    def streams(statistic: Statistic) -> dict[str, Stream]:
        nonlocal position
        written = {}
        for name, column in statistic.to_columns().items():
            is_large = len(column) > _WORTH_COMPRESSING
            frame = column.alias("values").to_frame()
            data = frame.write_ipc_stream(None, compression="lz4" if is_large else "uncompressed").getvalue()
            put(data)
            written[name] = Stream(position, len(data), zlib.crc32(data))
            position += len(data)
        return written

    return Index(
        [(view, streams(numbers)) for view, numbers in statistics.numbers.items()],
        [(view, streams(counts)) for view, counts in statistics.counts.items()],
        [(view, streams(variation)) for view, variation in statistics.variation.items()],
    )


def read(index: Index, fetch: Callable[[Sequence[tuple[int, int]]], Sequence[bytes]]) -> Statistics:
    """`fetch` gives the bytes of each (start, size)."""

    def columns(streams: dict[str, Stream]) -> dict[str, pl.Series]:
        fetched = fetch([(stream.start, stream.size) for stream in streams.values()])
        if any(
            zlib.crc32(data) != stream.checksum
            for data, stream in zip(fetched, streams.values(), strict=True)
        ):
            raise DamagedStatistics
        return {
            name: pl.read_ipc_stream(io.BytesIO(data)).to_series()
            for name, data in zip(streams, fetched, strict=True)
        }

    try:
        return Statistics(
            {view: Numbers.from_columns(view, columns(streams)) for view, streams in index.numbers},
            {view: Counts.from_columns(view, columns(streams)) for view, streams in index.counts},
            {view: Variation.from_columns(view, columns(streams)) for view, streams in index.variation},
        )
    except KeyError:
        raise DamagedStatistics from None
