"""The files that a fit or a check reads."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from scalers.dataset import listing
from scalers.dataset.listing import DataFile
from scalers.dataset.store import PathLike, StorageOptions, Store
from scalers.errors import ConfigError, DataError, abridge
from scalers.pipelines.fit.scan import sample_contradictions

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
        sources = Sources(stores, _list(stores, where), where)
        if where and (files := sources.files or _list(stores, None)):
            sources = sources.knowing(sample_contradictions(files[0], sources.trusted))
        if not sources.files:
            raise no_files(sources.name, where)
        return sources

    @property
    def trusted(self) -> frozenset[str]:
        """The names in `where` that folders decide, wherever they are partition keys."""
        return self.where.names - self.where.stored if self.where else frozenset()

    def knowing(self, contradicted: frozenset[str]) -> "Sources":
        """The files to read, given keys that some file stores with other values than its folders.

        The stored column wins. Most writers that store a key repeat the folder's value, and while that
        holds the folders go on deciding, which spares reading the partitions that they rule out.
        """
        if not self.where or not (doubted := contradicted & self.trusted):
            return self
        where = replace(self.where, stored=self.where.stored | doubted)
        return Sources(self.stores, _list(self.stores, where), where)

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
