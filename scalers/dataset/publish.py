"""Writing a file so that it appears whole or not at all."""

import fcntl
import io
import os
import re
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any, BinaryIO

from scalers.dataset.partitions import parent
from scalers.dataset.store import Store

_TEMPORARY = re.compile(r"\.scalers-[0-9a-f]{32}\.tmp")
_BUFFER = 1 << 20
_WRITE_BACK_BYTES = 4 << 20
_ABANDONED_AFTER_SECONDS = 24 * 3600


class _EagerFile(io.FileIO):
    """Sends data on to the disk as it is written, so that the final sync has little to wait for."""

    _sent = 0

    def write(self, data: Any) -> int:
        written = super().write(data)
        if sys.platform == "linux" and (unsent := self.tell() - self._sent) >= _WRITE_BACK_BYTES:
            os.posix_fadvise(self.fileno(), self._sent, unsent, os.POSIX_FADV_DONTNEED)
            self._sent += unsent
        return written


@contextmanager
def publish(store: Store, path: str) -> Iterator[BinaryIO]:
    """A file to write, which takes its place only if the block ends without an error.

    For an object store it is first written to the temporary folder, so that a failed upload can be
    repeated, and so that nothing is uploaded unless all of it was made.
    """
    place = (
        (os.path.dirname(path), 0o666, _EagerFile) if store.is_local else (_spool_folder(), 0o600, io.FileIO)
    )
    with store.failing("write", path, OSError), _temporary(*place) as (file, temporary):
        yield file
        file.flush()
        if store.is_local:
            os.fsync(file.fileno())
            os.replace(temporary, path)
        else:
            with store.failing("write", path):
                _upload(store, temporary, path)


def _upload(store: Store, local: str, path: str) -> None:
    if store.fs.async_impl:  # the object stores, where an upload appears once it is complete
        store.retrying(lambda: store.fs.put_file(local, path))
        return
    hidden = f"{parent(path)}/{os.path.basename(local)}"
    store.fs.makedirs(parent(path), exist_ok=True)
    try:
        store.fs.put_file(local, hidden)
        store.fs.mv(hidden, path)
    except BaseException:
        store.remove(hidden)
        raise


def publish_bytes(store: Store, path: str, data: bytes) -> None:
    with publish(store, path) as file:
        file.write(data)


def sync_folder(store: Store, folder: str) -> None:
    """Make the renames and removals in a folder survive a power cut."""
    if store.is_local:
        with suppress(OSError):  # gone, or on a file system that cannot sync folders
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def is_temporary(path: str) -> bool:
    return bool(_TEMPORARY.fullmatch(path.rpartition("/")[2]))


def clear_if_abandoned(path: str) -> None:
    """Remove a local temporary file unless its writer lives: a writer's lock ends when it does."""
    with suppress(OSError), open(path, "r+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        except OSError:  # a file system without locks
            if time.time() - os.path.getmtime(path) < _ABANDONED_AFTER_SECONDS:
                return
        os.unlink(path)


def clear_folder(folder: str) -> None:
    with suppress(OSError):
        for name in filter(is_temporary, os.listdir(folder)):
            clear_if_abandoned(os.path.join(folder, name))


@cache
def _spool_folder() -> str:
    clear_folder(tempfile.gettempdir())
    return tempfile.gettempdir()


@contextmanager
def _temporary(folder: str, mode: int, kind: type[io.FileIO]) -> Iterator[tuple[BinaryIO, str]]:
    while True:
        path = os.path.join(folder, f".scalers-{uuid.uuid4().hex}.tmp")
        if not os.path.isdir(folder):
            os.makedirs(folder, exist_ok=True)
        try:
            with io.BufferedWriter(kind(path, "xb", opener=partial(os.open, mode=mode)), _BUFFER) as file:
                with suppress(OSError):
                    fcntl.flock(file, fcntl.LOCK_EX)
                # Another run may have cleared the file in the instant before it was locked.
                if os.fstat(file.fileno()).st_nlink:
                    yield file, path
                    return
        finally:
            with suppress(FileNotFoundError):
                os.unlink(path)
