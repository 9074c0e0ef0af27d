"""Scaling arrays, frames and single rows, against peers."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from sklearn import preprocessing

import scalers
from tests.benchmarks import peers, tables
from tests.benchmarks.measure import Timed, agree, race
from tests.benchmarks.speed import parameters_of


def matrix(datasets, rows):
    table = tables.numbers(datasets.random("matrix"), datasets.sized(rows), 16)
    return np.ascontiguousarray(pl.DataFrame(table).drop("id", "store").to_numpy())


def power_fit(datasets, report):
    x = matrix(datasets, 2_000_000)
    best = race(
        {
            "ours": partial(scalers.fit, x, scalers.Power()),
            "peer": partial(preprocessing.PowerTransformer().fit, x),
        }
    )
    agree(best["ours"].result.parameters["lambda"], best["peer"].result.lambdas_, 1e-3)
    report.ratio("power fit: 2M × 16 in memory", best["ours"], "scikit-learn", best["peer"], 50)


def arrays(datasets, report):
    x = np.nan_to_num(matrix(datasets, 1_000_000))  # Normalizer refuses NaN
    expected = {
        "mean": (x - x.mean(0)) / np.ptp(x, 0),
        "winsorize": np.clip(x, *np.percentile(x, [1, 99], axis=0)),
    }
    for name, method in peers.METHODS.items():
        with report.attempt(f"array 1M × 16: {name}"):
            best = race(
                {
                    "ours": lambda method=method: scalers.fit(x, method()).transform(x),
                    "peer": lambda name=name: peers.SKLEARN[name]().fit(x).transform(x),
                }
            )
            agree(best["ours"].result, expected.get(name, best["peer"].result), 5e-3)
            report.ratio(
                f"array 1M × 16: {name}",
                best["ours"],
                "scikit-learn",
                best["peer"],
                1 if name == "unit" else 2,
            )


def wide_frame(datasets, report):
    x = np.random.default_rng(datasets.seed).normal(size=(datasets.sized(5000), 1000))
    frame = pd.DataFrame(x).add_prefix("c")
    for name in ("standard", "robust"):
        fits = race(
            {
                "ours": partial(scalers.fit, frame, peers.METHODS[name]()),
                "peer": partial(peers.SKLEARN[name]().fit, frame),
            }
        )
        report.ratio(f"pandas 5,000 × 1,000: {name} fit", fits["ours"], "scikit-learn", fits["peer"])
    best = race({who: partial(timed.result.transform, frame) for who, timed in fits.items()})
    agree(best["ours"].result, best["peer"].result)
    report.ratio("pandas 5,000 × 1,000: transform", best["ours"], "scikit-learn", best["peer"])


def one_row(datasets, report):
    x, calls = np.nan_to_num(matrix(datasets, 1000)), 2000
    fitted, twin = scalers.fit(x), preprocessing.StandardScaler().fit(x)
    row = dict(zip(fitted.columns, x[0].tolist(), strict=True))
    best = race(
        {
            "ours": lambda: [fitted.transform_one(row) for _ in range(calls)],
            "peer": lambda: [twin.transform(x[:1]) for _ in range(calls)],
        }
    )
    agree(list(best["ours"].result[0].values()), best["peer"].result[0][0], 1e-12)
    ours, peer = (Timed(timed.seconds / calls, None) for timed in best.values())
    report.ratio("one row", ours, "scikit-learn", peer, 5)


def lazy_frame(datasets, report):
    data = datasets.tall()
    fitted, parameters = parameters_of(data)
    scan = pl.scan_parquet(data.files)
    queries = {
        "ours": lambda: fitted.transform(scan),
        "peer": lambda: scan.with_columns(peers.polars_formulas(parameters)),
    }

    def collect(make_query, columns):
        return make_query().select(columns).collect()

    for name, columns in (("all columns", pl.all()), ("one column", pl.col("c0"))):
        best = race({who: partial(collect, make_query, columns) for who, make_query in queries.items()})
        agree(best["ours"].result.gather_every(97), best["peer"].result.gather_every(97))
        report.ratio(f"LazyFrame of tall: {name}", best["ours"], "Polars, by hand", best["peer"], 0.8)
