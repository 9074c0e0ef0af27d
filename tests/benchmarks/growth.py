"""The cost of a file or of a call must not grow with the table in which its keys are looked up."""

from functools import partial

import numpy as np
import polars as pl

import scalers
from tests.benchmarks import tables
from tests.benchmarks.measure import Timed, agree, race, remove

CALLS = 50


def pairs(groups):
    """Two rows for each key, one apart on either side of its mean: scaled by group, they are −1 and 1."""
    number = np.tile(np.arange(groups), 2)
    expected = np.repeat([-1.0, 1.0], groups)
    frame = pl.DataFrame({"key": tables.hex_text(number), "x": number + expected, "expected": expected})
    return frame.sample(fraction=1, shuffle=True, seed=0)


def many_groups_in_small_files(datasets, report):
    frame, output = pairs(datasets.sized(1_000_000)), datasets.folder / "output"
    few_groups = pairs(datasets.sized(10_000)).sample(len(frame), with_replacement=True, seed=0)
    files = datasets.sized(500, least=10)

    def job(name, rows, count):
        each = -(-len(rows) // count)
        source = datasets.written(
            f"{name}-{count}", count, lambda _, at: rows.slice(at * each, each).to_arrow()
        )
        fitted = scalers.fit(rows.unique(), scalers.Standard(["x"], by=["key"]))
        return partial(scalers.transform, source, output / source.name, fitted), output / source.name, rows

    jobs = {
        "ours": job("pairs", frame, files),
        "the same rows in 4 files": job("pairs", frame, 4),
        "as many rows and files at 10,000 groups": job("few-pairs", few_groups, files),
    }
    best = race({name: run for name, (run, _, _) in jobs.items()}, lambda name: remove(jobs[name][1]))
    for name, (_, written, rows) in jobs.items():
        agree(pl.read_parquet(written / "*.parquet")["x"], rows["expected"])
        if name != "ours":
            report.ratio("grouped transform, 1M groups: 500 small files", best["ours"], name, best[name], 0.5)
    remove(output)


def ten_rows(datasets, report):
    frames = {"many": pairs(datasets.sized(1_000_000)), "few": pairs(datasets.sized(10_000))}

    def call_often(fitted, rows):
        return [fitted.transform(rows) for _ in range(CALLS)][-1]

    for name, step in (
        ("groups", scalers.Standard(["x"], by=["key"])),
        ("categories", scalers.Ordinal(["key"])),
    ):
        best = race(
            {
                size: partial(call_often, scalers.fit(frame, step), frame[:10])
                for size, frame in frames.items()
            }
        )
        for size, frame in frames.items():
            if name == "groups":
                agree(best[size].result["x"], frame["expected"][:10])
            else:
                agree(best[size].result["key"], frame["key"].rank("dense")[:10] - 1, 0)
        many, few = (Timed(timed.seconds / CALLS, None) for timed in best.values())
        report.ratio(f"a frame of ten rows at 1M {name}", many, "at 10,000", few, 0.5)
