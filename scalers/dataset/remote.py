"""The stores that need more than fsspec's defaults."""

import hashlib
import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from scalers.dataset import store
from scalers.dataset.file import File
from scalers.dataset.s3 import S3
from scalers.dataset.store import StorageOptions, Store
from scalers.errors import StorageError
from scalers.threads import overlap

# The parameters by which S3, Google Cloud and Azure sign a URL. They never pick another file.
_SIGNATURE = re.compile(
    r"(x-amz-[\w-]+|x-goog-[\w-]+|awsaccesskeyid|googleaccessid|signature|expires|sig|s[teprv]|spr|sk\w{1,3})=.*",
    re.I,
)


def _silence(seconds: float) -> Any:
    """A limit on silence alone, so that a long transfer is not cut short."""
    from aiohttp import ClientTimeout

    return ClientTimeout(total=None, sock_connect=seconds, sock_read=seconds)


class Google(Store):
    def upload(self, local_path: str, path: str, **options: Any) -> None:
        super().upload(local_path, path, chunksize=store.PART_BYTES, **options)

    def _defaults(self) -> dict[str, Any]:
        return {"requests_timeout": _silence(store.SILENCE_SECONDS * 2 / 3)}  # gcsfs makes six attempts


class Azure(Store):
    """adlfs limits only the silence in a transfer, so other requests get a limit on their whole time."""

    def _defaults(self) -> dict[str, Any]:
        return {"connection_timeout": store.SILENCE_SECONDS, "read_timeout": store.SILENCE_SECONDS}

    def _ask(self, method: str, path: str, **keywords: Any) -> Any:
        from fsspec.asyn import sync

        def within(seconds: float, method: str, **keywords: Any) -> Any:
            return sync(self.fs.loop, getattr(self.fs, f"_{method}"), path, timeout=seconds, **keywords)

        def request() -> Any:
            limit = 4 * store.SILENCE_SECONDS
            while True:
                try:
                    return within(limit, method, **keywords)
                except TimeoutError:
                    if method not in ("ls", "find"):
                        raise
                within(2 * store.SILENCE_SECONDS, "exists")  # if that is answered, the listing is just long
                limit *= 8

        self.fs.invalidate_cache()
        return self.retrying(request)


class Web(Store):
    """HTTP. A URL's query may hold a token, so it goes with each request but is no part of a path."""

    lists_first = False
    _takes_ranges = True

    def __init__(self, url: str, options: StorageOptions) -> None:
        address, _, self._query = url.partition("#")[0].partition("?")
        super().__init__(address, options)
        # The user has escaped this much. Names from an index page are kept as they are on disk.
        self._escaped = re.sub(r"(?<!/)/[^/]*[*\[].*", "", self.root)
        parameters = self._query.split("&")
        if any(
            parameter.lower().partition("=")[0].endswith(("sig", "signature")) for parameter in parameters
        ):
            parameters = [parameter for parameter in parameters if not _SIGNATURE.fullmatch(parameter)]
        query = "&".join(parameters)
        self._tag = f"#{hashlib.sha256(query.encode()).hexdigest()[:12]}" if query else ""

    def url_of(self, path: str) -> str:
        """URLs that differ in their query are different files, which a digest of it tells apart."""
        return super().url_of(path) + self._tag

    def stat(self, path: str) -> File | None:
        with self.failing("read", path), suppress(FileNotFoundError):
            info = self._ask("info", path)
            if info.get("mimetype") == "text/html" and urlsplit(info["url"]).path.endswith("/"):
                return None  # a folder's index
            if info["size"] is None:
                raise StorageError(f"the server does not give the size of {self.name_of(path)}")
            return self._file({**info, "name": path})
        return None

    def children(self, folder: str) -> tuple[list[str], list[File]]:
        """What a folder's index page links to."""
        links = []
        with self.failing("list", folder), suppress(FileNotFoundError):
            if not self._query:  # it is meant for one file
                links = self._ask("ls", f"{folder}/", detail=False)
        child = re.compile(rf"{re.escape(unquote(self._address(folder)))}/(?!\.\.?/?$)([^/?#]+)(/?)")
        inside = filter(None, (child.fullmatch(unquote(link)) for link in links))
        is_folder = {f"{folder}/{found[1]}": bool(found[2]) for found in inside}
        files = overlap(self.stat, sorted(path for path in is_folder if not is_folder[path]))
        return sorted(filter(is_folder.get, is_folder)), [file for file in files if file]

    def everything(self, folder: str) -> None:
        return None

    def _defaults(self) -> dict[str, Any]:
        return {"timeout": _silence(store.SILENCE_SECONDS)}

    def _address(self, path: str) -> str:
        if path.startswith(self._escaped):
            path = self._escaped + quote(path[len(self._escaped) :], safe="/=")
        return f"{path}?{self._query}" if self._query else path

    def _ask(self, method: str, path: str, **keywords: Any) -> Any:
        def request() -> Any:
            try:
                return getattr(self.fs, method)(self._address(path), **keywords)
            except FileNotFoundError as error:
                # fsspec reports every failure so, with the real one as its cause.
                if isinstance(cause := error.__cause__, Exception) and getattr(cause, "status", 0) != 404:
                    raise cause from None
                raise

        return self.retrying(request)

    def _get(self, file: File, start: int, end: int) -> bytes:
        address = self._address(file.path)
        if self._takes_ranges:
            try:
                return bytes(self.fs.cat_file(address, start=start, end=end))
            except ValueError:  # the server sent the whole file, as Python's own `http.server` does
                self._takes_ranges = False
        return bytes(self.fs.cat_file(address)[start:end])

    def _explain(self, error: Exception) -> str:
        if status := getattr(error, "status", None):  # its text would repeat the URL
            return f"the server answered {status}"
        return super()._explain(error)


class Ftp(Store):
    def _connect(self) -> Any:
        return _OneCallAtATime(super()._connect())

    def everything(self, folder: str) -> None:
        return None


class _OneCallAtATime:
    """A file system whose one connection the threads share by taking turns."""

    def __init__(self, fs: Any) -> None:
        self._fs, self._lock = fs, threading.Lock()

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._fs, name)

        def locked(*arguments: Any, **keywords: Any) -> Any:
            with self._lock:
                return attribute(*arguments, **keywords)

        return locked if callable(attribute) else attribute


STORES: Mapping[str, type[Store]] = {
    "s3": S3,
    "gs": Google,
    "abfs": Azure,
    "http": Web,
    "https": Web,
    "ftp": Ftp,
}
