"""The changes to DEST before and after a run writes its outputs: markers, and removals."""

import os
from collections.abc import Callable, Container, Iterable
from contextlib import suppress

from scalers.dataset import publish
from scalers.dataset.partitions import parent, partition_of
from scalers.errors import StorageError
from scalers.pipelines.transform.claim import ClaimLostError
from scalers.pipelines.transform.destination import REPEATING, Destination
from scalers.pipelines.transform.plan import Plan
from scalers.pipelines.transform.stamp import Scale, open_output
from scalers.threads import overlap

MARKER = "_SUCCESS"


class Commit:
    """Carries a plan out so that, wherever it is cut short, no `_SUCCESS` stands over a wrong table."""

    def __init__(self, destination: Destination, plan: Plan) -> None:
        self.destination, self.plan, self.job = destination, plan, destination.job
        self.claim, self.store = self.job.claim, self.job.claim.table
        self.written_folders = {parent(self.job.path_for(file)) for file in plan.write}
        self.changed = self._with_parents(self.written_folders | set(map(parent, plan.remove)))

    def begin(self) -> None:
        """Take the markers off every folder that is about to change."""
        if self.store.is_local:
            for path in filter(publish.is_temporary, self.destination.hidden):
                publish.clear_if_abandoned(path)
        if self.job.single:
            self.clear_temporary_files()
            return
        self.claim.check()
        if self.plan.replacing:
            self._refuse_latecomers(ignoring={*self.destination.paths, *self.plan.remove})
        folders = self.changed | self._with_parents(self.plan.still_repeating)
        listed = {folder for folder in folders if f"{folder}/{MARKER}" in self.destination.hidden}
        if not (self.store.is_local or self.plan.replacing):
            # A request for each new partition is spared; other runs add markers only above them.
            folders = listed | (folders & self._with_parents([self.job.dest.root]))
        self._unmark(folders)
        flagged = self.plan.repeating - self.destination.repeating
        self._each(lambda folder: publish.publish_bytes(self.store, f"{folder}/{REPEATING}", b""), flagged)
        self._sync(listed | flagged | self._with_parents([self.job.dest.root]))

    def finish(self) -> None:
        """Remove stale outputs, settle the claim, and only then write the markers."""
        self.claim.check()
        self._each(self.store.remove, self.plan.remove)
        self._sync(self.changed or {parent(self.job.dest.root)})
        if self.job.single:
            return
        cleared = self.plan.repeating - self.plan.still_repeating
        self._each(self.store.remove, [f"{folder}/{REPEATING}" for folder in cleared])
        self._remove_empty_folders()
        self.claim.settle()
        if self.plan.replacing:
            self._refuse_latecomers()
        marked = self._folders_to_mark() - self._with_parents(self.plan.still_repeating)
        self._each(self._mark, marked)
        try:
            self.claim.check()
        except ClaimLostError:
            self._unmark(marked)
            raise

    def abandon(self, error: BaseException) -> None:
        """Tidy up after a failure, which a second one must not hide."""
        self.clear_temporary_files()
        with suppress(StorageError):
            self.claim.release()
            lost = isinstance(error, ClaimLostError) and not self.job.single
            if lost and self.claim.is_overruled() and self.job.scale in self._scales():
                # An upload was under way as the claim was lost, and landed after the overwrite had ended.
                self.claim.take_over()
                self._unmark(self.changed)

    def clear_temporary_files(self) -> None:
        """Remove what killed writers left in the folders that this run writes to."""
        if self.store.is_local:
            for folder in {parent(self.job.dest.root)} if self.job.single else self.written_folders:
                publish.clear_folder(folder)

    def _refuse_latecomers(self, ignoring: Container[str] = ()) -> None:
        """The runs that an overwrite stops may have published files since it listed the table."""
        if self._scales(ignoring) - {self.job.scale}:
            self.claim.take_over()
            raise StorageError(
                f"another run wrote to {self.store.name} while it was being overwritten",
                f"run again with --overwrite, without `where`, and with {self.store.name} as DEST",
            )

    def _scales(self, ignoring: Container[str] = ()) -> set[Scale]:
        """The scales that stand in the table now."""
        files = [file for file in self.claim.data_files() if file.path not in ignoring]
        outputs = overlap(lambda file: open_output(self.store, file), files, not self.store.is_local)
        return {output.stamp.scale for output in outputs if output}

    def _mark(self, folder: str) -> None:
        path = f"{folder}/{MARKER}"
        # Only a marker that was listed can be there, unless another run has just added its twin.
        if path not in self.destination.hidden or not self.store.stat(path):
            publish.publish_bytes(self.store, path, b"")

    def _unmark(self, folders: Iterable[str]) -> None:
        self._each(self.store.remove, [f"{folder}/{MARKER}" for folder in folders])

    def _folders_to_mark(self) -> set[str]:
        """DEST; or with `where`, each selected partition and the folder at which `where` is decided."""
        dest = self.job.dest
        if not self.destination.where:
            return {dest.root} if self.destination.paths else set()
        folders = set()
        for partition in {partition_of(file.relative) for file in self.destination.sources.files}:
            names = partition.split("/")
            for depth in range(len(names) + 1):
                above = "/".join(names[:depth])
                if self.destination.decides(above):
                    folders |= {dest.path_of(above), dest.path_of(partition)}
                    break
        return folders

    def _remove_empty_folders(self) -> None:
        if self.store.is_local:
            for folder in sorted(self._with_parents(map(parent, self.plan.remove)), reverse=True):
                with suppress(OSError):
                    os.rmdir(folder)

    def _sync(self, folders: set[str]) -> None:
        if self.store.is_local:
            list(overlap(lambda folder: publish.sync_folder(self.store, folder), sorted(folders)))

    def _each(self, action: Callable[[str], None], paths: Iterable[str]) -> None:
        list(overlap(action, sorted(paths), not self.store.is_local))

    def _with_parents(self, folders: Iterable[str]) -> set[str]:
        """These folders, and those above them up to the claimed table."""
        found: set[str] = set()
        for folder in folders:
            while len(folder) >= len(self.store.root) and folder not in found:
                found.add(folder)
                folder = parent(folder)
        return found
