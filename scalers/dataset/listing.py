"""Finding a dataset's files, pruning partitions on the way down."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from scalers.dataset import delta, links, tables
from scalers.dataset.file import File
from scalers.dataset.partitions import Keys, is_hidden, is_visible, keys_in, parent
from scalers.dataset.store import Store
from scalers.errors import DataError, StorageError
from scalers.threads import overlap

if TYPE_CHECKING:
    from scalers.dataset.where import Where

_TEXT_FORMATS = (".csv", ".tsv", ".csv.gz", ".tsv.gz")


class DataFile(NamedTuple):
    """A file of a dataset. `relative` is the path that its output has under DEST."""

    store: Store
    file: File
    relative: str
    keys: Keys

    @property
    def url(self) -> str:
        return self.store.url_of(self.file.path)

    @property
    def name(self) -> str:
        return self.store.name_of(self.file.path)


class Listing(NamedTuple):
    """`hidden` holds files that are not data, and `pruned` the folders that `where` ruled out."""

    files: list[DataFile]
    hidden: list[File]
    pruned: list[str]
    kind: str = "folder"


def list_source(store: Store, where: Where | None, checked: set[str] | None = None) -> Listing:
    """The data files of a file, folder or Delta table that `where` does not rule out, in path order.

    `checked` gathers the marker folders of tables that are known to be absent, to spare asking again.
    """
    checked = set() if checked is None else checked
    top = None
    if store.lists_first and "." not in store.root.rpartition("/")[2]:
        with suppress(StorageError):  # it may be one file, and listing not allowed
            top = store.children(store.root)  # two requests fewer, if it is a folder
    if not (top and any(top)) and (single := store.stat(store.root)):
        return Listing(list_files(store, [single._replace(path=store.root)], where, checked), [], [], "file")
    top = top or store.children(store.root)
    if store.path_of(tables.DELTA_LOG) in top[0]:
        live = [DataFile(store, *found) for found in delta.live_files(store)]
        return Listing(sorted(_admitted(live, where), key=lambda file: file.relative), [], [], "delta")
    if not any(top) and not store.exists(store.root):
        raise DataError(
            f"{store.name} does not exist", None if store.is_local else "check the bucket's name and the path"
        )
    checked.update(tables.markers_in(store))  # a table here or below shows in the listing
    tables.refuse_part_of_table(store, store.real_paths([store.root]), checked)
    listing = list_folder(store, where, top)
    tables.refuse_iceberg(store, (file.file.path for file in listing.files))
    _refuse_text(listing.files)
    routes = links.follow(store, [file.file for file in listing.files], listing.pruned)
    tables.refuse_part_of_table(store, routes.linked_folders, checked)
    return listing._replace(files=[file for file in listing.files if file.file.path not in routes.aliases])


def list_files(store: Store, files: Sequence[File], where: Where | None, checked: set[str]) -> list[DataFile]:
    """Files that were named one by one or by a pattern. `store` is one of them, or a folder above them."""
    found = [
        DataFile(
            store, file, store.relative(file.path) or file.path.rpartition("/")[2], keys_in(parent(file.path))
        )
        for file in files
    ]
    _refuse_text(found)
    paths = [file.path for file in files]
    tables.refuse_part_of_table(store, {parent(path) for path in [*paths, *store.real_paths(paths)]}, checked)
    return _admitted(found, where)


def list_folder(
    store: Store,
    where: Where | None,
    top: tuple[list[str], list[File]] | None = None,
    mirrored: Store | None = None,
) -> Listing:
    """A folder that mirrors another has the partition keys of that one's path, not of its own."""
    found: list[File] = []
    pruned: list[str] = []
    level = [store.root]

    @cache
    def keys_of(folder: str) -> Keys:
        return keys_in((mirrored or store).root + folder[len(store.root) :])

    def look(folder: str) -> tuple[list[str], list[File]]:
        if folder == store.root and top and not top[0]:
            return top
        undecided = where and where.on_rows([name for name, _ in keys_of(folder)])
        if not undecided and (files := store.everything(folder)) is not None:
            return [], files
        return top if folder == store.root and top else store.children(folder)

    while level:
        if where:
            admitted = where.admits([keys_of(folder) for folder in level])
            pruned += [folder for folder, kept in zip(level, admitted, strict=True) if not kept]
            level = [folder for folder, kept in zip(level, admitted, strict=True) if kept]
        below = []
        for folders, files in overlap(look, level, not store.is_local):
            found += files
            for folder in folders:
                tables.refuse_table_folder(store, f"{folder}/")
                if not is_hidden(folder.rpartition("/")[2], folder=True):
                    store.refuse_loop(folder)
                    below.append(folder)
        level = below
    return Listing(*_data_and_hidden(store, found, keys_of), sorted(pruned))


def _data_and_hidden(
    store: Store, found: list[File], keys_of: Callable[[str], Keys]
) -> tuple[list[DataFile], list[File]]:
    data, hidden = [], []
    for folder, neighbours in groupby(sorted(found), lambda file: file.path.rpartition("/")[0]):
        prefix, keys = store.relative(f"{folder}/"), keys_of(folder)
        is_shown = is_visible(prefix)
        for file in neighbours:
            name = file.path[len(folder) + 1 :]
            if is_shown and not is_hidden(name, folder=False):
                data.append(DataFile(store, file, prefix + name, keys))
            else:
                tables.refuse_table_folder(store, file.path)
                hidden.append(file)
    return data, hidden


def _admitted(files: list[DataFile], where: Where | None) -> list[DataFile]:
    if not where:
        return files
    partitions = list({file.keys for file in files})
    admitted = dict(zip(partitions, where.admits(partitions), strict=True))
    return [file for file in files if admitted[file.keys]]


def _refuse_text(files: Sequence[DataFile]) -> None:
    for file in files:
        name = file.file.path.lower()
        if name.endswith(_TEXT_FORMATS):
            separator = ", separator='\\t'" if ".tsv" in name[-7:] else ""
            scan = f"polars.scan_csv({file.name!r}{separator}, null_values='NA', infer_schema_length=None)"
            raise DataError(
                f"{file.name} is a CSV file, and scalers reads Parquet",
                f"convert it in Python: {scan}.sink_parquet('data.parquet')",
            )
