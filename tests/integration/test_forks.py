"""Serving from forked processes, as gunicorn's --preload and PyTorch's DataLoader do."""

import subprocess
import sys
from collections import Counter
from datetime import date
from pathlib import Path

import polars as pl
import pytest

import scalers
from scalers import OneHot, Quantile, Standard

pytestmark = pytest.mark.filterwarnings("ignore::scalers.ScalersWarning")

SERVER = f"""
import io, os, pickle, signal, sys, warnings
sys.path.insert(0, {str(Path(scalers.__file__).parents[1])!r})
import numpy as np, pandas as pd, polars as pl, pyarrow as pa, scalers
warnings.simplefilter("ignore")
fitted = scalers.load("scaler.parquet")
row = dict(k="new", day="2026-01-02", colour="red", x=11.0, y=30.0, q=1.0)
calls = [
    lambda: fitted.transform_one(row)["x"],
    lambda: fitted.transform_one(row | dict(k=b"new"))["x"],
    lambda: fitted.transform(pd.DataFrame([row]))["x"][0],
    lambda: fitted.transform(pa.Table.from_pylist([row]))["x"][0].as_py(),
    lambda: fitted.transform(pl.DataFrame([row]))["x"][0],
    lambda: fitted.transform(pl.LazyFrame([row])).collect()["x"][0],
    lambda: fitted.select("q").transform(np.ones(3_000_000))[0],
    lambda: fitted.inverse_transform_one(fitted.transform_one(row))["x"] - 11,
    lambda: fitted.parameters["center"][0] - 11,
    lambda: fitted.categories("colour")["code"][0],
    lambda: scalers.load("scaler.parquet").transform(pd.DataFrame([row]))["x"][0],
    lambda: scalers.check(pd.DataFrame([row]), fitted).rows - 1,
    lambda: len(repr(fitted) + fitted._repr_html_()) and 0,
    lambda: len(fitted.to_polars()) - 5,
    lambda: fitted.save(io.BytesIO()) or 0,
    lambda: len(pickle.dumps(fitted)) and 0,
    lambda: len(scalers.to_sql(fitted, "duckdb")) and 0,
]

def forked(call, label, then=None):
    if not os.fork():
        signal.alarm(30)
        try:
            print(label, float(call()), flush=True)
        except scalers.ScalersError as error:
            print(label, "refused" if "forked" in error.message else repr(error), flush=True)
        if then:
            forked(then, "after-one")
        os._exit(0)
    if os.wait()[1]:
        print(label, "call", calls.index(call), "failed or hung", flush=True)

for call in calls:
    forked(call, "loaded", then=calls[5])
for call in calls:
    call()
for call in calls:
    forked(call, "after-all")
"""


def test_a_loaded_fit_answers_after_a_fork_and_one_that_used_polars_never_hangs():
    frame = pl.DataFrame(
        {
            "k": list("aabb"),
            "day": [date(2026, 1, 1 + at // 2) for at in range(4)],
            "colour": ["red", "blue"] * 2,
        }
    ).with_columns(**dict.fromkeys("xyq", pl.Series([1, 3, 10, 30])))
    steps = [Standard("x", by="k"), Standard("y", by="day"), OneHot("colour"), Quantile("q", n_quantiles=4)]
    scalers.fit(frame, steps, output="scaler.parquet")
    done = subprocess.run([sys.executable, "-c", SERVER], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    lines = Counter(done.stdout.splitlines())
    assert lines.pop("loaded 0.0") == 17, done.stderr
    assert set(lines) == {"after-one 0.0", "after-one refused", "after-all 0.0", "after-all refused"}
