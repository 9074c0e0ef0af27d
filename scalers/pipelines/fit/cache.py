"""Statistics kept for each slice of each partition, so that a refit reads only what is new."""

import hashlib
import io
import zlib
from contextlib import suppress
from dataclasses import replace

import msgspec
import numpy as np
import polars as pl

import scalers
from scalers.dataset.file import Changed
from scalers.dataset.folder_keys import overruled_keys
from scalers.dataset.publish import publish_bytes
from scalers.dataset.store import Store
from scalers.execution.cancel import Token
from scalers.pipelines.fit.pass_result import PassResult
from scalers.pipelines.fit.read_batches import read_footers, read_slice
from scalers.pipelines.fit.request import Layout, StatisticsRequest
from scalers.pipelines.fit.slices import FileSlice
from scalers.stats import serialise

_VERSION = 6


class _Entry(msgspec.Struct, array_like=True):
    key: str
    index: serialise.Index
    streams: bytes
    layouts: list[tuple[Layout, tuple[str, int]]]
    widths: dict[str, tuple[str, int]]
    rows: int


def read_cached(job: tuple[StatisticsRequest, Store], file_slice: FileSlice, token: Token) -> PassResult:
    request, cache = job
    if not all(file.file.version for file in file_slice.files):  # nothing would tell that a file has changed
        return read_slice(request, file_slice, token)
    named = request.where.names & dict(file_slice.files[0].keys).keys() if request.where else frozenset()
    # Which keys the files store is known from an entry, or else from their footers.
    found = _load(cache, _key(request, file_slice, {}))
    stored = {}
    if named:
        layouts = (found or read_footers(None, file_slice, token)).layouts
        stored = {name: kind for layout in layouts for name, kind in layout.types if name in named}
    key = _key(request, file_slice, stored)
    if found := _load(cache, key) if stored else found:
        return replace(found, files_skipped=0 if file_slice.number else len(file_slice.files))
    found = read_slice(request, file_slice, token)
    publish_bytes(cache, cache.path_of(f"{key}.stats"), _encode(found, key))
    return found


def _load(cache: Store, key: str) -> PassResult | None:
    if entry := cache.stat(cache.path_of(f"{key}.stats")):
        # A damaged entry is simply made again.
        with suppress(Changed, msgspec.DecodeError):
            return _decode(cache.read(entry, [(0, entry.size)])[0], key)
    return None


def _key(request: StatisticsRequest, file_slice: FileSlice, stored: dict[str, str]) -> str:
    """All that the statistics depend on. Conditions that only pick partitions are left out.

    `stored` has the types of the keys that `where` names and the files also store. They are part of
    the key, since an entry vouches that those columns agree with their folders.
    """
    keys = dict(file_slice.files[0].keys).keys() - overruled_keys(file_slice.files[0], stored, stored)
    conditions = sorted(condition.sql for condition in request.where.on_rows(keys)) if request.where else []
    files = [(file.url, file.file.identity, file.keys) for file in file_slice.files]
    versions = (_VERSION, scalers.__version__, pl.__version__, np.__version__)
    described = (
        versions,
        request.steps,
        request.weight,
        conditions,
        sorted(stored),
        files,
        file_slice.number,
        file_slice.of,
    )
    return hashlib.sha256(ascii(msgspec.to_builtins(described, order="sorted")).encode()).hexdigest()[:40]


def _encode(found: PassResult, key: str) -> bytes:
    streams = io.BytesIO()
    index = serialise.write(found.statistics, streams.write)
    entry = _Entry(key, index, streams.getvalue(), list(found.layouts.items()), found.widths, found.rows)
    body = msgspec.msgpack.encode(entry)
    return zlib.crc32(body).to_bytes(4) + body


def _decode(data: bytes, key: str) -> PassResult | None:
    body = memoryview(data)[4:]
    if zlib.crc32(body).to_bytes(4) != data[:4]:
        return None
    entry = msgspec.msgpack.decode(body, type=_Entry)
    if entry.key != key:
        return None
    statistics = serialise.read(
        entry.index, lambda spans: [entry.streams[at : at + size] for at, size in spans]
    )
    return PassResult(statistics, dict(entry.layouts), entry.widths, entry.rows)
