"""All that a fit is, as plain data, and its identity."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa

from scalers.formula.bind import ParameterValues
from scalers.formula.fitted_step import FittedStep
from scalers.key_table import KeyTable
from scalers.notices import Reports
from scalers.ragged import Lists

DIGEST_SIZE = 10


class Training(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What a fit remembers of its data.

    `input_types` has every input column in order, with each type that it was seen with. `frames` has
    a random mark for each fit of a frame that went into it, and `keep_codes` is the id of the artifact
    whose codes it kept.
    """

    input_types: dict[str, list[str]]
    rows: int = 0
    weight: str | None = None
    where: str | None = None
    sources: tuple[str, ...] = ()
    file_digests: bytes = b""
    frames: tuple[str, ...] = ()
    from_array: bool = False
    keep_codes: str | None = None
    rank_error: float | None = None
    reports: Reports = {}
    created: str = ""
    versions: dict[str, str] = {}

    @property
    def files(self) -> int:
        return len(self.file_digests) // DIGEST_SIZE

    def file_set(self) -> set[bytes]:
        return {
            self.file_digests[at : at + DIGEST_SIZE] for at in range(0, len(self.file_digests), DIGEST_SIZE)
        }


def digest_files(urls: Iterable[str]) -> bytes:
    """Enough of each file's address to tell whether two fits share a file."""
    return b"".join(hashlib.blake2b(url.encode(), digest_size=DIGEST_SIZE).digest() for url in urls)


class StepRecord(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A step's method and options, and the columns that it chose, those without values too."""

    options: dict[str, Any]
    columns: tuple[str, ...]


@dataclass(frozen=True)
class Model:
    """`columns` has the fitted columns in the order of an array. A fit of format 1 keeps `released_id`."""

    steps: Sequence[StepRecord]
    fits: Sequence[FittedStep]
    columns: tuple[str, ...]
    training: Training
    released_id: str | None = None

    @property
    def artifact_id(self) -> str:
        return self.released_id or self.digest

    @cached_property
    def digest(self) -> str:
        """Of all that decides a value. Saved artifacts are checked against it, so it cannot change."""
        digest = hashlib.sha256()
        layout = list(self.training.input_types) if self.training.from_array else None
        digest.update(msgspec.json.encode([self.columns, layout, self.released_id]))
        for fit in self.fits:
            formulas = [link.formula for link in fit.links]
            digest.update(msgspec.json.encode([fit.settings, fit.columns, formulas], order="sorted"))
            digest.update(np.packbits(fit.has_values).data)
            _add_values(digest, fit.keys)
            for link in fit.links:
                for name in sorted(link.parameters):
                    digest.update(name.encode())
                    _add_values(digest, link.parameters[name])
        return digest.hexdigest()[:16]


def _add_values(digest: Any, values: ParameterValues) -> None:
    if isinstance(values, KeyTable):
        for column in values.frame.get_columns():
            _add_keys(digest, column.to_arrow())
    elif isinstance(values, pl.Series):
        _add_keys(digest, values.to_arrow())
    else:
        for array in (values.offsets, values.values) if isinstance(values, Lists) else (values,):
            digest.update(np.ascontiguousarray(array, "<f8").data)


def _add_keys(digest: Any, keys: pa.Array) -> None:
    """Their type, the places of their nulls, and the others' bytes as Arrow lays them out."""
    digest.update(f"{keys.type} {len(keys)}".encode())
    if keys.null_count:
        digest.update(bytes(keys.is_null().cast(pa.int8()).buffers()[1])[: len(keys)])
        keys = keys.drop_null()
    if not len(keys):
        return
    keys = keys.cast(pa.int8()) if keys.type == pa.bool_() else keys
    if keys.type in (pa.large_string(), pa.large_binary()):
        offsets = np.frombuffer(keys.buffers()[1], "<i8", len(keys) + 1, keys.offset * 8)
        digest.update(np.diff(offsets).data)
        start, stop = offsets[0], offsets[-1]
    else:
        start, stop = keys.offset * keys.type.byte_width, (keys.offset + len(keys)) * keys.type.byte_width
    digest.update(memoryview(keys.buffers()[-1] or b"")[start:stop])
