"""The byte layer on its own, with no step: decode `in.parquet`, or edit it into `out.parquet`."""

import pytest
from hypothesis import strategies as st

from scalers.dataset import reader
from scalers.dataset.disk import open_store
from scalers.parquet import recode
from scalers.parquet.chunk import CopiedChunk, fetch, source_chunks
from scalers.parquet.dictionary import open_chunks
from scalers.parquet.remap import remap
from scalers.parquet.revision import Revision
from scalers.parquet.splice import Splicer

writer_options = st.fixed_dictionaries(
    {
        "compression": st.sampled_from(["none", "snappy", "gzip", "brotli", "zstd", "lz4"]),
        "use_dictionary": st.booleans(),
        "dictionary_pagesize_limit": st.sampled_from([64, 1 << 20]),
        "data_page_version": st.sampled_from(["1.0", "2.0"]),
        "max_rows_per_page": st.sampled_from([16, 20_000]),
        "write_batch_size": st.just(8),
        "row_group_size": st.sampled_from([70, 1000]),
        "write_page_checksum": st.booleans(),
        "write_page_index": st.booleans(),
        "store_decimal_as_integer": st.booleans(),
    }
)


def open_file(path):
    store = open_store(path)
    return reader.ParquetFile(store, store.stat(store.root))


def text_columns(folder):
    """Each Parquet file below a folder that has rows and text, with the names of its text columns."""
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path.suffix in (".parquet", ".parq") and "_delta_log" not in path.parts:
            footer = open_file(path).footer
            names = [name for name, kind in footer.schema.types if kind in ("string", "binary")]
            if names and footer.rows:
                yield path, names


def whole(source):
    return reader.Part(source, range(len(source.footer.groups)), source.footer.rows)


def columns_of(path, name, every_route=False):
    """A column's description, and its values: by PyArrow, then by Polars from an excerpt and in place."""
    source = open_file(path)
    column = source.footer.schema.columns[name]
    decoded = reader.decode_by_arrow({source: source.footer.groups}, [source.footer.schema.columns[name]])
    for worth_opening in (1 << 30, 0) if every_route else ():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(reader, "_WORTH_OPENING", worth_opening)
            decoded.append(reader.read_columns([whole(source)], [column])[0].to_series())
    return column, decoded


def edit_file(edit, values):
    """Recode the new columns, whose values are given by name, of a file with one row group."""

    def recoded(column, chunks):
        new = recode.ColumnValues(column, values[column.change.name], chunks[:1])
        return recode.encode([new], [len(new.values)], False)[0][0]

    _splice(open_file("in.parquet"), "out.parquet", edit, recoded)


def map_file(path, output, changes, function):
    """Make new columns from the first one's entries. `function` gives a frame of results for a series."""
    source = open_file(path)

    stored = source.footer.schema.columns[changes[0].source]
    chunks = [group[0] for group in source_chunks(source.footer)]
    opened = open_chunks(chunks, source.read([chunk.span for chunk in chunks]), stored)
    results, made = function(opened.entries.extend_constant(None, 1)), {}

    def mapped(column, _):
        name = column.change.name
        if name not in made:
            made[name] = remap(opened, results[name], column)
        return made[name].pop(0)

    _splice(source, output, tuple(changes), mapped)


def _splice(source, path, edit, make):
    footer, revision = source.footer, Revision.of(source.footer, edit)

    def copied(chunk):
        [data] = fetch(footer, [chunk], source.read)
        return CopiedChunk(chunk, [data], len(data), source.read)

    with open(path, "wb") as output:
        splicer = Splicer(output.write, source.read)
        for group, chunks in zip(footer.groups, source_chunks(footer), strict=True):
            made = [
                copied(chunks[leaf]) if isinstance(leaf, int) else make(leaf, chunks)
                for leaf in revision.leaves
            ]
            splicer.add_group(revision.group_fields(group.fields), group.rows, made)
        splicer.finish(revision.file_fields(footer, {}))
