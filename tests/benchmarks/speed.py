"""Scaling numbers in files, against peers. Each section checks that the results agree."""

import subprocess
from functools import partial

import distributed
import numpy as np
import polars as pl

import scalers
from tests.benchmarks import peers
from tests.benchmarks.measure import agree, race, remove, size_of
from tests.support import servers
from tests.support.spark import spark_session

TRANSFORMS = {
    "Polars, snappy": partial(peers.polars_transform, codec="snappy"),
    "Polars, zstd": partial(peers.polars_transform, codec="zstd"),
    "Polars, a file for each": peers.polars_transform_each_file,
    "DuckDB": peers.duckdb_transform,
}


def center_and_scale(fitted):
    return fitted.parameters["center", "scale"].to_numpy().T


def standard_fit(datasets, report):
    for name in ("tall", "wide", "small"):
        _standard_fit(datasets, report, name, "Polars", peers.polars_moments, 0.9)
        _standard_fit(datasets, report, name, "DuckDB", peers.duckdb_moments)
    for name in ("tall with checksums", "tall in small row groups"):
        _standard_fit(datasets, report, name, "Polars", peers.polars_moments)


def dask_ml(datasets, report):
    for name in ("tall", "wide", "small"):
        _standard_fit(datasets, report, name, "dask-ml", peers.dask_ml_moments, 3)


def _standard_fit(datasets, report, name, peer, run, target=None):
    """In pairs: after seconds of other work Polars' allocator is cold, for whoever goes next."""
    with report.attempt(work := f"standard fit: {name}"):
        data = datasets[name]
        best = race(
            {
                "ours": partial(scalers.fit, data.path, scalers.Standard(data.columns)),
                "peer": partial(run, data),
            }
        )
        agree(center_and_scale(best["ours"].result), best["peer"].result.reshape(2, -1), 1e-4)
        report.ratio(work, best["ours"], peer, best["peer"], target)


def grouped_fit(datasets, report):
    for name, target in (("tall", 0.8), ("tall with text keys", 0.8)):
        with report.attempt(f"fit by store: {name}"):
            data = datasets[name]
            best = race(
                {
                    "ours": partial(scalers.fit, data.path, scalers.Standard(data.columns, by=["store"])),
                    "peer": partial(peers.polars_moments, data, "store"),
                }
            )
            by_group = center_and_scale(best["ours"].result).reshape(2, len(data.columns), -1)[:, :, 1:]
            agree(by_group.transpose(2, 0, 1), best["peer"].result)
            report.ratio(f"fit by store: {name}", best["ours"], "Polars", best["peer"], target)


def robust_fit(datasets, report):
    for name in ("tall", "wide"):
        with report.attempt(f"robust fit: {name}"):
            data = datasets[name]
            best = race(
                {
                    "ours": partial(scalers.fit, data.path, scalers.Robust(data.columns)),
                    "peer": partial(peers.polars_quartiles, data),
                }
            )
            (center, scale), (low, median, high) = (
                center_and_scale(best["ours"].result),
                best["peer"].result.T,
            )
            agree((center - median) / scale, 0, 0.05)
            agree(scale, np.where(high > low, high - low, 1), 0.05)
            report.ratio(
                f"robust fit: {name}",
                best["ours"],
                "Polars",
                best["peer"],
                2,
                "one sketch for all three quartiles",
            )


def robust_fit_by_store(datasets, report):
    data = datasets.tall()
    best = race(
        {
            "ours": partial(scalers.fit, data.path, scalers.Robust(data.columns, by=["store"])),
            "peer": partial(peers.polars_exact_quartiles_by_store, data),
        }
    )
    center, scale = center_and_scale(best["ours"].result).reshape(2, len(data.columns), -1)[:, :, 1:]
    median, spread = best["peer"].result.transpose(1, 2, 0)
    varies = spread > 0  # a group with no spread takes the whole data's
    agree((center - median) / scale, 0, 0.05)
    agree(scale[varies], spread[varies], 0.05)
    report.ratio("robust fit by store: tall", best["ours"], "Polars", best["peer"], 1, "exact quantiles")


def parameters_of(data):
    fitted, schema = (
        scalers.fit(data.path, scalers.Standard(data.columns)),
        pl.read_parquet_schema(data.files[0]),
    )
    return fitted, [
        (name, schema[name], center, scale)
        for name, center, scale in fitted.parameters["column", "center", "scale"].rows()
    ]


def outputs_agree(data, ours, theirs):
    sums = pl.col(data.columns[:16]).cast(pl.Float64).abs().sum()
    agree(
        *(
            pl.scan_parquet(path / "**/*.parquet" if path.is_dir() else path, hive_partitioning=False)
            .select(sums)
            .collect()
            for path in (ours, theirs)
        )
    )


def transform(datasets, report):
    targets = {
        "lineitem": {"Polars, snappy": 5, "DuckDB": None},
        "tall": {"Polars, snappy": 1.5, "Polars, zstd": 2, "DuckDB": None},
        "wide": {"Polars, zstd": 2},
        "small": {"Polars, a file for each": 1},
    }
    for name, wanted in targets.items():
        with report.attempt(f"transform: {name}"):
            _transform(datasets, report, name, wanted)


