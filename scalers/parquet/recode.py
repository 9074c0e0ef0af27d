"""The recode route: PyArrow decodes chunks to columns, and encodes columns to chunks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from scalers.errors import DataError, first_line
from scalers.parquet import thrift
from scalers.parquet.annotations import Change
from scalers.parquet.chunk import Chunk, Original, ReadRanges, fetch, statistics
from scalers.parquet.footer import Footer, Group, parse_file
from scalers.parquet.format import Codec, ColumnChunk, ColumnMetaData, FileMetaData, SchemaElement
from scalers.parquet.pages import CODECS, LEVELS, Buffer, compressor
from scalers.parquet.schema import Column
from scalers.parquet.splice import Splicer
from scalers.parquet.thrift import Damaged, get_int

MOST_ROWS_RECODED = 64 << 20  # PyArrow splits a longer row group

_WIDEST_POLARS_DECIMAL = 38
_SAMPLED_VALUES = 1 << 14
_WORTH_COMPRESSING = 0.95


class Rewritten(NamedTuple):
    """A new column, and the chunk that it stands in for."""

    change: Change
    values: pl.Series
    source: Original


def decode(
    footer: Footer, groups: Sequence[Group], columns: Sequence[Column], read: ReadRanges
) -> list[pl.Series]:
    """Decode some columns of some row groups, checking their pages' checksums.

    The chunks are spliced into a small file of their own. So nothing else is fetched, and no other
    column's name, type or statistics can trouble the decoder.
    """
    import pyarrow.parquet as pq  # slow to import, and plain local files never need it

    leaves = [leaf for column in columns for leaf in column.leaves]
    fetched = iter(fetch(footer, [group.chunks[leaf] for group in groups for leaf in leaves], read))
    parts: list[Buffer] = []
    splicer = Splicer(parts.append, None)
    for group in groups:
        chunks = [Chunk.of(footer, group.chunks[leaf], next(fetched)) for leaf in leaves]
        for chunk in chunks:
            chunk.meta.pop(ColumnMetaData.STATISTICS, None)
        splicer.add_group({}, group.rows, chunks)
    root = {**footer.schema.root, SchemaElement.NUM_CHILDREN: thrift.i32(len(columns))}
    fields = {
        n: footer.fields[n] for n in (FileMetaData.VERSION, FileMetaData.CREATED_BY) if n in footer.fields
    }
    fields[FileMetaData.SCHEMA] = thrift.structs(
        [root, *(element for column in columns for element in column.elements)]
    )
    splicer.finish(fields)
    try:
        file = pq.ParquetFile(
            pa.BufferReader(b"".join(parts)),
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
            arrow_extensions_enabled=False,
        )
        table = file.read(use_threads=False)
    except (OSError, pa.ArrowException, UnicodeError) as error:
        raise Damaged(first_line(error)) from None
    if table.num_rows != sum(group.rows for group in groups):
        raise Damaged("a column chunk holds fewer rows than its row group")
    return [_series(values, column) for values, column in zip(table.columns, columns, strict=True)]


def encode(columns: Sequence[Rewritten]) -> list[Chunk]:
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
    indexed = any(column.source.has_offset_index for column in columns)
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
        write_page_index=indexed,
    )
    file = memoryview(sink.getvalue()).cast("B")
    footer = parse_file(file)
    chunks = []
    for (change, _, source), raw, bound in zip(columns, footer.groups[0].chunks, bounds, strict=True):
        encoded = Chunk.of(footer, raw)
        encoded.meta[ColumnMetaData.PATH] = thrift.texts(change.name, *["list", "element"] * change.vector)
        encoded.meta[ColumnMetaData.STATISTICS] = bound
        chunk = replace(encoded, fields={}, data=[file[encoded.start : encoded.start + encoded.size]])
        if source.has_offset_index and ColumnChunk.OFFSET_INDEX_OFFSET in encoded.fields:
            at = get_int(encoded.fields, ColumnChunk.OFFSET_INDEX_OFFSET)
            chunk.offset_index, _ = thrift.read_struct(
                bytes(file[at : at + get_int(encoded.fields, ColumnChunk.OFFSET_INDEX_LENGTH)])
            )
        chunks.append(chunk)
    return chunks


def polars_can_decode(column: Column) -> bool:
    return column.decimal[0] <= _WIDEST_POLARS_DECIMAL


def _series(values: pa.ChunkedArray, column: Column) -> pl.Series:
    if not polars_can_decode(column):
        values = values.cast(pa.float64() if column.flat else pa.large_list(pa.float64()))
    series = pl.Series(values).alias("")  # methods of a series named like a pattern go wrong
    if column.type in ("int128", "uint128"):
        return series.bin.reinterpret(
            dtype=pl.Int128 if column.type == "int128" else pl.UInt128, endianness="little"
        )
    return series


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
