"""Decoding. Polars is twice as fast on many columns, where it can be trusted; PyArrow does the rest."""

import io
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from scalers.errors import first_line
from scalers.parquet.format import MAGIC
from scalers.parquet.schema import Column
from scalers.parquet.thrift import Damaged

_BYTES_READ_AT_ONCE = 8 << 20
_WIDEST_POLARS_DECIMAL = 38
_WIDE_INTEGERS = {"int128": pl.Int128, "uint128": pl.UInt128}


def is_lossless(column: Column) -> bool:
    """Whether its values, once decoded, can be written again as they were."""
    return column.type not in _WIDE_INTEGERS and column.decimal[0] <= _WIDEST_POLARS_DECIMAL


@lru_cache(maxsize=64)
def polars_knows_zone(zone: str) -> bool:
    """It knows names and whole hours, and panics on a file whose Arrow schema has any other zone."""
    try:
        pl.Series(dtype=pl.Datetime("ms", "UTC")).dt.convert_time_zone(zone)
    except pl.exceptions.PolarsError:
        return False
    return True


def scan(source: list[str] | bytes) -> pl.LazyFrame:
    return pl.scan_parquet(source, glob=False, hive_partitioning=False, use_statistics=False)


def by_polars(query: pl.LazyFrame, rows: int, columns: Sequence[Column]) -> pl.DataFrame | None:
    """None if it fails: PyArrow reads some valid files that Polars cannot, and says what ails the rest."""
    if all(column.decimal[0] <= _WIDEST_POLARS_DECIMAL for column in columns):
        with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, UnicodeError):
            if (frame := query.collect()).shape == (rows, len(columns)):
                return _finished(frame, columns)
    return None


def by_arrow(file: bytes, rows: int, columns: Sequence[Column]) -> list[pl.Series]:
    """Unlike Polars, it verifies checksums, and works around the faults of old writers."""
    return list(map(_as_series, arrays_by_arrow(file, rows), columns, strict=True))


def arrays_by_arrow(file: bytes, rows: int) -> list[pa.ChunkedArray]:
    with _arrow_failures():
        table = _open(pa.BufferReader(file)).read(use_threads=False)
    _require_rows(table.num_rows, rows)
    return list(table.columns)


def in_batches(
    read: Callable[[int, int], bytes], footer: bytes, column: Column, batch_rows: int
) -> Iterator[pl.Series]:
    """The only column of a file that is not in memory. `read` gives the bytes at a start and a size."""
    rows = 0
    with _arrow_failures():
        metadata = pq.read_metadata(pa.BufferReader(MAGIC + footer))
        file = _open(_RangeFile(read), metadata=metadata, buffer_size=_BYTES_READ_AT_ONCE)
        for batch in file.iter_batches(batch_rows, use_threads=False):
            rows += batch.num_rows
            yield _as_series(batch.column(0), column)
    _require_rows(rows, metadata.num_rows)


class _RangeFile(io.RawIOBase):
    """A file to PyArrow, which is given the footer and so has no use for the file's true size."""

    def __init__(self, read: Callable[[int, int], bytes]) -> None:
        self._read, self._position = read, 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = sys.maxsize if whence == io.SEEK_END else offset
        return self._position

    def tell(self) -> int:
        return self._position

    def read(self, size: int = -1) -> bytes:
        data = self._read(self._position, size)
        self._position += len(data)
        return data


def _open(file: Any, **options: Any) -> pq.ParquetFile:
    return pq.ParquetFile(
        file,
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
        arrow_extensions_enabled=False,
        binary_type=pa.binary_view(),  # as Polars holds text, which would convert it holding the GIL
        **options,
    )


@contextmanager
def _arrow_failures() -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException, UnicodeError) as error:
        raise Damaged(first_line(error)) from None


def _require_rows(decoded: int, stated: int) -> None:
    if decoded != stated:
        raise Damaged("a column chunk holds fewer rows than its row group")


def _as_series(array: pa.Array | pa.ChunkedArray, column: Column) -> pl.Series:
    if column.decimal[0] > _WIDEST_POLARS_DECIMAL:
        array = array.cast(pa.float64() if column.flat else pa.large_list(pa.float64()))
    return _with_meaning(pl.Series(array), column)


def _finished(frame: pl.DataFrame, columns: Sequence[Column]) -> pl.DataFrame:
    """Columns are named by position, since Polars reads some names as patterns."""
    frame.columns = [str(position) for position in range(len(columns))]
    for position, (column, dtype) in enumerate(zip(columns, frame.dtypes, strict=True)):
        if not (dtype.is_numeric() and column.unit is None):
            frame.replace_column(position, _with_meaning(frame.to_series(position), column))
    return frame


def _with_meaning(values: pl.Series, column: Column) -> pl.Series:
    """One type for a column, whether or not its decoder saw the Arrow schema, which an excerpt lacks."""
    if isinstance(values.dtype, pl.BaseExtension):
        values = values.ext.storage()
    if column.type in _WIDE_INTEGERS and values.dtype == pl.Binary:
        return values.bin.reinterpret(dtype=_WIDE_INTEGERS[column.type], endianness="little")
    if column.unit and values.dtype == pl.Int64:
        return pl.Series(values.name, values.to_arrow().view(pa.duration(column.unit)))
    if column.type == "string" and values.dtype != pl.String:
        try:
            return values.cast(pl.String)
        except pl.exceptions.PolarsError:
            raise Damaged(f"column {column.name!r} holds text that is not UTF-8") from None
    if column.type == "date":
        return values.cast(pl.Date)
    if column.zone and isinstance(values.dtype, pl.Datetime) and polars_knows_zone(column.zone):
        return values.dt.convert_time_zone(column.zone)
    return values
