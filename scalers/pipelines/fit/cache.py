"""Statistics kept for each share of each partition, so that a refit reads only what is new."""

import hashlib
import io
import zlib
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import polars as pl

import scalers
from scalers.dataset.folder_keys import overruled_keys
from scalers.dataset.publish import publish_bytes
from scalers.dataset.store import Changed, Store
from scalers.execution.cancel import Token
from scalers.pipelines.fit.gather import Gathered
from scalers.pipelines.fit.plan import Share
from scalers.pipelines.fit.request import Layout, Request
from scalers.pipelines.fit.scan import scan, scan_footers
from scalers.stats.groups import NO_KEYS
from scalers.stats.summary import Summary
from scalers.stats.table import Feature, Table, View

_VERSION = 3

_Array = tuple[str, list[int], bytes]


class _Table(msgspec.Struct, array_like=True):
    view: View
    keys: bytes
    rows: _Array
    features: list[Feature]
    moments: _Array
    summaries: list[tuple[Feature, list[_Array]]]


class _Entry(msgspec.Struct, array_like=True):
    key: str
    tables: list[_Table]
    layouts: list[tuple[Layout, tuple[str, int]]]
    widths: dict[str, tuple[str, int]]
    rows: int


def scan_cached(job: tuple[Request, Store], share: Share, token: Token) -> Gathered:
    request, cache = job
    if not all(file.file.version for file in share.files):  # nothing would tell that a file has changed
        return scan(request, share, token)
    named = request.where.names & dict(share.files[0].keys).keys() if request.where else frozenset()
    # Which keys the files store is known from an entry, or else from their footers.
    found = _load(cache, _key(request, share, {}))
    stored = {}
    if named:
        layouts = (found or scan_footers(None, share, token)).layouts
        stored = {name: kind for layout in layouts for name, kind in layout.types if name in named}
    key = _key(request, share, stored)
    if found := _load(cache, key) if stored else found:
        return replace(found, files_skipped=0 if share.number else len(share.files))
    gathered = scan(request, share, token)
    publish_bytes(cache, cache.path_of(f"{key}.stats"), _encode(gathered, key))
    return gathered


def _load(cache: Store, key: str) -> Gathered | None:
    if entry := cache.stat(cache.path_of(f"{key}.stats")):
        # A damaged entry is simply made again.
        with suppress(Changed, msgspec.DecodeError):
            return _decode(cache.read(entry, [(0, entry.size)])[0], key)
    return None


def _key(request: Request, share: Share, stored: dict[str, str]) -> str:
    """All that the statistics depend on. Conditions that only pick partitions are left out.

    `stored` has the types of the keys that `where` names and the files also store. They are part of
    the key, since an entry vouches that those columns agree with their folders.
    """
    keys = dict(share.files[0].keys).keys() - overruled_keys(share.files[0], stored, stored)
    conditions = sorted(condition.sql for condition in request.where.on_rows(keys)) if request.where else []
    files = [(file.url, file.file.identity, file.keys) for file in share.files]
    versions = (_VERSION, scalers.__version__, pl.__version__, np.__version__)
    described = (
        versions,
        request.picks,
        request.ranks_only,
        request.weight,
        conditions,
        sorted(stored),
        files,
        share.number,
        share.of,
    )
    return hashlib.sha256(ascii(described).encode()).hexdigest()[:40]


def _encode(gathered: Gathered, key: str) -> bytes:
    tables = [
        _Table(
            view,
            table.keys.write_ipc(None).getvalue() if view.by else b"",
            _packed(table.rows),
            table.features,
            _packed(table.moments),
            [
                (feature, [_packed(array) for array in vars(summary).values()])
                for feature, summary in table.summaries.items()
            ],
        )
        for view, table in gathered.statistics.items()
    ]
    body = msgspec.msgpack.encode(
        _Entry(key, tables, list(gathered.layouts.items()), gathered.widths, gathered.rows)
    )
    return zlib.crc32(body).to_bytes(4) + body


def _decode(data: bytes, key: str) -> Gathered | None:
    body = memoryview(data)[4:]
    if (
        zlib.crc32(body).to_bytes(4) != data[:4]
        or (entry := msgspec.msgpack.decode(body, type=_Entry)).key != key
    ):
        return None
    statistics = {
        table.view: Table(
            pl.read_ipc(io.BytesIO(table.keys)) if table.view.by else NO_KEYS,
            _unpacked(table.rows),
            table.features,
            _unpacked(table.moments),
            {feature: Summary(*map(_unpacked, arrays)) for feature, arrays in table.summaries},
        )
        for table in entry.tables
    }
    return Gathered(statistics, dict(entry.layouts), entry.widths, entry.rows)


def _packed(array: np.ndarray[Any, Any]) -> _Array:
    return array.dtype.str, list(array.shape), array.tobytes()


def _unpacked(packed: _Array) -> np.ndarray[Any, Any]:
    dtype, shape, data = packed
    return np.frombuffer(data, dtype).reshape(shape)
