"""The claim on a table, which keeps two scales from ever being written into it.

A claim is one empty file, whose name says all: Polars refuses to read a folder that holds any other file
with content. A run first creates a provisional claim and then looks for rivals, so of two runs at least one
sees the other, on any store. An overwrite creates an unfinished claim and then removes its rivals, whose
runs notice before they publish their next file. A run that completes leaves a settled claim.
"""

import hashlib
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from scalers.dataset import publish
from scalers.dataset.file import File
from scalers.dataset.partitions import is_hidden, is_partition, parent
from scalers.dataset.store import Store
from scalers.errors import StorageError
from scalers.pipelines.transform.stamp import Scale
from scalers.threads import overlap

SETTLED, UNFINISHED = "claim", "unfinished"

_NAME = re.compile(r"_scalers\.(\w+\.[\w-]+)\.(\w+)\.([\w-]+)")


class ClaimLostError(StorageError):
    """The claim that a run holds has been removed."""


class ClaimFile(NamedTuple):
    """`scale` is a `Scale.label`, and `source` a digest of the source table's address."""

    folder: str
    scale: str
    source: str
    state: str

    @property
    def path(self) -> str:
        return f"{self.folder.rstrip('/')}/_scalers.{self.scale}.{self.source}.{self.state}"

    @property
    def is_provisional(self) -> bool:
        return self.state not in (SETTLED, UNFINISHED)

    @staticmethod
    def parse(path: str) -> ClaimFile | None:
        folder, _, name = path.rpartition("/")
        match = _NAME.fullmatch(name)
        return ClaimFile(folder or "/", *match.groups()) if match else None


def enclosing_folders(dest: Store, single: bool) -> list[Store]:
    """The folders whose claims DEST obeys, innermost first: its own, and up through `key=value` folders."""
    folders = [dest.parent() if single else dest]
    while is_partition(_name(folders[-1])):
        folders.append(folders[-1].parent())
    return folders


def claims_in(folder: Store) -> list[ClaimFile]:
    if folder.is_local:  # the folder may hold many files, whose sizes are not needed
        with folder.failing("list", folder.root):
            names = os.listdir(folder.root) if os.path.isdir(folder.root) else []
        paths = [folder.path_of(name) for name in names if name.startswith("_")]
    else:
        paths = [file.path for file in folder.children(folder.root)[1]]
    return [claim for claim in map(ClaimFile.parse, sorted(paths)) if claim]


