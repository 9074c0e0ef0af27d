"""Cutting the work on row groups into stretches, and making each one's chunks by the cheapest route."""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from scalers.execution.cancel import Token
from scalers.parquet.chunk import CopiedChunk, SourceChunk, fetch
from scalers.pipelines.batches import batches
from scalers.pipelines.transform.by_dictionary import by_dictionary
from scalers.pipelines.transform.by_rows import by_rows, is_streamed
from scalers.pipelines.transform.recipes import Recipe
from scalers.pipelines.transform.source_file import Fetched, RowGroup, SourceFile
from scalers.threads import one_at_a_time

_STRETCH_BYTES = 8 << 20
_ROW_GROUP_BYTES = 24 << 20
# Below these sizes a chunk's time goes on Python, and not on cheap or on costly arithmetic.
_SMALL_CHEAP_CHUNK_BYTES, _SMALL_COSTLY_CHUNK_BYTES = 256 << 10, 8 << 10

# The number of a source's leaf to copy, or a recipe to make.
_Work = int | Recipe


class Stretch(NamedTuple):
    """Work on some row groups that is fetched and done together: enough to be worth a thread."""

    groups: list[RowGroup]
    works: list[_Work]


def cut(groups: Sequence[RowGroup]) -> Iterator[Stretch]:
    """Small row groups with the same recipes are taken several at a time, and cut between columns."""
    for recipes, run in groupby(groups, lambda group: group.source.recipes):
        alike = list(run)
        order = alike[0].source.order
        works = list(dict.fromkeys(key if isinstance(key, int) else recipes.by_output[key] for key in order))
        sized = [(group, [_size(work, group.chunks) for work in works]) for group in alike]
        for together in batches(sized, lambda each: sum(each[1]), _ROW_GROUP_BYTES, len(sized)):
            totals = np.sum([sizes for _, sizes in together], axis=0).tolist()
            size_of = dict(zip(works, totals, strict=True))
            for some in batches(works, size_of.__getitem__, _STRETCH_BYTES, len(works)):
                yield Stretch([group for group, _ in together], some)


def _size(work: _Work, chunks: Sequence[SourceChunk]) -> int:
    """The bytes that it fetches in a row group, or makes if those are more."""
    if isinstance(work, int):
        return chunks[work].size
    chunk = chunks[work.leaf]
    return len(work.outputs) * (chunk.size if work.by_value else max(chunk.size, 4 * chunk.values))


@np.errstate(all="ignore")
def make(stretch: Stretch, token: Token) -> None:
    """Leave the stretch's chunks with their row groups."""
    token.check()
    fetched = _fetch(stretch)
    leaves = [work for work in stretch.works if isinstance(work, int)]
    recipes = [work for work in stretch.works if isinstance(work, Recipe)]
    sizes = [len(data) for own in fetched.values() for data in own.values()]
    is_cheap = stretch.groups[0].source.recipes.is_cheap
    small = _SMALL_CHEAP_CHUNK_BYTES if is_cheap else _SMALL_COSTLY_CHUNK_BYTES
    with one_at_a_time(sum(sizes) < small * len(sizes)):
        for group, own in fetched.items():
            for leaf in leaves:
                group.made[leaf] = "copy", _copy(group.source, group.chunks[leaf], own, token)
        unmade = by_dictionary(recipes, fetched)
    for recipe, group in unmade:
        by_rows(recipe, group, fetched[group])


def _fetch(stretch: Stretch) -> dict[RowGroup, Fetched]:
    """With one call for each file, so that a store can join neighbouring ranges."""
    fetched: dict[RowGroup, Fetched] = {}
    for source, groups in groupby(stretch.groups, lambda group: group.source):
        wanted = {group: _to_fetch(group, stretch.works) for group in groups}
        chunks = [chunk for own in wanted.values() for chunk in own]
        data = iter(fetch(source.footer, chunks, source.reader.read))
        for group, own in wanted.items():
            fetched[group] = dict(zip([chunk.span for chunk in own], islice(data, len(own)), strict=True))
    return fetched


def _to_fetch(group: RowGroup, works: Sequence[_Work]) -> list[SourceChunk]:
    """The chunks that are worked on, but for those so large that they are streamed."""
    leaves = {}
    for work in works:
        if isinstance(work, Recipe):
            if work.source and not is_streamed(work, group):
                leaves[work.leaf] = group.chunks[work.leaf]
        elif group.chunks[work].size <= _STRETCH_BYTES or group.source.footer.understates_sizes:
            leaves[work] = group.chunks[work]
    return list(leaves.values())


def _copy(source: SourceFile, chunk: SourceChunk, fetched: Fetched, token: Token) -> CopiedChunk:
    read = source.reader.read

    def streamed() -> Iterator[bytes]:
        for done in range(0, chunk.size, _STRETCH_BYTES):
            token.check()
            yield from read([(chunk.start + done, min(_STRETCH_BYTES, chunk.size - done))])

    if (data := fetched.get(chunk.span)) is None:
        return CopiedChunk(chunk, streamed(), chunk.size, read)
    return CopiedChunk(chunk, [data], len(data), read)
