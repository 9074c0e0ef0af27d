"""Memory, planning and refits as the data grows. Memory is the peak of a whole command."""

import os
import sys
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import scalers
from tests.benchmarks import tables
from tests.benchmarks.datasets import Dataset
from tests.benchmarks.measure import agree, peak_megabytes, remove
from tests.support import servers

THIS_CHECKOUT = Path(__file__).parents[2]

WHOLE_TABLE = """
[[step]]
method = "chain"
columns = {numbers}
steps = [{{ method = "impute", strategy = "constant", value = 0 }}, {{ method = "standard", log1p = true }}]
dtype = "float32"

[[step]]
method = "ordinal"
columns = {text}
min_frequency = 3
"""

# Planning ends when the first task does.
PLAN = """
import os, pathlib, sys, time
import dask.threaded, scalers
fit = scalers.fit
def progress(stage, done, total):
    if done:
        pathlib.Path(sys.argv[2]).write_text(str(time.perf_counter() - started))
        os._exit(0)
started = time.perf_counter()
fit(sys.argv[1], progress=progress)
"""


class Peaks(NamedTuple):
    fit: float
    transform: float
    seconds: float

    @property
    def highest(self):
        return max(self.fit, self.transform)

    def add_to(self, report, name, most):
        note = f"fit {self.fit:.0f}, transform {self.transform:.0f}; {self.seconds:.0f} s for both"
        report.limit(f"peak memory: {name}", self.highest, " MB", most, note)


@cache
def peaks(datasets, data, flags, checkout=THIS_CHECKOUT, s3_port=None, verify=None):
    """Fit with these flags, then transform. `verify(data, output)` sees the output before it is removed."""
    artifact, folder = datasets.folder / "artifact.parquet", datasets.folder / "output"
    remove(artifact)
    remove(folder)
    options, output = {"cwd": checkout}, folder
    if s3_port:
        options["env"] = {**os.environ, "AWS_ENDPOINT_URL": f"http://127.0.0.1:{s3_port}"}
        with servers.Bucket(s3_port) as bucket:
            output = f"{bucket.url}/output"
    started = time.perf_counter()
    fit = peak_megabytes([*servers.SCALERS, "fit", data.path, "-o", artifact, *flags], **options)
    transform = peak_megabytes(
        [*servers.SCALERS, "transform", data.path, "-a", artifact, "-o", output], **options
    )
    seconds = time.perf_counter() - started
    if verify:
        verify(data, output)
    remove(folder)
    return Peaks(fit, transform, seconds)


def flags_for(data, method="standard", *more):
    return ("--method", method, "--columns", ",".join(data.columns), *more)


def config_flags(datasets, name, text):
    path = datasets.folder / f"{name}.toml"
    path.write_text(text)
    return ("--config", path)


def whole_table_flags(datasets, data):
    text = WHOLE_TABLE.format(numbers=list(data.columns), text=list(data.text))
    return config_flags(datasets, data.path.name, text)


def scaling_cases(datasets):
    """Each case's name, data, flags and limit in MB."""
    for name in ("tall", "wide", "small", "one file", "lineitem"):
        yield f"{name}, standard", datasets[name], flags_for(datasets[name]), 1000
    for name in ("tall", "wide"):
        yield f"{name}, robust", datasets[name], flags_for(datasets[name], "robust"), 1000
    data = datasets.generated("groups", 8, 500_000, 20, stores=200_000)
    yield "200,000 groups × 20 columns, standard", data, flags_for(data, "standard", "--by", "store"), 2000
    data = datasets.generated("groups-robust", 4, 250_000, 20, stores=5000)
    yield (
        "5,000 groups × 200 rows × 20 columns, robust",
        data,
        flags_for(data, "robust", "--by", "store"),
        2000,
    )
    data = datasets.generated("columns", 4, 10_000, 2000)
    yield "2,000 columns, quantile", data, flags_for(data, "quantile"), 2000


def memory(datasets, report):
    for name, data, flags, most in scaling_cases(datasets):
        with report.attempt(f"peak memory: {name}"):
            peaks(datasets, data, flags).add_to(report, name, most)
    tall = datasets.tall()
    by_store = peaks(datasets, tall, flags_for(tall, "robust", "--by", "store"))
    by_store.add_to(report, "tall, robust by store", 1500)
    _ten_times_the_rows(datasets, report, "tall", flags_for(tall))


def memory_whole_table(datasets, report):
    for name in ("clicks", "lineitem"):
        with report.attempt(f"peak memory: {name}, whole table"):
            flags = whole_table_flags(datasets, datasets[name])
            peaks(datasets, datasets[name], flags).add_to(report, f"{name}, whole table", 1000)
    _ten_times_the_rows(datasets, report, "clicks", whole_table_flags(datasets, datasets.clicks()))


def _ten_times_the_rows(datasets, report, name, flags):
    usual = peaks(datasets, datasets[name], flags)
    larger = peaks(datasets, datasets.linked(f"{name}-10", datasets[name], 80, 8), flags)
    for job in ("fit", "transform"):
        peak = getattr(larger, job)
        work = f"memory at ten times the rows: {job} of {name}"
        report.limit(work, peak / getattr(usual, job), "×", 1.3, f"{peak:.0f} MB")


