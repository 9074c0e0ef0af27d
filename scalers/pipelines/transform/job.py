"""What the tasks of a transform share, and what they return."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from scalers.dataset.listing import DataFile
from scalers.dataset.store import Store
from scalers.fitted.notices import Notices, Reports
from scalers.fitted.step_fit import StepFit
from scalers.fitted.units import Binding, Unit, bind, outputs


@dataclass(frozen=True)
class Job:
    """`single` is true when DEST is one file."""

    fits: tuple[StepFit, ...]
    artifact_id: str
    inverse: bool
    dest: Store
    single: bool

    @property
    def direction(self) -> str:
        return "inverse" if self.inverse else "forward"

    @cached_property
    def units(self) -> list[Unit]:
        return bind(self.fits, self.inverse)

    @cached_property
    def bindings(self) -> list[Binding]:
        return outputs(self.units)

    @cached_property
    def small_chunk_bytes(self) -> int:
        """Below this size, a chunk's time goes on Python and not on arithmetic."""
        return 8 << 10 if any(fit.is_costly for fit in self.fits) else 256 << 10

    def path_for(self, file: DataFile) -> str:
        return self.dest.root if self.single else self.dest.path_of(file.relative)


@dataclass
class Written:
    rows: int = 0
    bytes_read: int = 0
    bytes_written: int = 0
    chunks: Counter[str] = field(default_factory=Counter)
    reports: Reports = field(default_factory=dict)

    @staticmethod
    def merge(parts: Sequence["Written"]) -> "Written":
        return Written(
            sum(part.rows for part in parts),
            sum(part.bytes_read for part in parts),
            sum(part.bytes_written for part in parts),
            sum((part.chunks for part in parts), Counter()),
            Notices(*(part.reports for part in parts)).reports,
        )
