"""The recode route: new chunks from the decoded rows of a row group."""

from collections.abc import Iterator, Sequence

import polars as pl

from scalers.dataset.folder_keys import key_values
from scalers.formula.evaluate import Column as Values
from scalers.parquet import recode
from scalers.parquet.shapes import has_checksum
from scalers.pipelines.transform.recipes import Recipe
from scalers.pipelines.transform.source_file import Fetched, RowGroup

# A chunk of vectors with more elements than this is decoded and written this many at a time.
_ELEMENTS_AT_ONCE = 1 << 21
_PAGE_HEADER_START = 24


def is_streamed(recipe: Recipe, group: RowGroup) -> bool:
    is_vector = recipe.outputs[0].width and recipe.source
    return bool(is_vector and group.chunks[recipe.leaf].values > _ELEMENTS_AT_ONCE)


def by_rows(recipe: Recipe, group: RowGroup, fetched: Fetched) -> None:
    """Make the recipe's chunks of a row group."""
    source, like = group.source, group.chunks[recipe.leaf]
    known = {} if recipe.by_value else _shared_values(group, fetched)
    first_page = fetched.get(like.span) or source.reader.read([(like.start, _PAGE_HEADER_START)])[0]
    checksummed = bool(like.size) and has_checksum(first_page)
    new_columns = [source.new_columns[name] for name in recipe.names]
    if is_streamed(recipe, group):
        vectors = _vector_batches(recipe, group, known)
        made = [recode.encode_in_batches(new_columns[0], vectors, like, checksummed)]
    else:
        columns = known | _read(group, [name for name in recipe.inputs if name not in known], fetched)
        results = recipe.evaluator.series(columns, group.metadata.rows, source.notices)
        new = [recode.ColumnValues(*each, like) for each in zip(new_columns, results, strict=True)]
        made = recode.encode(new, checksummed)
    for name, chunk in zip(recipe.names, made, strict=True):
        group.made[name] = "recode", chunk


def _vector_batches(recipe: Recipe, group: RowGroup, known: dict[str, Values]) -> Iterator[pl.Series]:
    assert recipe.source
    name, source = recipe.source.name, group.source
    others = {each: known[each] for each in recipe.inputs if each in known and each != name}
    others |= _read(group, [each for each in recipe.inputs if each not in others and each != name], {})
    batch_rows, start = max(1, _ELEMENTS_AT_ONCE // (recipe.outputs[0].width or 1)), 0
    for vectors in source.reader.decode_in_batches(group.metadata, recipe.source, batch_rows):
        stop = start + len(vectors)
        columns = {
            each: values if len(values) == 1 else values[start:stop] for each, values in others.items()
        }
        yield from recipe.evaluator.series(columns | {name: vectors}, len(vectors), source.notices)
        start = stop


def _shared_values(group: RowGroup, fetched: Fetched) -> dict[str, Values]:
    """What the recipes share, and the columns that it came from."""
    with group.lock:
        if group.shared is None:
            shared = group.source.recipes.per_group
            columns = _read(group, shared.inputs, fetched)
            group.shared = columns | shared.compute(columns)
        return group.shared


def _read(group: RowGroup, names: Sequence[str], fetched: Fetched) -> dict[str, Values]:
    source = group.source
    columns = {name: source.constant(name) for name in names if name not in source.footer.schema.columns}
    if stored := [name for name in names if name not in columns]:
        for name, values in zip(stored, source.reader.decode([group.metadata], stored, fetched), strict=True):
            is_key = name in source.recipes.verified
            columns[name] = key_values(name, [source.file], [len(values)], values) if is_key else values
    return columns
