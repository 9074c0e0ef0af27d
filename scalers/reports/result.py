"""What a job returns, and what `--json` prints."""

from typing import Any

import msgspec

from scalers.notices import Reports


class JobResult(msgspec.Struct, frozen=True, kw_only=True):
    """`files` includes `files_skipped`. `bytes_read` counts the footers and chunks asked for."""

    artifact_id: str
    rows: int
    files: int
    files_skipped: int
    bytes_read: int
    seconds: float
    columns: list[str]
    reports: Reports

    def to_dict(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)


class FitResult(JobResult, frozen=True, kw_only=True):
    """`missing` counts null and NaN in each column that has any."""

    partitions: int
    missing: dict[str, int]
    rank_error: float | None


class TransformResult(JobResult, frozen=True, kw_only=True):
    """`rows` counts those of skipped files too. `chunks` counts the column chunks by route."""

    files_removed: int
    bytes_written: int
    chunks: dict[str, int]
