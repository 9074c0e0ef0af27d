"""Where a job runs."""

import math
import os
from dataclasses import dataclass
from typing import Any

from scalers.errors import ConfigError

CLUSTER_CHOICES = ("scheduler", "scheduler_file", "workers")


@dataclass(frozen=True)
class ClusterOptions:
    """A Dask client, a scheduler's address or file, or a number of local worker processes.

    A job starts once `wait_workers` are there. It fails if that takes over `wait_timeout` seconds,
    or if it is later left with no worker for as long.
    """

    client: Any = None
    scheduler: str | None = None
    scheduler_file: str | os.PathLike[str] | None = None
    workers: int | None = None
    wait_workers: int | None = None
    wait_timeout: float | None = None

    def __post_init__(self) -> None:
        given = [name for name in CLUSTER_CHOICES if getattr(self, name) is not None]
        if len(given) > 1:
            raise ConfigError(f"{given[0]} and {given[1]} name different clusters", "give one of them")
        for name, kind in (("workers", int), ("wait_workers", int), ("wait_timeout", int | float)):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, kind) and 0 < value < math.inf):
                raise ConfigError(f"{name} must be a number above 0, not {value!r}")

    @property
    def names_a_cluster(self) -> bool:
        return any(getattr(self, name) is not None for name in ("client", *CLUSTER_CHOICES))

    @property
    def timeout(self) -> float:
        return self.wait_timeout or 120.0
