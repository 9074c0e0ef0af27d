"""The job that users run: fit and transform of a mixed table, from Parquet to Parquet."""

import shutil
import tempfile
import threading
from functools import partial
from pathlib import Path

import polars as pl

import scalers
from tests.benchmarks import table_peers
from tests.benchmarks.datasets import Datasets
from tests.benchmarks.measure import Timed, agree, race, remove, size_of
from tests.benchmarks.serve import served
from tests.benchmarks.table_peers import MIN_FREQUENCY
from tests.support.spark import spark_session

PATIENCE = 100
HAND_WRITTEN = {"Polars": table_peers.with_polars, "DuckDB": table_peers.with_duckdb}

# A network namespace with loopback alone, so that Ray neither listens nor calls outside.
_ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def with_scalers(data, output, min_frequency=MIN_FREQUENCY):
    links = [scalers.Impute(strategy="constant", value=0), scalers.Standard(log1p=True)]
    steps = [
        scalers.Chain(data.columns, steps=links, dtype="float32"),
        scalers.Ordinal(data.text, min_frequency=min_frequency),
    ]
    scalers.transform(data.path, output, scalers.fit(data.path, steps))


def fingerprint(data, output):
    """Sums that change with any value, or with the row that it is in, but not with the order of the rows."""
    scan = pl.scan_parquet(output / "**/*.parquet" if output.is_dir() else output, hive_partitioning=False)
    schema = scan.collect_schema()
    assert {schema[name] for name in data.columns} == {pl.Float32}
    assert {schema[name] for name in data.text} == {pl.Int32}
    row_hash = pl.struct(data.text).hash()
    sign = (row_hash % 2).cast(pl.Float64) * 2 - 1
    numbers = pl.col(data.columns).cast(pl.Float64)
    exact = scan.select(pl.len(), row_hash.sum()).collect().row(0)
    means = scan.select(numbers.abs().mean(), (numbers * sign).mean().name.suffix("_signed")).collect().row(0)
    return exact, means


def contest(datasets, data, peers, ours=with_scalers):
    """The best time of ours and of each peer, and each output's size, once the outputs are found to agree."""
    jobs = {"ours": ours, **peers}
    outputs = {who: datasets.folder / f"output-{number}" for number, who in enumerate(jobs)}
    best = race(
        {who: partial(job, data, outputs[who]) for who, job in jobs.items()}, lambda who: remove(outputs[who])
    )
    our_codes, our_numbers = fingerprint(data, outputs["ours"])
    for peer in peers:
        codes, numbers = fingerprint(data, outputs[peer])
        assert codes == our_codes, f"{peer} gives other codes"
        agree(our_numbers, numbers, 1e-4)
    sizes = {who: size_of(output) for who, output in outputs.items()}
    for output in outputs.values():
        remove(output)
    return best, sizes


def against_hand_written(datasets, report, name, target, remark=""):
    work = f"whole table: {name}{remark}"
    with report.attempt(work):
        data = datasets[name]
        best, sizes = contest(datasets, data, HAND_WRITTEN)
        faster = min(HAND_WRITTEN, key=lambda peer: best[peer].seconds)
        for peer in HAND_WRITTEN:
            note = " / ".join(
                f"{size / 1e6:.0f}" for size in (size_of(data.path), sizes["ours"], sizes[peer])
            )
            report.ratio(
                work, best["ours"], peer, best[peer], target if peer == faster else None, f"{note} MB"
            )


def whole_table(datasets, report):
    against_hand_written(datasets, report, "clicks", 2)
    against_hand_written(datasets, report, "lineitem", 4)


def whole_table_variants(datasets, report):
    other_seed = Datasets(datasets.folder.parent, datasets.seed + 1, datasets.scale)
    against_hand_written(other_seed, report, "clicks with other cardinalities", 2, ", second seed")
    for name in ("written by DuckDB", "written by Spark"):
        against_hand_written(datasets, report, f"clicks {name}", 2)