def _transform(datasets, report, name, wanted):
    data = datasets[name]
    fitted, parameters = parameters_of(data)
    outputs = {
        who: datasets.folder / f"output-{number}" for number, who in enumerate(["ours", *wanted, "disk"])
    }
    contenders = {"ours": partial(scalers.transform, data.path, outputs["ours"], fitted)}
    for peer in wanted:
        contenders[peer] = partial(TRANSFORMS[peer], data, parameters, outputs[peer])
    contenders["disk"] = lambda: peers.write_and_sync(outputs["disk"], size_of(outputs["ours"]))
    best = race(contenders, lambda who: remove(outputs[who]))
    for peer, target in wanted.items():
        outputs_agree(data, outputs["ours"], outputs[peer])
        sizes = " / ".join(
            f"{size_of(path) / 1e6:.0f}" for path in (data.path, outputs["ours"], outputs[peer])
        )
        report.ratio(
            f"transform: {name}",
            best["ours"],
            peer,
            best[peer],
            target,
            f"{sizes} MB; disk alone {best['disk'].seconds:.2f} s",
        )
    for output in outputs.values():
        remove(output)


def one_file(datasets, report):
    output = datasets.folder / "output"

    def both(data):
        fitted = scalers.fit(data.path, scalers.Standard(data.columns))
        scalers.transform(data.path, output, fitted)
        return center_and_scale(fitted)

    best = race(
        {name: partial(both, datasets[name]) for name in ("one file", "tall")}, lambda _: remove(output)
    )
    agree(best["one file"].result, best["tall"].result, 1e-12)
    report.ratio("fit and transform: one file", best["one file"], "scalers on tall", best["tall"], 0.75)
    remove(output)


def local_client(workers):
    """One-thread workers, started as the docs advise."""
    return distributed.Client(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        set_as_default=False,
        preload=["scalers.execution.worker"],
    )


def workers(datasets, report):
    tall, larger = datasets.tall(), datasets.linked("tall-10", datasets.tall(), 80, 8)
    with local_client(1) as one, local_client(2) as two:
        for name, data, method in (
            ("tall", tall, "standard"),
            ("tall", tall, "robust"),
            ("tall × 10", larger, "standard"),
        ):
            step = peers.METHODS[method](data.columns)
            best = race(
                {client: partial(scalers.fit, data.path, step, client=client) for client in (one, two)}
            )
            assert best[one].result.artifact_id == best[two].result.artifact_id
            report.ratio(
                f"{method} fit on 2 one-thread workers: {name}", best[two], "1 worker", best[one], 1.5
            )


def start_up(datasets, report):
    data, artifact = datasets.generated("tiny", 2, 100, 4), datasets.folder / "tiny.parquet"
    commands = {
        "--help": ["--help"],
        "fit, 200 rows": ["fit", data.path, "-o", artifact, "--overwrite"],
        "show": ["show", artifact],
    }
    best = race(
        {
            name: partial(subprocess.run, [*servers.SCALERS, *words], check=True, capture_output=True)
            for name, words in commands.items()
        }
    )
    for name, timed in best.items():
        report.limit(f"whole command: {name}", timed.seconds, " s", 0.15 if name == "--help" else None)


def slow_s3(datasets, report):
    data = datasets.generated("s3", 500, 2000, 16, per_partition=10)
    with servers.s3_server() as port, servers.Bucket(port) as bucket:
        bucket.fs.put(str(data.path), f"{bucket.name}/data", recursive=True, batch_size=8)
        bucket.delay = 0.03
        best = race(
            {
                "ours": partial(
                    scalers.fit, f"{bucket.url}/data", scalers.Standard(data.columns), **bucket.options
                )
            },
            lambda _: bucket.requests.clear(),
        )
        agree(center_and_scale(best["ours"].result), peers.polars_moments(data)[0])
        report.limit(
            "fit of 500 small files on S3, 30 ms a request",
            best["ours"].seconds,
            " s",
            10,
            f"{len(bucket.requests):,} requests",
        )


def spark(datasets, report):
    data = datasets.tall()
    fitted, parameters = parameters_of(data)
    outputs = {who: datasets.folder / f"output-{who}" for who in ("ours", "peer")}
    with spark_session(datasets.folder) as session:
        best = race(
            {"ours": partial(parameters_of, data), "peer": partial(peers.spark_moments, session, data)}
        )
        agree(center_and_scale(fitted), best["peer"].result)
        report.ratio("standard fit: tall", best["ours"], "Spark", best["peer"])
        contenders = {
            "ours": partial(scalers.transform, data.path, outputs["ours"], fitted),
            "peer": partial(peers.spark_transform, session, data, parameters, outputs["peer"]),
        }
        best = race(contenders, lambda who: remove(outputs[who]))
        outputs_agree(data, *outputs.values())
        report.ratio("transform: tall", best["ours"], "Spark", best["peer"])
    for output in outputs.values():
        remove(output)
