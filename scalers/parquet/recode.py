"""The recode route: PyArrow encodes new columns in memory, and their chunks are taken from that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from scalers.errors import DataError
from scalers.parquet import thrift
from scalers.parquet.annotations import Change
from scalers.parquet.chunk import Made, Original, originals, statistics
from scalers.parquet.footer import parse_file
from scalers.parquet.format import FLOAT_TYPES, Codec, OffsetIndex, PageLocation
from scalers.parquet.pages import CODECS, LEVELS, compressor
from scalers.parquet.thrift import get_int, unzigzag

MOST_ROWS_RECODED = 64 << 20  # PyArrow splits a longer row group

_SAMPLED_VALUES = 1 << 14
_WORTH_COMPRESSING = 0.95


class Rewritten(NamedTuple):
    """A new column, and the chunk that it stands in for."""

    change: Change
    values: pl.Series
    source: Original


def encode(columns: Sequence[Rewritten], checksummed: bool) -> list[Made]:
    """One chunk for each column, in its source's codec unless compressing gains nothing."""
    import pyarrow.parquet as pq

    rows = len(columns[0].values)
    if rows > MOST_ROWS_RECODED:
        raise DataError(
            f"a row group has over {MOST_ROWS_RECODED:,} rows, the most that can be recoded",
            "rewrite the file with smaller row groups",
        )
    # PyArrow looks settings up by dotted path, so columns go by number and get their names later.
    fields, arrays, codecs, bounds = [], [], {}, []
    for number, (change, values, source) in enumerate(columns):
        flat = values.alias("").drop_nulls().explode() if change.vector else values.alias("")
        present = flat.drop_nulls().to_numpy()
        low, high = (present.min(), present.max()) if len(present) else [present.dtype.type("nan")] * 2
        bounds.append(
            statistics(low, high, flat.null_count() + change.vector * values.null_count(), exact=True)
        )
        arrays.append(values.to_arrow())
        fields.append(pa.field(str(number), arrays[-1].type, change.optional))
        codecs[f"{number}.list.element" if change.vector else str(number)] = _codec(source, present)
    sink = pa.BufferOutputStream()
    # Version 1 pages, because readers distrust version 2 from the old writers named in `created_by`.
    pq.write_table(
        pa.Table.from_arrays(arrays, schema=pa.schema(fields)),
        sink,
        row_group_size=max(rows, 1),
        compression={path: CODECS.get(codec, "none").removesuffix("_raw") for path, codec in codecs.items()},
        compression_level={path: LEVELS[codec] for path, codec in codecs.items() if codec in LEVELS},
        use_dictionary=False,
        write_statistics=False,
        store_schema=False,
        data_page_version="1.0",
        write_page_checksum=checksummed,
        write_page_index=any(column.source.is_indexed for column in columns),
    )
    file = memoryview(sink.getvalue()).cast("B")
    return [
        Made(
            [file[encoded.start : encoded.start + encoded.size]],
            encoded.size,
            encoded.raw_size,
            _pages(file, encoded),
            source.is_indexed and encoded.is_indexed,
            encoded.details,
            FLOAT_TYPES[change.dtype],
            thrift.texts(change.name, *["list", "element"] * change.vector)[1],
            encoded.codec,
            bound,
        )
        for (change, _, source), encoded, bound in zip(
            columns, originals(parse_file(file))[0], bounds, strict=True
        )
    ]


def _pages(file: memoryview, chunk: Original) -> list[tuple[int, int, int]]:
    if not chunk.is_indexed:
        return []
    start, size = map(unzigzag, chunk.details.group("offset_index", "offset_index_size"))
    index, _ = thrift.read_struct(bytes(file[start : start + size]))
    return [
        (
            get_int(page, PageLocation.OFFSET) - chunk.start,
            get_int(page, PageLocation.SIZE),
            get_int(page, PageLocation.FIRST_ROW),
        )
        for page in thrift.get_structs(index, OffsetIndex.PAGE_LOCATIONS)
    ]


def _codec(source: Original, values: np.ndarray) -> int:
    codec = Codec.LZ4_RAW if source.codec == Codec.HADOOP_LZ4 else source.codec
    if codec not in CODECS:
        return Codec.UNCOMPRESSED
    # Several stretches, in case the column is sorted or repeats only in places.
    starts = np.linspace(
        0, max(len(values) - _SAMPLED_VALUES, 0), min(4, -(-len(values) // _SAMPLED_VALUES))
    ).astype(int)
    samples = [values[start : start + _SAMPLED_VALUES].view(np.uint8) for start in starts]
    gains = any(
        len(compressor(codec).compress(sample)) < len(sample) * _WORTH_COMPRESSING for sample in samples
    )
    return codec if gains else Codec.UNCOMPRESSED
