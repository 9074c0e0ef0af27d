"""What a fit remembers about its training data, and its identity."""

import hashlib
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np
import polars as pl

from scalers.fitted.notices import Reports
from scalers.fitted.step_fit import StepFit
from scalers.methods.knots import Knots

_DIGEST_SIZE = 10


class Training(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """`input_types` has every input column in order, with each type that it was seen with."""

    input_types: dict[str, list[str]]
    rows: int = 0
    weight: str | None = None
    where: str | None = None
    sources: tuple[str, ...] = ()
    file_digests: bytes = b""
    from_array: bool = False
    rank_error: float | None = None
    reports: Reports = {}
    created: str = ""
    versions: dict[str, str] = {}

    @property
    def files(self) -> int:
        return len(self.file_digests) // _DIGEST_SIZE

    def file_set(self) -> set[bytes]:
        return {
            self.file_digests[at : at + _DIGEST_SIZE] for at in range(0, len(self.file_digests), _DIGEST_SIZE)
        }


def digest_files(urls: Iterable[str]) -> bytes:
    """Enough of each file's address to tell whether two fits share a file."""
    return b"".join(hashlib.blake2b(url.encode(), digest_size=_DIGEST_SIZE).digest() for url in urls)


def identify(fits: Sequence[StepFit]) -> str:
    """A digest of steps and parameters. Saved artifacts are checked against it, so it cannot change."""
    digest = hashlib.sha256()
    for fit in fits:
        keys = [
            (column.to_physical() if column.dtype.is_temporal() else column).to_list() for column in fit.keys
        ]
        kinds = [str(dtype.base_type()) for dtype in fit.keys.dtypes if dtype != pl.Null]
        digest.update(
            ascii((msgspec.to_builtins([fit.step, fit.targets], order="sorted"), kinds, keys)).encode()
        )
        digest.update(np.packbits(fit.has_values).data)
        for name, values in sorted(fit.parameters.items()):
            digest.update(name.encode())
            for array in (values.offsets, values.values) if isinstance(values, Knots) else (values,):
                digest.update(np.ascontiguousarray(array, "<f8").data)
    return digest.hexdigest()[:16]
