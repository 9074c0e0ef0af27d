"""The byte layer on its own, with no step: decode `in.parquet`, or edit it into `out.parquet`."""

import pytest

from scalers.dataset import reader
from scalers.dataset.disk import open_store
from scalers.parquet import recode
from scalers.parquet.chunk import CopiedChunk, fetch, source_chunks
from scalers.parquet.revision import Revision
from scalers.parquet.splice import Splicer


def open_file(path):
    store = open_store(path)
    return reader.ParquetFile(store, store.stat(store.root))


def whole(source):
    return reader.Part(source, range(len(source.footer.groups)), source.footer.rows)


def columns_of(path, name, every_route=False):
    """A column's description, and its values: by PyArrow, then by Polars from an excerpt and in place."""
    source = open_file(path)
    column = source.footer.schema.columns[name]
    decoded = source.decode(source.footer.groups, [name])
    for worth_opening in (1 << 30, 0) if every_route else ():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(reader, "_WORTH_OPENING", worth_opening)
            decoded.append(reader.read_columns([whole(source)], [column])[0].to_series())
    return column, decoded


def edit_file(edit, values):
    """Recode the new columns, whose values are given by name, of a file with one row group."""
    source = open_file("in.parquet")
    footer, revision = source.footer, Revision.of(source.footer, edit)
    [group], [chunks] = footer.groups, source_chunks(footer)

    def chunk_for(leaf):
        if isinstance(leaf, int):
            [data] = fetch(footer, [chunks[leaf]], source.read)
            return CopiedChunk(chunks[leaf], [data], len(data), source.read)
        return recode.encode([recode.ColumnValues(leaf, values[leaf.change.name], chunks[0])], False)[0]

    with open("out.parquet", "wb") as output:
        splicer = Splicer(output.write, source.read)
        splicer.add_group(revision.group_fields(group.fields), group.rows, map(chunk_for, revision.leaves))
        splicer.finish(revision.file_fields(footer, {}))
