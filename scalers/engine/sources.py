"""The files that a fit or a check reads."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import polars as pl

from scalers.dataset import listing
from scalers.dataset.listing import DataFile
from scalers.dataset.reader import ParquetFile
from scalers.dataset.store import PathLike, StorageOptions, Store
from scalers.errors import ConfigError, DataError, abridge
from scalers.stats import groups

if TYPE_CHECKING:
    from scalers.dataset.where import Where


@dataclass(frozen=True)
class Sources:
    stores: list[Store]
    files: list[DataFile]
    where: "Where | None"

    @staticmethod
    def find(
        source: PathLike | Sequence[PathLike], where: "Where | None", options: StorageOptions
    ) -> "Sources":
        stores = listing.expand([source] if isinstance(source, str | os.PathLike) else source, options)
        files = _list(stores, where)
        if where and (stored := _contradicted_keys((files or _list(stores, None))[:1], where)):
            where = replace(where, stored=stored)
            files = _list(stores, where)
        sources = Sources(stores, files, where)
        if not files:
            raise no_files(sources.name, where)
        return sources

    @property
    def name(self) -> str:
        return abridge((store.name for store in self.stores), 3)

    @property
    def size(self) -> int:
        return sum(file.file.size for file in self.files)

    @property
    def partitions(self) -> int:
        return len({(file.store, file.keys) for file in self.files})

    @property
    def samples(self) -> list[DataFile]:
        """One file of each source."""
        return list({file.store: file for file in self.files}.values())[:8]

    @property
    def is_remote(self) -> bool:
        return not all(store.is_local for store in self.stores)


def no_files(name: str, where: "Where | None") -> DataError:
    return DataError(f"`where` selects no file in {name}" if where else f"no data file in {name}")


def is_paths(source: Any) -> bool:
    if isinstance(source, list | tuple):
        return bool(source) and all(isinstance(item, str | os.PathLike) for item in source)
    return isinstance(source, str | os.PathLike)


def parse_where(sql: str | None) -> "Where | None":
    if sql is None:
        return None
    if not isinstance(sql, str):
        raise ConfigError("`where` must be SQL text", "write a condition such as day < '2026-10-01'")
    from scalers.dataset.where import Where  # sqlglot is slow to import

    return Where.parse(sql)


def _list(stores: list[Store], where: "Where | None") -> list[DataFile]:
    """Every file once, in the order of their addresses, however the sources overlap."""
    listed = [listing.list_source(store, where).files for store in stores]
    if len(listed) == 1:
        return listed[0]
    by_url = {file.url: file for files in listed for file in files}
    return [by_url[url] for url in sorted(by_url)]


def _contradicted_keys(samples: list[DataFile], where: "Where") -> frozenset[str]:
    """The keys in `where` that a sample file also stores, with values other than its folders'.

    The stored column wins. Most writers that store a key repeat the folder's value, and there the
    folders can go on deciding, which spares reading the partitions that they rule out.
    """
    contradicted = set()
    for file in samples:
        with suppress(DataError):  # a file that is damaged is named if it is ever selected
            source = ParquetFile(file.store, file.file)
            keys = {
                name: value
                for name, value in file.keys
                if name in where.names and name in source.footer.schema.columns
            }
            first = [group for group in source.footer.groups if group.rows][:1]
            for name, stored in zip(
                keys, source.decode(first, list(keys)) if keys and first else (), strict=False
            ):
                folder = groups.key_frame([pl.Series([keys[name]], dtype=pl.String)])
                if (groups.locate(groups.key_frame([stored.unique()]), folder) < 0).any():
                    contradicted.add(name)
    return frozenset(contradicted)
