"""Table formats keep removed rows in their folders, so their files are never read as plain Parquet."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from scalers.dataset.partitions import is_hidden, is_partition, parent
from scalers.dataset.store import Store
from scalers.errors import DataError, StorageError
from scalers.threads import overlap

DELTA_LOG = "_delta_log"


class _Format(NamedTuple):
    """A table's folder has a `marker` folder, with a file whose name matches `proof`."""

    name: str
    marker: str
    proof: str


_DELTA = _Format("a Delta", DELTA_LOG, r"\d+\.(json|checkpoint.*)|_last_checkpoint")
_HUDI = _Format("a Hudi", ".hoodie", r"hoodie\.properties")
_ICEBERG = _Format("an Iceberg", "metadata", r".*\.metadata\.json(\.gz)?")


def refuse_part_of_table(store: Store, folders: Iterable[str], checked: set[str]) -> None:
    """Refuse folders that belong to a table. `checked` gathers the markers known to be absent."""
    places = sorted({place for folder in folders for place in _possible_tables(folder)})
    roots = [(store.at(root), table) for root, table in places]
    unknown = [(root, table) for root, table in roots if f"{root.url}/{table.marker}" not in checked]
    answers = list(overlap(lambda place: _is_table(*place), unknown, not store.is_local))
    for (root, table), is_table in zip(unknown, answers, strict=True):
        if is_table and table is _DELTA:
            raise DataError(
                f"the source holds a file or a partition of a Delta table, {root.name}, "
                "whose folders also keep removed rows",
                "give the whole table, and pick partitions with `where`",
            )
        if is_table:
            raise _unreadable(table, root.name)
        checked.add(f"{root.url}/{table.marker}")


def markers_in(folder: Store) -> list[str]:
    """The addresses that would show a folder to be a table."""
    return [f"{folder.url}/{table.marker}" for table in (_DELTA, _HUDI, _ICEBERG)]


def refuse_table_folder(store: Store, path: str) -> None:
    """Refuse a listed path that leads through a table format's own hidden folder."""
    walked = store.root
    for name in store.relative(path).split("/")[:-1]:
        if name == _HUDI.marker:
            raise _unreadable(_HUDI, store.name_of(walked))
        if name == DELTA_LOG:
            raise DataError(
                f"{store.name_of(walked)} is a Delta table, whose folder also holds removed rows",
                "give the table itself as a source; it cannot be a destination",
            )
        if is_hidden(name, True):
            return
        walked += f"/{name}"


def refuse_iceberg(store: Store, paths: Iterable[str]) -> None:
    """Refuse listed files among which is an Iceberg table's metadata."""
    for path in paths:
        if "/metadata/" in path and re.search(f"/metadata/(?!.*/){_ICEBERG.proof}$", path):
            raise _unreadable(_ICEBERG, store.at(parent(parent(path))).name)


def _possible_tables(folder: str) -> list[tuple[str, _Format]]:
    """Where the table would be, if a folder held some of its data files."""
    while is_partition(folder.rpartition("/")[2]):
        folder = parent(folder)
    places = [(folder, _DELTA), (folder, _HUDI)]
    above, _, name = folder.rpartition("/")
    if len(name) == 2 or name in (DELTA_LOG, "_change_data"):  # Delta's random prefixes have two letters
        places.append((above, _DELTA))
    # Iceberg may put hashed folders between `data` and the partitions.
    if inside := re.fullmatch(r"(.*)/data(/[0-9a-f]{4,8})*", folder):
        places.append((inside[1], _ICEBERG))
    return [(root, table) for root, table in places if root]


def _is_table(root: Store, table: _Format) -> bool:
    try:
        _, files = root.children(root.path_of(table.marker))
    except StorageError:  # listing need not be allowed outside the source
        return False
    return any(re.fullmatch(table.proof, file.path.rpartition("/")[2]) for file in files)


def _unreadable(table: _Format, name: str) -> DataError:
    return DataError(
        f"{name} is {table.name} table, which cannot be read correctly as plain files",
        "export its rows to Parquet or Delta first",
    )
