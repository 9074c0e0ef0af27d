"""A transform task: write each file's output, copying the chunks that stay and making the others."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from typing import BinaryIO, NamedTuple

import msgspec
import numpy as np

from scalers.dataset.listing import DataFile
from scalers.dataset.reader import ParquetFile
from scalers.execution.cancel import Token
from scalers.parquet.chunk import Chunk, CopiedChunk, SourceChunk, fetch, source_chunks
from scalers.parquet.new_column import NewColumn
from scalers.parquet.references import refuse_self_references
from scalers.parquet.revision import Revision
from scalers.parquet.splice import Splicer
from scalers.pipelines.batches import batches
from scalers.pipelines.transform import stamp
from scalers.pipelines.transform.job import Job, Written
from scalers.pipelines.transform.recipes import Recipe
from scalers.pipelines.transform.row_group import Fetched, FileContext, RowGroupMaker
from scalers.threads import core_held, one_at_a_time, parallel_map

_STRETCH_BYTES = 8 << 20
_SMALL_FILE_BYTES = 512 << 10
_PARALLEL_FILE_BYTES = 4 << 20
# Below these sizes a chunk's time goes on Python, and not on cheap or on costly arithmetic.
_SMALL_CHEAP_CHUNK_BYTES, _SMALL_COSTLY_CHUNK_BYTES = 256 << 10, 8 << 10

# The number of a source's leaf to copy, or a recipe to make.
_Work = int | Recipe
# Chunks to write: copies by their leaf's number, and new ones by their column's name.
_Chunks = dict[int | str, Chunk]


class _Stretch(NamedTuple):
    """Consecutive work on a row group that is fetched and done together: enough to be worth a thread."""

    maker: RowGroupMaker
    works: list[_Work]


def rewrite_files(job: Job, files: Sequence[DataFile], token: Token) -> Written:
    written: list[Written] = []
    for file in files:
        small = file.store.is_local and file.file.size < _SMALL_FILE_BYTES
        with (
            job.publish(file) as output,
            core_held() if file.store.is_local and not small else one_at_a_time(small),
            ParquetFile(file.store, file.file, tail=file.file.size if small else None) as source,
        ):
            written.append(_FileRewrite(job, file, source, token).run(output))
    return Written.merge(written)


class _FileRewrite:
    def __init__(self, job: Job, file: DataFile, source: ParquetFile, token: Token) -> None:
        self.job, self.file, self.source, self.token = job, file, source, token
        self.footer = source.footer
        self.recipes = recipes = job.recipes.for_file(self.footer.schema, {name for name, _ in file.keys})
        self.revision = Revision.of(self.footer, recipes.edit)
        new_columns = {leaf.change.name: leaf for leaf in self.revision.leaves if isinstance(leaf, NewColumn)}
        self.context = FileContext(file, source, recipes, new_columns)
        self.order = [leaf if isinstance(leaf, int) else leaf.change.name for leaf in self.revision.leaves]
        self.routes: Counter[str] = Counter()

    def run(self, output: BinaryIO) -> Written:
        footer, source = self.footer, self.source
        refuse_self_references(footer, lambda group, column: source.decode_columns([group], [column])[0])
        chunks = source_chunks(footer)
        makers = [RowGroupMaker(self.context, *each) for each in zip(footer.groups, chunks, strict=True)]
        works = [
            *dict.fromkeys(key if isinstance(key, int) else self.recipes.by_output[key] for key in self.order)
        ]
        stretches = [_stretches(maker, works) for maker in makers]
        is_large = self.file.file.size > _PARALLEL_FILE_BYTES
        with closing(parallel_map(self._make, [*chain.from_iterable(stretches)], is_large)) as made:
            splicer = Splicer(output.write, source.read)
            for maker, own in zip(makers, stretches, strict=True):
                fields = self.revision.group_fields(maker.group.fields)
                splicer.add_group(fields, maker.group.rows, self._in_order(islice(made, len(own))))
                maker.release()
            splicer.finish(self.revision.file_fields(footer, {stamp.KEY: self._stamp(splicer)}))
            source.verify()
            self.token.check()
        size = footer.size + sum([chunk.size for group in chunks for chunk in group])
        return Written(footer.rows, size, splicer.position, +self.routes, self.context.notices.reports)

    def _in_order(self, made: Iterator[tuple[_Chunks, Counter[str]]]) -> Iterator[Chunk]:
        """A recipe makes all its chunks at once, so those that go further on wait for their turn."""
        waiting: _Chunks = {}
        for key in self.order:
            while key not in waiting:
                chunks, routes = next(made)
                waiting |= chunks
                self.routes.update(routes)
            yield waiting.pop(key)

    @np.errstate(all="ignore")
    def _make(self, stretch: _Stretch) -> tuple[_Chunks, Counter[str]]:
        """The stretch's chunks, and how many took each route."""
        self.token.check()
        maker, works = stretch
        wanted = {chunk.span: chunk for work in works if (chunk := self._to_fetch(maker, work))}
        fetched = dict(zip(wanted, fetch(self.footer, [*wanted.values()], self.source.read), strict=True))
        recipes = [work for work in works if isinstance(work, Recipe)]
        small = _SMALL_CHEAP_CHUNK_BYTES if self.recipes.is_cheap else _SMALL_COSTLY_CHUNK_BYTES
        with one_at_a_time(sum(map(len, fetched.values())) < small * len(fetched)):
            made: _Chunks = {
                leaf: self._copy(maker.chunks[leaf], fetched) for leaf in works if isinstance(leaf, int)
            }
            mapped = maker.by_dictionary([recipe for recipe in recipes if recipe.by_value], fetched)
        routes = Counter(copy=len(made), dictionary=len(mapped))
        made.update(mapped.items())
        for recipe in recipes:
            if recipe.outputs[0].name not in made:
                made.update(maker.recoded(recipe, fetched).items())
                routes["recode"] += len(recipe.outputs)
        return made, routes

    def _to_fetch(self, maker: RowGroupMaker, work: _Work) -> SourceChunk | None:
        """The chunk that is worked on, unless it is so large that it is streamed."""
        if isinstance(work, Recipe):
            return maker.chunk_of(work) if work.source and not maker.is_streamed(work) else None
        chunk = maker.chunks[work]
        return chunk if chunk.size <= _STRETCH_BYTES or self.footer.understates_sizes else None

    def _copy(self, chunk: SourceChunk, fetched: Fetched) -> CopiedChunk:
        if (data := fetched.get(chunk.span)) is None:
            return CopiedChunk(chunk, self._streamed(chunk), chunk.size, self.source.read)
        return CopiedChunk(chunk, [data], len(data), self.source.read)

    def _streamed(self, chunk: SourceChunk) -> Iterator[bytes]:
        for done in range(0, chunk.size, _STRETCH_BYTES):
            self.token.check()
            yield from self.source.read([(chunk.start + done, min(_STRETCH_BYTES, chunk.size - done))])

    def _stamp(self, splicer: Splicer) -> bytes:
        columns = [change.name for change in self.recipes.edit.changes]
        gone = {*columns, *(name for change in self.recipes.edit.changes for name in change.replaces)}
        before = stamp.read_stamp(self.footer)
        earlier: dict[str, list[str]] = {}
        for name, artifact_id in before.scaled().items() if before else ():
            if name not in gone:
                earlier.setdefault(artifact_id, []).append(name)
        made = stamp.Stamp(
            artifact_id=self.job.artifact_id,
            direction=self.job.direction,
            columns=columns,
            earlier=earlier,
            source=self.file.url,
            source_identity=self.file.file.identity,
            digest=stamp.digest(splicer.rows, splicer.chunk_sizes),
        )
        return msgspec.json.encode(made)


def _stretches(maker: RowGroupMaker, works: list[_Work]) -> list[_Stretch]:
    def size(work: _Work) -> int:
        """The bytes that it fetches, or makes if those are more."""
        if isinstance(work, int):
            return maker.chunks[work].size
        chunk = maker.chunk_of(work)
        return len(work.outputs) * (chunk.size if work.by_value else max(chunk.size, 4 * chunk.values))

    return [_Stretch(maker, some) for some in batches(works, size, _STRETCH_BYTES, len(works))]
