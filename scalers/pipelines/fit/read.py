"""The one pass over a source of any kind."""

from collections.abc import Sequence
from typing import Any

from scalers.dataset.sources import Sources
from scalers.dataset.store import Store
from scalers.execution.options import ClusterOptions
from scalers.execution.progress import Progress
from scalers.frames import kinds
from scalers.pipelines.fit.from_memory import read_memory
from scalers.pipelines.fit.pass_result import PassResult
from scalers.pipelines.fit.request import StatisticsRequest
from scalers.steps import Step


def read(
    data: Any,
    request: StatisticsRequest,
    *,
    options: ClusterOptions,
    progress: Progress | None,
    steps: Sequence[Step] = (),
    cache: Store | None = None,
    array_names: Sequence[str] = (),
) -> PassResult:
    """Measure `Sources` or data in memory. The names in `steps` are checked before a long pass over files.

    Dask is imported only for data that needs it.
    """
    if isinstance(data, Sources):
        from scalers.pipelines.fit.from_files import read_files

        return read_files(data, request, options, progress, steps, cache)
    if kinds.is_series(data):
        name = array_names[0] if len(array_names) == 1 else data.name
        data = data.to_frame("x0" if name in (None, "") else name)
    if kinds.is_dask_frame(data) or kinds.is_dask_array(data):
        from scalers.pipelines.fit.from_dask import read_dask

        return read_dask(data, request, array_names, options, progress)
    return read_memory(data, request, array_names)
