"""Decoding. Polars is twice as fast on many columns, where it can be trusted; PyArrow does the rest."""

from collections.abc import Sequence
from contextlib import suppress

import polars as pl
import pyarrow as pa

from scalers.errors import first_line
from scalers.parquet.schema import Column
from scalers.parquet.thrift import Damaged

_WIDEST_POLARS_DECIMAL = 38
_WIDE_INTEGERS = {"int128": pl.Int128, "uint128": pl.UInt128}


def scan(source: list[str] | bytes) -> pl.LazyFrame:
    return pl.scan_parquet(source, glob=False, hive_partitioning=False, use_statistics=False)


def by_polars(query: pl.LazyFrame, rows: int, columns: Sequence[Column]) -> pl.DataFrame | None:
    """None if it fails: PyArrow reads some valid files that Polars cannot, and says what ails the rest."""
    if all(column.decimal[0] <= _WIDEST_POLARS_DECIMAL for column in columns):
        with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, UnicodeError):
            if (frame := query.collect()).shape == (rows, len(columns)):
                return _finished(frame, columns)
    return None


def by_arrow(file: bytes, rows: int, columns: Sequence[Column]) -> pl.DataFrame:
    """Unlike Polars, it verifies checksums, and works around the faults of old writers."""
    import pyarrow.parquet as pq  # slow to import, and most files never need it

    try:
        table = pq.ParquetFile(
            pa.BufferReader(file),
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
            arrow_extensions_enabled=False,
        ).read(use_threads=False)
    except (OSError, pa.ArrowException, UnicodeError) as error:
        raise Damaged(first_line(error)) from None
    if table.num_rows != rows:
        raise Damaged("a column chunk holds fewer rows than its row group")
    decoded: list[pl.Series] = []
    for values, column in zip(table.columns, columns, strict=True):
        if column.decimal[0] > _WIDEST_POLARS_DECIMAL:
            values = values.cast(pa.float64() if column.flat else pa.large_list(pa.float64()))
        decoded.append(pl.Series(values).alias(str(len(decoded))))
    return _finished(pl.DataFrame(decoded), columns)


def _finished(frame: pl.DataFrame, columns: Sequence[Column]) -> pl.DataFrame:
    """Columns are named by position, since Polars reads some names as patterns."""
    frame.columns = [str(position) for position in range(len(columns))]
    for position, column in enumerate(columns):
        # Only the Arrow schema, which an excerpt lacks, says that these bytes are numbers.
        if column.type in _WIDE_INTEGERS and (stored := frame.to_series(position)).dtype == pl.Binary:
            numbers = stored.bin.reinterpret(dtype=_WIDE_INTEGERS[column.type], endianness="little")
            frame.replace_column(position, numbers)
    return frame
