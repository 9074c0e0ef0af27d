import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import scalers

ROWS = 100_000


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    columns = {
        "text": random.choice(["a", "b"], ROWS),
        "x": np.where(random.random(ROWS) < 0.1, np.nan, random.normal(5, 2, ROWS)),
        "k": pd.Categorical(random.integers(0, 3, ROWS)),
        "n": random.integers(0, 100, ROWS, np.int16),
    }
    return pd.DataFrame(columns, pd.Index(np.arange(ROWS) * 2, name="row"))


def standardised(column):
    return (column - column.mean()) / column.std(ddof=0)


@pytest.mark.parametrize("partitions", [1, 3, 40])
@pytest.mark.parametrize("suffix", ["", "_z"])
def test_the_result_has_the_sources_partitions_index_and_other_columns(frame, partitions, suffix):
    fitted = scalers.fit(frame, scalers.Standard(["x", "n"], suffix=suffix))
    scaled = fitted.transform(source := dd.from_pandas(frame, partitions))
    expected = source.compute().assign(**{name + suffix: standardised(frame[name]) for name in "xn"})
    assert scaled.divisions == source.divisions
    pd.testing.assert_frame_equal(scaled.compute(), expected)
    pd.testing.assert_series_equal(scaled.dtypes, expected.dtypes)


@pytest.mark.parametrize("unseen", ["global", "null"])
def test_a_frame_of_scaled_columns_alone_keeps_its_index(frame, unseen):
    scaled = scalers.fit(frame[["x"]], scalers.Standard(unseen=unseen)).transform(
        dd.from_pandas(frame[["x"]], 2)
    )
    pd.testing.assert_frame_equal(scaled.compute(), standardised(frame[["x"]]))


def test_partitions_may_be_empty_or_differ_in_type(frame):
    fitted, n = scalers.fit(frame, scalers.Standard(["n"])), frame[["n"]]
    parts = [n.iloc[:0], n.iloc[: ROWS // 2], n.iloc[ROWS // 2 :].astype("float32")]
    source = dd.from_map(lambda at: parts[at], range(3), meta=parts[0], enforce_metadata=False)
    pd.testing.assert_frame_equal(fitted.transform(source).compute(), standardised(n))
    assert fitted.transform(source[source["n"] < 0]).compute().dtypes.tolist() == ["float64"]


def test_features_and_labels_from_files_have_the_same_partitions(frame):
    dd.from_pandas(frame, 8).to_parquet("in")
    scaled = scalers.fit(frame, scalers.Standard(["x"])).transform(dd.read_parquet("in"))
    assert [scaled[columns].to_dask_array().numblocks[0] for columns in (["x", "n"], "x")] == [8, 8]


def test_the_scaled_frame_is_an_ordinary_one_to_dask(frame):
    scaled = scalers.fit(frame, scalers.Standard(["x"])).transform(source := dd.from_pandas(frame, 3))
    expected = source.compute().assign(x=standardised(frame["x"]))
    assert (len(scaled), scaled.divisions) == (ROWS, source.divisions)
    dd.assert_eq(pickle.loads(pickle.dumps(scaled)), expected)
    dd.assert_eq(scaled.head(3), expected.head(3))
    dd.assert_eq(scaled.loc[10:20], expected.loc[10:20])
    dd.assert_eq(scaled.repartition(npartitions=1)[["n", "x"]], expected[["n", "x"]])
    dd.assert_eq(scaled.groupby("n")["x"].sum(), expected.groupby("n")["x"].sum())
    dd.assert_eq(scaled["x"] - source["x"], expected["x"] - frame["x"])
