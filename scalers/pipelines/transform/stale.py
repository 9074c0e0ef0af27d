"""What became of the rows of an output whose source file is gone, as far as folder names tell."""

from collections import defaultdict
from collections.abc import Iterable
from enum import Enum, auto

from scalers.dataset.partitions import keys_in, parent


class Fate(Enum):
    SUPERSEDED = auto()  # other source files hold them now, or a Delta log removed them
    EXPIRED = auto()  # the output may be their only copy
    UNKNOWN = auto()


class Partitions:
    """A set of partitions, each a relative folder such as `day=1/hour=0`, or "" for files in none."""

    def __init__(self, folders: Iterable[str]) -> None:
        self._folders = set(folders)
        self._with_parents = {above for folder in self._folders for above in _upwards(folder)}
        self._by_names: dict[frozenset[str], list[dict[str, str | None]]] = defaultdict(list)
        for folder in self._folders:
            keys = dict(keys_in(folder))
            self._by_names[frozenset(keys)].append(keys)
        self._values: dict[tuple[frozenset[str], frozenset[str]], set[tuple[str | None, ...]]] = {}

    def has_within(self, partition: str) -> bool:
        """Whether one of them is this partition, or a part of it."""
        return partition in self._with_parents

    def has_around(self, partition: str) -> bool:
        """Whether this partition is a part of one of them."""
        return not self._folders.isdisjoint(_upwards(parent(partition)))

    def may_share_rows(self, partition: str) -> bool:
        """Two partitions surely share no row only if they have different values for some key."""
        keys = dict(keys_in(partition))
        for names, members in self._by_names.items():
            common = names.intersection(keys)
            if (names, common) not in self._values:
                self._values[names, common] = {_values(member, common) for member in members}
            if _values(keys, common) in self._values[names, common]:
                return True
        return False


def fate_of(partition: str, live: Partitions, has_new_rows: bool) -> Fate:
    """`live` have source files. `has_new_rows` says that new or changed ones may hold this one's rows."""
    if live.has_within(partition):
        return Fate.SUPERSEDED
    if live.has_around(partition):
        return Fate.SUPERSEDED if has_new_rows else Fate.UNKNOWN
    if has_new_rows or (not partition and live.may_share_rows(partition)):
        return Fate.UNKNOWN
    return Fate.EXPIRED


def _upwards(folder: str) -> Iterable[str]:
    while folder:
        yield folder
        folder = parent(folder)


def _values(keys: dict[str, str | None], names: frozenset[str]) -> tuple[str | None, ...]:
    return tuple(keys[name] for name in sorted(names))
