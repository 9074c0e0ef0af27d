"""DEST: what may be written there, which outputs are stale, and the `_SUCCESS` markers."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from scalers.dataset import listing, publish
from scalers.dataset.listing import DataFile, Listing
from scalers.dataset.partitions import is_partition, keys_in, parent, partition_of
from scalers.dataset.store import File, Store
from scalers.errors import ConfigError, StorageError, abridge
from scalers.pipelines.transform.audit import Existing, Pair
from scalers.pipelines.transform.job import Job
from scalers.threads import overlap

if TYPE_CHECKING:
    from scalers.dataset.where import Where

MARKER = "_SUCCESS"

Stale = Literal["remove", "keep"] | None


@dataclass
class Decision:
    write: list[DataFile] = field(default_factory=list)
    remove: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    skipped_rows: int = 0


class Destination:
    """The part of DEST that a run answers for, as it was listed when the run began."""

    def __init__(self, job: Job, source: Store, sources: Listing, where: "Where | None") -> None:
        self.job, self.store, self.source, self.sources, self.where = job, job.dest, source, sources, where
        self.paths = {job.path_for(file): file for file in sources.files}
        self._refuse_overlap()
        self.hidden: list[File] = []
        self.outside: File | None = None
        root = self.store.stat(self.store.root)
        if job.single:
            self.existing = {self.store.root: root} if root else {}
            return
        if root:
            raise StorageError(f"{self.store.name} is a file, but the destination must be a folder")
        found = listing.list_folder(self.store, where, mirrored=source)
        self.existing = {file.file.path: file.file for file in found.files}
        self.hidden = found.hidden
        self.outside = next(
            (file for folder in found.pruned for file in listing.files_under(self.store, folder)), None
        )

    def pairs(self) -> list[Pair]:
        pairs = [Pair(file, self.existing.get(path)) for path, file in self.paths.items()]
        orphans = [file for path, file in self.existing.items() if path not in self.paths]
        return [*pairs, *(Pair(None, file) for file in [*orphans, self.outside] if file)]

    def decide(self, outputs: dict[str, Existing], overwrite: bool, stale: Stale) -> Decision:
        """What to write and what to remove, or a refusal."""
        foreign = {path: why for path, output in outputs.items() if (why := self._foreign(path, output))}
        for path, why in foreign.items():
            if not overwrite or self.outside:
                hint = "replace all of it with --overwrite" + (
                    ", in a run without `where`" if self.outside else ""
                )
                raise StorageError(
                    f"{self.store.name_of(path)} was written {why}, and a table must not mix them",
                    f"choose another destination, or {hint}",
                )
        decision = Decision()
        for path, file in self.paths.items():
            if path in outputs and outputs[path].up_to_date:
                decision.skipped_rows += outputs[path].rows
            else:
                decision.write.append(file)
        live = {partition_of(file.relative) for file in self.sources.files}
        for path in sorted(self.existing.keys() - self.paths.keys()):
            choice = stale or (
                "remove" if not self._from_source(path, outputs[path]) else self._usual_choice(path, live)
            )
            if choice == "keep" and path in foreign:
                raise StorageError(
                    f"{self.store.name_of(path)} was written {foreign[path]}, and has no source to "
                    "be made from again",
                    "choose another destination, or delete such outputs with --stale remove",
                )
            (decision.remove if choice == "remove" else decision.kept).append(path)
        return decision

    def begin(self, decision: Decision) -> None:
        """Take the markers off every folder that is about to change."""
        self.clear_temporary_files([])
        changed = self._with_parents([*map(self.job.path_for, decision.write), *decision.remove])
        # Not only those that were listed: a run on another partition may have added one since.
        markers = [f"{folder}/{MARKER}" for folder in sorted(changed)]
        markers = [marker for marker in markers if self.store.is_local or marker in self._listed]
        list(overlap(self.store.remove, markers, not self.store.is_local))
        for marker in self._listed.intersection(markers):
            publish.sync_folder(self.store, parent(marker))

    def finish(self, decision: Decision) -> None:
        list(overlap(self.store.remove, decision.remove, not self.store.is_local))
        if self.store.is_local:
            for folder in sorted(self._with_parents(decision.remove) - {self.store.root}, reverse=True):
                with suppress(OSError):
                    os.rmdir(folder)
            changed = self._with_parents([*map(self.job.path_for, decision.write), *decision.remove])
            list(
                overlap(
                    lambda folder: publish.sync_folder(self.store, folder),
                    sorted(changed or {parent(self.store.root)}),
                )
            )
        if not self.job.single:
            wanted = [f"{folder}/{MARKER}" for folder in sorted(self._marked_folders())]
            list(overlap(self._mark, wanted, not self.store.is_local))

    def clear_temporary_files(self, written: Sequence[DataFile]) -> None:
        """Remove what killed writers left: as listed, or in the folders of these outputs."""
        if self.store.is_local:
            for file in self.hidden:
                if publish.is_temporary(file.path):
                    publish.clear_if_abandoned(file.path)
            for folder in (
                {parent(self.store.root)}
                if self.job.single
                else {parent(self.job.path_for(file)) for file in written}
            ):
                publish.clear_folder(folder)

    @cached_property
    def _listed(self) -> set[str]:
        return {file.path for file in self.hidden}

    def _mark(self, path: str) -> None:
        # Only a marker that was listed can be there, unless another run has just added its twin.
        if path not in self._listed or not self.store.stat(path):
            publish.publish_bytes(self.store, path, b"")

    def _marked_folders(self) -> set[str]:
        """DEST, or each selected partition: from the folder where `where` is decided, down."""
        if not self.where:
            return {self.store.root}
        folders = set()
        for partition in {partition_of(file.relative) for file in self.sources.files}:
            names = partition.split("/")
            for depth in range(len(names) + 1):
                above = "/".join(names[:depth])
                if self.where.names <= dict(keys_in(f"{self.source.root}/{above}")).keys():
                    folders |= {self.store.path_of(above), self.store.path_of(partition)}
                    break
        return folders

    def _with_parents(self, paths: Iterable[str]) -> set[str]:
        folders: set[str] = set()
        for folder in () if self.job.single else set(map(parent, paths)):
            while len(folder) >= len(self.store.root) and folder not in folders:
                folders.add(folder)
                folder = parent(folder)
        return folders

    def _foreign(self, path: str, output: Existing) -> str | None:
        if not output.same_scale:
            return "with another artifact, or in the other direction"
        return None if self._from_source(path, output) else f"from another source, {output.source}"

    def _from_source(self, path: str, output: Existing) -> bool:
        if path in self.paths:
            return output.source == self.paths[path].url
        if self.sources.kind == "delta":
            return output.source.startswith(f"{self.source.url}/")
        return output.source == self.source.url_of(self.source.path_of(self.store.relative(path)))

    def _usual_choice(self, path: str, live: set[str]) -> Literal["remove", "keep"]:
        partition = partition_of(self.store.relative(path))
        if self.sources.kind == "delta":
            return "remove"
        if partition or is_partition(self.source.root.rpartition("/")[2]):
            return "remove" if partition in live else "keep"
        raise StorageError(
            f"the source of {self.store.name_of(path)} is gone; without partitions, it may have "
            "been rewritten or may have expired",
            "say which: --stale remove deletes such outputs, and --stale keep keeps them",
        )

    def _refuse_overlap(self) -> None:
        """Compare the two trees with links followed, those inside them too."""
        if len(self.paths) < len(self.sources.files):
            raise ConfigError(f"two files of {self.source.name} would have the same output")
        sources = {
            self.source.url,
            *(
                []
                if self.sources.kind == "file"
                else self._resolved(self.source, (file.file.path for file in self.sources.files))
            ),
        }
        outputs = {self.store.url, *([] if self.job.single else self._resolved(self.store, self.paths))}
        inside = [url for url in sources if _within(url, self.store.url)] + [
            url for url in outputs if _within(url, self.source.url)
        ]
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
