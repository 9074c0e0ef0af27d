"""Making the new chunks of one row group, each by the cheapest route that is open to it."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import starmap

import numpy as np
import polars as pl

from scalers.dataset.folder_keys import key_values
from scalers.dataset.listing import DataFile
from scalers.dataset.reader import ParquetFile
from scalers.encoded import with_null
from scalers.errors import DataError
from scalers.formula.evaluate import Column as Values
from scalers.formula.numpy_backend import Program
from scalers.notices import Notices
from scalers.parquet import recode
from scalers.parquet.chunk import Chunk, EncodedChunk, SourceChunk, Span
from scalers.parquet.dictionary import DictionaryChunk, open_chunk
from scalers.parquet.footer import Group
from scalers.parquet.new_column import NewColumn
from scalers.parquet.shapes import has_checksum
from scalers.pipelines.batches import batches
from scalers.pipelines.transform.recipes import Recipe, Recipes

# A chunk of vectors with more elements than this is decoded and written this many at a time.
_ELEMENTS_AT_ONCE = 1 << 21
_PAGE_HEADER_START = 24
_BYTES_IN_CACHE = 256 << 10
_SHORT_CHUNK = 1 << 16  # entries that fit in the cache

# The bytes of chunks that were fetched.
Fetched = Mapping[Span, bytes]


@dataclass
class FileContext:
    """What the row groups of one file share. `constants` are the inputs that it does not store."""

    file: DataFile
    source: ParquetFile
    recipes: Recipes
    new_columns: Mapping[str, NewColumn]
    notices: Notices = field(default_factory=Notices)
    constants: dict[str, Values] = field(default_factory=dict)

    def __post_init__(self) -> None:
        shared = self.recipes.per_file
        if shared.inputs:
            self.constants |= shared.compute({name: self.constant(name) for name in shared.inputs})

    def constant(self, name: str) -> Values:
        """One value that stands for every row: a folder's key, or null for a column that the file lacks."""
        if name not in self.constants:
            is_key = name in self.recipes.folder_keys
            self.constants[name] = key_values(name, [self.file], [1], None) if is_key else pl.Series([None])
        return self.constants[name]


