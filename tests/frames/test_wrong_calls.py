"""A call that cannot work raises the library's own error, which says what to call instead."""

from datetime import date

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import scalers

FRAME = pl.DataFrame({"x": [10, 14], "y": [0, 2]})
FITTED = scalers.fit(FRAME)
ROW = {"x": 10, "y": 0}


@pytest.mark.parametrize(
    "data",
    [
        FRAME,
        FRAME.lazy(),
        FRAME.to_arrow(),
        FRAME.to_pandas(),
        dd.from_pandas(FRAME.to_pandas()),
        FRAME.to_numpy(),
    ],
    ids=lambda data: type(data).__module__,
)
def test_a_frame_in_the_place_of_a_path(data):
    with pytest.raises(scalers.ConfigError, match=r"fitted\.transform\(frame\)"):
        scalers.transform(data, "out", FITTED)
    with pytest.raises(scalers.ConfigError, match=r"scalers\.check\(source, fitted\)"):
        scalers.check("in", data)
    with pytest.raises(scalers.ConfigError, match="expected a path"):
        scalers.load(data)


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: scalers.transform("in", FITTED, "out"), "scalers.transform(source, output, fitted)"),
        (lambda: scalers.transform(FRAME, FITTED), "fitted.transform(frame)"),
        (lambda: scalers.transform("in", "out", scalers.Standard()), "a fitted scaler"),
        (lambda: scalers.check(FITTED, "in"), "scalers.check(source, fitted)"),
        (lambda: scalers.fit(scalers.Standard(), FRAME), "scalers.fit(source, steps)"),
        (lambda: scalers.fit(FRAME, weight=np.ones(2)), "as a column"),
        (lambda: FITTED.transform("in"), "scalers.transform(source, output, fitted)"),
        (lambda: FITTED.transform(ROW), "transform_one"),
        (lambda: FITTED.transform([ROW]), "transform_one"),
        (lambda: FITTED.transform(FRAME, ["x"]), "rename={"),
        (lambda: FITTED.transform_one([ROW]), "transform_one for each row"),
        (lambda: FITTED.transform_one(FRAME), "transform for a frame"),
        (lambda: FITTED.transform_one(FRAME.to_pandas()), "transform for a frame"),
        (lambda: FITTED.transform_one(FRAME.to_numpy(structured=True)[0]), "must be a dict"),
    ],
)
def test_the_error_says_what_to_call(call, advice):
    with pytest.raises(scalers.ScalersError) as raised:
        call()
    assert advice in str(raised.value)


@pytest.mark.parametrize(
    "value", [date(2026, 1, 1), np.datetime64("2026"), np.timedelta64(1, "ns"), b"14", "14", 1j], ids=repr
)
def test_nothing_else_passes_for_a_number(value):
    with pytest.raises(scalers.DataError, match="'x'"):
        FITTED.transform_one({"x": value, "y": 0})
    with pytest.raises(scalers.DataError, match="'x'"):
        FITTED.transform(pd.DataFrame({"x": [value, 1.5], "y": 0}, dtype=object))
    with pytest.raises(scalers.DataError, match="must hold numbers"):
        FITTED.transform(np.array([[value, 0.5]], object))


@pytest.mark.parametrize(
    "call",
    [
        lambda: FITTED.inverse_transform(FRAME.select("x")),
        lambda: FITTED.inverse_transform(FRAME.select(guess="x").lazy(), rename={"guess": "x"}),
        lambda: FITTED.inverse_transform(pd.Series([0.5])),
        lambda: FITTED.inverse_transform(np.array([0.5, 1.5, 2.5])),
        lambda: FITTED.inverse_transform_one({"x": 0.5}),
        lambda: scalers.fit(FRAME, scalers.Standard(suffix="_z")).inverse_transform(FRAME.select(x_z="x")),
    ],
)
def test_inverting_predictions_alone_points_to_select(call):
    with pytest.raises(scalers.DataError, match=r"hint: .*`select`"):
        call()
