"""What the tasks of a transform share, and what they return."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import BinaryIO

from scalers.dataset.listing import DataFile
from scalers.dataset.publish import publish
from scalers.dataset.store import Store
from scalers.errors import StorageError
from scalers.formula.plan import Plan
from scalers.frames.transformer import Transformer
from scalers.notices import Notices, Reports
from scalers.parquet.changes import Declaration
from scalers.pipelines.transform.claim import Claim
from scalers.pipelines.transform.recipes import RecipeCache
from scalers.pipelines.transform.stamp import Scale, open_output


@dataclass(frozen=True)
class Job:
    """`single` is true when DEST is one file.

    `declared` gives the types of filled columns, for the files that lack them.
    """

    transformer: Transformer
    scale: Scale
    dest: Store
    single: bool
    overwrite: bool
    claim: Claim
    declared: Mapping[str, Declaration] = field(default_factory=dict)

    @property
    def artifact_id(self) -> str:
        return self.scale.artifact_id

    @property
    def direction(self) -> str:
        return self.scale.direction

    @property
    def inverse(self) -> bool:
        return self.scale.direction == "inverse"

    @property
    def plan(self) -> Plan:
        return self.transformer.plan

    @cached_property
    def recipes(self) -> RecipeCache:
        return RecipeCache(self.plan, self.declared)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "recipes"}

    def path_for(self, file: DataFile) -> str:
        return self.dest.root if self.single else self.dest.path_of(file.relative)

    def publish(self, file: DataFile) -> AbstractContextManager[BinaryIO]:
        """The output of a source file, which appears only while the run still holds its claim."""
        exclusive = self.single and not self.overwrite  # no claim guards a DEST that is one file
        return publish(
            self.dest,
            self.path_for(file),
            before=self.claim.check,
            if_present=self._refuse_other_scale if exclusive else None,
        )

    def _refuse_other_scale(self) -> None:
        file = self.dest.stat(self.dest.root)
        output = open_output(self.dest, file) if file else None
        if not output or output.stamp.scale != self.scale:
            raise StorageError(
                f"{self.dest.name} was written meanwhile, with another artifact or by another program",
                "choose another destination",
            )


@dataclass
class Written:
    rows: int = 0
    bytes_read: int = 0
    bytes_written: int = 0
    chunks: Counter[str] = field(default_factory=Counter)
    reports: Reports = field(default_factory=dict)

    @staticmethod
    def merge(parts: Sequence[Written]) -> Written:
        return Written(
            sum(part.rows for part in parts),
            sum(part.bytes_read for part in parts),
            sum(part.bytes_written for part in parts),
            sum((part.chunks for part in parts), Counter()),
            Notices(*(part.reports for part in parts)).reports,
        )
