"""Merging fits gives the fit of all their rows, each counted once."""

import pickle

import numpy as np
import polars as pl
import pytest

import scalers
from scalers import Chain, Impute, MinMax, MissingFlag, OneHot, Robust, Standard
from tests.support.examples import assert_same
from tests.support.files import write

pytestmark = pytest.mark.filterwarnings("ignore::scalers.ScalersWarning")


@pytest.mark.parametrize("convert", [pl.DataFrame, pl.LazyFrame, pl.DataFrame.to_pandas, np.asarray])
def test_the_same_fit_of_a_frame_is_never_counted_twice(convert):
    fitted, other = (scalers.fit(convert(pl.DataFrame({"x": x}))) for x in ([1, 3], [5, 7]))
    fitted.save("a.parquet")
    for twin in (fitted, "a.parquet", pickle.loads(pickle.dumps(fitted)), scalers.merge([other, fitted])):
        with pytest.raises(scalers.DataError, match="would count twice"):
            scalers.merge([fitted, twin])


@pytest.mark.parametrize(
    ("step", "values", "empty_types"),
    [
        (Standard(["a*"]), [1, 3], [pl.Null, pl.Float64]),
        (Robust(["a*"], by=["k"]), [1, 3], [pl.Null, pl.Int64]),
        (Chain(["a*"], steps=[Impute(), Standard()]), [1, 3], [pl.Null, pl.Int64]),
        (MissingFlag(["a*"]), [1, 3], [pl.Null, pl.Int64]),
        (OneHot(["a*"]), ["red", "blue"], [pl.Null, pl.String]),
    ],
    ids=str,
)
def test_a_patterns_columns_may_be_all_null_in_one_fit(step, values, empty_types):
    steps = [step, MinMax(["b"])]
    full = pl.DataFrame({"a1": values, "a2": ["x", "y"], "b": [3, 5], "k": 1})
    for dtype in empty_types:
        empty = pl.DataFrame({"a1": pl.Series([None, None], dtype=dtype), "a2": "x", "b": [1, 2], "k": 1})
        parts = [scalers.fit(write(f"in/{at}.parquet", part), steps) for at, part in enumerate([empty, full])]
        both = scalers.fit("in", steps)
        for merged in (scalers.merge(parts), scalers.merge(parts[::-1])):
            assert merged.output_columns == both.output_columns
            assert_same(merged.transform(full), both.transform(full))


def test_an_encoders_pattern_may_match_only_a_column_of_the_null_type():
    steps = [OneHot(["a*"]), MinMax(["b"])]
    parts = [scalers.fit(pl.DataFrame({"a1": [value], "b": [1]}), steps) for value in (None, "red")]
    assert scalers.merge(parts).output_columns == ["a1_red", "a1_null", "b"]
