import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import scalers
from scalers.pipelines.fit import from_dask


@pytest.mark.parametrize("held", [0, 250, 10**6])
def test_quantiles_are_exact_however_many_partitions_are_measured_together(monkeypatch, held):
    monkeypatch.setattr(from_dask, "_HELD_VALUES", held)
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"k": random.integers(0, 3, 500), "x": random.normal(size=500)})
    fitted = scalers.fit(dd.from_pandas(frame, 11), scalers.Robust(["x"], by=["k"]))
    expected = [frame["x"].median(), *frame.groupby("k")["x"].median()]
    assert (fitted.result.rows, fitted.parameters["center"].to_list()) == (500, pytest.approx(expected))


def test_categories_that_differ_between_partitions_are_not_scaled():
    frame = dd.from_pandas(pd.DataFrame({"code": range(8), "x": range(8)}), 4).astype({"code": "category"})
    assert scalers.fit(frame, scalers.Robust()).columns == ["x"]


def test_two_fits_of_one_frame_are_two_results():
    frame = dd.from_pandas(pd.DataFrame({"x": [10.0, 14.0]}), 2)
    fits = [scalers.fit(frame, step) for step in (scalers.Standard(), scalers.MinMax())]
    results = [apply(frame) for fit in fits for apply in (fit.transform, fit.inverse_transform)]
    assert [result["x"].tolist() for result in dd.compute(*results)] == [[-1, 1], [32, 40], [0, 1], [50, 66]]
