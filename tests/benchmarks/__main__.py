"""The benchmark: `python -m tests.benchmarks [SECTION...]`. It prints a Markdown table."""

import argparse
import inspect
import logging
import os
import sys
import time
import warnings
from datetime import UTC, datetime
from pathlib import Path

from tests.benchmarks import frames, growth, kept, memory, speed, steps, survey, whole_table
from tests.benchmarks.datasets import Datasets
from tests.benchmarks.measure import Report, describe_machine
from tests.support.servers import FAKE_AWS

GROUPS = {
    "table": [
        whole_table.whole_table,
        whole_table.whole_table_variants,
        whole_table.one_hot,
        whole_table.counting,
    ],
    "files": [
        speed.standard_fit,
        speed.grouped_fit,
        speed.robust_fit,
        speed.robust_fit_by_store,
        speed.transform,
        steps.as_of,
        growth.many_groups_in_small_files,
    ],
    "frames": [steps.steps_in_memory, frames.lazy_frame, frames.arrays, frames.one_row, growth.ten_rows],
    "sizes": [
        memory.memory,
        memory.memory_whole_table,
        memory.memory_s3,
        memory.large_chunks,
        memory.text_filter,
        memory.distinct_values,
    ],
    "released": [kept.kept, kept.kept_memory],
    "slow_peers": [
        whole_table.whole_table_sklearn,
        whole_table.whole_table_spark,
        whole_table.whole_table_ray,
    ],
}
USUAL = [section for group in GROUPS.values() for section in group]
GROUPS["extras"] = [
    speed.one_file,
    speed.start_up,
    speed.slow_s3,
    speed.workers,
    frames.power_fit,
    frames.wide_frame,
    memory.planning,
    memory.refit,
]
OPTIONAL = [
    *GROUPS["extras"],
    speed.dask_ml,
    speed.spark,
    memory.chunk_over_2_gb,
    survey.survey,
    survey.quick_survey,
]
SECTIONS = {section.__name__: [section] for section in [*USUAL, *OPTIONAL]}
CHOICES = {"usual": USUAL, **GROUPS, **SECTIONS}

CHARTED_WORK = {
    "whole table: clicks",
    "whole table: clicks written by Spark",
    "whole table: clicks written by DuckDB",
    "whole table: lineitem",
    "standard fit: tall",
    "robust fit: tall",
    "transform: lineitem",
    "transform: small",
    "one row",
}


def draw(rows, path):
    import matplotlib.pyplot as plt

    shown = [row for row in rows if row["work"] in CHARTED_WORK and "ratio" in row]
    shown.sort(key=lambda row: (row["work"].startswith("whole table"), row["work"], row["ratio"]))
    figure, axes = plt.subplots(figsize=(8, 0.27 * len(shown) + 1), layout="constrained")
    ratios = [row["ratio"] for row in shown]
    colours = ["#3572b0" if ratio >= 1 else "#e8833a" for ratio in ratios]
    bars = axes.barh(
        [f"{row['work']} vs {row['peer_name']}" for row in shown],
        [ratio - 1 for ratio in ratios],
        left=1,
        color=colours,
    )
    axes.bar_label(bars, [f"{ratio:.{0 if ratio >= 10 else 1}f}×" for ratio in ratios], padding=3, fontsize=8)
    axes.set(
        xscale="log", xlim=(0.15, 150), xlabel="the peer's time / ours (right of the line, scalers is faster)"
    )
    axes.set_xticks([0.25, 1, 4, 16, 64], ["¼", "1", "4", "16", "64"])
    axes.axvline(1, color="black", linewidth=0.8)
    axes.tick_params(labelsize=8)
    axes.margins(y=0.01)
    figure.savefig(path, dpi=110)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections",
        nargs="*",
        help=f"`usual` (the default: every group but extras), a group ({', '.join(GROUPS)}) "
        f"or a section ({', '.join(SECTIONS)})",
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1, help="such as 0.01, to try things on less data")
    parser.add_argument("--folder", default=".benchmark", help="where the data is kept; it needs 25 GB")
    parser.add_argument(
        "--released", metavar="DIR", help="a checkout of a release, for `kept` to compare with"
    )
    parser.add_argument("--ray-python", default=".venv-ray/bin/python", help="a Python that has ray[data]")
    parser.add_argument(
        "--save",
        metavar="FILE",
        help="where each row is added as JSON; by default, rows.jsonl beside the data",
    )
    parser.add_argument("--chart", metavar="PNG")
    arguments = parser.parse_args()
    for name in arguments.sections:
        if name not in CHOICES:
            parser.error(f"no section {name!r}; choose from {', '.join(CHOICES)}")
    return arguments


def run(section, datasets, report, arguments):
    """A section gets the options that it names. One that fails is reported, and the others go on."""
    options = {name: getattr(arguments, name) for name in list(inspect.signature(section).parameters)[2:]}
    started = time.perf_counter()
    with report.attempt(section.__name__):
        section(datasets, report, **options)
    print(f"{section.__name__} took {time.perf_counter() - started:.0f} s", file=sys.stderr)


def main():
    arguments = parse_arguments()
    os.environ.update(FAKE_AWS)
    warnings.simplefilter("ignore")
    logging.getLogger("scalers").setLevel(logging.ERROR)
    setting = {"machine": describe_machine(), "seed": arguments.seed, "scale": arguments.scale}
    setting["started"] = datetime.now(UTC).isoformat(timespec="seconds")
    print(f"{setting['machine']}; seed {arguments.seed}\n")
    if arguments.scale != 1:
        print(f"The data is {arguments.scale:g} times the size that the rows name and the targets assume.\n")
    datasets = Datasets(os.path.abspath(arguments.folder), arguments.seed, arguments.scale)
    report = Report(Path(arguments.save or datasets.folder / "rows.jsonl"), setting)
    for name in arguments.sections or ["usual"]:
        for section in CHOICES[name]:
            run(section, datasets, report, arguments)
    if arguments.chart:
        draw(report.rows, arguments.chart)
    return any(row["met"] is False for row in report.rows)


if __name__ == "__main__":
    sys.exit(main())