def memory_s3(datasets, report):
    cases = {name: datasets[name] for name in ("tall", "wide", "small", "lineitem")}
    cases["five files of 300 MB"] = datasets.linked(
        "large-5", datasets.generated("large", 1, 4_000_000, 16), 5, 5
    )
    cases["clicks"] = datasets.clicks()
    for name, data in cases.items():
        flags = whole_table_flags(datasets, data) if name == "clicks" else flags_for(data)
        # A new server for each, since it keeps all that it is sent.
        with report.attempt(f"peak memory: {name}, written to S3"), servers.s3_server() as port:
            peaks(datasets, data, flags, s3_port=port).add_to(report, f"{name}, written to S3", 1000)


def large_chunks(datasets, report):
    _vectors(datasets, report, rows=100_000, width=1536, most=1500)


def chunk_over_2_gb(datasets, report):
    _vectors(datasets, report, rows=530_000, width=1024, most=None)


def _vectors(datasets, report, rows, width, most):
    def make_table(random, _):
        return tables.vectors(random, datasets.sized(rows), width)

    data = Dataset(datasets.written(f"vectors-{width}", 1, make_table, row_group_size=rows), ("vector",))
    found = peaks(datasets, data, flags_for(data), verify=_vectors_are_standardised)
    found.add_to(report, f"{rows:,} vectors of {width:,} float32 in one row group", most)


def _vectors_are_standardised(data, output):
    """The first and the last dimension, in every row."""

    def ends(folder):
        file = pq.ParquetFile(folder / "0000.parquet", buffer_size=1 << 20, pre_buffer=False)
        matrices = (
            batch["vector"].flatten().to_numpy().reshape(len(batch), -1)
            for batch in file.iter_batches(10_000, columns=["vector"])
        )
        return np.concatenate([matrix[:, [0, -1]] for matrix in matrices]).astype(np.float64)

    source = ends(data.path)
    agree(ends(output), (source - source.mean(0)) / source.std(0))


def text_filter(datasets, report):
    def make_table(random, _):
        rows = datasets.sized(10_000)
        texts = pa.array(["", *(letter * 3000 for letter in "abcdefghi")])
        return pa.table({"x": random.normal(size=rows), "t": texts.take(random.integers(0, 10, rows))})

    data = Dataset(datasets.written("compressible-text", 100, make_table), ("x",))
    found = peaks(datasets, data, flags_for(data, "standard", "--where", "t <> ''"))
    found.add_to(report, "`where` on 100 files of compressible text", 1000)


def distinct_values(datasets, report):
    seconds = {}
    for millions in (2, 20):
        rows = datasets.sized(millions * 50_000)

        def make_table(_, number, rows=rows):
            return pa.table({"user": tables.hex_text(np.arange(rows) + number * rows)})

        data = Dataset(datasets.written(f"distinct-{millions}", 20, make_table), ("user",))
        found = peaks(datasets, data, flags_for(data, "ordinal"), verify=_codes_are_ranks)
        seconds[millions] = found.seconds
    found.add_to(report, "20 million distinct values, ordinal", 3000)
    report.limit("time per distinct value, 20 million against 2", seconds[20] / seconds[2] / 10, "×", 1.5)


def _codes_are_ranks(data, output):
    ranks = pl.read_parquet(data.files)["user"].rank("dense") - 1
    assert (pl.read_parquet(output / "*.parquet")["user"] == ranks).all(ignore_nulls=False)


def plan(datasets, files, checkout=THIS_CHECKOUT):
    """The seconds and the megabytes that a fit of this many files takes to get going."""
    source = datasets.generated("tiny-links", 20, 10, 4)
    data, timing = (
        datasets.linked(f"files-{files}", source, datasets.sized(files), 100),
        datasets.folder / "seconds",
    )
    peak = peak_megabytes([sys.executable, "-c", PLAN, data.path, timing], cwd=checkout)
    return float(timing.read_text()), peak


def planning(datasets, report):
    fewer_seconds, _ = plan(datasets, 10_000)
    seconds, peak = plan(datasets, 100_000)
    report.limit("planning 100,000 files", seconds, " s", 10)
    report.limit("planning 100,000 files: memory", peak, " MB", 500)
    report.limit("planning: time per file, 100,000 against 10,000", seconds / fewer_seconds / 10, "×", 1.5)


def refit(datasets, report):
    data, cache = datasets.small(), datasets.folder / "cache"
    step, days = scalers.Standard(data.columns), len(data.files) // 20
    remove(cache)
    scalers.fit(data.path, step, where=f"day < {days - 1}", cache=cache)
    warm = scalers.fit(data.path, step, where=f"day < {days}", cache=cache).result
    remove(cache)
    cold = scalers.fit(data.path, step, where=f"day < {days}", cache=cache).result
    assert warm.artifact_id == cold.artifact_id
    report.limit(
        f"bytes read by a refit, 1 new partition in {days}",
        100 * warm.bytes_read / cold.bytes_read,
        "%",
        5,
        f"{warm.seconds:.2f} s, cold {cold.seconds:.2f} s",
    )
