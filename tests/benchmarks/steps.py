"""One-hot, target, bins and a chain on a frame in memory, and scaling by the past, against peers.

Each contender fits and transforms the kind of frame that it prefers.
"""

from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
from gators import clippers, discretizers, encoders, imputers
from gators import pipeline as gators_pipeline
from gators import scalers as gators_scalers
from polars_ds.pipeline import Blueprint
from sklearn import preprocessing
from sklearn.impute import SimpleImputer
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import make_pipeline

import scalers
from tests.benchmarks import memory, tables
from tests.benchmarks.datasets import Dataset
from tests.benchmarks.measure import agree, race, remove

TEXT = [f"t{number}" for number in range(4)]
NUMBERS = [f"x{number}" for number in range(8)]
WINDOW, MIN_ROWS = 250, 10
AS_OF = """
[[step]]
method = "standard"
columns = {columns}
by = ["station"]
as_of = "date"
window = {window}
"""


def one_hot(random, rows):
    frame = pl.DataFrame(
        {
            name: tables.hex_text(tables.zipf(random, rows, size))
            for name, size in zip(TEXT, (3, 8, 15, 30), strict=True)
        }
    )
    pandas = frame.to_pandas()
    encoder = preprocessing.OneHotEncoder(sparse_output=False, dtype=np.int8)
    return (
        frame,
        scalers.OneHot(TEXT),
        {
            "scikit-learn": lambda: encoder.fit_transform(pandas),
            "Gators": lambda: encoders.OneHotEncoder(subset=TEXT).fit_transform(frame),
            "polars-ds": lambda: Blueprint(frame).one_hot_encode(TEXT).materialize().transform(frame),
        },
    )