def whole_table_sklearn(datasets, report):
    best, _ = contest(datasets, datasets.clicks(), {"peer": table_peers.with_sklearn})
    report.ratio("whole table: clicks", best["ours"], "scikit-learn", best["peer"], 40)


def against_cluster(datasets, report, name, peer, stop, note, ours=with_scalers):
    """A peer that is still at work after `PATIENCE` is stopped, and the ratio is then a lower bound."""
    data, stopped = datasets.clicks(), threading.Event()

    def within_patience(data, output):
        timer = threading.Timer(PATIENCE, lambda: (stopped.set(), stop()))
        timer.start()
        try:
            peer(data, output)
        finally:
            timer.cancel()

    try:
        best, _ = contest(datasets, data, {"peer": within_patience}, ours)
    except Exception:
        if not stopped.is_set():
            raise
        best = contest(datasets, data, {}, ours)[0] | {"peer": Timed(PATIENCE, None)}
        note = f"stopped unfinished, so the ratio is higher; {note}"
    report.ratio("whole table: clicks", best["ours"], name, best["peer"], 5, note)


def whole_table_spark(datasets, report):
    with spark_session(datasets.folder) as session:
        peer, note = partial(table_peers.with_spark_ml, session), f"Spark {session.version}, already started"
        against_cluster(datasets, report, "Spark ML", peer, session.sparkContext.stop, note)


def whole_table_ray(datasets, report, ray_python):
    if not Path(ray_python).exists() or not shutil.which("unshare"):
        report.skipped("whole table: Ray Data", "it needs Linux, and Ray's environment: see --ray-python")
        return
    note = "Ray already started; both keep every category, since its encoder has no least frequency"
    with tempfile.TemporaryDirectory(prefix="ray") as home:
        # Without this file Ray asks the clouds' metadata services where it is, even with statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        environment = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # its switch for 127.0.0.1, on any system
            "PYTHONPATH": "",
        }
        with served([*_ISOLATED, ray_python, Path(__file__).with_name("ray_job.py")], environment) as call:

            def with_ray(data, output):
                call(files=data.files, numbers=data.columns, text=data.text, output=output)

            ours = partial(with_scalers, min_frequency=1)
            against_cluster(datasets, report, "Ray Data", with_ray, call.stop, note, ours)


def one_hot(datasets, report):
    data = datasets.clicks()
    names = list(data.text[:7])  # those with up to 27 values
    outputs = {who: datasets.folder / f"output-{who}" for who in ("ours", "peer")}

    def ours():
        scalers.transform(data.path, outputs["ours"], scalers.fit(data.path, scalers.OneHot(names)))

    peer = partial(table_peers.one_hot_with_polars, data, names, outputs["peer"])
    best = race({"ours": ours, "peer": peer}, lambda who: remove(outputs[who]))
    flags = pl.col(r"^t\d+_.*$")
    assert (
        pl.read_parquet(outputs["ours"] / "*.parquet")
        .select(flags)
        .equals(pl.read_parquet(outputs["peer"]).select(flags))
    )
    report.ratio("one-hot of 7 columns: clicks", best["ours"], "Polars", best["peer"])
    for output in outputs.values():
        remove(output)


def counting(datasets, report):
    for name in ("clicks", "lineitem"):
        with report.attempt(f"counting alone: {name}"):
            data = datasets[name]
            step = scalers.Ordinal(data.text, min_frequency=MIN_FREQUENCY)
            best = race(
                {
                    "ours": partial(scalers.fit, data.path, step),
                    "peer": partial(table_peers.count_with_duckdb, data),
                }
            )
            for column in data.text:
                ours = (
                    best["ours"]
                    .result.categories(column)
                    .drop_nulls()
                    .filter(pl.col("count") >= MIN_FREQUENCY)
                )
                theirs = best["peer"].result.execute(
                    f"SELECT category, code, count FROM codes_{column} ORDER BY code"
                )
                assert ours.sort("code")["category", "code", "count"].rows() == theirs.fetchall()
            report.ratio(f"counting alone: {name}", best["ours"], "DuckDB", best["peer"], 1)
