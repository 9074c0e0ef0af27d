"""Text of up to eight bytes as one number, which is quicker to hash, compare and sort than the text.

Codes of countries, carriers and hashed categories are mostly that short.
"""

import numpy as np
import polars as pl

from scalers.ragged import Array

NULL, TOO_LONG = np.uint64(0), np.uint64(2**64 - 1)

_MOST_BYTES = 8
# Each of the text's bytes gets 1 added, to tell a zero byte from padding. UTF-8 has no byte over 0xF4, so
# nothing carries. The whole gets 1 more, to tell empty text from null.
_ADDED = np.array(
    [int.from_bytes((b"\1" * size).ljust(_MOST_BYTES, b"\0")) + 1 for size in range(_MOST_BYTES + 1)],
    np.uint64,
)
# An Arrow string view: the text's size, then up to 12 bytes of it, padded with zeros.
_VIEW = np.dtype({"names": ["size", "start"], "formats": ["<u4", ">u8"], "itemsize": 16})


def as_numbers(text: pl.Series) -> Array:
    """A number for each text, in the texts' order, with `NULL` for null and `TOO_LONG` for longer text."""
    if not len(text):
        return np.empty(0, np.uint64)
    array = text.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
    views = np.frombuffer(array.buffers()[1], _VIEW, len(array), array.offset * _VIEW.itemsize)
    sizes = views["size"].astype(np.intp)
    numbers = _ADDED.take(sizes, mode="clip")
    numbers += views["start"]
    numbers[sizes > _MOST_BYTES] = TOO_LONG
    if array.null_count:
        numbers[text.is_null().to_numpy()] = NULL
    return numbers


def all_as_numbers(column: pl.Series) -> Array | None:
    """`as_numbers`, if the column is text and none of it is too long."""
    if column.dtype != pl.String:
        return None
    numbers = as_numbers(column)
    return None if numbers.max(initial=NULL) == TOO_LONG else numbers
