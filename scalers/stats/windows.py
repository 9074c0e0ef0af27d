"""The statistics of each period together with those before it.

A window's bits depend only on its own periods and on their places from the group's first, so later
rows never move an earlier result. Nothing is subtracted, so a large offset costs no precision.
"""

import numpy as np

from scalers.ragged import Array
from scalers.stats.cells import Cells


def windows(cells: Cells, places: Array, length: int | None) -> Cells:
    """Each cell merged with the `length` - 1 before it, or with all before it.

    The cells lie group after group, in order of time, and `places` counts from each group's first.
    They are cut into blocks of `length`, so that a window is the end of one block and the start of the
    next (van Herk's method). So the work is the same for any length.
    """
    if length is None or length > places.max():
        return _running(cells, places)
    within = places % length
    starts = _running(cells, within)
    straddling = np.flatnonzero((places >= length) & (within < length - 1))
    if not len(straddling):
        return starts
    # The ends of blocks are running totals from the back, and only those of complete blocks are used.
    last = np.flatnonzero(within == length - 1)
    backwards = (last[:, None] - np.arange(length)).ravel()
    ends = _running(cells.take(backwards), np.tile(np.arange(length), len(last)))
    place_in_ends = np.empty(len(cells), np.intp)
    place_in_ends[backwards] = np.arange(len(backwards))
    joined = ends.take(place_in_ends[straddling - length + 1]).add(starts.take(straddling))
    order = np.arange(len(cells))
    order[straddling] = len(cells) + np.arange(len(straddling))
    return Cells.concat([starts, joined]).take(order)


def _running(cells: Cells, places: Array) -> Cells:
    """Running totals that restart at each place 0, by merging pairs, then pairs of pairs."""
    odd = np.flatnonzero(places & 1)
    if not len(odd):
        return cells
    at_odd = _running(cells.take(odd - 1).add(cells.take(odd)), places[odd] >> 1)
    first, even = np.flatnonzero(places == 0), np.flatnonzero((places > 0) & (places & 1 == 0))
    at_even = at_odd.take(odd.searchsorted(even - 1)).add(cells.take(even))
    order = np.empty(len(cells), np.intp)
    order[np.concatenate([first, odd, even])] = np.arange(len(cells))
    return Cells.concat([cells.take(first), at_odd, at_even]).take(order)
