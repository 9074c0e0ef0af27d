import subprocess
import sys
from datetime import date

import numpy as np
import polars as pl
import pytest

import scalers
from scalers import MinMax, Standard, UnitLength

FRAME = pl.DataFrame({"a": [10, 14], "b": [0.0, 4.0], "name": ["x", "y"]})


def test_columns_go_by_name_and_keep_their_order():
    assert scalers.fit(FRAME).transform(pl.DataFrame({"b": [4], "other": [7], "a": [10]})).rows(
        named=True
    ) == [{"b": 1, "other": 7, "a": -1}]


def test_steps_are_settings_and_fits_are_independent():
    steps = [Standard(["a"])]
    first, second = scalers.fit(FRAME, steps), scalers.fit(pl.DataFrame({"a": [0, 100]}), steps)
    assert (first.parameters["center"][0], second.parameters["center"][0], steps) == (
        12,
        50,
        [Standard(["a"])],
    )


def test_patterns_and_exclusions():
    frame = pl.DataFrame({name: [1, 2] for name in ("q1", "q2", "q10", "q[1]", "id")}).with_columns(
        qname=pl.lit("a")
    )
    assert scalers.fit(frame, Standard(["id", "q?"])).columns == ["id", "q1", "q2"]
    assert scalers.fit(frame, Standard("q*", exclude=["q[1]", "*0"])).columns == ["q1", "q2"]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (Standard(["nmae"]), "did you mean 'name'"),
        (Standard(["name"]), "not numeric"),
        (Standard(["z*"]), "no column"),
        (Standard(exclude=["idd"]), "no column 'idd'"),
        (Standard(by=["shop"]), "no column 'shop'"),
        ([Standard(["a", "b"]), MinMax(["b"])], "steps 1 and 2 would both write the column 'b'"),
        ([Standard(), MinMax()], "put them in a Chain"),
        (["standard"], "list of steps"),
    ],
)
def test_wrong_choices(steps, message):
    with pytest.raises(scalers.ScalersError, match=message):
        scalers.fit(FRAME, steps)


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Null])
def test_a_column_with_no_values(dtype):
    frame = FRAME.with_columns(empty=pl.lit(None, dtype))
    with pytest.warns(scalers.ScalersWarning, match="left unscaled: empty"):
        assert scalers.fit(frame).columns == ["a", "b"]
    with pytest.raises(scalers.DataError, match="'empty' has no finite values"):
        scalers.fit(frame, Standard(["empty"]))


def test_infinite_and_constant_columns_are_reported():
    reports = scalers.fit(pl.DataFrame({"x": [1, 3, np.inf], "c": [2.0] * 3}, strict=False)).result.reports
    assert reports == {"infinite": {"x": 1}, "no_spread": {"c": 1}}


@pytest.mark.parametrize("weight", [-1.0, None, np.nan, np.inf])
def test_a_bad_weight_is_an_error(weight):
    with pytest.raises(scalers.DataError, match="weight column 'w'"):
        scalers.fit(FRAME.with_columns(w=pl.Series([1.0, weight])), weight="w")


def test_every_step_reads_the_input_and_a_suffix_adds_at_the_end():
    fitted = scalers.fit(FRAME, [Standard(["a"]), MinMax(["a"], suffix="_01", dtype="float32")])
    scaled = fitted.transform(FRAME)
    assert (scaled.columns, scaled.row(1), scaled["a_01"].dtype) == (
        ["a", "b", "name", "a_01"],
        (1, 4, "y", 1),
        pl.Float32,
    )
    with pytest.raises(scalers.DataError, match="'a_01' is there already"):
        fitted.transform(scaled)


def test_predictions_are_restored_under_their_own_name():
    for step in (Standard(), Standard(suffix="_z")):
        fitted = scalers.fit(FRAME, step).select(["a"])
        assert fitted.inverse_transform(
            pl.DataFrame({"predicted": [0.5]}), rename={"predicted": "a"}
        ).to_dicts() == [{"predicted": 13}]
    assert scalers.fit(FRAME).select(["b", "a"]).transform(np.array([[4, 10]])).tolist() == [[1, -1]]
    with pytest.raises(scalers.ConfigError, match="all together"):
        scalers.fit(FRAME, UnitLength()).select(["a"])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"a": 1}, "no column 'b'"),
        ({"a": "1", "b": 2}, "must be numbers"),
        ({"a": [1], "b": [2]}, "must be numbers"),
    ],
)
def test_a_bad_row_is_an_error(row, message):
    with pytest.raises(scalers.DataError, match=message):
        scalers.fit(FRAME).transform_one(row)


def test_the_repr_names_the_fit_and_escapes_names():
    fitted = scalers.fit(pl.DataFrame({"<b>": [1, 2], "day": [date(2026, 1, 1)] * 2}), MinMax(by=["day"]))
    assert (
        repr(fitted)
        == f"FittedScaler {fitted.artifact_id}, from 2 rows\n  MinMax(by=('day',)): <b> (groups: 1)"
    )
    assert "<b>" not in fitted._repr_html_()


def test_serving_imports_neither_dask_nor_pandas():
    scalers.fit(FRAME, [scalers.Quantile(["a"], by=["name"]), scalers.Power(["b"])]).save("scaler.parquet")
    program = """
import sys, numpy, polars, scalers
fitted = scalers.load("scaler.parquet")
row = {"a": 1, "b": 2, "name": "x"}
fitted.transform_one(row), fitted.transform(polars.DataFrame([row]))
fitted.select("b").transform(numpy.ones(3)), fitted.parameters
print([name for name in ("dask", "distributed", "pandas") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


@pytest.mark.parametrize("order", ["acb", "bca", "cba"])
def test_the_columns_of_a_row_norm_may_be_selected_in_any_order(order):
    frame = pl.DataFrame({"a": [3, 6], "b": [4, 8], "c": [10, 14], "d": [0, 1]})
    expected = pl.DataFrame({"a": [0.6, 0.6], "b": [0.8, 0.8], "c": [-1.0, 1.0]}).select(*order)
    fitted = scalers.fit(frame, [scalers.UnitLength(["a", "b"]), Standard(["c", "d"])])
    fitted.select(list(order)).save("some.parquet")
    for some in (fitted.select(list(order)), scalers.load("some.parquet")):
        assert some.transform(frame.select(*order)).equals(expected)
        assert some.transform(frame.select(*order).to_numpy()).tolist() == expected.to_numpy().tolist()
    with pytest.raises(scalers.ConfigError, match="all together"):
        fitted.select(["a", "c"])
