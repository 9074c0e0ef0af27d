"""Memory, planning and refits as the data grows. Memory is the peak of a whole command."""

import sys
import time

import scalers
from tests.benchmarks.measure import peak_megabytes, remove
from tests.support.servers import SCALERS

PLAN = """
import sys, time
from scalers.pipelines.fit import measure
from scalers.execution import runner, stage as stages
from scalers.pipelines.fit.request import Request
from scalers.dataset.sources import Sources
from scalers import Standard
started = time.perf_counter()
request = Request.of([Standard()], False, None, None)
stage = measure.fit_stage(runner.Runner(None), Sources.find(sys.argv[1], None, None), request, None)
stages.build_graph(stage, shards=1, copy_shared=False)
open(sys.argv[2], "w").write(str(time.perf_counter() - started))
"""


def peaks(datasets, data, *flags):
    artifact, output = datasets.folder / "artifact.parquet", datasets.folder / "output"
    remove(output)
    fit = peak_megabytes(
        [
            *SCALERS,
            "fit",
            data.path,
            "-o",
            artifact,
            "--overwrite",
            "--columns",
            ",".join(data.columns),
            *flags,
        ]
    )
    transform = peak_megabytes([*SCALERS, "transform", data.path, "-a", artifact, "-o", output])
    remove(output)
    return fit, transform


def memory(datasets, report):
    found = {}
    for name, method in [
        *((name, "standard") for name in ("tall", "wide", "small", "one file", "lineitem")),
        ("tall", "robust"),
        ("wide", "robust"),
    ]:
        fit, transform = found[name, method] = peaks(datasets, datasets[name], "--method", method)
        report.limit(
            f"peak memory, {method}: {name}",
            max(fit, transform),
            " MB",
            1000,
            f"fit {fit:.0f}, transform {transform:.0f}",
        )
    larger = peaks(datasets, datasets.linked("tall-10", datasets.tall(), 80, 8))
    for job, small, large in zip(("fit", "transform"), found["tall", "standard"], larger, strict=True):
        report.limit(f"memory at ten times the rows: {job}", large / small, "×", 1.3, f"{large:.0f} MB")


def many_groups(datasets, report):
    cases = {
        "200,000 groups × 20 columns, standard": (
            datasets.generated("groups", 8, 500_000, 20, stores=200_000),
            "--by",
            "store",
        ),
        "5,000 groups × 200 rows × 20 columns, robust": (
            datasets.generated("groups-robust", 4, 250_000, 20, stores=5000),
            "--by",
            "store",
            "--method",
            "robust",
        ),
        "2,000 columns, quantile": (datasets.generated("columns", 4, 10_000, 2000), "--method", "quantile"),
    }
    for name, (data, *flags) in cases.items():
        started = time.perf_counter()
        fit, transform = peaks(datasets, data, *flags)
        report.limit(
            f"peak memory: {name}",
            max(fit, transform),
            " MB",
            2000,
            f"fit {fit:.0f}, transform {transform:.0f}; {time.perf_counter() - started:.0f} s for both",
        )


def planning(datasets, report):
    seconds, timing = {}, datasets.folder / "seconds"
    for count in (10_000, 100_000):
        data = datasets.linked(f"files-{count}", datasets.generated("tiny-links", 20, 10, 4), count, 100)
        peak = peak_megabytes([sys.executable, "-c", PLAN, data.path, timing])
        seconds[count] = float(timing.read_text())
    report.limit("planning 100,000 files", seconds[100_000], " s", 10)
    report.limit("planning 100,000 files: memory", peak, " MB", 500)
    report.limit(
        "planning: time per file, 100,000 against 10,000", seconds[100_000] / seconds[10_000] / 10, "×", 1.5
    )


def refit(datasets, report):
    data, cache = datasets.small(), datasets.folder / "cache"
    step = scalers.Standard(data.columns)
    remove(cache)
    scalers.fit(data.path, step, where="day < 99", cache=cache)
    warm = scalers.fit(data.path, step, where="day < 100", cache=cache).result
    remove(cache)
    cold = scalers.fit(data.path, step, where="day < 100", cache=cache).result
    assert warm.artifact_id == cold.artifact_id
    report.limit(
        "bytes read by a refit, 1 new partition in 100",
        100 * warm.bytes_read / cold.bytes_read,
        "%",
        5,
        f"{warm.seconds:.2f} s, cold {cold.seconds:.2f} s",
    )
