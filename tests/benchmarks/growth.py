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
    fitted = scalers.fit(frame, scalers.Standard(["x"], by=["key"]))

    def in_files(count):
        rows = -(-len(frame) // count)
        return datasets.written(
            f"pairs-{count}", count, lambda _, at: frame.slice(at * rows, rows).to_arrow()
        )

    sources = {"many": in_files(datasets.sized(500, least=10)), "few": in_files(4)}
    best = race(
        {name: partial(scalers.transform, source, output / name, fitted) for name, source in sources.items()},
        lambda name: remove(output / name),
    )
    for name in sources:
        agree(pl.read_parquet(output / name / "*.parquet")["x"], frame["expected"])
    remove(output)
    work = "grouped transform, 1M groups: 500 small files"
    report.ratio(work, best["many"], "the same rows in 4 files", best["few"], 0.5)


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
