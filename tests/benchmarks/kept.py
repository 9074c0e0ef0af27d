"""This checkout beside a released one, on every job on files. Each runs in a process of its own."""

import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tests.benchmarks import memory
from tests.benchmarks.measure import ROUNDS, Timed, agree, race, remove
from tests.benchmarks.serve import served
from tests.support import servers

WITHIN_A_TENTH = 1.1
TARGET = round(1 / WITHIN_A_TENTH, 2)


def jobs(datasets, bucket, output):
    """Each row's name, its data, and the keywords of `kept_job.job`."""
    for name in ("tall", "wide", "small", "tall with checksums", "tall in small row groups"):
        yield f"standard fit: {name}", datasets[name], {}
    for name in ("tall", "tall with text keys"):
        yield f"fit by store: {name}", datasets[name], {"by": ["store"]}
    for name in ("tall", "wide"):
        yield f"robust fit: {name}", datasets[name], {"method": "Robust"}
    for name in ("lineitem", "tall", "wide", "small"):
        yield f"transform: {name}", datasets[name], {"fit": False, "output": output}
    by_store = {"fit": False, "output": output, "by": ["store"]}
    yield "transform by store: tall in small row groups", datasets["tall in small row groups"], by_store
    yield "fit and transform: one file", datasets.one_file(), {"output": output}
    data = datasets.generated("s3", 500, 2000, 16, per_partition=10)
    bucket.fs.put(str(data.path), f"{bucket.name}/data", recursive=True, batch_size=8)
    bucket.delay = 0.03
    yield "fit of 500 small files on S3", data, {"source": f"{bucket.url}/data", **bucket.options}
    tall = datasets.tall()
    yield "standard fit on 2 workers: tall", tall, {"cluster": True}
    yield "robust fit on 2 workers: tall", tall, {"cluster": True, "method": "Robust"}
    yield "standard fit on 2 workers: tall × 10", datasets.linked("tall-10", tall, 80, 8), {"cluster": True}


def kept(datasets, report, released):
    if not released:
        report.skipped("kept: times", "give --released")
        return
    checkouts = {"ours": memory.THIS_CHECKOUT, "released": Path(released).resolve()}
    script, output = Path(__file__).with_name("kept_job.py"), datasets.folder / "output"
    with ExitStack() as stack:
        bucket = stack.enter_context(servers.Bucket(stack.enter_context(servers.s3_server())))
        calls = {
            who: stack.enter_context(served([sys.executable, script], {"PYTHONPATH": str(checkout)}))
            for who, checkout in checkouts.items()
        }
        for name, data, keywords in jobs(datasets, bucket, output):
            with report.attempt(f"kept: {name}"):
                keywords = {"source": data.path, "columns": data.columns, **keywords}
                best = race(
                    {who: partial(call, **keywords) for who, call in calls.items()}, lambda _: remove(output)
                )
                for who, checkout in checkouts.items():
                    assert Path(best[who].result[0]).is_relative_to(checkout), f"{checkout} has no scalers"
                agree(best["ours"].result[1], best["released"].result[1], 1e-3)
                report.ratio(f"kept: {name}", best["ours"], "released", best["released"], TARGET)
    remove(output)
    _commands(datasets, report, checkouts)


def _commands(datasets, report, checkouts):
    def run(who, words):
        artifact = datasets.folder / f"tiny-{who}.parquet"
        subprocess.run(
            [*servers.SCALERS, *words, artifact], cwd=checkouts[who], check=True, capture_output=True
        )

    tiny = datasets.generated("tiny", 2, 100, 4)
    for name, words in {"fit, 200 rows": ["fit", tiny.path, "--overwrite", "-o"], "show": ["show"]}.items():
        with report.attempt(work := f"kept: whole command: {name}"):
            best = race({who: partial(run, who, words) for who in checkouts})
            report.ratio(work, best["ours"], "released", best["released"], TARGET)
    turns = [
        {who: memory.plan(datasets, 100_000, at) for who, at in checkouts.items()} for _ in range(ROUNDS)
    ]
    planned = {who: Timed(*min(turn[who] for turn in turns)) for who in checkouts}
    report.ratio("kept: planning 100,000 files", planned["ours"], "released", planned["released"], TARGET)


def kept_memory(datasets, report, released):
    if not released:
        report.skipped("kept: memory", "give --released")
        return
    for name, data, flags, _ in memory.scaling_cases(datasets):
        with report.attempt(f"kept: peak memory: {name}"):
            ours = memory.peaks(datasets, data, flags).highest
            before = memory.peaks(datasets, data, flags, checkout=Path(released).resolve()).highest
            note = f"{ours:.0f} MB, released {before:.0f}"
            report.limit(f"kept: peak memory: {name}", ours / before, "×", WITHIN_A_TENTH, note)
