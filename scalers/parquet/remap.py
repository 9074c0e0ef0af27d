"""New chunks from a result for each entry of old ones.

A new chunk takes the old indices and null levels over as bytes, or else has new ones packed.
"""

import numpy as np
import polars as pl

from scalers.parquet import recode
from scalers.parquet.chunk import EncodedChunk
from scalers.parquet.dictionary import SHORT_DICTIONARY, DictionaryChunks, PagedChunk
from scalers.parquet.format import Codec, PageType
from scalers.parquet.new_chunk import chunk_of_numbers, pack_chunk, stored_form
from scalers.parquet.new_column import NewColumn
from scalers.ragged import Array

# Output this close to the source's size is not worth the time that compressing takes.
_NEAR_ENOUGH = 1.05
_COMPRESSING_COST = 8  # a byte of values takes as long to compress as this many of indices to decompress
_HARDLY_COMPRESSED = 0.8
_NARROW_DICTIONARY = 16
# With more entries than this, a long dictionary and its indices would be larger than plain pages.
_MOST_ENTRIES_PER_ROW = 0.25


def remap(old: DictionaryChunks, results: Array | pl.Series, column: NewColumn) -> list[EncodedChunk]:
    """Chunks of a column of numbers that has `results[i]` in each row whose entry is i.

    One more result, at the end, is for the rows that are null. Without it they stay null.
    """
    count, present = len(old.entries), None
    if isinstance(results, pl.Series):
        if len(results) > count and results[-1] is None:
            results = results[:count]
        if results.has_nulls():
            present = results.is_not_null().to_numpy()
            results = results.fill_null(strategy="min").fill_null(0)
        results = results.to_numpy()
    values, made = stored_form(results, column), []
    for chunk in old.chunks:
        own, own_present = values[chunk.entries], None if present is None else present[chunk.entries]
        if len(values) > count and _has_nulls(old, chunk):
            own = np.append(own, values[count])
            own_present = None if own_present is None else np.append(own_present, True)
        elif own_present is None and _can_carry_over(old, own, column):
            made.append(_carried_over(old, chunk, own, column))
            continue
        elif _has_nulls(old, chunk):
            own_present = np.append(np.ones(len(own), bool) if own_present is None else own_present, False)
        made.append(_repacked(old, chunk, own, own_present, column))
    return made


def _has_nulls(old: DictionaryChunks, chunk: PagedChunk) -> bool:
    """From the pages, since a wrong count in the chunk's statistics would leave nulls unfilled."""
    if not old.column.optional:
        return False
    if all(page.kind != PageType.DATA for page in chunk.pages):
        return any(page.nulls for page in chunk.pages)
    return bool(old.indices[chunk.rows].max() == len(old.entries))


def _can_carry_over(old: DictionaryChunks, values: Array, column: NewColumn) -> bool:
    return (column.change.optional or not old.column.optional) and not _are_few(values)


def _are_few(values: Array) -> bool:
    """Whether indices of under half the width would do for these results, as for flags."""
    if values.dtype.kind == "f" or not len(values):
        return False
    span = int(values.max()) - int(values.min())
    return 2 * max(span.bit_length(), 1) < (len(values) - 1).bit_length()


def _carried_over(old: DictionaryChunks, chunk: PagedChunk, values: Array, column: NewColumn) -> EncodedChunk:
    source = chunk.source
    in_indices = sum([page.raw_size for page in chunk.pages if not page.holds_values])
    is_small_enough = values.nbytes + in_indices <= source.size * _NEAR_ENOUGH
    is_quicker = in_indices < values.nbytes * _COMPRESSING_COST
    writer = chunk.with_entries(
        values,
        Codec.UNCOMPRESSED if is_small_enough and is_quicker else source.codec,
        checksummed=chunk.is_checksummed,
        add_levels=column.change.optional and not old.column.optional,
    )
    # A dictionary may hold values that no row uses, so its bounds are safe but not sure to be met.
    return chunk_of_numbers(
        writer,
        column,
        values,
        nulls=source.nulls if old.column.optional else 0,
        exact=chunk.pages[0].kind != PageType.DICTIONARY,
        indexed=source.is_indexed,
    )


def _repacked(
    old: DictionaryChunks, chunk: PagedChunk, values: Array, present: Array | None, column: NewColumn
) -> EncodedChunk:
    """Where the chunk has nulls, `values` or `present` has one more item, which is for those."""
    source, count, indices = chunk.source, chunk.entries.stop - chunk.entries.start, old.indices[chunk.rows]
    if len(old.chunks) > 1:
        indices = np.minimum(indices, np.int32(chunk.entries.stop)) - np.int32(chunk.entries.start)
    are_few = _are_few(values)
    if count > max(source.values * _MOST_ENTRIES_PER_ROW, SHORT_DICTIONARY) and not are_few:
        rows = pl.Series(values.take(indices, mode="clip"))
        rows = rows if present is None else rows.set(pl.Series(~present.take(indices)), None)
        new = recode.ColumnValues(column, rows, [source])
        [[recoded]] = recode.encode([new], [len(rows)], chunk.is_checksummed)
        return recoded
    is_narrow = are_few or len(values) <= _NARROW_DICTIONARY
    # Where the source hardly compressed, neither will these indices, unless they are as narrow as flags.
    is_dense = source.size > source.raw_size * _HARDLY_COMPRESSED and not is_narrow
    return pack_chunk(
        values,
        present,
        indices,
        column,
        codec=Codec.UNCOMPRESSED if is_dense else source.codec,
        checksummed=chunk.is_checksummed,
        indexed=source.is_indexed,
    )
