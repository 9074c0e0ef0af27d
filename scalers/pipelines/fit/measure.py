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
from scalers.fitted.notices import Notices
from scalers.methods import Step
from scalers.pipelines.fit import plan
from scalers.pipelines.fit.cache import scan_cached
from scalers.pipelines.fit.gather import BATCH_ROWS, SORTED_ROWS, Gathered
from scalers.pipelines.fit.plan import Share
from scalers.pipelines.fit.request import Request, Stripe
from scalers.pipelines.fit.scan import scan, scan_footers
from scalers.pipelines.fit.survey import Survey

_SORTED_BYTES_PER_COLUMN = 1 << 20
_CHAIN = 16
_WORTH_CHECKING_FIRST = 1 << 30


def measure(
    sources: Sources,
    request: Request,
    options: ClusterOptions,
    progress: Progress | None,
    steps: Sequence[Step] = (),
    cache: Store | None = None,
) -> Gathered:
    """What the files hold. The names in `steps` are checked first."""
    last = lru_cache(partial(_peek, sources))
    with open_runner(options, sources.samples, progress) as runner:
        if steps and sources.size > _WORTH_CHECKING_FIRST:
            _check_names(runner, sources, last(), steps, request)
        if cache:
            return _read_cached(runner, sources, request, cache)
        return runner.run(fit_stage(runner, sources, request, last))


def _read_cached(runner: Runner, sources: Sources, request: Request, cache: Store) -> Gathered:
    shares = plan.fit_shares(sources.files, by_partition=True)
    waiting = 6 if sources.is_remote or not cache.is_local else 0
    try:
        return runner.run(_reading(scan_cached, (request, cache), shares, request, waiting))
    finally:
        if cache.is_local:
            clear_folder(cache.root)


def _peek(sources: Sources) -> Gathered:
    """The layout of the last file, which tends to have the newest schema."""
    return scan_footers(None, Share((sources.files[-1],)), Token())


def fit_stage(
    runner: Runner, sources: Sources, request: Request, last: Callable[[], Gathered]
) -> Stage[Share, Gathered]:
    larger = SORTED_ROWS // BATCH_ROWS if request.summarises_groups else 1
    target = plan.FIT_BYTES * larger
    if request.summarises and sources.size > target:
        # A wide table's summaries of a few rows each would take longer to merge than to make.
        [layout] = last().layouts
        target = max(target, _SORTED_BYTES_PER_COLUMN * len(layout.types))
    shares = plan.fit_shares(sources.files, target, plan.FIT_FILES * larger)
    # Threads that wait for a store would only make more requests.
    count = 1 if sources.is_remote and runner.is_local else plan.count_stripes(shares, runner.threads)
    striped = [share._replace(stripe=Stripe(number, count)) for share in shares for number in range(count)]
    stage = _reading(scan, request, striped, request, 2 if sources.is_remote else 0)
    return replace(stage, slices=count, join_slices=Gathered.join)


def _reading(
    function: Callable[[Any, Share, Token], Gathered],
    shared: Any,
    shares: list[Share],
    request: Request,
    waiting: int,
) -> Stage[Share, Gathered]:
    # Moments lose nothing by many merges in a row, as summaries would, and those of groups are large.
    chained = bool(request.keys) and not request.summarises
    return Stage(
        "reading",
        function,
        shared,
        shares,
        Gathered.merge,
        _CHAIN if chained else request.fan_in,
        waiting,
        chained,
    )


def _check_names(
    runner: Runner, sources: Sources, last: Gathered, steps: Sequence[Step], request: Request
) -> None:
    """Find a misspelt name from footers, not after a long pass. One usually settles it."""
    try:
        Survey.of(last, sources.name).choose(steps, request, Notices())
    except DataError:
        shares = [share for share in plan.fit_shares(sources.files) if not share.number]
        footers = runner.run(Stage("checking", scan_footers, None, shares, Gathered.merge, waiting=2))
        Survey.of(footers, sources.name).choose(steps, request, Notices())
