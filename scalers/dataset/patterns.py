"""Sources that are named by a pattern, such as `sales/day=2026-*/*.parquet`."""

import glob
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from scalers.dataset import listing
from scalers.dataset.file import File
from scalers.dataset.listing import DataFile
from scalers.dataset.partitions import is_hidden, keys_in, parent
from scalers.dataset.store import Store
from scalers.errors import DataError
from scalers.threads import overlap

if TYPE_CHECKING:
    from scalers.dataset.where import Where


def is_pattern(store: Store) -> bool:
    """A path that exists is taken literally."""
    return glob.has_magic(store.root) and not store.exists(store.root)


def list_pattern(pattern: Store, where: Where | None, checked: set[str]) -> list[DataFile]:
    """The files that a pattern matches, and those in the folders that it matches.

    They all belong to one source: the folder before the first wildcard.
    """
    fixed = pattern.root
    while glob.has_magic(fixed):
        fixed = parent(fixed)
    base = pattern.at(fixed)
    walk = _Walk(base, pattern.root[len(fixed) :].strip("/").split("/"), where)
    walk.run()
    if not (walk.files or walk.folders or walk.has_pruned):
        raise DataError(f"{pattern.name} does not exist, and as a pattern it matches nothing")
    found = listing.list_files(base, sorted(walk.files), where, checked)
    # What lies in a matched folder is listed with it.
    for folder in sorted(
        walk.folders - {folder for folder in walk.folders if parent(folder) in walk.folders}
    ):
        for file in listing.list_source(base.at(folder), where, checked).files:
            found.append(
                file._replace(store=base, relative=f"{base.relative(folder)}/{file.relative}".lstrip("/"))
            )
    return found


class _Walk:
    """Goes down folder by folder, with the number of the pattern's part that is to match next."""

    def __init__(self, base: Store, parts: list[str], where: Where | None) -> None:
        self.base, self.parts, self.where = base, parts, where
        self.files: set[File] = set()
        self.folders: set[str] = set()
        self.has_pruned = False

    def run(self) -> None:
        level = {(self.base.root, 0)}
        while level:
            folders = self._admitted(sorted({folder for folder, _ in level}))
            listed = overlap(self.base.children, folders, not self.base.is_local)
            children = dict(zip(folders, listed, strict=True))
            level = {
                step
                for folder, number in level
                if folder in children
                for step in self._match(folder, number, *children[folder])
            }

    def _admitted(self, folders: list[str]) -> list[str]:
        if not self.where:
            return folders
        admitted = self.where.admits([keys_in(folder) for folder in folders])
        self.has_pruned |= not all(admitted)
        return [folder for folder, kept in zip(folders, admitted, strict=True) if kept]

    def _match(
        self, folder: str, number: int, folders: list[str], files: list[File]
    ) -> list[tuple[str, int]]:
        """Note the matches among a folder's children, and return where to look next."""
        part, is_last = self.parts[number], number == len(self.parts) - 1
        if part == "**" and is_last:
            self.folders.add(folder)
            return []
        if part == "**":
            deeper = [below for below in folders if not is_hidden(_name(below), folder=True)]
            for below in deeper:
                self.base.refuse_loop(below)
            return [*((below, number) for below in deeper), *self._match(folder, number + 1, folders, files)]
        matched = [below for below in folders if _name(below) == part] or [
            below for below in folders if _matches(_name(below), part, folder=True)
        ]
        if not is_last:
            return [(below, number + 1) for below in matched]
        self.folders.update(matched)
        self.files.update(file for file in files if _matches(_name(file.path), part, folder=False))
        return []


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _matches(name: str, part: str, folder: bool) -> bool:
    """A wildcard passes over hidden names, but a folder's first letter may be spelt out."""
    is_spelt_out = folder and part.startswith((".", "_"))
    return fnmatchcase(name, part) and (is_spelt_out or not is_hidden(name, folder))
