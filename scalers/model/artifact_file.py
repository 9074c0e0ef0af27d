"""An artifact's bytes as rows and columns. Only PyArrow reads them, so that a service may still fork."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from scalers.dataset.file import Changed, File
from scalers.dataset.store import Store
from scalers.errors import DataError, LimitError, ScalersError, first_line
from scalers.ragged import Array, Lists
from scalers.stats.serialise import DamagedStatistics

HEADER_KEY = b"scalers.artifact"
WHAT_IT_IS = "an artifact is the one file that `scalers fit -o` writes"

_READ_WHOLE = 16 << 20
_LARGEST_HEADER = (1 << 31) - 1
_DAMAGE = (
    pa.ArrowException,
    OSError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    LimitError,
    DamagedStatistics,
    pl.exceptions.PolarsError,
)


class ArtifactFile(io.RawIOBase):
    """`fetch` gives the bytes of each (start, size)."""

    def __init__(
        self, name: str, size: int, fetch: Callable[[Sequence[tuple[int, int]]], list[bytes]]
    ) -> None:
        self.name, self.size, self.fetch, self._position = name, size, fetch, 0
        try:
            self._parquet = pq.ParquetFile(
                self,
                pre_buffer=False,
                page_checksum_verification=True,
                thrift_string_size_limit=_LARGEST_HEADER,
            )
            self.header: bytes = (self._parquet.metadata.metadata or {})[HEADER_KEY]
        except ScalersError:
            raise
        except _DAMAGE:
            raise DataError(f"{name} is not a scalers artifact, or is damaged", WHAT_IT_IS) from None
        self._decoded: tuple[int, dict[str, pa.Array]] = (-1, {})

    @staticmethod
    def of_bytes(name: str, data: bytes) -> ArtifactFile:
        return ArtifactFile(
            name, len(data), lambda ranges: [data[start : start + size] for start, size in ranges]
        )

    @staticmethod
    def of_store(store: Store, file: File) -> ArtifactFile:
        """A large file is read as its parts are needed."""

        def fetch(ranges: Sequence[tuple[int, int]]) -> list[bytes]:
            try:
                found = store.read(file, ranges)
                store.verify(file)
            except Changed:
                raise DataError(f"{store.name} changed while it was being read", "load it again") from None
            return found

        if file.size <= _READ_WHOLE:
            return ArtifactFile.of_bytes(store.name, fetch([(0, file.size)])[0])
        return ArtifactFile(store.name, file.size, fetch)

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        left = max(self.size - self._position, 0)
        [data] = self.fetch([(self._position, left if size is None or size < 0 else min(size, left))])
        self._position += len(data)
        return data

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn whatever damage causes into one clear error."""
        try:
            yield
        except _DAMAGE as error:
            if isinstance(error, ScalersError) and self.name in error.message:
                raise
            reason = (
                first_line(error)
                if isinstance(error, ValueError | OSError | LimitError)
                else "it cannot be read"
            )
            raise DataError(
                f"the artifact {self.name} is damaged: {reason}", "restore it from a copy, or fit again"
            ) from None

    @property
    def names(self) -> list[str]:
        return list(self._parquet.schema_arrow.names)

    def column(self, name: str, rows: range) -> pa.Array:
        metadata = self._parquet.metadata
        sizes = [metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)]
        parts = []
        for group, (start, size) in enumerate(zip(accumulate(sizes, initial=0), sizes, strict=False)):
            first, stop = max(rows.start - start, 0), min(rows.stop - start, size)
            if first < stop:
                parts.append(self._in_group(group, name)[first:stop])
        if sum(map(len, parts)) != len(rows):
            raise ValueError("it has too few rows")
        return parts[0] if len(parts) == 1 else pa.concat_arrays(parts)

    def numbers(self, name: str, rows: range) -> Array:
        """A numeric column, with NaN for null."""
        return as_numbers(self.column(name, rows))

    def lists(self, name: str, rows: range) -> Lists:
        lists = self.column(name, rows)
        offsets = as_numbers(lists.offsets).astype(np.int64)
        return Lists(offsets - offsets[0], as_numbers(lists.flatten()))

    def _in_group(self, group: int, name: str) -> Any:
        """Many small steps share a row group, so the last one's columns are kept."""
        if self._decoded[0] != group:
            self._decoded = group, {}
        if name not in self._decoded[1]:
            chunks = self._parquet.read_row_group(group, [name], use_threads=False).column(name).chunks
            self._decoded[1][name] = chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)
        return self._decoded[1][name]


def as_numbers(array: pa.Array) -> Array:
    """Straight from the buffers, since `to_numpy` would import pandas."""
    validity, data = array.buffers()

    def bits(buffer: pa.Buffer) -> Array:
        return (
            np.unpackbits(np.frombuffer(buffer, np.uint8), bitorder="little")[array.offset :][: len(array)]
            > 0
        )

    if not len(array):
        return np.empty(0)
    if array.type == pa.bool_():
        return bits(data)
    dtype = {pa.float64(): "<f8", pa.int64(): "<i8", pa.int32(): "<i4"}[array.type]
    numbers = np.frombuffer(data, dtype, len(array), array.offset * array.type.byte_width)
    return np.where(bits(validity), numbers, np.nan) if array.null_count else numbers
