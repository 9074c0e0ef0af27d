"""Every method and command through every interface, small and large, ranked by the gap to a peer.

A peer's time is scikit-learn's on a pandas frame (group by group, where there are groups), plus
what the interface adds: pandas' reading and writing for files, and Python's start-up for the
command line. For Dask frames it is dask-ml's where that has the method, if that is quicker.
"""

import subprocess
import sys
from collections import defaultdict
from functools import cache, partial
from itertools import count

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl

import scalers
from tests.benchmarks import speed, survey_cases, tables
from tests.benchmarks.datasets import Dataset
from tests.benchmarks.measure import race, remove
from tests.support import servers

# Files, rows in each, and numeric columns.
SHAPES = {"small": (5, 320, 8), "large": (7, 135_000, 13), "medium": (6, 50_000, 11)}
DASK_ML = {"standard": "StandardScaler", "minmax": "MinMaxScaler"}


def command(*words):
    subprocess.run([*servers.SCALERS, *map(str, words)], check=True, capture_output=True)


class Survey:
    """A `quick` survey leaves out groups and inverses, and repeats only what takes a moment."""

    def __init__(self, datasets, size, client, bucket, quick):
        files, rows, columns = SHAPES[size]
        rows = datasets.sized(rows, least=320)
        flat = datasets.written(
            f"mixed-{size}", files, lambda random, _: tables.mixed(random, rows, columns, 37)
        )
        source = Dataset(flat, tuple(f"c{number}" for number in range(columns)))
        self.data = datasets.linked(f"mixed-{size}-by-day", source, files, per_partition=2)
        self.columns = list(source.columns)
        self.client, self.bucket, self.quick = client, bucket, quick
        self.scratch, self.numbers = datasets.folder / "survey-output", count()
        self.frame = pl.read_parquet(self.data.files, hive_partitioning=False)
        self.pandas = self.frame.to_pandas()
        self.remote = f"{bucket.url}/{size}"
        bucket.fs.put(str(self.data.path), self.remote, recursive=True)
        self.clear()
        self.overhead = cache(self._overhead)

    def timed(self, run):
        """The best of three, or once if that is slow."""
        first = race({"it": run}, rounds=1)["it"].seconds
        if first > (0.15 if self.quick else 3):
            return first
        return min(first, race({"it": run}, rounds=2)["it"].seconds)

    def entries(self):
        """The work, the interface, our time and the peer's."""
        for case in survey_cases.cases(self.columns):
            yield from self.entries_of(case, by=[])
            if case.has_groups and not self.quick:
                yield from self.entries_of(case, by=["store"])
        for work, interface, run in self.other_commands():
            yield work, interface, self.timed(run), None

    def entries_of(self, case, by):
        peer = self.sklearn(case, by)
        for interface, runs in self.interfaces(case, by).items():
            for work, seconds in peer.items():
                theirs = seconds + self.overhead(interface, work == "fit")
                if interface == "Dask" and case.name in DASK_ML and not by:
                    theirs = min(theirs, self.dask_ml(case.name, work))
                name = f"{case.name} by store" if by else case.name
                yield f"{name}: {work}", interface, self.timed(runs[work]), theirs
        self.clear()

    def clear(self):
        remove(self.scratch)
        self.scratch.mkdir()
        for key in self.bucket.fs.find(f"{self.bucket.name}/output"):
            self.bucket.fs.rm_file(key)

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

    def interfaces(self, case, by):
        step, path, artifact = case.step(case.columns, by), self.data.path, self.fresh()
        fitted = scalers.fit(path, step, output=artifact)
        found = {name: self.in_memory(frame, step, fitted) for name, frame in self.frames(self.frame).items()}
        if case.columns == self.columns:
            x = np.ascontiguousarray(self.frame[[*case.columns, *by]].to_numpy())
            names = [f"x{at}" for at in range(x.shape[1])]
            on_array = case.step(names[: len(case.columns)], names[len(case.columns) :])
            found["NumPy"] = self.in_memory(x, on_array, scalers.fit(x, on_array))
        found["job"] = self.on_files(path, self.fresh, step, fitted)
        found["cluster"] = self.on_files(path, self.fresh, step, fitted, client=self.client)
        found["S3"] = self.on_files(self.remote, self.fresh_url, step, fitted, **self.bucket.options)
        config, scaled = self.scratch / "config.toml", self.fresh()
        config.write_text(case.config(by))
        found["command line"] = {
            "fit": lambda: command("fit", path, "-o", self.fresh(), "--config", config),
            "forward": lambda: command("transform", path, "-a", artifact, "-o", self.fresh()),
            "inverse": lambda: command("transform", scaled, "-a", artifact, "-o", self.fresh(), "--inverse"),
        }
        scalers.transform(path, scaled, fitted)
        return found

    def fresh_url(self):
        return f"{self.bucket.url}/output/{next(self.numbers)}"

    def in_memory(self, data, step, fitted):
        def finished(result):
            if isinstance(result, dd.DataFrame):
                return result.compute()
            return result.collect() if isinstance(result, pl.LazyFrame) else result

        runs = {"fit": partial(scalers.fit, data, step), "forward": lambda: finished(fitted.transform(data))}
        if not self.quick:
            scaled = fitted.transform(data)
            if isinstance(data, dd.DataFrame | pl.LazyFrame):  # or the inverse would run the transform too
                scaled = scaled.persist() if isinstance(data, dd.DataFrame) else scaled.collect().lazy()
            runs["inverse"] = lambda: finished(fitted.inverse_transform(scaled))
        return runs

    def on_files(self, source, fresh, step, fitted, **options):
        runs = {
            "fit": partial(scalers.fit, source, step, **options),
            "forward": lambda: scalers.transform(source, fresh(), fitted, **options),
        }
        if not self.quick:
            scaled = fresh()
            scalers.transform(source, scaled, fitted, **options)
            runs["inverse"] = lambda: scalers.transform(scaled, fresh(), fitted, inverse=True, **options)
        return runs

    def other_commands(self):
        path, halves = self.data.path, [self.fresh(), self.fresh()]
        for half, where in zip(halves, ("day = 0", "day > 0"), strict=True):
            scalers.fit(path, scalers.Robust(self.columns, by=["store"]), where=where, output=half)
        fitted, artifact = scalers.load(halves[0]), halves[0]
        self.bucket.fs.put(str(artifact), remote_artifact := f"{self.bucket.url}/artifact")
        for name, frame in (
            self.frames(self.frame) | {"NumPy": self.frame[self.columns].to_numpy(), "job": path}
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

    def sklearn(self, case, by):
        """The seconds of each kind of work."""
        frame = self.pandas[case.columns]
        frame = frame if case.peer_takes_nan else frame.fillna(0)
        label = self.pandas["label"]
        transformers, results = defaultdict(case.peer), {}

        def groups():
            return self.pandas.groupby(by).indices.items() if by else [(None, slice(None))]

        def fit():
            for key, rows in groups():
                transformers[key].fit(frame.iloc[rows], label.iloc[rows])

        def forward():
            for key, rows in groups():
                results[key] = transformers[key].transform(frame.iloc[rows])
            if by:
                np.concatenate(list(results.values()))

        def inverse():
            restored = [transformers[key].inverse_transform(results[key]) for key, _ in groups()]
            if by:
                np.concatenate(restored)

        seconds = {"fit": self.timed(fit), "forward": self.timed(forward)}
        if case.has_inverse and not self.quick:
            seconds["inverse"] = self.timed(inverse)
        return seconds

    def dask_ml(self, name, work):
        from dask_ml import preprocessing

        frame = dd.from_pandas(self.pandas[self.columns], 4)
        scaler = getattr(preprocessing, DASK_ML[name])().fit(frame)
        runs = {
            "fit": lambda: scaler.fit(frame),
            "forward": lambda: scaler.transform(frame).compute(),
            "inverse": lambda: scaler.inverse_transform(frame).compute(),
        }
        return self.timed(runs[work])

    def _overhead(self, interface, fitting):
        if interface == "command line":
            return self.overhead("job", fitting) + self.timed(
                partial(subprocess.run, [sys.executable, "-c", "import pandas, sklearn.preprocessing"])
            )
        if interface == "Dask":
            return self.timed(dd.from_pandas(self.pandas, 4).compute)
        if interface not in ("job", "cluster", "S3"):
            return 0
        remote = self.bucket.options if interface == "S3" else {}
        read = self.timed(partial(pd.read_parquet, self.remote if remote else self.data.path, **remote))
        return (
            read
            if fitting
            else read
            + self.timed(
                partial(
                    self.pandas.to_parquet,
                    f"{self.bucket.url}/output/peer" if remote else self.fresh(),
                    **remote,
                )
            )
        )


def survey(datasets, report):
    _run(datasets, report, ["small", "large"], quick=False)


def quick_survey(datasets, report):
    _run(datasets, report, ["medium"], quick=True)


def _run(datasets, report, sizes, quick):
    """The last of the `sizes` is the one that counts against the target."""
    with servers.s3_server() as port, servers.Bucket(port) as bucket, speed.local_client(2) as client:
        rows = [
            (size, *entry)
            for size in sizes
            for entry in Survey(datasets, size, client, bucket, quick).entries()
        ]
    table = pl.DataFrame(rows, ["input", "work", "interface", "seconds", "peer"], orient="row").with_columns(
        ratio=pl.col("peer") / pl.col("seconds")
    )
    table.sort("input", "ratio", nulls_last=True).write_csv(datasets.folder / "survey.csv", float_precision=4)
    large = table.filter(input=sizes[-1]).drop_nulls().sort("ratio")
    report.limit(
        f"survey: {sizes[-1]} entries slower than their peer",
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
            table.filter(pl.col("peer").is_null(), input=sizes[-1]).drop("peer", "ratio"),
        ):
            print(f"\n{part}")
