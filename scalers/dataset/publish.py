"""Writing a file so that it appears whole or not at all."""

import errno
import fcntl
import io
import os
import re
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any, BinaryIO

from scalers.dataset.partitions import parent
from scalers.dataset.store import Store

_TEMPORARY = re.compile(r"\.scalers-[0-9a-f]{32}\.tmp")
_BUFFER = 1 << 20
_WRITE_BACK_BYTES = 4 << 20
_ABANDONED_AFTER_SECONDS = 24 * 3600
_CONDITIONAL_STORES = ("s3", "gs", "abfs")
# From a file system without hard links, or an S3 server without conditional writes.
_UNSUPPORTED = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)


class _Sink(io.RawIOBase):
    """A new file's descriptor. It makes few system calls, since each hands the GIL to another thread.

    An `eager` one sends data on to the disk as it comes, so that the final sync has little to wait for.
    """

    def __init__(self, descriptor: int, eager: bool) -> None:
        self._descriptor, self._eager = descriptor, eager
        self._size = self._sent = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        self._size += (written := os.write(self._descriptor, data))
        if sys.platform == "linux" and self._eager and self._size - self._sent >= _WRITE_BACK_BYTES:
            os.posix_fadvise(self._descriptor, self._sent, self._size - self._sent, os.POSIX_FADV_DONTNEED)
            self._sent = self._size
        return written


@contextmanager
def publish(
    store: Store,
    path: str,
    *,
    before: Callable[[], object] | None = None,
    if_present: Callable[[], object] | None = None,
) -> Iterator[BinaryIO]:
    """A file to write, which takes its place only if the block ends without an error.

    For an object store it is first written to the temporary folder, so that a failed upload can be
    repeated, and so that nothing is uploaded unless all of it was made.

    Args:
        before: called just before the file takes its place. It raises to prevent that.
        if_present: with it, the file is created only if absent, which the store decides atomically.
            Otherwise it is called, and raises unless the file that is there may be replaced.
    """
    folder, mode = (os.path.dirname(path), 0o666) if store.is_local else (_spool_folder(), 0o600)
    with store.failing("write", path, OSError), _temporary(folder, mode) as (descriptor, temporary):
        with io.BufferedWriter(_Sink(descriptor, store.is_local), _BUFFER) as file:
            yield file
        if store.is_local:
            os.fsync(descriptor)
        if before:
            before()
        with store.failing("write", path):
            if if_present:
                if _create(store, temporary, path):
                    return
                if_present()
            _replace(store, temporary, path)


def _replace(store: Store, temporary: str, path: str) -> None:
    """Move a local file to a path of the store."""
    if store.is_local:
        os.replace(temporary, path)
        return
    if store.fs.async_impl:  # the object stores, where an upload appears once it is complete
        store.upload(temporary, path)
    else:
        hidden = f"{parent(path)}/{os.path.basename(temporary)}"
        store.fs.makedirs(parent(path), exist_ok=True)
        try:
            store.fs.put_file(temporary, hidden)
            store.fs.mv(hidden, path)
        except BaseException:
            store.remove(hidden)
            raise
    os.unlink(temporary)


def _create(store: Store, temporary: str, path: str) -> bool:
    """Move a local file to a path of the store, unless something is there. Returns whether it did."""
    if store.stat(path):
        return False
    try:
        if store.is_local:
            os.link(temporary, path)
        elif store.protocol in _CONDITIONAL_STORES:
            store.upload(temporary, path, mode="create")
        else:
            _replace(store, temporary, path)
            return True
    except OSError as error:
        # Stores differ in the error that they give for a failed condition.
        if isinstance(error, FileExistsError) or store.stat(path):
            return False
        if error.errno not in _UNSUPPORTED:
            raise
        _replace(store, temporary, path)
        return True
    os.unlink(temporary)
    return True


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
def _temporary(folder: str, mode: int) -> Iterator[tuple[int, str]]:
    """A new hidden file, which is locked during the block and removed if that fails."""
    while True:
        path = os.path.join(folder, f".scalers-{uuid.uuid4().hex}.tmp")
        create = partial(os.open, path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        descriptor = None
        try:
            try:
                descriptor = create()
            except FileNotFoundError:
                os.makedirs(folder, exist_ok=True)
                descriptor = create()
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            # Another run may have cleared the file in the instant before it was locked.
            if os.fstat(descriptor).st_nlink:
                yield descriptor, path
                return
        except BaseException:
            with suppress(OSError):
                os.unlink(path)
            raise
        finally:
            if descriptor is not None:
                os.close(descriptor)
