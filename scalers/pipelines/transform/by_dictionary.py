"""The dictionary route: new chunks from the entries of their source's, with no value made for each row."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import polars as pl

from scalers.encoded import with_null
from scalers.errors import DataError
from scalers.formula.evaluate import Column as Values
from scalers.formula.program import Program
from scalers.notices import Notices
from scalers.parquet.dictionary import DictionaryChunks, open_chunks
from scalers.parquet.remap import remap
from scalers.pipelines.batches import batches
from scalers.pipelines.transform.recipes import Recipe
from scalers.pipelines.transform.source_file import Fetched, RowGroup, SourceFile

_RUN_BYTES = 1 << 20
_BYTES_IN_CACHE = 256 << 10


class _Run(NamedTuple):
    """A recipe in some row groups. Taken together, their chunks share the cost of each call."""

    recipe: Recipe
    groups: list[RowGroup]
    size: int


def by_dictionary(
    recipes: Sequence[Recipe], fetched: Mapping[RowGroup, Fetched]
) -> list[tuple[Recipe, RowGroup]]:
    """Make the chunks of these row groups that this route is open to, and return the work that is left.

    Short runs go through each stage together, which takes a third less time than one by one.
    """
    runs, done = [run for recipe in recipes for run in _runs(recipe, list(fetched))], set()
    for some in batches(runs, attrgetter("size"), _BYTES_IN_CACHE, len(runs)):
        opened = [(run, old) for run in some if (old := _open(run, fetched))]
        results = [_results(run.recipe, run.groups[0].source, old) for run, old in opened]
        for ((recipe, groups, _), old), by_name in zip(opened, results, strict=True):
            for name, values in by_name.items():
                made = remap(old, values, groups[0].source.new_columns[name])
                for group, chunk in zip(groups, made, strict=True):
                    group.made[name] = "dictionary", chunk
                    done.add((recipe, group))
    return [(recipe, group) for group in fetched for recipe in recipes if (recipe, group) not in done]


def _runs(recipe: Recipe, groups: list[RowGroup]) -> Iterator[_Run]:
    new_columns = groups[0].source.new_columns
    if not recipe.by_value or any(new_columns[name].number_type is None for name in recipe.names):
        return

    def size(group: RowGroup) -> int:
        return group.chunks[recipe.leaf].raw_size * len(recipe.names)

    def kind(group: RowGroup) -> object:
        """What must be the same throughout a run. Any other input comes from a file's folders."""
        chunk = group.chunks[recipe.leaf]
        return chunk.codec, not chunk.values, recipe.inputs[1:] and group.source.file.keys

    if len(groups) == 1:
        yield _Run(recipe, groups, size(groups[0]))
        return
    for _, alike in groupby(groups, kind):
        for some in batches(alike, size, _RUN_BYTES, len(groups)):
            yield _Run(recipe, some, sum(map(size, some)))


def _open(run: _Run, fetched: Mapping[RowGroup, Fetched]) -> DictionaryChunks | None:
    recipe, chunks, data = run.recipe, [], []
    assert recipe.source
    for group in run.groups:
        chunks.append(chunk := group.chunks[recipe.leaf])
        data.append(fetched[group][chunk.span])
    return open_chunks(chunks, data, recipe.source, recipe.layout)


def _results(recipe: Recipe, source: SourceFile, old: DictionaryChunks) -> dict[str, Values]:
    """Each output's result for each entry, and then for null if it gives that a value."""
    entries, count = old.entries, len(old.entries)
    # One more entry stands for null, where that gives a value or may meet a check.
    if old.column.optional and (not recipe.keeps_nulls or (recipe.checks and old.may_have_nulls)):
        entries = with_null(entries) if isinstance(entries, pl.Series) else np.append(entries, np.nan)
    columns, per_entry = {old.column.name: entries}, Notices()
    for name in recipe.inputs[1:]:
        columns[name] = source.constant(name)
    try:
        results = recipe.evaluator.run(columns, len(entries), per_entry)
    except DataError:  # the entry that is refused may be one that no row has, which recoding will show
        return {}
    if per_entry.reports:
        checks = [check for check in recipe.checks if check.kind]
        conditions = Program([check.condition for check in checks]).run(columns)
        for check, met in zip(checks, conditions, strict=True):
            rows = np.sum(old.row_counts[: len(entries)], where=met)
            source.notices.add(check.kind or "", check.columns[0], int(rows))
    return {
        output.name: y[:count] if output.keeps_nulls else y
        for output, y in zip(recipe.outputs, results, strict=True)
    }
