"""Text of up to eight bytes as one number, which is quicker to hash, compare and sort than the text.

Codes of countries, carriers and hashed categories are mostly that short.
"""

import numpy as np
import polars as pl

from scalers.ragged import Array, blocks

NULL, NOT_SHORT = np.uint64(0), np.uint64(2**64 - 1)

_MOST_BYTES = 8
# By the text's size: 1 for each of its bytes, to tell a zero byte from padding, and 1 more for the whole, to
# tell empty text from null.
_ADDED = np.array(
    [int.from_bytes((b"\1" * size).ljust(_MOST_BYTES, b"\0")) + 1 for size in range(_MOST_BYTES + 1)],
    np.uint64,
)
# Adding to a byte this large could carry. UTF-8 has none, but PyArrow does not check a file's text.
_NOT_UTF8 = 0xFE
# An Arrow string view: the text's size, then up to 12 bytes of it, padded with zeros.
_VIEW = np.dtype({"names": ["size", "start"], "formats": ["<u4", ">u8"], "itemsize": 16})


def as_numbers(text: pl.Series) -> Array:
    """A number for each text, in the order of the texts' bytes; or else `NULL` or `NOT_SHORT`."""
    if not len(text):
        return np.empty(0, np.uint64)
    array = text.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
    views = np.frombuffer(array.buffers()[1], _VIEW, len(array), array.offset * _VIEW.itemsize)
    numbers = np.empty(len(views), np.uint64)
    for rows in blocks(len(views)):
        _read_views(views[rows], numbers[rows])
    if array.null_count:
        numbers[text.is_null().to_numpy()] = NULL
    return numbers


def _read_views(views: Array, numbers: Array) -> None:
    sizes = views["size"].astype(np.intp)
    numbers[:] = views["start"]
    has_no_number = sizes > _MOST_BYTES
    if numbers.view(np.uint8).max() >= _NOT_UTF8:
        has_no_number[np.flatnonzero(numbers.view(np.uint8) >= _NOT_UTF8) // _MOST_BYTES] = True
    numbers += _ADDED.take(sizes, mode="clip")
    numbers[has_no_number] = NOT_SHORT


def all_as_numbers(column: pl.Series) -> Array | None:
    """`as_numbers`, if the column is text and all of it is short."""
    if column.dtype != pl.String:
        return None
    numbers = as_numbers(column)
    return None if numbers.max(initial=NULL) == NOT_SHORT else numbers
