"""S3, through s3fs. All that goes beyond fsspec's common interface is here."""

import os
from typing import Any

import fsspec.asyn

from scalers.dataset import store
from scalers.dataset.file import File
from scalers.dataset.store import Store
from scalers.threads import REQUESTS_IN_FLIGHT

_ATTEMPTS = 4
_MOST_PARTS = 10_000
_PARTS_AT_ONCE = 3


class S3(Store):
    @property
    def endpoint(self) -> str:
        return str(self.fs.s3.meta.endpoint_url)

    def verify(self, file: File) -> None:
        """Each request has already made sure of the version."""
        if not file.version:
            super().verify(file)

    def upload(self, local_path: str, path: str, **options: Any) -> None:
        part = max(store.PART_BYTES, os.path.getsize(local_path) // _MOST_PARTS + 1)
        super().upload(local_path, path, chunksize=part, max_concurrency=_PARTS_AT_ONCE, **options)

    def _connect(self) -> Any:
        config = {
            "max_pool_connections": REQUESTS_IN_FLIGHT,
            "read_timeout": store.SILENCE_SECONDS,
            "retries": {"total_max_attempts": _ATTEMPTS},
            **self.options.get("config_kwargs", {}),
        }
        fs = fsspec.url_to_fs(self._url, **{**self.options, "config_kwargs": config})[0]
        fs.retries = 1  # each of its five attempts would hold all of botocore's
        return fs

    def _get(self, file: File, start: int, end: int) -> bytes:
        # s3fs' own ranged read sends no If-Match, so an old footer could meet new bytes.
        bucket, key, _ = self.fs.split_path(file.path)
        asked = {"Bucket": bucket, "Key": key, "Range": f"bytes={start}-{end - 1}", **self.fs.req_kw}
        if file.version:
            asked["IfMatch"] = f'"{file.version}"'
        body = self.fs.call_s3("get_object", **asked)["Body"]
        return bytes(fsspec.asyn.sync(self.fs.loop, body.read))
