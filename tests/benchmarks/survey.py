"""Every method and command through every interface, small and large, ranked by the gap to a peer.

A peer's time is scikit-learn's on a pandas frame (group by group, where there are groups), plus
what the interface adds: pandas' reading and writing for files, and Python's start-up for the
command line. For Dask frames it is dask-ml's where that has the method, if that is quicker.
"""

import subprocess
import sys
from collections import defaultdict
from functools import cache, partial
from itertools import count, product

import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import polars as pl

import scalers
from scalers.methods import METHODS
from tests.benchmarks import peers
from tests.benchmarks.measure import race, remove
from tests.support import servers

SHAPES = {"small": (5, 320, 8), "large": (7, 135_000, 13)}
DASK_ML = {"standard": "StandardScaler", "minmax": "MinMaxScaler"}


def timed(run):
    """The best of three, or once if that takes over three seconds."""
    first = race({"it": run}, rounds=1)["it"].seconds
    return first if first > 3 else min(first, race({"it": run}, rounds=2)["it"].seconds)


def command(*words):
    subprocess.run([*servers.SCALERS, *map(str, words)], check=True, capture_output=True)


class Survey:
    def __init__(self, datasets, size, client, bucket):
        self.data, self.client, self.bucket = (
            datasets.generated(f"survey-{size}", *SHAPES[size], per_partition=2, stores=37),
            client,
            bucket,
        )
        self.scratch, self.numbers = datasets.folder / "survey-output", count()
        self.frame = pl.read_parquet(self.data.files)
        self.pandas = self.frame.to_pandas()
        self.remote = f"{bucket.url}/{size}"
        bucket.fs.put(str(self.data.path), self.remote, recursive=True)
        remove(self.scratch)
        self.scratch.mkdir()
        self.overhead = cache(self._overhead)

    def entries(self):
        """The work, the interface, our time and the peer's."""
        for name, grouped in product(METHODS, (False, True)):
            step = METHODS[name](self.data.columns, by=["store"] * grouped)
            scalers.fit(self.data.path, step, output=(artifact := self.fresh()))
            peer = self.sklearn(name, grouped)
            for interface, runs in self.interfaces(step, artifact).items():
                for work, run in runs.items():
                    if work in peer and not (work == "inverse" and step.is_rowwise):
                        theirs = peer[work] + self.overhead(interface, work == "fit")
                        if interface == "Dask" and name in DASK_ML and not grouped:
                            theirs = min(theirs, self.dask_ml(name, work))
                        yield f"{name}{' by store' * grouped}: {work}", interface, timed(run), theirs
            remove(self.scratch)
            self.scratch.mkdir()
            for key in self.bucket.fs.find(f"{self.bucket.name}/output"):
                self.bucket.fs.rm_file(key)
        yield from ((work, interface, timed(run), None) for work, interface, run in self.other_commands())

    def fresh(self):
        return self.scratch / str(next(self.numbers))

    def frames(self, frame):
        pandas = frame.to_pandas()
        return {
            "Polars": frame,
            "Polars lazy": frame.lazy(),
            "Arrow": frame.to_arrow(),
            "pandas": pandas,
            "Dask": dd.from_pandas(pandas, 4),
        }

    def interfaces(self, step, artifact):
        fitted, path, found = scalers.load(artifact), self.data.path, {}
        for name, frame in self.frames(self.frame).items():
            finish = {"Polars lazy": pl.LazyFrame.collect, "Dask": dd.DataFrame.compute}.get(
                name, lambda result: result
            )
            found[name] = self.in_memory(frame, step, fitted, finish)
        x = np.ascontiguousarray(self.frame[[*self.data.columns, *step.by]].to_numpy())
        on_array = type(step)(by=[f"x{x.shape[1] - 1}"] * bool(step.by))
        found["NumPy"] = self.in_memory(x, on_array, scalers.fit(x, on_array), lambda result: result)
        for name, source, output, options in (
            ("job", path, self.fresh, {}),
            ("cluster", path, self.fresh, {"client": self.client}),
            (
                "S3",
                self.remote,
                lambda: f"{self.bucket.url}/output/{next(self.numbers)}",
                self.bucket.options,
            ),
        ):

            def job(inverse, source=source, output=output, options=options):
                scalers.transform(source, output(), fitted, inverse=inverse, **options)

            found[name] = {
                "fit": partial(scalers.fit, source, step, **options),
                "forward": partial(job, False),
                "inverse": partial(job, True),
            }
        flags = ["--method", step.method, "--columns", "c*", *["--by", "store"] * bool(step.by)]
        found["command line"] = {
            "fit": lambda: command("fit", path, "-o", self.fresh(), *flags),
            "forward": lambda: command("transform", path, "-a", artifact, "-o", self.fresh()),
            "inverse": lambda: command("transform", path, "-a", artifact, "-o", self.fresh(), "--inverse"),
        }
        return found

    def in_memory(self, data, step, fitted, finish):
        return {
            "fit": partial(scalers.fit, data, step),
            "forward": lambda: finish(fitted.transform(data)),
            "inverse": lambda: finish(fitted.inverse_transform(data)),
        }

    def other_commands(self):
        path, halves = self.data.path, [self.fresh(), self.fresh()]
        for half, where in zip(halves, ("day = 0", "day > 0"), strict=True):
            scalers.fit(path, scalers.Robust(self.data.columns, by=["store"]), where=where, output=half)
        fitted, artifact = scalers.load(halves[0]), halves[0]
        self.bucket.fs.put(str(artifact), remote_artifact := f"{self.bucket.url}/artifact")
        for name, frame in (
            self.frames(self.frame) | {"NumPy": self.frame[self.data.columns].to_numpy(), "job": path}
        ).items():
            yield "check", name, partial(scalers.check, frame, fitted)
        yield "check", "cluster", partial(scalers.check, path, fitted, client=self.client)
        yield "check", "S3", partial(scalers.check, self.remote, fitted, **self.bucket.options)
        yield "load", "job", partial(scalers.load, artifact)
        yield "load", "S3", partial(scalers.load, remote_artifact, **self.bucket.options)
        yield "merge", "job", partial(scalers.merge, halves)
        yield "export", "job", partial(scalers.to_sql, fitted, "duckdb")
        yield "check", "command line", partial(command, "check", path, "-a", artifact)
        yield "merge", "command line", lambda: command("merge", *halves, "-o", self.fresh())
        yield "show", "command line", partial(command, "show", artifact)
        yield "export", "command line", partial(command, "export", artifact, "--dialect", "duckdb")

    def sklearn(self, name, grouped):
        frame, columns = self.pandas.fillna(0) if name == "unit" else self.pandas, self.data.columns
        scalers_by_key = defaultdict(peers.SKLEARN[name])

        def each(method):
            if not grouped:
                return getattr(scalers_by_key[None], method)(frame[columns])
            result = np.empty((len(frame), len(columns)))
            for key, rows in frame.groupby("store").indices.items():
                made = getattr(scalers_by_key[key], method)(frame[columns].iloc[rows])
                result[rows] = 0 if method == "fit" else made
            return result

        methods = {"fit": "fit", "forward": "transform"} | (
            {} if name == "unit" else {"inverse": "inverse_transform"}
        )
        return {work: timed(partial(each, method)) for work, method in methods.items()}

    def dask_ml(self, name, work):
        from dask_ml import preprocessing

        frame = dd.from_pandas(self.pandas[self.data.columns], 4)
        scaler = getattr(preprocessing, DASK_ML[name])().fit(frame)
        runs = {
            "fit": lambda: scaler.fit(frame),
            "forward": lambda: scaler.transform(frame).compute(),
            "inverse": lambda: scaler.inverse_transform(frame).compute(),
        }
        return timed(runs[work])

    def _overhead(self, interface, fitting):
        if interface == "command line":
            return self.overhead("job", fitting) + timed(
                partial(subprocess.run, [sys.executable, "-c", "import pandas, sklearn.preprocessing"])
            )
        if interface == "Dask":
            return timed(dd.from_pandas(self.pandas, 4).compute)
        if interface not in ("job", "cluster", "S3"):
            return 0
        remote = self.bucket.options if interface == "S3" else {}
        read = timed(partial(pd.read_parquet, self.remote if remote else self.data.path, **remote))
        return (
            read
            if fitting
            else read
            + timed(
                partial(
                    self.pandas.to_parquet,
                    f"{self.bucket.url}/output/peer" if remote else self.fresh(),
                    **remote,
                )
            )
        )


