"""The local disk as a store. It goes around fsspec, whose listing has no nanoseconds and is slow."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from scalers.dataset.addresses import as_text
from scalers.dataset.file import Changed, File, LinkedFile
from scalers.dataset.protocols import protocol_of
from scalers.dataset.remote import STORES
from scalers.dataset.store import PathLike, StorageOptions, Store
from scalers.errors import ConfigError, StorageError

_LARGEST_READ = 1 << 30


def open_store(location: PathLike, options: StorageOptions = None) -> Store:
    if not isinstance(location, str | os.PathLike):
        raise ConfigError(f"expected a path or a URL, not {type(location).__name__}")
    if not (url := os.fspath(location)):
        raise ConfigError("expected a path or a URL, not an empty one")
    protocol = protocol_of(url)
    return Disk(url) if protocol == "file" else STORES.get(protocol, Store)(url, options)


class Disk(Store):
    is_local = True
    lists_first = False

    def __init__(self, url: str) -> None:
        self.protocol, self._url, self.options = "file", "file://", {}
        path = url.partition("://")[2] or url
        self.root = os.path.abspath(os.path.expanduser(path))
        self.name = as_text(path.rstrip("/") or "/")
        self.url = self.resolve(self.root)

    def resolve(self, path: str) -> str:
        return f"file://{as_text(os.path.realpath(path))}"

    def resolve_all(self, paths: Sequence[str]) -> list[str]:
        return [f"file://{as_text(path)}" for path in self.real_paths(paths)]

    def real_paths(self, paths: Sequence[str]) -> list[str]:
        @cache
        def follow(path: str) -> str:
            folder, _, name = path.rpartition("/")
            return (
                os.path.realpath(path) if not folder or os.path.islink(path) else f"{follow(folder)}/{name}"
            )

        return [follow(path) for path in paths]

    def stat(self, path: str) -> File | None:
        try:
            status = os.stat(path)
        except FileNotFoundError, NotADirectoryError:
            return None
        except OSError:
            with self.failing("read", path):
                raise
        return None if stat.S_ISDIR(status.st_mode) else _file(path, status)

    def children(self, folder: str) -> tuple[list[str], list[File]]:
        folders: list[str] = []
        files: list[File] = []
        absent = suppress(FileNotFoundError, NotADirectoryError)
        with self.failing("list", folder), absent, os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir():
                    folders.append(entry.path)
                    continue
                try:
                    if entry.is_symlink():
                        # A link to nothing is listed as it is, which is an error unless it is hidden.
                        status = entry.stat(follow_symlinks=os.path.exists(entry))
                        files.append(LinkedFile(*_file(entry.path, status)))
                    else:
                        files.append(_file(entry.path, entry.stat()))
                except FileNotFoundError:
                    continue
        return folders, files

    def refuse_loop(self, folder: str) -> None:
        if os.path.islink(folder):
            # Links may lead to each other's folders, so every folder on the way counts.
            target = os.path.realpath(folder)
            if any(above.resolve().is_relative_to(target) for above in Path(folder).parents):
                raise StorageError(f"{self.name_of(folder)} links to a folder that holds it")

    def everything(self, folder: str) -> None:
        return None

    def read(self, file: File, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        try:
            descriptor = os.open(file.path, os.O_RDONLY)
            try:
                return [_read_at(descriptor, start, size) for start, size in ranges]
            finally:
                os.close(descriptor)
        except OSError:
            if self.stat(file.path) != file and not os.path.islink(file.path):
                raise Changed from None
            with self.failing("read", file.path):
                raise

    def remove(self, path: str) -> None:
        with self.failing("remove", path), suppress(FileNotFoundError):
            os.unlink(path)


def _read_at(descriptor: int, start: int, size: int) -> bytes:
    """One system call reads just under 2 GiB at most."""
    if size <= _LARGEST_READ:
        return os.pread(descriptor, size, start)
    offsets = range(0, size, _LARGEST_READ)
    return b"".join([os.pread(descriptor, min(_LARGEST_READ, size - at), start + at) for at in offsets])


def _file(path: str, status: os.stat_result) -> File:
    return File(path, status.st_size, f"{status.st_mtime_ns}:{status.st_ctime_ns}")
