"""Where a job runs."""

import math
import os
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypedDict

from scalers.errors import ConfigError


class ClusterArguments(TypedDict, total=False):
    """The keyword arguments that every job takes. See `ClusterOptions`."""

    client: Any
    scheduler: str | None
    scheduler_file: str | os.PathLike[str] | None
    workers: int | None
    wait_workers: int | None
    wait_timeout: float | None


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
        if (
            len(
                given := [
                    name
                    for name in ("scheduler", "scheduler_file", "workers")
                    if getattr(self, name) is not None
                ]
            )
            > 1
        ):
            raise ConfigError(f"{given[0]} and {given[1]} name different clusters", "give one of them")
        for name in ("workers", "wait_workers", "wait_timeout"):
            value, kinds = getattr(self, name), (int, float) if name == "wait_timeout" else int
            if value is not None and not (isinstance(value, kinds) and 0 < value < math.inf):
                raise ConfigError(f"{name} must be a number above 0, not {value!r}")

    @property
    def is_chosen(self) -> bool:
        return any(
            choice is not None for choice in (self.client, self.scheduler, self.scheduler_file, self.workers)
        )

    @property
    def timeout(self) -> float:
        return self.wait_timeout or 120.0

    def with_default(self, client: Any, address: str | None) -> "ClusterOptions":
        return replace(self, client=client, scheduler=address or None)

    def refuse_waiting(self) -> None:
        if self.wait_workers:
            raise ConfigError(
                "wait_workers needs a cluster, and none was given", "give a scheduler's address or file"
            )


def current_client() -> Any:
    if "distributed" in sys.modules:
        with suppress(ValueError):
            return sys.modules["distributed"].default_client()
    return None
