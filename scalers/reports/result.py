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
    """What a fit did. `to_dict()` gives the fields as a dict.

    Attributes:
        artifact_id: The fit's id.
        columns: The fitted input columns.
        rows: The rows that were selected.
        partitions: The partitions that were selected.
        files: The files that were selected, cached ones too.
        files_skipped: Those whose statistics came from the cache.
        bytes_read: The size of the footers and column chunks that were needed from the others.
        seconds: The job's wall time.
        missing: The count of null and NaN in each column that has any.
        rank_error: A bound on the error of quantiles, as a share of the rows; None if there are none.
        reports: What the data's owner should know, as counts by kind and then by column.
    """

    partitions: int
    missing: dict[str, int]
    rank_error: float | None


class TransformResult(JobResult, frozen=True, kw_only=True):
    """What a transform did. `to_dict()` gives the fields as a dict.

    Attributes:
        artifact_id: The id of the fit that was applied.
        columns: That fit's input columns.
        rows: The rows of all the selected files.
        files: The files that were selected, skipped ones too.
        files_skipped: Those whose output was up to date.
        files_removed: The outputs that were deleted because their source is gone.
        bytes_read: The size of the footers and column chunks that were read.
        bytes_written: The size of the new outputs.
        seconds: The job's wall time.
        chunks: How many column chunks took each route: copy, dictionary or recode.
        reports: What the data's owner should know, as counts by kind and then by column.
    """

    files_removed: int
    bytes_written: int
    chunks: dict[str, int]
