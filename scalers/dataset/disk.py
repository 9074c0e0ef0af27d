"""The local disk as a store. It goes around fsspec, whose listing has no nanoseconds and is slow."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress

from scalers.dataset.store import Changed, File, PathLike, StorageOptions, Store, as_text, protocol_of
from scalers.errors import ConfigError, StorageError

_LARGEST_READ = 1 << 30


def open_store(location: PathLike, options: StorageOptions = None) -> Store:
    if not isinstance(location, str | os.PathLike) or not os.fspath(location):
        raise ConfigError(
            f"expected a path or a URL, not {'an empty one' if location == '' else type(location).__name__}"
        )
    url = os.fspath(location)
    return Disk(url) if protocol_of(url) == "file" else Store(url, options)


class Disk(Store):
    is_local = True

    def __init__(self, url: str) -> None:
        self.protocol, self._url, self.options = "file", "file://", {}
        path = url.partition("://")[2] or url
        self.root = os.path.abspath(os.path.expanduser(path))
        self.name = as_text(path.rstrip("/") or "/")
        self.url = self.resolve(self.root)

    def resolve(self, path: str) -> str:
        return f"file://{as_text(os.path.realpath(path))}"

    def stat(self, path: str) -> File | None:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            with self.failing("read", path):
                raise
        return None if stat.S_ISDIR(status.st_mode) else _file(path, status)

    def children(self, folder: str) -> tuple[list[str], list[File]]:
        folders, files = [], []
        with self.failing("list", folder), suppress(FileNotFoundError), os.scandir(folder) as entries:
            for entry in entries:
                if not entry.is_dir():
                    # A link to nothing is listed as empty, which is an error unless it is hidden.
                    with suppress(FileNotFoundError):
                        files.append(
                            _file(
                                entry.path,
                                entry.stat(follow_symlinks=not entry.is_symlink() or os.path.exists(entry)),
                            )
                        )
                elif entry.is_symlink() and f"{self.resolve(folder)}/".startswith(
                    f"{self.resolve(entry.path)}/"
                ):
                    raise StorageError(f"{self.name_of(entry.path)} links to a folder that holds it")
                else:
                    folders.append(entry.path)
        return folders, files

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
