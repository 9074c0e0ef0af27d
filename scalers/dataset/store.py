"""A place that holds files: any fsspec store, with its failures turned into clear errors."""

import copy
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import fsspec

from scalers.dataset.addresses import as_text, redact
from scalers.dataset.file import Changed, File
from scalers.dataset.protocols import options_for, protocol_of, texts_in
from scalers.dataset.ranges import RangeRequest, join_ranges
from scalers.errors import ConfigError, ScalersError, StorageError, first_line
from scalers.threads import overlap

type PathLike = str | os.PathLike[str]
type StorageOptions = Mapping[str, Any] | None

_EXTRAS = {"s3": "s3", "gs": "gcs", "abfs": "azure"}
# The times that FTP and HTTP give are left out: they are in whole seconds, in which a file can change.
_VERSION_FIELDS = (
    "ETag",
    "etag",
    "generation",
    "mtime",
    "LastModified",
    "last_modified",
    "updated",
    "modified",
)
_ATTEMPTS = 3
_QUESTION_MARK = "\N{FULLWIDTH QUESTION MARK}" * 3
# How long a connection may be silent. Each client then makes a few more attempts of its own.
SILENCE_SECONDS = 15.0
# The clients hold each part of an upload in memory, and would choose 50 MiB.
PART_BYTES = 8 << 20