class Claim:
    """One run's claim.

    Attributes:
        table: the folder that is claimed: DEST, or the table that DEST is part of.
        found: the claims that were there at the first look; `rivals` are those that forbid this run.
        unvetted: the table's data files, if no settled claim vouches for their scale.
    """

    def __init__(self, scale: Scale, source: Store, dest: Store, single: bool) -> None:
        """Look at the claims that are there. `source` is the folder that is read."""
        self.dest, self.single = dest, single
        self.folders = enclosing_folders(dest, single)
        depth = 0
        while depth + 1 < len(self.folders) and _name(source) == _name(self.folders[depth]):
            source, depth = source.parent(), depth + 1
        self.found = self._claims_above()
        claimed = {claim.folder for claim in self.found}
        depth = max([depth, *(at for at, folder in enumerate(self.folders) if folder.root in claimed)])
        self.table = self.folders[depth]
        digest = hashlib.sha256(source.url.encode()).hexdigest()[:8]
        self.own = ClaimFile(self.table.root, scale.label, digest, f"run-{uuid.uuid4().hex[:12]}")
        self.is_settled = False
        if not any(map(self._is_rival, self.found)):
            for claim in self.found:
                if claim.folder == self.table.root and claim.state == SETTLED:
                    self.own, self.is_settled = claim, True
        # Until the table has a settled claim, any of its partitions may hold another's claim or outputs.
        files = [] if self.is_settled or single else list(self._walk())
        self.unvetted = list(filter(_is_data, files))
        self.found += _claims_among(files)
        self.rivals = list(filter(self._is_rival, self.found))

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "unvetted": []}  # workers only check the claim

    def refuse_rivals(self, overwrite: bool, partial: bool) -> None:
        """`partial` says that the run selects partitions with `where`."""
        if not self.rivals or (overwrite and not self.single):
            return
        name = self.table.name
        whole = partial or self.table.root != self.dest.root
        how = f"--overwrite, in a run without `where` whose DEST is {name}" if whole else "--overwrite"
        if any(claim.state == UNFINISHED for claim in self.rivals):
            raise StorageError(
                f"an overwrite of {name} is unfinished, so it may hold outputs of another artifact",
                f"wait for that run, or finish it with {how}",
            )
        for claim in self.rivals:
            if claim.scale != self.own.scale:
                artifact_id, direction = claim.scale.split(".")
                raise StorageError(
                    f"{self.table.name_of(claim.folder)} is claimed for another artifact or direction "
                    f"({artifact_id}, {direction}), and a table must not mix scales",
                    f"choose another destination, or replace all of it with {how}",
                )
        raise another_source(name, "another source")

    def take(self, replacing: bool) -> bool:
        """Claim the table. False if a rival has come since the first look, which must then be repeated."""
        if self.single or (self.is_settled and not replacing):
            return True
        if replacing:
            if {claim.folder for claim in self._rivals_above()} - {claim.folder for claim in self.found}:
                return False
            self.take_over()
            return True
        self._create(self.own)
        if self._rivals_anywhere():
            self.table.remove(self.own.path)
            return False
        return True

    def take_over(self) -> None:
        """Mark the table as unfinished, and stop the runs of every other claim."""
        settled = self.own._replace(state=SETTLED)
        self.own = self.own._replace(state=UNFINISHED)
        self._create(self.own)
        for claim in {settled, *self._rivals_anywhere()} - {self.own}:
            self.table.remove(claim.path)
        publish.sync_folder(self.table, self.table.root)

    def check(self) -> None:
        """Stop the run if its claim is gone. A run of the same scale may have settled it."""
        if self.single:
            held = not self._rivals_above()
        else:
            held = any(self.table.stat(claim.path) for claim in (self.own, self.own._replace(state=SETTLED)))
        if not held:
            raise self._lost()

    def settle(self) -> None:
        """Leave one lasting claim in place of this run's, and of those that killed runs left."""
        self.check()
        if self.own.state == SETTLED:
            self._remove_provisional(self.found)
            return
        settled = self.own._replace(state=SETTLED)
        self._create(settled)
        found = self._claims_above()
        # A provisional rival will withdraw, since this run's claim was there first.
        if any(self._is_rival(claim) and not claim.is_provisional for claim in found):
            self.table.remove(settled.path)
            raise self._lost()
        self.table.remove(self.own.path)
        self.own = settled
        self._remove_provisional(found)

    def release(self) -> None:
        """After a failure, give a provisional claim up unless the table has data for it to guard."""
        if not self.single and self.own.is_provisional and not any(self.data_files()):
            self.table.remove(self.own.path)

    def data_files(self) -> Iterator[File]:
        """The data files that are in the table now."""
        return filter(_is_data, self._walk())

    def is_overruled(self) -> bool:
        """Whether a run of another scale has completed in this table."""
        return any(claim.scale != self.own.scale and claim.state == SETTLED for claim in self._claims_above())

    def _is_rival(self, claim: ClaimFile) -> bool:
        if claim == self.own:
            return False
        # Runs that each write one partition of a table may read from different places.
        other_source = claim.folder == self.dest.root == self.table.root and claim.source != self.own.source
        return claim.scale != self.own.scale or claim.state == UNFINISHED or other_source

    def _claims_above(self) -> list[ClaimFile]:
        return [claim for folder in self.folders for claim in claims_in(folder)]

    def _rivals_above(self) -> list[ClaimFile]:
        return list(filter(self._is_rival, self._claims_above()))

    def _rivals_anywhere(self) -> list[ClaimFile]:
        # This lists the table's folder twice, so a claim that is being settled cannot slip between names.
        return [*self._rivals_above(), *filter(self._is_rival, _claims_among(self._walk()))]

    def _walk(self) -> Iterator[File]:
        """The table's files, level by level. Above DEST, only `key=value` folders are part of it."""
        level = [self.table.root]
        while level:
            only_partitions = level == [self.table.root] and self.table.root != self.dest.root
            below = []
            for folders, files in overlap(self.table.children, level, not self.table.is_local):
                yield from files
                for folder in folders:
                    name = folder.rpartition("/")[2]
                    if not is_hidden(name, True) and (is_partition(name) or not only_partitions):
                        below.append(folder)
            level = below

    def _create(self, claim: ClaimFile) -> None:
        publish.publish_bytes(self.table, claim.path, b"")
        publish.sync_folder(self.table, parent(claim.path))

    def _remove_provisional(self, claims: list[ClaimFile]) -> None:
        for claim in set(claims):
            if claim.is_provisional and claim._replace(state=SETTLED) == self.own:
                self.table.remove(claim.path)

    def _lost(self) -> ClaimLostError:
        return ClaimLostError(
            f"this run's claim on {self.table.name} is gone: another run has taken the folder over, "
            "or a worker cannot see it",
            "`scalers show` tells what is there; on a cluster, use an object store, or a path that every "
            "machine mounts",
        )


def another_source(name: str, source: str) -> StorageError:
    return StorageError(
        f"{name} was written from {source}",
        "choose another destination; or if the source has moved, run with --overwrite, which keeps the "
        "outputs of partitions that have expired",
    )


def _is_data(file: File) -> bool:
    return file.size > 0 and not is_hidden(file.path.rpartition("/")[2], False)


def _claims_among(files: Iterable[File]) -> list[ClaimFile]:
    return [claim for file in files if (claim := ClaimFile.parse(file.path))]


def _name(store: Store) -> str:
    return store.root.rpartition("/")[2]