def survey(datasets, report):
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "set_as_default": False,
    }
    with servers.s3_server() as port, servers.Bucket(port) as bucket, distributed.Client(**options) as client:
        rows = [
            (size, *entry) for size in SHAPES for entry in Survey(datasets, size, client, bucket).entries()
        ]
    table = pl.DataFrame(rows, ["input", "work", "interface", "seconds", "peer"], orient="row").with_columns(
        ratio=pl.col("peer") / pl.col("seconds")
    )
    table.sort("input", "ratio", nulls_last=True).write_csv(datasets.folder / "survey.csv", float_precision=4)
    large = table.filter(input="large").drop_nulls().sort("ratio")
    report.limit(
        "survey: large entries slower than their peer",
        large.filter(pl.col("ratio") < 1).height,
        "",
        0,
        f"of {large.height}",
    )
    with pl.Config(
        tbl_rows=30,
        tbl_formatting="MARKDOWN",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
        float_precision=3,
        fmt_str_lengths=50,
    ):
        by_interface = (
            table.drop_nulls()
            .group_by("input", "interface")
            .agg(worst=pl.min("ratio"), median=pl.median("ratio"), median_seconds=pl.median("seconds"))
        )
        for part in (
            large.head(20),
            by_interface.sort("input", "worst"),
            table.filter(pl.col("peer").is_null(), input="large").drop("peer", "ratio"),
        ):
            print(f"\n{part}")
