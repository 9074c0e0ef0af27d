"""The files that a fit or a check reads."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

from scalers.dataset import listing, patterns
from scalers.dataset.disk import open_store
from scalers.dataset.folder_keys import overruled_keys
from scalers.dataset.gaps import describe_gaps
from scalers.dataset.links import preference
from scalers.dataset.listing import DataFile
from scalers.dataset.reader import ParquetFile
from scalers.dataset.store import PathLike, StorageOptions, Store
from scalers.errors import ConfigError, DataError, abridge

if TYPE_CHECKING:
    from scalers.dataset.where import Where


@dataclass(frozen=True)
class Sources:
    """`stores` are the sources as they were named, and `files` has each selected file once."""

    stores: list[Store]
    files: list[DataFile]
    where: Where | None

    @staticmethod
    def find(
        source: PathLike | Sequence[PathLike],
        where: Where | None,
        options: StorageOptions,
        min_partitions: int | None = None,
    ) -> Sources:
        """List the files that `where` does not rule out. Fewer than `min_partitions` is an error."""
        locations = [source] if isinstance(source, str | os.PathLike) else source
        stores = [open_store(location, options) for location in locations]
        sources = Sources(stores, _select(stores, where), where)
        if not sources.files:
            raise no_files(sources.name, where)
        if min_partitions and sources.partitions < min_partitions:
            gaps = describe_gaps({file.keys for file in sources.files}, where)
            raise DataError(
                f"the fit selects {sources.partitions:,} partitions of {sources.name}, fewer than "
                f"the {min_partitions:,} required" + (f"; missing: {abridge(gaps)}" if gaps else ""),
                "check for missing days, or lower --min-partitions",
            )
        return sources

    @property
    def name(self) -> str:
        return abridge((store.name for store in self.stores), 3)

    @property
    def addresses(self) -> list[str]:
        """The addresses of the sources. That of a pattern has its wildcards."""
        return list(dict.fromkeys(store.url for store in self.stores))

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


def no_files(name: str, where: Where | None) -> DataError:
    return DataError(f"`where` selects no file in {name}" if where else f"no data file in {name}")


def is_paths(source: Any) -> bool:
    if isinstance(source, list | tuple):
        return bool(source) and all(isinstance(item, str | os.PathLike) for item in source)
    return isinstance(source, str | os.PathLike)


def parse_where(sql: str | None) -> Where | None:
    if sql is None:
        return None
    if not isinstance(sql, str):
        raise ConfigError("`where` must be SQL text", "write a condition such as day < '2026-10-01'")
    from scalers.dataset.where import Where  # sqlglot is slow to import

    return Where.parse(sql)


def _select(stores: list[Store], where: Where | None) -> list[DataFile]:
    """The files to read. Folders do not prune by a key that the files' own column overrules."""
    checked: set[str] = set()
    listed = []
    for store in stores:
        files = _list(store, where, checked)
        if where and (overruled := _overruled(store, files, where, checked)):
            files = _list(store, where.without(overruled), checked)
        listed += files
    # The files of one plain source are already distinct, and in order.
    return listed if len(stores) == 1 and listed and listed[0].store is stores[0] else _once(listed)


def _list(store: Store, where: Where | None, checked: set[str]) -> list[DataFile]:
    if patterns.is_pattern(store):
        return patterns.list_pattern(store, where, checked)
    return listing.list_source(store, where, checked).files


def _overruled(store: Store, selected: list[DataFile], where: Where, checked: set[str]) -> frozenset[str]:
    """The keys in `where` that a source's files overrule, as the schema of one of them tells."""
    for sample in (selected or _list(store, None, checked))[-1:]:
        # A footer is read only if some type of column could overrule a folder.
        if overruled_keys(sample, where.names, dict.fromkeys(where.names, "timestamp")):
            with suppress(DataError):  # a damaged file is named if it is ever read
                schema = ParquetFile(sample.store, sample.file).footer.schema
                return overruled_keys(sample, where.names, dict(schema.types))
    return frozenset()


def _once(files: list[DataFile]) -> list[DataFile]:
    """Every file once, in the order of their addresses, however the sources overlap or link."""

    def rank(file: DataFile, address: str) -> tuple[object, ...]:
        # Of two sources that hold it, the outer one has more of its folders decide.
        return preference(file.file.path, is_linked=file.url != address), -len(file.relative)

    routes = defaultdict(list)
    for store, grouped in groupby(files, key=lambda file: file.store):
        found = list(grouped)
        for file, address in zip(found, store.resolve_all([file.file.path for file in found]), strict=True):
            routes[address].append(file)
    chosen = [
        min(found, key=partial(rank, address=address)) if found[1:] else found[0]
        for address, found in routes.items()
    ]
    return sorted(chosen, key=lambda file: file.url)
