"""The dictionary route: new chunks from the entries of their source's, with no value made for each row."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import polars as pl

from scalers.dataset.reader import Held
from scalers.encoded import with_null
from scalers.errors import DataError
from scalers.formula.evaluate import Column as Values
from scalers.formula.program import Program
from scalers.notices import Notices
from scalers.parquet.dictionary import DictionaryChunks, open_chunks
from scalers.parquet.remap import remap
from scalers.pipelines.batches import batches
from scalers.pipelines.transform.recipes import Recipe
from scalers.pipelines.transform.source_file import RowGroup, SourceFile

_RUN_BYTES = 1 << 20
_BYTES_IN_CACHE = 256 << 10


class _Run(NamedTuple):
    """A recipe in some of a band's row groups: as many as keep the work in cache."""

    recipe: Recipe
    groups: list[RowGroup]
    size: int


def by_dictionary(
    recipes: Sequence[Recipe], groups: list[RowGroup], held: Held
) -> dict[Recipe, list[RowGroup]]:
    """Make the chunks of a band that this route is open to. Returns each recipe's other row groups.

    Short runs go through each stage together, which takes a third less time than one by one.
    """
    source, left = groups[0].source, dict.fromkeys(recipes, groups)
    runs = [run for recipe in recipes if _is_open(recipe, source) for run in _runs(recipe, groups)]
    for some in batches(runs, attrgetter("size"), _BYTES_IN_CACHE, len(runs)):
        opened = [(run, old) for run in some if (old := _open(run, held))]
        results = [_results(run.recipe, source, old) for run, old in opened]
        for (run, old), by_name in zip(opened, results, strict=True):
            for name, values in by_name.items():
                chunks = remap(old, values, source.new_columns[name])
                for group, chunk in zip(run.groups, chunks, strict=True):
                    group.made[name] = "dictionary", chunk
            if by_name:
                left[run.recipe] = [group for group in left[run.recipe] if group not in run.groups]
    return left


def _is_open(recipe: Recipe, source: SourceFile) -> bool:
    return recipe.by_value and all(source.new_columns[name].number_type is not None for name in recipe.names)


def _runs(recipe: Recipe, groups: list[RowGroup]) -> list[_Run]:
    def size(group: RowGroup) -> int:
        return group.chunks[recipe.leaf].raw_size * len(recipe.names)

    return [
        _Run(recipe, some, sum(map(size, some))) for some in batches(groups, size, _RUN_BYTES, len(groups))
    ]


def _open(run: _Run, held: Held) -> DictionaryChunks | None:
    recipe, chunks, data = run.recipe, [], []
    assert recipe.source
    for group in run.groups:
        chunks.append(chunk := group.chunks[recipe.leaf])
        data.append(held[group.source.reader][chunk.span])
    return open_chunks(chunks, data, recipe.source, recipe.layout)


def _results(recipe: Recipe, source: SourceFile, old: DictionaryChunks) -> dict[str, Values]:
    """Each output's result for each entry, and then for null if it gives that a value."""
    entries, count = old.entries, len(old.entries)
    # One more entry stands for null, where that gives a value or may meet a check.
    if old.column.optional and (not recipe.keeps_nulls or (recipe.checks and old.may_have_nulls)):
        entries = with_null(entries) if isinstance(entries, pl.Series) else np.append(entries, [np.nan])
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
