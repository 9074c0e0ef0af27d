"""A place that holds files: any fsspec store, with its failures turned into clear errors."""

import copy
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, TypeVar

import fsspec

from scalers.errors import ConfigError, ScalersError, StorageError, first_line
from scalers.threads import REQUESTS_IN_FLIGHT, overlap

T = TypeVar("T")
PathLike: TypeAlias = str | os.PathLike[str]
StorageOptions: TypeAlias = Mapping[str, Any] | None

_ALIASES = {"s3a": "s3", "gcs": "gs", "az": "abfs", "abfss": "abfs", "azure": "abfs", "local": "file"}
_EXTRAS = {"s3": "s3", "gs": "gcs", "abfs": "azure"}
_VERSION_FIELDS = (
    "ETag",
    "etag",
    "generation",
    "mtime",
    "LastModified",
    "last_modified",
    "updated",
    "modified",
    "created",
)
_ATTEMPTS = 3
_WIDEST_JOINED_GAP = 1 << 20
_LARGEST_REQUEST = 16 << 20


class File(NamedTuple):
    """A file is known by its path, size and version: its ETag, or on disk its mtime and ctime."""

    path: str
    size: int
    version: str

    @property
    def identity(self) -> str:
        return f"{self.size}:{self.version}"


class Changed(Exception):
    """A file is no longer the one that was listed."""


def redact(text: str) -> str:
    """Text without the passwords and query strings of the URLs in it."""
    text = re.sub(r"(?<=://)[^/\s:@]*:[^\s@]*@|(?:(?<=^https://)|(?<=^http://))[^/\s@]*@", "", text)
    return re.sub(r"(\w://[^\s?]*)\?[^\s\"']*=[^\s\"']*", r"\1", text)


def as_text(path: str) -> str:
    """A path as JSON can hold it: a file's name need not be valid UTF-8."""
    return path.encode(errors="backslashreplace").decode()


def protocol_of(url: str) -> str:
    protocol = fsspec.core.split_protocol(url)[0] or "file"
    return _ALIASES.get(protocol, protocol)


