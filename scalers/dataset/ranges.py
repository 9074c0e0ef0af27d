"""Joining byte ranges that lie near each other into fewer requests."""

from collections.abc import Sequence
from typing import NamedTuple

_WIDEST_JOINED_GAP = 1 << 20
_LARGEST_REQUEST = 16 << 20


class RangeRequest(NamedTuple):
    """`members` are the numbers of the ranges that it covers."""

    start: int
    end: int
    members: list[int]


def join_ranges(ranges: Sequence[tuple[int, int]]) -> list[RangeRequest]:
    """Requests for each (start, size). A gap is fetched too if it is small beside the ranges."""
    mean_size = sum(size for _, size in ranges) // max(len(ranges), 1)
    gap = min(_WIDEST_JOINED_GAP, mean_size // 8 + 64)
    requests: list[RangeRequest] = []
    for member in sorted(range(len(ranges)), key=ranges.__getitem__):
        start, size = ranges[member]
        if not size:
            continue
        last = requests[-1] if requests else None
        if last and start <= last.end + gap and start + size - last.start <= _LARGEST_REQUEST:
            last.members.append(member)
            requests[-1] = last._replace(end=max(last.end, start + size))
        else:
            requests.append(RangeRequest(start, start + size, [member]))
    return requests
