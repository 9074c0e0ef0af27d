"""Cutting the work on row groups into stretches, and making each one's chunks by the cheapest route."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby, product
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from scalers.dataset.reader import Held, ParquetFile
from scalers.execution.cancel import Token
from scalers.parquet.chunk import CopiedChunk, SourceChunk, fetch
from scalers.pipelines.batches import batches
from scalers.pipelines.transform.by_dictionary import by_dictionary
from scalers.pipelines.transform.by_rows import by_rows, is_streamed
from scalers.pipelines.transform.recipes import Recipe
from scalers.pipelines.transform.source_file import Band, RowGroup
from scalers.threads import one_at_a_time, parallel_map

_STRETCH_BYTES = 8 << 20
_BAND_BYTES, _BAND_GROUPS = 24 << 20, 256
_BYTES_PER_ROW = 24
# On a disk, a larger copy is read just before it is written, while its bytes are in cache.
_LOCAL_COPY_BYTES = 128 << 10
# Below these sizes a chunk's time goes on Python, and not on cheap or on costly arithmetic.
_SMALL_CHEAP_CHUNK_BYTES, _SMALL_COSTLY_CHUNK_BYTES = 256 << 10, 8 << 10

# The number of a source's leaf to copy, or a recipe to make.
type _Work = int | Recipe


class Stretch(NamedTuple):
    """Work on a band that is fetched and done together: enough to be worth a thread."""

    band: Band
    works: list[_Work]


def cut(groups: Sequence[RowGroup]) -> Iterator[Stretch]:
    """Row groups are gathered into bands, and each band is cut between columns."""
    for _, run in groupby(groups, attrgetter("kind")):
        alike = list(run)
        order, recipes = alike[0].source.order, alike[0].source.recipes.by_output
        works = list(dict.fromkeys(key if isinstance(key, int) else recipes[key] for key in order))
        sizes = {group: [_size(work, group) for work in works] for group in alike}
        # Rows count too, since a few bytes may stand for millions of them.
        bulks = {group: max(sum(sizes[group]), group.metadata.rows * _BYTES_PER_ROW) for group in alike}
        for band in map(Band, batches(alike, bulks.__getitem__, _BAND_BYTES, _BAND_GROUPS)):
            totals = dict(zip(works, np.sum([sizes[each] for each in band.groups], 0).tolist(), strict=True))
            for some in batches(works, totals.__getitem__, _STRETCH_BYTES, len(works)):
                yield Stretch(band, some)


def _size(work: _Work, group: RowGroup) -> int:
    """The bytes that it fetches in a row group, or makes if those are more."""
    if isinstance(work, int):
        return group.chunks[work].size
    if is_streamed(work, group):
        return _BAND_BYTES + 1  # so that it stands alone
    chunk = group.chunks[work.leaf]
    return len(work.outputs) * (chunk.size if work.by_value else max(chunk.size, 4 * chunk.values))


def make_in_order(stretches: Sequence[Stretch], token: Token, on_threads: bool) -> Generator[None]:
    """Each step finishes one more stretch."""
    last_of_band = {stretch.band: stretch for stretch in stretches}
    with closing(parallel_map(partial(_make, token=token), stretches, on_threads)) as progress:
        for stretch, _ in zip(stretches, progress, strict=True):
            if stretch is last_of_band[stretch.band]:
                stretch.band.shared = None
            yield


@np.errstate(all="ignore")
def _make(stretch: Stretch, token: Token) -> None:
    """Leave the stretch's chunks with their row groups."""
    token.check()
    band, held = stretch.band, _fetch(stretch)
    leaves = [work for work in stretch.works if isinstance(work, int)]
    recipes = [work for work in stretch.works if isinstance(work, Recipe)]
    sizes = [size for own in held.values() for _, size in own]
    small = _SMALL_CHEAP_CHUNK_BYTES if band.groups[0].source.recipes.is_cheap else _SMALL_COSTLY_CHUNK_BYTES
    with one_at_a_time(sum(sizes) < small * len(sizes)):
        for group, leaf in product(band.groups, leaves):
            group.made[leaf] = "copy", _copy(group.source.reader, group.chunks[leaf], held, token)
        left = by_dictionary(recipes, band.groups, held)
    if whole := [recipe for recipe in recipes if left[recipe] == band.groups]:
        by_rows(whole, band, held)
    for recipe, groups in left.items():
        if groups and groups != band.groups:
            by_rows([recipe], Band(groups), held)


def _fetch(stretch: Stretch) -> Held:
    """With one call for each file, so that a store can join neighbouring ranges."""
    held = {}
    for reader, groups in groupby(stretch.band.groups, lambda group: group.source.reader):
        chunks = [chunk for group in groups for chunk in _to_fetch(group, stretch.works)]
        data = fetch(reader.footer, chunks, reader.read)
        held[reader] = dict(zip([chunk.span for chunk in chunks], data, strict=True))
    return held


def _to_fetch(group: RowGroup, works: Sequence[_Work]) -> list[SourceChunk]:
    """The chunks that are worked on, but for those so large that they are streamed."""
    leaves, source = {}, group.source
    most = _LOCAL_COPY_BYTES if source.file.store.is_local else _STRETCH_BYTES
    for work in works:
        if isinstance(work, Recipe):
            if work.source and not is_streamed(work, group):
                leaves[work.leaf] = group.chunks[work.leaf]
        elif group.chunks[work].size <= most or source.footer.understates_sizes:
            leaves[work] = group.chunks[work]
    return list(leaves.values())


def _copy(reader: ParquetFile, chunk: SourceChunk, held: Held, token: Token) -> CopiedChunk:
    read = reader.read

    def streamed() -> Iterator[bytes]:
        for done in range(0, chunk.size, _STRETCH_BYTES):
            token.check()
            yield from read([(chunk.start + done, min(_STRETCH_BYTES, chunk.size - done))])

    if (data := held[reader].get(chunk.span)) is None:
        return CopiedChunk(chunk, streamed(), chunk.size, read)
    return CopiedChunk(chunk, [data], len(data), read)
