"""The benchmark: `python -m tests.benchmarks [SECTION...]`. It prints a Markdown table."""

import argparse
import logging
import os
import sys
import warnings

from tests.benchmarks import scale, speed, survey
from tests.benchmarks.datasets import Datasets
from tests.benchmarks.measure import Report
from tests.support.servers import FAKE_AWS

USUAL = [
    *(
        speed.standard_fit,
        speed.grouped_fit,
        speed.robust_fit,
        speed.power_fit,
        speed.transform,
        speed.one_file,
    ),
    *(speed.arrays, speed.wide_frame, speed.one_row, speed.workers, speed.start_up, speed.slow_s3),
    *(scale.memory, scale.many_groups, scale.planning, scale.refit),
]
SECTIONS = {section.__name__: section for section in [*USUAL, speed.spark, survey.survey]}


def draw(rows, path):
    import matplotlib.pyplot as plt

    shown = [
        row
        for row in rows
        if row.get("peer_name", "").startswith(("Polars", "dask-ml", "scikit-learn", "Spark"))
    ][::-1]
    figure, axes = plt.subplots(figsize=(8, 0.27 * len(shown) + 1), layout="constrained")
    ratios = [row["ratio"] for row in shown]
    colours = ["#3572b0" if ratio >= 1 else "#e8833a" for ratio in ratios]
    bars = axes.barh(
        [f"{row['work']} vs {row['peer_name']}" for row in shown],
        [ratio - 1 for ratio in ratios],
        left=1,
        color=colours,
    )
    axes.bar_label(bars, [f"{ratio:.2g}×" for ratio in ratios], padding=3, fontsize=8)
    axes.set(
        xscale="log", xlim=(0.15, 150), xlabel="the peer's time / ours (right of the line, scalers is faster)"
    )
    axes.set_xticks([0.25, 1, 4, 16, 64], ["¼", "1", "4", "16", "64"])
    axes.axvline(1, color="black", linewidth=0.8)
    axes.tick_params(labelsize=8)
    axes.margins(y=0.01)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections",
        nargs="*",
        help=f"of {', '.join(SECTIONS)}; or `usual`, the default, for all but the last two",
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--folder", default=".benchmark", help="where the data is kept; it needs 15 GB")
    parser.add_argument("--chart", metavar="PNG")
    arguments = parser.parse_args()
    os.environ.update(FAKE_AWS)
    warnings.simplefilter("ignore")
    logging.getLogger("scalers").setLevel(logging.ERROR)
    datasets, report = Datasets(os.path.abspath(arguments.folder), arguments.seed), Report()
    for name in arguments.sections or ["usual"]:
        for section in USUAL if name == "usual" else [SECTIONS[name]]:
            section(datasets, report)
    if arguments.chart:
        draw(report.rows, arguments.chart)
    return any(row["met"] is False for row in report.rows)


if __name__ == "__main__":
    sys.exit(main())
