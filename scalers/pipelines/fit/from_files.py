"""The pass over files, as Dask stages."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from scalers.dataset.publish import clear_folder
from scalers.dataset.sources import Sources
from scalers.dataset.store import Store
from scalers.errors import DataError
from scalers.execution.cancel import Token
from scalers.execution.choose import open_runner
from scalers.execution.options import ClusterOptions
from scalers.execution.progress import Progress
from scalers.execution.runner import Runner
from scalers.execution.stage import Stage
from scalers.notices import Notices
from scalers.pipelines.fit import slices
from scalers.pipelines.fit.cache import read_cached
from scalers.pipelines.fit.check_schemas import DatasetSchema
from scalers.pipelines.fit.pass_result import PassResult
from scalers.pipelines.fit.read_batches import read_footers, read_slice
from scalers.pipelines.fit.request import ColumnSlice, StatisticsRequest
from scalers.pipelines.fit.slices import FileSlice
from scalers.stats.variation import MOST_PARTITIONS, partition_id
from scalers.steps import Step

_SORTED_BYTES_PER_COLUMN = 1 << 20
# Groups' summaries take longer to merge than to make, so a task takes this many times the usual files.
_GROUP_SUMMARY_SLICES = 16
_CHAIN = 16
_WORTH_CHECKING_FIRST = 1 << 30


def read_files(
    sources: Sources,
    request: StatisticsRequest,
    options: ClusterOptions,
    progress: Progress | None,
    steps: Sequence[Step] = (),
    cache: Store | None = None,
) -> PassResult:
    """Measure the files. The names in `steps` are checked first."""
    last = lru_cache(partial(_peek, sources))
    with open_runner(options, sources.samples, progress) as runner:
        if steps and sources.size > _WORTH_CHECKING_FIRST:
            _check_names(runner, sources, last(), steps, request)
        if cache:
            return _read_with_cache(runner, sources, request, cache)
        return runner.run(fit_stage(runner, sources, _sparing_partitions(request, sources), last))


def _sparing_partitions(request: StatisticsRequest, sources: Sources) -> StatisticsRequest:
    """Measure one by one only the partitions that the sample will keep, unless `where` may empty them."""
    if request.last_partition < 0 or any(
        request.where and request.where.on_rows(names)
        for names in {frozenset(dict(file.keys)) for file in sources.files}
    ):
        return request
    ids = sorted(map(partition_id, {file.keys for file in sources.files}))
    return request._replace(last_partition=ids[:MOST_PARTITIONS][-1])


def _read_with_cache(
    runner: Runner, sources: Sources, request: StatisticsRequest, cache: Store
) -> PassResult:
    parts = slices.file_slices(sources.files, by_partition=True)
    waiting = 6 if sources.is_remote or not cache.is_local else 0
    try:
        return runner.run(_reading(read_cached, (request, cache), parts, request, waiting))
    finally:
        if cache.is_local:
            clear_folder(cache.root)


def _peek(sources: Sources) -> PassResult:
    """The layout of the last file, which tends to have the newest schema."""
    return read_footers(None, FileSlice((sources.files[-1],)), Token())


def fit_stage(
    runner: Runner, sources: Sources, request: StatisticsRequest, last: Callable[[], PassResult]
) -> Stage[FileSlice, PassResult]:
    larger = _GROUP_SUMMARY_SLICES if request.summarises_groups else 1
    target = slices.FIT_BYTES * larger
    if request.summarises and sources.size > target:
        # A wide table's summaries of a few rows each would take longer to merge than to make.
        [layout] = last().layouts
        target = max(target, _SORTED_BYTES_PER_COLUMN * len(layout.types))
    parts = slices.file_slices(sources.files, target, slices.FIT_FILES * larger)
    # Threads that wait for a store would only make more requests.
    count = 1 if sources.is_remote and runner.is_local else slices.count_column_slices(parts, runner.threads)
    by_columns = [
        file_slice._replace(columns=ColumnSlice(number, count))
        for file_slice in parts
        for number in range(count)
    ]
    stage = _reading(read_slice, request, by_columns, request, 2 if sources.is_remote else 0)
    return replace(stage, slices=count, join_slices=PassResult.side_by_side)


def _reading(
    function: Callable[[Any, FileSlice, Token], PassResult],
    shared: Any,
    parts: list[FileSlice],
    request: StatisticsRequest,
    waiting: int,
) -> Stage[FileSlice, PassResult]:
    # Moments lose nothing by many merges in a row, as summaries would, and those of groups are large.
    chained = bool(request.keys) and not request.summarises
    return Stage(
        name="reading",
        function=function,
        shared=shared,
        items=parts,
        merge=PassResult.merge,
        fan_in=_CHAIN if chained else request.fan_in,
        waiting=waiting,
        chained=chained,
        split=PassResult.split if request.has_counts else None,
        join=PassResult.join,
    )


def _check_names(
    runner: Runner, sources: Sources, last: PassResult, steps: Sequence[Step], request: StatisticsRequest
) -> None:
    """Find a misspelt name from footers, not after a long pass. One usually settles it."""
    try:
        DatasetSchema.of(last, sources.name).choose(steps, request, Notices())
    except DataError:
        parts = [file_slice for file_slice in slices.file_slices(sources.files) if not file_slice.number]
        footers = runner.run(Stage("checking", read_footers, None, parts, PassResult.merge, waiting=2))
        DatasetSchema.of(footers, sources.name).choose(steps, request, Notices())