class RowGroupMaker:
    """Threads may make different recipes at once, each with NumPy's warnings switched off."""

    def __init__(self, context: FileContext, group: Group, chunks: list[SourceChunk]) -> None:
        self.context, self.group, self.chunks = context, group, chunks
        self._stored = context.source.footer.schema.columns
        self._lock = threading.Lock()
        self._shared: dict[str, Values] | None = None

    def release(self) -> None:
        self._shared = None

    def chunk_of(self, recipe: Recipe) -> SourceChunk:
        """The chunk that a recipe's new ones take after."""
        return self.chunks[recipe.source.leaves[0] if recipe.source else 0]

    def is_streamed(self, recipe: Recipe) -> bool:
        return bool(
            recipe.outputs[0].width and recipe.source and self.chunk_of(recipe).values > _ELEMENTS_AT_ONCE
        )

    def by_dictionary(self, recipes: Sequence[Recipe], fetched: Fetched) -> dict[str, Chunk]:
        """The chunks of recipes by value, from their sources' entries, but for those that must be recoded.

        Short chunks go through each stage together, which takes a third less time than one by one.
        """
        made: dict[str, Chunk] = {}
        for some in batches(
            recipes, lambda each: self.chunk_of(each).raw_size, _BYTES_IN_CACHE, len(recipes)
        ):
            opened = [(recipe, chunk) for recipe in some if (chunk := self._open(recipe, fetched))]
            results = list(starmap(self._results, opened))
            for (recipe, chunk), each in zip(opened, results, strict=True):
                # An entry that is refused may be one that no row has, which recoding will show.
                with suppress(DataError):
                    made |= self._mapped(recipe, chunk, each)
        return made

    def _mapped(self, recipe: Recipe, chunk: DictionaryChunk, results: Iterable[Values]) -> dict[str, Chunk]:
        count, new_columns = len(chunk.entries), self.context.new_columns
        return {
            output.name: chunk.map(result[:count] if output.keeps_nulls else result, new_columns[output.name])
            for result, output in zip(results, recipe.outputs, strict=True)
        }

    def _open(self, recipe: Recipe, fetched: Fetched) -> DictionaryChunk | None:
        assert recipe.source
        for output in recipe.outputs:
            if self.context.new_columns[output.name].number_type is None:
                return None
        chunk = self.chunk_of(recipe)
        return open_chunk(chunk, fetched[chunk.span], recipe.source, recipe.layout)

    def _results(self, recipe: Recipe, chunk: DictionaryChunk) -> Iterable[Values]:
        """Each output's result for each entry."""
        source, entries = recipe.source, chunk.entries
        assert source
        # One more entry stands for null, where that gives a value or may meet a check.
        if source.optional and (not recipe.keeps_nulls or (recipe.checks and chunk.source.nulls != 0)):
            entries = _with_null(entries)
        columns = {source.name: entries}
        for name in recipe.inputs[1:]:
            columns[name] = self.context.constant(name)
        count = len(entries)
        if recipe.arithmetic and count <= _SHORT_CHUNK:
            return [y if y.shape == (count,) else np.full(count, y) for y in recipe.arithmetic.run(columns)]
        return self._evaluated(recipe, columns, chunk, count)

    def _evaluated(
        self, recipe: Recipe, columns: Mapping[str, Values], chunk: DictionaryChunk, entries: int
    ) -> Iterator[Values]:
        per_entry = Notices()
        for evaluator in recipe.evaluators:
            yield from evaluator.run(columns, entries, per_entry)
        if per_entry.reports:
            self._count_rows(recipe, columns, chunk, entries)

    def _count_rows(
        self, recipe: Recipe, columns: Mapping[str, Values], chunk: DictionaryChunk, entries: int
    ) -> None:
        """Report the rows whose entries meet a check."""
        checks = [check for check in recipe.checks if check.kind]
        for check, met in zip(
            checks, Program([check.condition for check in checks]).run(columns), strict=True
        ):
            rows = np.sum(chunk.row_counts[:entries], where=met)
            self.context.notices.add(check.kind or "", check.columns[0], int(rows))

    def recoded(self, recipe: Recipe, fetched: Fetched) -> dict[str, EncodedChunk]:
        """The chunks of any recipe, computed from decoded rows."""
        context, like = self.context, self.chunk_of(recipe)
        known = {} if recipe.by_value else self._shared_values(fetched)
        first_page = fetched.get(like.span) or context.source.read([(like.start, _PAGE_HEADER_START)])[0]
        checksummed = bool(like.size) and has_checksum(first_page)
        if self.is_streamed(recipe):
            column = context.new_columns[recipe.outputs[0].name]
            vectors = self._vector_batches(recipe, known)
            return {column.change.name: recode.encode_in_batches(column, vectors, like, checksummed)}
        columns = known | self._read([name for name in recipe.inputs if name not in known], fetched)
        made: dict[str, EncodedChunk] = {}
        for evaluator in recipe.evaluators:
            results = evaluator.series(columns, self.group.rows, context.notices)
            names = [output.name for output in evaluator.outputs]
            new = [
                recode.ColumnValues(context.new_columns[name], values, like)
                for name, values in zip(names, results, strict=True)
            ]
            made |= dict(zip(names, recode.encode(new, checksummed), strict=True))
        return made

    def _vector_batches(self, recipe: Recipe, known: dict[str, Values]) -> Iterator[pl.Series]:
        assert recipe.source
        [evaluator], name = recipe.evaluators, recipe.source.name
        others = {each: known[each] for each in recipe.inputs if each in known and each != name}
        others |= self._read([each for each in recipe.inputs if each not in others and each != name], {})
        batch_rows, start = max(1, _ELEMENTS_AT_ONCE // (recipe.outputs[0].width or 1)), 0
        for vectors in self.context.source.decode_in_batches(self.group, recipe.source, batch_rows):
            stop = start + len(vectors)
            columns = {
                each: values if len(values) == 1 else values[start:stop] for each, values in others.items()
            }
            yield from evaluator.series(columns | {name: vectors}, len(vectors), self.context.notices)
            start = stop

    def _shared_values(self, fetched: Fetched) -> dict[str, Values]:
        """What the recipes share, and the columns that it came from. The first to need it computes it."""
        with self._lock:
            if self._shared is None:
                shared = self.context.recipes.per_group
                columns = self._read(shared.inputs, fetched)
                self._shared = columns | shared.compute(columns)
            return self._shared

    def _read(self, names: Sequence[str], fetched: Fetched) -> dict[str, Values]:
        context = self.context
        columns = {name: context.constant(name) for name in names if name not in self._stored}
        if stored := [name for name in names if name in self._stored]:
            decoded = context.source.decode([self.group], stored, fetched)
            for name, values in zip(stored, decoded, strict=True):
                is_key = name in context.recipes.verified
                columns[name] = key_values(name, [context.file], [len(values)], values) if is_key else values
        return columns


def _with_null(entries: Values) -> Values:
    return with_null(entries) if isinstance(entries, pl.Series) else np.append(entries, np.nan)
