"""The part of DEST that a run answers for, and how it lines up with the source."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from scalers.dataset import listing
from scalers.dataset.file import File
from scalers.dataset.listing import Listing
from scalers.dataset.partitions import is_partition, keys_in, parent, partition_of
from scalers.dataset.store import Store
from scalers.errors import ConfigError, StorageError, abridge
from scalers.pipelines.transform.check_destination import Pair
from scalers.pipelines.transform.job import Job

if TYPE_CHECKING:
    from scalers.dataset.where import Where

# An empty file in each folder whose outputs may repeat rows of newer ones. It outlives a killed run,
# after which the source may expire and leave no other trace of that.
REPEATING = "_REPLACING"


class Destination:
    """DEST as it was listed. `paths` maps each output that the run should leave to its source file."""

    def __init__(self, job: Job, source: Store, sources: Listing, where: Where | None) -> None:
        self.job, self.store, self.source, self.sources, self.where = job, job.dest, source, sources, where
        self.paths = {job.path_for(file): file for file in sources.files}
        self._refuse_overlap()
        self.existing, self.hidden = self._list()

    def _list(self) -> tuple[dict[str, File], set[str]]:
        """The data files that `where` does not rule out, by path, and the paths of the hidden ones."""
        root = self.store.stat(self.store.root)
        if self.job.single:
            return {self.store.root: root} if root else {}, set()
        if root:
            raise StorageError(f"{self.store.name} is a file, but the destination must be a folder")
        found = listing.list_folder(self.store, self.where, mirrored=self.source)
        return {file.file.path: file.file for file in found.files}, {file.path for file in found.hidden}

    def pairs(self) -> list[Pair]:
        """Every file whose footer must be read. In a table with no settled claim, that is all outputs."""
        others = {file.path: file for file in self.job.claim.unvetted}
        pairs = [Pair(file, self.existing.get(path)) for path, file in self.paths.items()]
        return pairs + [
            Pair(None, file) for path, file in (others | self.existing).items() if path not in self.paths
        ]

    @property
    def repeating(self) -> set[str]:
        return {parent(path) for path in self.hidden if path.endswith(f"/{REPEATING}")}

    def holds(self, path: str) -> bool:
        return _within(path, self.store.root)

    def partition(self, path: str) -> str:
        """The partition of an output. SOURCE itself may be one."""
        partition = partition_of(self.store.relative(path))
        name = self.source.root.rpartition("/")[2]
        if self.sources.kind != "file" and is_partition(name):
            return f"{name}/{partition}".rstrip("/")
        return partition

    def decides(self, folder: str) -> bool:
        """Whether a folder, relative to DEST, has every key that `where` names."""
        return not self.where or self.where.names <= dict(keys_in(f"{self.source.root}/{folder}")).keys()

    def selects(self, path: str) -> bool:
        """Whether `where` selects a listed output, and does not merely fail to rule it out."""
        return self.decides(parent(self.store.relative(path)))

    def is_from_source(self, path: str, stamped_source: str) -> bool:
        if path in self.paths:
            return stamped_source == self.paths[path].url
        if self.sources.kind == "delta":
            return stamped_source.startswith(f"{self.source.url}/")
        return stamped_source == self.source.url_of(self.source.path_of(self.store.relative(path)))

    def _refuse_overlap(self) -> None:
        """Compare the two trees with links followed, those inside them too."""
        if len(self.paths) < len(self.sources.files):
            raise ConfigError(f"two files of {self.source.name} would have the same output")
        sources, outputs = {self.source.url}, {self.store.url}
        if self.sources.kind != "file":
            sources.update(self._resolved(self.source, (file.file.path for file in self.sources.files)))
        if not self.job.single:
            outputs.update(self._resolved(self.store, self.paths))
        inside = [url for url in sources if _within(url, self.store.url)]
        inside += [url for url in outputs if _within(url, self.source.url)]
        if inside or sources & outputs:
            shared = abridge((url.removeprefix("file://") for url in sorted(inside or sources & outputs)), 1)
            raise StorageError(
                f"the destination {self.store.name} overlaps the source {self.source.name}, at {shared}",
                "write the output to a folder of its own",
            )

    @staticmethod
    def _resolved(store: Store, paths: Iterable[str]) -> list[str]:
        return [store.resolve(folder) for folder in set(map(parent, paths))]


def _within(url: str, root: str) -> bool:
    return f"{url}/".startswith(f"{root.rstrip('/')}/")
