"""Finding a dataset's files, pruning partitions on the way down."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from scalers.dataset import delta
from scalers.dataset.disk import open_store
from scalers.dataset.partitions import Keys, is_hidden, is_partition, is_visible, keys_in, parent
from scalers.dataset.store import File, PathLike, StorageOptions, Store
from scalers.errors import DataError, StorageError
from scalers.threads import overlap

if TYPE_CHECKING:
    from scalers.dataset.where import Where

_DELTA_LOG = "_delta_log"
_TEXT_FORMATS = (".csv", ".tsv", ".csv.gz")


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


def expand(sources: Sequence[PathLike], options: StorageOptions) -> list[Store]:
    """Each source, or what it matches if nothing has its very name."""
    stores = []
    for source in sources:
        store = open_store(source, options)
        matches = []
        if glob.has_magic(store.root) and not store.exists(store.root):
            with store.failing("list", store.root):
                matches = [
                    path
                    for path in store.fs.glob(store.root)
                    if not is_hidden(path.rpartition("/")[2], not store.stat(path))
                ]
        stores += [open_store(store.fs.unstrip_protocol(path), options) for path in matches] or [store]
    return stores


def list_source(store: Store, where: "Where | None") -> Listing:
    """The data files of a source that `where` does not rule out, in path order."""
    _refuse_part_of_table(store)
    top = None
    if not store.is_local and "." not in store.root.rpartition("/")[2]:
        with suppress(StorageError):  # it may be one file, and listing not allowed
            top = store.children(store.root)  # two requests fewer, if it is a folder
    if not (top and any(top)) and (single := store.stat(store.root)):
        if single.path.lower().endswith(_TEXT_FORMATS):
            raise DataError(
                f"{store.name} is a CSV file, and scalers reads Parquet",
                f"convert it in Python: polars.scan_csv({store.name!r}).sink_parquet('data.parquet')",
            )
        file = DataFile(
            store,
            single._replace(path=store.root),
            store.root.rpartition("/")[2],
            keys_in(parent(store.root)),
        )
        return Listing(_admitted([file], where), [], [], "file")
    top = top or store.children(store.root)
    if store.path_of(_DELTA_LOG) in top[0]:
        live = [DataFile(store, *found) for found in delta.live_files(store)]
        return Listing(sorted(_admitted(live, where), key=lambda file: file.relative), [], [], "delta")
    if not any(top) and not store.exists(store.root):
        raise DataError(
            f"{store.name} does not exist", None if store.is_local else "check the bucket's name and the path"
        )
    listing = list_folder(store, where, top)
    for file in listing.files:
        if file.relative.endswith(".metadata.json") and f"/{parent(file.relative)}".endswith("/metadata"):
            raise _unreadable_table("an Iceberg", store.name_of(parent(parent(file.file.path))))
    return listing


def list_folder(
    store: Store,
    where: "Where | None",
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
                _refuse_table_folder(store, f"{folder}/")
                if not is_hidden(folder.rpartition("/")[2], True):
                    below.append(folder)
        level = below
    data, hidden = [], []
    shown = cache(is_visible)
    for file in sorted(found):
        relative, (folder, _, name) = store.relative(file.path), file.path.rpartition("/")
        if shown(relative.removesuffix(name)) and not is_hidden(name, False):
            data.append(DataFile(store, file, relative, keys_of(folder)))
        else:
            _refuse_table_folder(store, file.path)
            hidden.append(file)
    return Listing(data, hidden, sorted(pruned))


def files_under(store: Store, folder: str) -> Iterator[File]:
    """The data files below a folder, found one folder at a time for a caller that needs only one."""
    folders, files = store.children(folder)
    yield from (file for file in files if not is_hidden(file.path.rpartition("/")[2], False))
    for below in folders:
        if not is_hidden(below.rpartition("/")[2], True):
            yield from files_under(store, below)


def _admitted(files: list[DataFile], where: "Where | None") -> list[DataFile]:
    if not where:
        return files
    partitions = list({file.keys for file in files})
    admitted = dict(zip(partitions, where.admits(partitions), strict=True))
    return [file for file in files if admitted[file.keys]]


def _refuse_table_folder(store: Store, path: str) -> None:
    """Refuse a path that leads through a table format's own folder."""
    walked = store.root
    for name in store.relative(path).split("/")[:-1]:
        if name == ".hoodie":
            raise _unreadable_table("a Hudi", store.name_of(walked))
        if name == _DELTA_LOG:
            raise DataError(
                f"{store.name_of(walked)} is a Delta table, whose folder also holds removed rows",
                "give the table itself as a source; it cannot be a destination",
            )
        if is_hidden(name, True):
            return
        walked += f"/{name}"


def _refuse_part_of_table(store: Store) -> None:
    """One partition of a table would be read as plain files, removed rows and all."""
    folder = store.root
    while is_partition(folder.rpartition("/")[2]):
        folder = parent(folder)
    if folder != store.root and "/" in folder:
        for marker, kind in ((_DELTA_LOG, "Delta"), (".hoodie", "Hudi")):
            if store.exists(f"{folder}/{marker}"):
                raise DataError(
                    f"{store.name} is a partition of a {kind} table",
                    "give the whole table, and pick partitions with `where`",
                )


def _unreadable_table(kind: str, name: str) -> DataError:
    return DataError(
        f"{name} is {kind} table, which cannot be read correctly as plain files",
        "export its rows to Parquet or Delta first",
    )
