"""The recode route: new chunks from decoded rows."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import polars as pl

from scalers.dataset.folder_keys import key_values
from scalers.dataset.reader import Held, decode_by_arrow
from scalers.formula.evaluate import Column as Values
from scalers.parquet import recode
from scalers.parquet.shapes import has_checksum
from scalers.pipelines.transform.recipes import Recipe
from scalers.pipelines.transform.source_file import Band, RowGroup

# A chunk of vectors with more elements than this is decoded and written this many at a time.
_ELEMENTS_AT_ONCE = 1 << 21
_PAGE_HEADER_START = 24


def is_streamed(recipe: Recipe, group: RowGroup) -> bool:
    """If so, it must be given to `by_rows` alone, and with that one row group."""
    is_vector = recipe.outputs[0].width and recipe.source
    return bool(is_vector and group.chunks[recipe.leaf].values > _ELEMENTS_AT_ONCE)


def by_rows(recipes: Sequence[Recipe], band: Band, held: Held) -> None:
    """Make the recipes' chunks, with one call to decode and one to encode."""
    groups, source = band.groups, band.groups[0].source
    known = {} if all(recipe.by_value for recipe in recipes) else _shared_values(band, held)
    checksummed = any(_is_checksummed(group, recipes[0].leaf, held) for group in groups)
    if is_streamed(recipes[0], groups[0]):
        [recipe], [name] = recipes, recipes[0].names
        vectors, like = _vector_batches(recipe, band, known), groups[0].chunks[recipe.leaf]
        chunk = recode.encode_in_batches(source.new_columns[name], vectors, like, checksummed)
        groups[0].made[name] = "recode", chunk
        return
    unread = dict.fromkeys(name for recipe in recipes for name in recipe.inputs if name not in known)
    columns, rows = known | _read(band, list(unread), held), [group.metadata.rows for group in groups]
    new = []
    for recipe in recipes:
        results = recipe.evaluator.series(columns, sum(rows), source.notices)
        sources = [group.chunks[recipe.leaf] for group in groups]
        for name, values in zip(recipe.names, results, strict=True):
            new.append(recode.ColumnValues(source.new_columns[name], values, sources))
    for group, chunks in zip(groups, recode.encode(new, rows, checksummed), strict=True):
        for each, chunk in zip(new, chunks, strict=True):
            group.made[each.column.change.name] = "recode", chunk


def _is_checksummed(group: RowGroup, leaf: int, held: Held) -> bool:
    reader, chunk = group.source.reader, group.chunks[leaf]
    first_page = held[reader].get(chunk.span) or reader.read([(chunk.start, _PAGE_HEADER_START)])[0]
    return bool(chunk.size) and has_checksum(first_page)


def _vector_batches(recipe: Recipe, band: Band, known: dict[str, Values]) -> Iterator[pl.Series]:
    assert recipe.source
    [group], name = band.groups, recipe.source.name
    others = {each: known[each] for each in recipe.inputs if each in known and each != name}
    others |= _read(band, [each for each in recipe.inputs if each not in others and each != name], {})
    batch_rows, start = max(1, _ELEMENTS_AT_ONCE // (recipe.outputs[0].width or 1)), 0
    for vectors in group.source.reader.decode_in_batches(group.metadata, recipe.source, batch_rows):
        stop = start + len(vectors)
        columns = {key: values if len(values) == 1 else values[start:stop] for key, values in others.items()}
        yield from recipe.evaluator.series(columns | {name: vectors}, len(vectors), group.source.notices)
        start = stop


def _shared_values(band: Band, held: Held) -> dict[str, Values]:
    """What the recipes share, and the columns that it came from."""
    with band.lock:
        if band.shared is None:
            shared = band.groups[0].source.recipes.per_group
            columns = _read(band, shared.inputs, held)
            band.shared = columns | shared.compute(columns)
        return band.shared


def _read(band: Band, names: Sequence[str], held: Held) -> dict[str, Values]:
    source = band.groups[0].source
    in_file = source.footer.schema.columns
    columns = {name: source.constant(name) for name in names if name not in in_file}
    if stored := [in_file[name] for name in names if name in in_file]:
        by_file = groupby(band.groups, lambda group: group.source.reader)
        pieces = {reader: [group.metadata for group in groups] for reader, groups in by_file}
        for column, values in zip(stored, decode_by_arrow(pieces, stored, held), strict=True):
            is_key = column.name in source.recipes.verified
            checked = key_values(column.name, [source.file], [len(values)], values) if is_key else values
            columns[column.name] = checked
    return columns
