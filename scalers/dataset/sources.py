"""The files that a fit or a check reads."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from scalers.dataset import listing
from scalers.dataset.disk import open_store
from scalers.dataset.folder_keys import overruled_keys
from scalers.dataset.listing import DataFile
from scalers.dataset.reader import ParquetFile
from scalers.dataset.store import PathLike, StorageOptions, Store
from scalers.errors import ConfigError, DataError, abridge

if TYPE_CHECKING:
    from scalers.dataset.where import Where


@dataclass(frozen=True)
class Sources:
    stores: list[Store]
    files: list[DataFile]
    where: "Where | None"
    given: list[Store]

    @staticmethod
    def find(
        source: PathLike | Sequence[PathLike],
        where: "Where | None",
        options: StorageOptions,
        min_partitions: int | None = None,
    ) -> "Sources":
        """List the files that `where` does not rule out. Fewer than `min_partitions` is an error."""
        locations = [source] if isinstance(source, str | os.PathLike) else source
        stores = listing.expand(locations, options)
        sources = Sources(
            stores, _list(stores, where), where, [open_store(each, options) for each in locations]
        )
        if not sources.files:
            raise no_files(sources.name, where)
        if min_partitions and sources.partitions < min_partitions:
            raise DataError(
                f"the fit selects {sources.partitions:,} partitions of {sources.name}, fewer than "
                f"the {min_partitions:,} required",
                "check for missing days, or lower --min-partitions",
            )
        return sources

    @property
    def name(self) -> str:
        return abridge((store.name for store in self.stores), 3)

    @property
    def addresses(self) -> list[str]:
        """The addresses of the sources, and of what their patterns matched."""
        return list(dict.fromkeys(store.url for store in [*self.given, *self.stores]))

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


def _select(store: Store, where: "Where | None") -> list[DataFile]:
    """A source's files. Folders do not prune by a key that the files' own column overrules."""
    files = listing.list_source(store, where).files
    if where and (samples := files or listing.list_source(store, None).files):
        sample = samples[0]
        if where.names & dict(sample.keys).keys():
            with suppress(DataError):  # a damaged file is named if it is ever read
                types = dict(ParquetFile(sample.store, sample.file).footer.schema.types)
                if overruled := overruled_keys(sample, where.names, types):
                    return listing.list_source(store, where.without(overruled)).files
    return files


def _list(stores: list[Store], where: "Where | None") -> list[DataFile]:
    """Every file once, in the order of their addresses, however the sources overlap."""
    listed = [_select(store, where) for store in stores]
    if len(listed) == 1:
        return listed[0]
    by_url = {file.url: file for files in listed for file in files}
    return [by_url[url] for url in sorted(by_url)]
