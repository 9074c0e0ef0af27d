"""The stamp in each output's footer, which says what made the file, and from what."""

import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from scalers.dataset.file import File
from scalers.dataset.listing import DataFile
from scalers.dataset.reader import ParquetFile
from scalers.dataset.store import Store
from scalers.errors import DataError
from scalers.parquet.footer import Footer
from scalers.parquet.thrift import unzigzag

KEY = b"scalers.stamp"
VERSION = 1


class Scale(NamedTuple):
    """All that decides the values written. `direction` is "inverse", or any text for a way forward."""

    artifact_id: str
    direction: str

    @property
    def label(self) -> str:
        """The scale as part of a file's name."""
        return self.artifact_id + "." + re.sub(r"\W+", "-", self.direction)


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

    @property
    def scale(self) -> Scale:
        return Scale(self.artifact_id, self.direction)

    def is_made_from(self, source: DataFile) -> bool:
        """A file whose store gives no version may have changed at the same size, so it never counts."""
        same = (self.source, self.source_identity) == (source.url, source.file.identity)
        return same and bool(source.file.version)

    def scaled(self) -> dict[str, str]:
        """For each column that holds scaled values, the artifact that scaled it."""
        earlier = {name: artifact for artifact, names in self.earlier.items() for name in names}
        return earlier | dict.fromkeys(self.columns if self.direction != "inverse" else (), self.artifact_id)


class StampedFile(NamedTuple):
    stamp: Stamp
    footer: Footer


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


def open_output(store: Store, file: File) -> StampedFile | None:
    """The stamp and footer of a listed file; None if scalers did not write it, or it is gone."""
    try:
        output = ParquetFile(store, file)
    except DataError:
        # Another run may have replaced it since it was listed.
        now = store.stat(file.path)
        return open_output(store, now) if now and now != file else None
    with output:
        stamp = read_stamp(output.footer)
    return StampedFile(stamp, output.footer) if stamp else None
