"""A file that is being rewritten, and its row groups, which collect their new chunks as they are made."""

import threading
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from scalers.dataset.folder_keys import key_values
from scalers.dataset.listing import DataFile
from scalers.dataset.reader import ParquetFile
from scalers.formula.evaluate import Column as Values
from scalers.notices import Notices
from scalers.parquet.chunk import Chunk, SourceChunk, source_chunks
from scalers.parquet.footer import Group
from scalers.parquet.new_column import NewColumn
from scalers.parquet.revision import Revision
from scalers.pipelines.transform.recipes import RecipeCache

type Route = Literal["copy", "dictionary", "recode"]


class SourceFile:
    """`order` has the key of each output chunk: a copy's is its leaf's number, and a new one's its name."""

    def __init__(self, file: DataFile, reader: ParquetFile, recipes: RecipeCache) -> None:
        self.file, self.reader, self.footer = file, reader, reader.footer
        self.recipes = recipes.for_file(self.footer.schema, {name for name, _ in file.keys})
        self.revision = Revision.of(self.footer, self.recipes.edit)
        leaves = self.revision.leaves
        self.new_columns = {leaf.change.name: leaf for leaf in leaves if isinstance(leaf, NewColumn)}
        self.order = [leaf if isinstance(leaf, int) else leaf.change.name for leaf in leaves]
        self.notices = Notices()
        self._constants: dict[str, Values] = {}
        if (shared := self.recipes.per_file).inputs:
            self._constants |= shared.compute({name: self.constant(name) for name in shared.inputs})

    def constant(self, name: str) -> Values:
        """One value that stands for every row: a folder's key, or null for a column that the file lacks."""
        if name not in self._constants:
            is_key = name in self.recipes.folder_keys
            self._constants[name] = key_values(name, [self.file], [1], None) if is_key else pl.Series([None])
        return self._constants[name]

    def row_groups(self) -> list[RowGroup]:
        chunks = source_chunks(self.footer)
        return [RowGroup(self, *each) for each in zip(self.footer.groups, chunks, strict=True)]


@dataclass(eq=False)
class RowGroup:
    """`made` has the chunks that wait to be written, by their keys. Threads may add to it at once."""

    source: SourceFile
    metadata: Group
    chunks: list[SourceChunk]
    made: dict[int | str, tuple[Route, Chunk]] = field(default_factory=dict)

    @property
    def kind(self) -> object:
        """Row groups of one kind can be decoded, computed and encoded as if they were one."""
        source, footer = self.source, self.source.footer
        folders = [key for key in source.file.keys if key[0] in source.recipes.keys_read]
        # PyArrow knows a file's faults by its writer.
        writer = source if footer.understates_sizes else footer.writer
        return source.recipes, folders, writer, [chunk.codec for chunk in self.chunks], not self.metadata.rows


@dataclass(eq=False)
class Band:
    """Consecutive row groups of one kind, which share the cost of each call to a library.

    `shared` is what its recoded columns have in common, once the first of them has computed it.
    """

    groups: list[RowGroup]
    shared: dict[str, Values] | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)
