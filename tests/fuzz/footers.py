"""What the fuzzer runs: all the footer and page-header code, on the bytes of one file."""

import io

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from scalers.errors import DataError
from scalers.parquet.changes import Change
from scalers.parquet.chunk import CopiedChunk, fetch, source_chunks
from scalers.parquet.dictionary import open_chunks
from scalers.parquet.excerpt import Excerpt, Piece
from scalers.parquet.footer import parse_file
from scalers.parquet.plain import NumberLayout
from scalers.parquet.references import refuse_self_references
from scalers.parquet.remap import remap
from scalers.parquet.revision import Revision
from scalers.parquet.shapes import has_checksum
from scalers.parquet.splice import Splicer
from scalers.parquet.thrift import Damaged

EXPECTED = (Damaged, DataError)


def sample(**options):
    table = pa.table(
        {
            "x": [1.5, None, 3],
            "s": ["a", None, "bc"],
            "n": pa.array([1, 2, 2], pa.int16()),
            "v": [[1.0], None, [2.0]],
        }
    )
    buffer = io.BytesIO()
    pq.write_table(table, buffer, **options)
    return buffer.getvalue()


def seeds():
    indexed = {
        "write_page_index": True,
        "bloom_filter_options": {"n": {"ndv": 4}},
        "sorting_columns": [pq.SortingColumn(1)],
    }
    for version in ("1.0", "2.0"):
        for options in (
            {},
            indexed,
            {"use_dictionary": False, "compression": "none"},
            {"write_page_checksum": True, "compression": "zstd"},
        ):
            yield sample(data_page_version=version, store_schema=not options, **options)


@np.errstate(all="ignore")
def exercise(data):
    def read(ranges):
        if any(start < 0 or size < 0 for start, size in ranges):
            raise Damaged("an offset lies outside the file")
        return [data[start : start + size] for start, size in ranges]

    footer = parse_file(data)
    columns = footer.schema.columns
    refuse_self_references(footer, lambda group, column: pl.Series([None]))
    changes = tuple(
        Change(name, pl.Float64(), True, name) for name, column in columns.items() if column.flat
    )[:3]
    revision, splicer = Revision.of(footer, changes), Splicer(len, read)
    for group, sources in zip(footer.groups, source_chunks(footer), strict=True):
        if sources:
            excerpt = Excerpt([Piece(footer, [group])], list(columns.values()))
            excerpt.suits_polars(excerpt.join([read(spans) for spans in excerpt.spans]))
        chunks = []
        for leaf in revision.leaves:
            source = sources[leaf if isinstance(leaf, int) else columns[leaf.change.source].leaves[0]]
            [body] = fetch(footer, [source], read)
            has_checksum(body[:24])
            chunk = CopiedChunk(source, [body], len(body), read)
            if not isinstance(leaf, int):
                column = columns[leaf.change.source]
                if opened := open_chunks([source], [body], column, NumberLayout.of(column)):
                    # A result for each entry, and in one column of two for null, which changes the levels.
                    [chunk] = remap(
                        opened, np.arange(len(opened.entries) + column.position % 2, dtype=float), leaf
                    )
            chunks.append(chunk)
        splicer.add_group(revision.group_fields(group.fields), group.rows, chunks)
    splicer.finish(revision.file_fields(footer, {}))