class Store:
    """The file or folder at a URL, and the files below it. Paths are the file system's own."""

    is_local = False
    # Whether listing a path is a cheap way to learn that it is a folder.
    lists_first = True
    _outage = 0.0

    def __init__(self, url: str, options: StorageOptions) -> None:
        self.protocol = protocol_of(url)
        self._url, self.options = url, options_for(self.protocol, options or {})
        self.root: str = self._path_in(url).rstrip("/") or "/"
        shown = redact(url).partition("://")[2].rstrip("/")
        self.url = self.name = f"{self.protocol}://{shown}"

    def __repr__(self) -> str:
        # Dask logs the arguments of a failed task, and the options may hold credentials.
        return f"Store({self.url!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("fs", "_outage")}

    @cached_property
    def fs(self) -> Any:
        try:
            return self._connect()
        except ImportError as error:
            extra = _EXTRAS.get(self.protocol)
            hint = (
                f"install scalers with its {extra} extra: pip install '.[{extra}]' in its checkout"
                if extra
                else first_line(error)
            )
            raise ConfigError(f"the package for {self.protocol}:// is not installed", hint) from None
        except Exception as error:
            raise ConfigError(f"cannot open {redact(self._url)}: {self._explain(error)}") from None

    def at(self, path: str) -> Store:
        """Another file or folder of the same store, reached in the same way."""
        other = copy.copy(self)
        vars(other).update(vars(self))  # the client too, which pickling and so copying leave out
        other.root = path or "/"
        if f"{path}/".startswith(f"{self.root}/"):
            other.url, other.name = self.url + as_text(path[len(self.root) :]), self.name_of(path)
        else:
            below = as_text(self.root[len(path) :])
            shown = below if "?" in self.url else below.partition("?")[0]  # it may pass for a query
            other.url = self.url.removesuffix(shown)
            is_above = self.root.startswith(f"{path}/") and self.name.endswith(shown)
            other.name = (self.name.removesuffix(shown) if is_above else "") or redact(as_text(other.root))
        if self.is_local:
            other.url = other.resolve(other.root)
        return other

    def parent(self) -> Store:
        """The folder that holds this file or folder."""
        return self.at(self.root.rpartition("/")[0])

    def path_of(self, relative: str) -> str:
        return f"{self.root.rstrip('/')}/{relative}" if relative else self.root

    def relative(self, path: str) -> str:
        return path[len(self.root) :].lstrip("/")

    def url_of(self, path: str) -> str:
        """A file's address, the same however the store was named. It holds no credential."""
        return self.url + as_text(path[len(self.root) :])

    def name_of(self, path: str) -> str:
        """A file's address as the user would write it."""
        return self.name + as_text(path[len(self.root) :])

    def resolve(self, path: str) -> str:
        """A file's address once links are followed."""
        return self.url_of(path)

    def resolve_all(self, paths: Sequence[str]) -> list[str]:
        """`resolve` for many paths at once."""
        return [self.resolve(path) for path in paths]

    def real_paths(self, paths: Sequence[str]) -> list[str]:
        """The paths once links are followed."""
        return list(paths)

    def refuse_loop(self, folder: str) -> None:
        """Refuse a folder whose listing would never end."""

    @contextmanager
    def failing(self, action: str, path: str, errors: type[Exception] = Exception) -> Iterator[None]:
        """Each store's client has errors of its own, so by default all of them are caught."""
        try:
            yield
        except ScalersError, Changed:
            raise
        except errors as error:
            denied = isinstance(error, PermissionError) or "Credentials" in type(error).__name__
            hint = "check the credentials and their permissions" if denied and not self.is_local else None
            if isinstance(error, TimeoutError) and not self.is_local:
                hint = "check the store and the network; it is safe to run again"
            raise StorageError(
                f"cannot {action} {self.name_of(path)}: {self._explain(error)}", hint
            ) from None

    def stat(self, path: str) -> File | None:
        """The file at a path; None for a folder or for nothing."""
        with self.failing("read", path), suppress(FileNotFoundError, NotADirectoryError):
            info = self._ask("info", path)
            return self._file(info) if info["type"] == "file" else None
        return None

    def exists(self, path: str) -> bool:
        with self.failing("read", path):
            return bool(self._ask("exists", path))

    def children(self, folder: str) -> tuple[list[str], list[File]]:
        """The folders and files directly in a folder."""
        listed = []
        with self.failing("list", folder), suppress(FileNotFoundError):
            listed = [
                info for info in self._ask("ls", folder, detail=True) if info["name"].rstrip("/") != folder
            ]
        folders = {info["name"].rstrip("/") for info in listed if info["type"] == "directory"}
        return sorted(folders), self._files(listed, folders)

    def everything(self, folder: str) -> list[File] | None:
        """All files below a folder, if the store lists those faster than folder by folder."""
        with self.failing("list", folder):
            found = list(self._ask("find", folder, detail=True).values())
        return self._files(found, folders={info["name"].rpartition("/")[0] for info in found})

    def read(self, file: File, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        """The bytes of each (start, size). Near ranges are joined, and requests run in parallel."""
        requests = join_ranges(ranges)

        def fetch(request: RangeRequest) -> bytes:
            try:
                with self.failing("read", file.path):
                    return self.retrying(lambda: self._get(file, request.start, request.end))
            except StorageError:
                with suppress(StorageError):
                    if self.stat(file.path) != file:
                        raise Changed from None
                raise

        found = [b""] * len(ranges)
        for request, data in zip(requests, overlap(fetch, requests), strict=True):
            for member in request.members:
                start, size = ranges[member]
                found[member] = data[start - request.start : start - request.start + size]
        return found

    def verify(self, file: File) -> None:
        """Make sure that what was read came from the listed file."""
        if self.stat(file.path) != file:
            raise Changed

    def remove(self, path: str) -> None:
        with self.failing("remove", path), suppress(FileNotFoundError):
            self._ask("rm_file", path)

    def upload(self, local_path: str, path: str, **options: Any) -> None:
        self.retrying(lambda: self.fs.put_file(local_path, path, **options))

    def retrying[T](self, request: Callable[[], T]) -> T:
        """The clients retry throttling themselves, but not a connection that drops mid-answer.

        Once a request has timed out, those that follow closely fail at once: each would wait as long.
        """
        started, attempt = time.monotonic(), 1
        while True:
            if time.monotonic() < self._outage:
                raise TimeoutError("the store stopped answering")
            try:
                return request()
            except Changed, ScalersError, PermissionError, FileNotFoundError, FileExistsError:
                raise
            except Exception as error:
                if _timed_out(error) and time.monotonic() - started > 2 * SILENCE_SECONDS:
                    self._outage = time.monotonic() + 2 * SILENCE_SECONDS
                    raise TimeoutError("the store stopped answering") from None
                if attempt == _ATTEMPTS:
                    raise
            time.sleep(0.2 * attempt)
            attempt += 1

    def _connect(self) -> Any:
        return fsspec.url_to_fs(self._url, **{**self._defaults(), **self.options})[0]

    def _defaults(self) -> dict[str, Any]:
        """Options for the client, which the user's override."""
        return {}

    def _path_in(self, url: str) -> str:
        # Some file systems would take the wildcard `?` for the start of a query.
        path: str = self.fs._strip_protocol(url.replace("?", _QUESTION_MARK))
        return path.replace(_QUESTION_MARK, "?")

    def _ask(self, method: str, path: str, **keywords: Any) -> Any:
        """Call a method of the file system, never answering from an earlier listing."""
        self.fs.invalidate_cache()
        return self.retrying(lambda: getattr(self.fs, method)(path, **keywords))

    def _get(self, file: File, start: int, end: int) -> bytes:
        return bytes(self.fs.cat_file(file.path, start=start, end=end))

    def _file(self, info: Mapping[str, Any]) -> File:
        # In memory, a file that is replaced is created anew.
        fields = ("created",) if self.protocol == "memory" else _VERSION_FIELDS
        version = next((info[field] for field in fields if info.get(field)), "")
        text = repr(version.timestamp()) if hasattr(version, "timestamp") else str(version)
        return File(info["name"], info["size"], text.strip('"'))

    def _files(self, listed: list[dict[str, Any]], folders: set[str]) -> list[File]:
        """Tools stand in for a folder with an empty object of its name, with or without a slash."""
        return [
            self._file(info)
            for info in listed
            if info["type"] == "file"
            and (info["size"] or not (info["name"].endswith("/") or info["name"] in folders))
        ]

    def _explain(self, error: Exception) -> str:
        reason = redact(
            error.strerror if isinstance(error, OSError) and error.strerror else first_line(error)
        )
        for secret in texts_in(self.options):
            reason = reason.replace(secret, "***") if len(secret) > 7 and "://" not in secret else reason
        return (
            f"not found ({reason})" if isinstance(error, FileNotFoundError) and not error.strerror else reason
        )


def _timed_out(error: BaseException) -> bool:
    """Each client has its own class for it, and may wrap that in another."""
    return any(
        "timeout" in type(each).__name__.lower() for each in (error, error.__cause__, error.__context__)
    )
