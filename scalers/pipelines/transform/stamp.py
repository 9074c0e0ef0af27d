"""The stamp in each output's footer, which is all the state that transform keeps."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from scalers.errors import DataError
from scalers.parquet.footer import Footer
from scalers.parquet.thrift import unzigzag

KEY = b"scalers.stamp"
VERSION = 1


class Stamp(msgspec.Struct, frozen=True, kw_only=True):
    """`columns` were written by this run, and `earlier` still hold other runs' scales, by artifact.

    PyArrow copies footer metadata into files derived from this one; `digest` tells those apart.
    """

    version: int = VERSION
    artifact_id: str
    direction: str
    columns: list[str]
    earlier: dict[str, list[str]]
    source: str
    source_identity: str
    digest: str

    def scaled(self) -> dict[str, str]:
        """For each column that holds scaled values, the artifact that scaled it."""
        earlier = {name: artifact for artifact, names in self.earlier.items() for name in names}
        return earlier | dict.fromkeys(self.columns if self.direction == "forward" else (), self.artifact_id)


def digest(rows: int, chunk_sizes: Iterable[int]) -> str:
    return hashlib.sha256(",".join(map(str, [rows, *chunk_sizes])).encode()).hexdigest()[:16]


def read_stamp(footer: Footer) -> Stamp | None:
    """The stamp of a file that scalers wrote, and None for any other."""
    with suppress(msgspec.DecodeError, UnicodeError):
        stamp = msgspec.json.decode(footer.schema.entries.get(KEY, b""), type=Stamp)
        if stamp.version > VERSION:
            raise DataError("a newer version of scalers wrote it", "upgrade scalers")
        if stamp.digest == digest(
            footer.rows, (unzigzag(chunk.size) for group in footer.groups for chunk in group.chunks)
        ):
            return stamp
    return None
