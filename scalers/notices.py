"""What a job reports: things that are not errors, but that the data's owner should know."""

import sys
import threading
import warnings
from collections.abc import Iterable

from scalers.errors import ScalersWarning, abridge

# For each kind, its line in a summary and the unit of its counts.
KINDS = {
    "infinite": ("infinite values were left out of the statistics", "values"),
    "no_columns": ("steps that found no column of their types", ""),
    "no_values": ("no values, so left unscaled", ""),
    "no_spread": ("no spread, so the scale is 1 or that of the whole data", "groups"),
    "no_spread_groups": ("groups with no spread take the whole data's scale", ""),
    "merged_bins": ("equal edges merged, so there are fewer bins", "groups"),
    "codes_not_kept": ("the older artifact has no codes to keep for", ""),
    "unknown": ("categories that the fit did not see", "rows"),
    "short_history": ("too few earlier rows, or no period, so null", "rows"),
    "no_history": ("no window holds min_rows values, so every row will give null", ""),
    "lost_key": ("the group's key was an infrequent category, so null", "rows"),
    "absent": ("column missing from some files", "files"),
    "small_groups": ("groups of under 10 rows have noisy statistics", "groups"),
    "empty_groups": ("groups with no values count as unseen", "groups"),
    "rough_quantiles": ("summaries shared a memory budget, so see rank_error", ""),
    "unseen": ("rows in groups that the fit did not see", "rows"),
    "undefined": ("values with no inverse became NaN", "values"),
    "stale_kept": ("outputs were kept though their source is gone", "files"),
    "unmarked": ("kept outputs may repeat rows of newer ones, so no _SUCCESS covers them", "files"),
    "unweighted": ("the weight column is missing, so each row counts once", ""),
}

type Reports = dict[str, dict[str, int]]


class Notices:
    """Counts by kind and by subject, which is usually a column. Threads may share one."""

    _lock = threading.Lock()

    def __init__(self, *parts: Reports) -> None:
        self.reports: Reports = {}
        for part in parts:
            for kind, counts in part.items():
                for subject, count in counts.items():
                    self.add(kind, subject, count)

    def add(self, kind: str, subject: str, count: float = 1) -> None:
        if count:
            with self._lock:
                counts = self.reports.setdefault(kind, {})
                counts[subject] = counts.get(subject, 0) + max(1, round(count))

    def warn(self) -> None:
        """On a Dask worker, the warnings also reach its clients."""
        distributed = sys.modules.get("distributed")
        for line in lines(self.reports):
            (distributed.warn if distributed else warnings.warn)(line, ScalersWarning, stacklevel=4)


def lines(reports: Reports) -> Iterable[str]:
    for kind, counts in reports.items():
        text, unit = KINDS[kind]
        plain = not unit or (kind in ("no_spread", "merged_bins") and set(counts.values()) == {1})
        yield f"{text}: " + abridge(
            name if plain else f"{name} ({count:,} {unit.removesuffix('s' * (count == 1))})"
            for name, count in counts.items()
        )