def target_mean(random, rows):
    """Gators and polars-ds do less: they encode each row from all rows, its own too."""
    keys = [random.integers(0, max(2, rows // each), rows) for each in (100_000, 20_000, 5000, 2000)]
    label = sum(np.cos(key) for key in keys) + random.normal(0, 0.1, rows)
    text = {name: tables.hex_text(key) for name, key in zip(TEXT, keys, strict=True)}
    frame = pl.DataFrame({**text, "id": np.arange(rows), "label": label})
    pandas = frame[TEXT].to_pandas()
    encoder = preprocessing.TargetEncoder(target_type="continuous", cv=PredefinedSplit(np.arange(rows) % 5))
    return (
        frame,
        scalers.TargetMean(TEXT, target="label", fold_by="id"),
        {
            "scikit-learn": lambda: encoder.fit_transform(pandas, label),
            "Gators": lambda: encoders.TargetEncoder(subset=TEXT).fit(frame, frame["label"]).transform(frame),
            "polars-ds": lambda: (
                Blueprint(frame, target="label").target_encode(TEXT).materialize().transform(frame)
            ),
        },
    )


def bins(random, rows):
    frame = pl.DataFrame({name: random.lognormal(3, 1, rows) for name in NUMBERS})
    pandas = frame.to_pandas()
    binner = preprocessing.KBinsDiscretizer(10, encode="ordinal", subsample=None)
    gators = partial(discretizers.QuantileDiscretizer, subset=NUMBERS, num_bins=10, as_numerics=True)
    return (
        frame,
        scalers.Bins(NUMBERS, n_bins=10),
        {
            "scikit-learn": lambda: binner.fit_transform(pandas),
            "Gators": lambda: gators().fit_transform(frame),
        },
    )


def sklearn_chain():
    winsorize = preprocessing.FunctionTransformer(lambda x: np.clip(x, *np.percentile(x, [1, 99], axis=0)))
    return make_pipeline(SimpleImputer(strategy="median"), winsorize, preprocessing.StandardScaler())


def chain(random, rows):
    frame = pl.DataFrame(
        {name: pa.array(random.lognormal(0, 1, rows), mask=random.random(rows) < 0.1) for name in NUMBERS}
    )
    pandas = frame.to_pandas()

    def gators():
        links = [
            ("impute", imputers.NumericImputer(strategy="median")),
            ("winsorize", clippers.QuantileClipper(lower_quantile=0.01, upper_quantile=0.99)),
            ("scale", gators_scalers.StandardScaler()),
        ]
        return gators_pipeline.Pipeline(steps=links).fit_transform(frame)

    def polars_ds():
        blueprint = Blueprint(frame).impute(NUMBERS, "median").winsorize(NUMBERS, 0.01, 0.99, "linear")
        return blueprint.scale(NUMBERS, "standard").materialize().transform(frame)

    links = [scalers.Impute(strategy="median"), scalers.Winsorize(), scalers.Standard()]
    return (
        frame,
        scalers.Chain(NUMBERS, steps=links),
        {
            "scikit-learn": lambda: sklearn_chain().fit_transform(pandas),
            "Gators": gators,
            "polars-ds": polars_ds,
        },
    )


# Each case, and the mean difference that other definitions of a quantile, or other smoothing, may cause.
CASES = {"one-hot": (one_hot, 0), "target": (target_mean, 0.03), "bins": (bins, 0.01), "chain": (chain, 0.01)}


def features(result):
    if isinstance(result, np.ndarray):
        return result
    return result.select(sorted(set(result.columns) - {"id", "label"})).to_numpy()


def steps_in_memory(datasets, report):
    for name, (make_case, tolerance) in CASES.items():
        with report.attempt(f"frame of 1M rows: {name}"):
            frame, step, peers = make_case(datasets.random(name), datasets.sized(1_000_000))
            best = race(
                {"ours": lambda frame=frame, step=step: scalers.fit(frame, step).transform(frame), **peers}
            )
            ours = features(best["ours"].result)
            for peer in peers:
                difference = np.abs(ours - features(best[peer].result)).mean()
                assert difference <= tolerance, f"{name} differs from {peer} by {difference}"
                target = 5 if peer == "scikit-learn" else 1
                report.ratio(f"frame of 1M rows: {name}", best["ours"], peer, best[peer], target)


def as_of(datasets, report):
    stations, columns = datasets.sized(3000, least=10), ("x0", "x1", "x2")

    def hundred_days(random, number):
        days = np.datetime64("2020-01-01") + np.arange(100 * number, 100 * number + 100)
        keys = {
            "date": np.repeat(days, stations),
            "station": np.tile(np.arange(stations, dtype=np.int32), 100),
        }
        return pa.table(keys | {name: random.normal(keys["station"], 5) for name in columns})

    data = Dataset(datasets.written("stations", 10, hundred_days), columns)
    outputs = {who: datasets.folder / f"output-{who}" for who in ("ours", "peer")}

    def ours():
        step = scalers.Standard(columns, by=["station"], as_of="date", window=WINDOW)
        scalers.transform(data.path, outputs["ours"], scalers.fit(data.path, step))

    def peer():
        """It relies on one row for each station and day, in order of date, which scalers does not."""
        past = pl.col(columns).shift(1)
        mean = past.rolling_mean(WINDOW, min_samples=MIN_ROWS)
        std = past.rolling_std(WINDOW, min_samples=MIN_ROWS, ddof=0)
        query = pl.scan_parquet(data.files).with_columns(((pl.col(columns) - mean) / std).over("station"))
        query.sink_parquet(outputs["peer"], compression="snappy", sync_on_close="all")

    best = race({"ours": ours, "peer": peer}, lambda who: remove(outputs[who]))
    agree(pl.read_parquet(outputs["ours"] / "*.parquet")[columns], pl.read_parquet(outputs["peer"])[columns])
    name = "3,000 groups × 1,000 days × 3 columns, window of 250"
    report.ratio(f"as_of: {name}", best["ours"], "Polars, rolling", best["peer"])
    for output in outputs.values():
        remove(output)
    config = AS_OF.format(columns=list(columns), window=WINDOW)
    memory.peaks(datasets, data, memory.config_flags(datasets, "as-of", config)).add_to(report, name, 2000)