class Store:
    """The file or folder at a URL, and the files below it. Paths are the file system's own."""

    is_local = False

    def __init__(self, url: str, options: StorageOptions) -> None:
        self.protocol = protocol_of(url)
        self._url, self.options = url, _options_for(self.protocol, options or {})
        self.root: str = self.fs._strip_protocol(url).rstrip("/") or "/"
        shown = redact(url).partition("://")[2].rstrip("/")
        self.url = self.name = f"{self.protocol}://{shown}"

    def __repr__(self) -> str:
        # Dask logs the arguments of a failed task, and the options may hold credentials.
        return f"Store({self.url!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "fs"}

    @cached_property
    def fs(self) -> Any:
        options = dict(self.options)
        if self.protocol == "s3":
            options["config_kwargs"] = {
                "max_pool_connections": REQUESTS_IN_FLIGHT,
                **options.get("config_kwargs", {}),
            }
        try:
            return fsspec.url_to_fs(self._url, **options)[0]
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

    def parent(self) -> "Store":
        """The folder that holds this file or folder."""
        outer = copy.copy(self)
        outer.root, _, own_name = self.root.rpartition("/")
        outer.root = outer.root or "/"
        outer.url = self.url.rpartition("/")[0]
        outer.name = self.name.rpartition(f"/{own_name}")[0] or as_text(outer.root)
        if self.is_local:
            outer.url = outer.resolve(outer.root)
        return outer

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

    @contextmanager
    def failing(self, action: str, path: str, errors: type[Exception] = Exception) -> Iterator[None]:
        """Each store's client has errors of its own, so by default all of them are caught."""
        try:
            yield
        except (ScalersError, Changed):
            raise
        except errors as error:
            denied = isinstance(error, PermissionError) or "Credentials" in type(error).__name__
            hint = "check the credentials and their permissions" if denied and not self.is_local else None
            raise StorageError(
                f"cannot {action} {self.name_of(path)}: {self._explain(error)}", hint
            ) from None

    def stat(self, path: str) -> File | None:
        """The file at a path; None for a folder or for nothing."""
        with self.failing("read", path), suppress(FileNotFoundError, NotADirectoryError):
            self.fs.invalidate_cache()
            info = self.fs.info(path)
            return _file(info) if info["type"] == "file" else None
        return None

    def exists(self, path: str) -> bool:
        with self.failing("read", path):
            return bool(self.fs.exists(path))

    def children(self, folder: str) -> tuple[list[str], list[File]]:
        """The folders and files directly in a folder."""
        listed = []
        with self.failing("list", folder), suppress(FileNotFoundError):
            self.fs.invalidate_cache()
            listed = [info for info in self.fs.ls(folder, detail=True) if info["name"].rstrip("/") != folder]
        folders = {info["name"].rstrip("/") for info in listed if info["type"] == "directory"}
        return sorted(folders), _without_markers([info for info in listed if info["type"] == "file"], folders)

    def everything(self, folder: str) -> list[File] | None:
        """All files below a folder, if the store lists those faster than folder by folder."""
        with self.failing("list", folder):
            self.fs.invalidate_cache()
            found = list(self.fs.find(folder, detail=True).values())
        folders = {info["name"].rpartition("/")[0] for info in found}
        return _without_markers([info for info in found if info["type"] == "file"], folders)

    def read(self, file: File, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        """The bytes of each (start, size). Near ranges are joined, and requests run in parallel."""
        requests = _join(
            ranges,
            gap=min(_WIDEST_JOINED_GAP, sum(size for _, size in ranges) // (8 * max(len(ranges), 1)) + 64),
        )

        def fetch(request: tuple[int, int, list[int]]) -> bytes:
            with self.failing("read", file.path):
                return self.retrying(lambda: self._get(file, *request[:2]))

        found = [b""] * len(ranges)
        for (first, _, members), data in zip(requests, overlap(fetch, requests), strict=True):
            for member in members:
                start, size = ranges[member]
                found[member] = data[start - first : start - first + size]
        return found

    def verify(self, file: File) -> None:
        """Make sure that what was read came from the listed file. On S3 each request did so."""
        if self.protocol != "s3" and self.stat(file.path) != file:
            raise Changed

    def remove(self, path: str) -> None:
        with self.failing("remove", path), suppress(FileNotFoundError):
            self.fs.rm_file(path)

    def retrying(self, request: Callable[[], T]) -> T:
        """The clients retry throttling themselves, but not a connection that drops mid-answer."""
        for attempt in range(1, _ATTEMPTS):
            try:
                return request()
            except (Changed, PermissionError, FileNotFoundError):
                raise
            except Exception:
                time.sleep(0.2 * attempt)
        return request()

    def _get(self, file: File, start: int, end: int) -> bytes:
        try:
            if self.protocol == "s3":
                # s3fs' own ranged read sends no If-Match, so an old footer could meet new bytes.
                bucket, key, _ = self.fs.split_path(file.path)
                asked = {"Bucket": bucket, "Key": key, "Range": f"bytes={start}-{end - 1}", **self.fs.req_kw}
                body = self.fs.call_s3("get_object", IfMatch=f'"{file.version}"', **asked)["Body"]
                data = fsspec.asyn.sync(self.fs.loop, body.read)
            else:
                data = self.fs.cat_file(file.path, start=start, end=end)
        except OSError:
            if self.stat(file.path) != file:
                raise Changed from None
            raise
        return bytes(data)

    def _explain(self, error: Exception) -> str:
        reason = redact(
            error.strerror if isinstance(error, OSError) and error.strerror else first_line(error)
        )
        for secret in _texts(self.options):
            reason = reason.replace(secret, "***") if len(secret) > 7 and "://" not in secret else reason
        return (
            f"not found ({reason})" if isinstance(error, FileNotFoundError) and not error.strerror else reason
        )


def _options_for(protocol: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Options come flat, as fsspec takes them, or in one table for each protocol."""
    known = {*fsspec.available_protocols(), *_ALIASES}
    tables = {name: table for name, table in options.items() if name in known and isinstance(table, Mapping)}
    chosen = (
        {} if protocol == "file" else {name: value for name, value in options.items() if name not in tables}
    )
    for name, table in tables.items():
        if _ALIASES.get(name, name) == protocol:
            chosen.update(table)
    return chosen


def _texts(options: Mapping[str, Any]) -> Iterator[str]:
    for value in options.values():
        yield from _texts(value) if isinstance(value, Mapping) else [value] * isinstance(value, str)


def _file(info: Mapping[str, Any]) -> File:
    version = next((info[field] for field in _VERSION_FIELDS if info.get(field)), "")
    text = repr(version.timestamp()) if hasattr(version, "timestamp") else str(version)
    return File(info["name"], info["size"], text.strip('"'))


def _without_markers(listed: list[dict[str, Any]], folders: set[str]) -> list[File]:
    """Tools stand in for a folder with an empty object of its name, with or without a slash."""
    return [
        _file(info)
        for info in listed
        if info["size"] or not (info["name"].endswith("/") or info["name"] in folders)
    ]


def _join(ranges: Sequence[tuple[int, int]], gap: int) -> list[tuple[int, int, list[int]]]:
    """Requests, each a start, an end, and the ranges that it covers."""
    requests: list[tuple[int, int, list[int]]] = []
    for member in sorted(range(len(ranges)), key=ranges.__getitem__):
        start, size = ranges[member]
        if not size:
            continue
        if requests and start <= requests[-1][1] + gap and start + size - requests[-1][0] <= _LARGEST_REQUEST:
            first, end, members = requests.pop()
            members.append(member)
            requests.append((first, max(end, start + size), members))
        else:
            requests.append((start, start + size, [member]))
    return requests
