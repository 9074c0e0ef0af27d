"""A value is the same group, and the same category, in every usual spelling and through every interface."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import scalers
from scalers import Impute, Ordinal, Standard
from tests.support.files import write
from tests.support.interfaces import forms, transformed

pytestmark = pytest.mark.filterwarnings("ignore::scalers.ScalersWarning")

X, SCALED = [1, 3, 10, 30], [-1, 1, -1, 1]
GROUPED = Standard(["x"], by=["k"], unseen="error")

SPANS = [timedelta(seconds=1), timedelta(seconds=1000)]
INSTANTS = [datetime(2026, 1, 1, hour, tzinfo=UTC) for hour in (10, 11)]
DAYS = [date(2026, 1, 1), date(2026, 1, 2)]
TIMES = [time(9, 30), time(9, 30, 1)]
IDS = [UUID(bytes=b"j" * 16), UUID("fb" * 16)]  # the bytes of the first also spell text
MONTHS = pd.Series(pd.period_range("2026-01", periods=2, freq="M"))
BINS = pd.Series(pd.cut([1, 7], [0, 5, 10]))

# For each kind, spellings of two keys in ascending order: as columns, or in a list as the values of rows.
SPELLINGS = {
    "duration": [
        pa.array(SPANS, pa.duration("ms")),
        pa.array(SPANS, pa.duration("ns")),
        [np.timedelta64(1, "s"), np.timedelta64(1000, "s")],
    ],
    "nanoseconds": [pa.array([1, 1000], pa.duration("ns")), [pd.Timedelta(1), np.timedelta64(1, "us")]],
    "instant": [
        pa.array(INSTANTS, pa.timestamp("ns", "Europe/Berlin")),
        pa.array(INSTANTS, pa.timestamp("ms", "+05:30")),
        [each.astimezone(timezone(timedelta(hours=-3))) for each in INSTANTS],
        [each.isoformat() for each in INSTANTS],
        ["2026-01-01 11:00:00+01", "2026-01-01T11:00Z"],
    ],
    "date": [
        pa.array(DAYS),
        pa.array(map(str, DAYS)),
        pd.Series(pd.to_datetime(DAYS)),
        list(np.array(DAYS, "M8[D]")),
    ],
    "time of day": [pa.array(TIMES, pa.time32("s")), ["9:30", "09:30:01.0"]],
    "float": [
        pa.array([0.1, 0.7], pa.float32()),
        pa.array([0.1, 0.7]),
        pa.array(["0.1", "0.7"]),
        list(np.float32([0.1, 0.7])),
    ],
    "uuid": [
        pa.array([each.bytes for each in IDS], pa.uuid()),
        pa.array([each.bytes for each in IDS]),
        pa.array([str(each).upper() for each in IDS]),
        pd.Series(IDS),
    ],
    "interval": [BINS, BINS.astype("interval[float64]"), ["(0, 5]", "(5, 10]"]],
    "period": [MONTHS, MONTHS.astype("category")],
    "integer": [
        pa.array([1, 2], pa.int8()).dictionary_encode(),
        pa.array([1.0, 2.0]),
        pd.Series([1, 2], dtype=object),
        ["1", Decimal(2)],
    ],
    "large integer": [
        pa.array([2**63 + 1, 2**63 + 2], pa.uint64()),
        pd.Series([2**63 + 1, 2**63 + 2], dtype=object),
    ],
    "boolean": [pa.array([False, True]), pd.Series([False, True], dtype="boolean"), [0, np.True_]],
    "decimal": [pa.array([Decimal("1.10"), Decimal("2.25")]), [Decimal("1.1"), 2.25]],
    "text": [
        pa.array(["", "é"]).dictionary_encode(),
        pa.array([b"", "é".encode()]),
        list(np.array(["", "é"])),
    ],
    "missing": [
        pa.array([1, None]),
        pa.array([1, np.nan]),
        pd.Series([1, pd.NA], dtype=object),
        [1, pd.NaT],
        [1, np.datetime64("NaT", "us")],
    ],
}


def with_keys(keys):
    """Two rows for each key, in every form."""
    if isinstance(keys, list):
        return {"rows": [{"k": keys[at // 2], "x": x} for at, x in enumerate(X)]}
    k = keys.take([0, 0, 1, 1])
    return forms(
        pd.DataFrame({"k": k.array, "x": X}) if isinstance(k, pd.Series) else pa.table({"k": k, "x": X})
    )


@pytest.mark.parametrize("kind", SPELLINGS)
def test_a_fit_on_any_spelling_knows_every_other(kind):
    tables = {
        (at, form): data for at, keys in enumerate(SPELLINGS[kind]) for form, data in with_keys(keys).items()
    }
    steps = [GROUPED, Ordinal(["k"], unknown="error", suffix="_code")]
    fits = [scalers.fit(data, steps) for data in tables.values() if not isinstance(data, list)]
    codes = [0, 0, None, None] if kind == "missing" else [0, 0, 1, 1]
    for fitted in {each.artifact_id: each for each in fits}.values():
        for name, data in tables.items():
            assert transformed(fitted, data, "x", "k_code") == [SCALED, codes], name


@pytest.mark.parametrize("kind", SPELLINGS)
def test_indicators_are_inverted_to_keys_that_the_fit_knows(kind):
    for keys in (each for each in SPELLINGS[kind] if not isinstance(each, list)):
        frame = with_keys(keys)["pandas"]
        fitted = scalers.fit(frame, [scalers.OneHot(["k"], unknown="error"), GROUPED])
        restored = fitted.inverse_transform(fitted.transform(frame))
        assert restored["x"].tolist() == X
        assert transformed(fitted, restored, *fitted.output_columns) == [[1, 1, 0, 0], [0, 0, 1, 1], SCALED]


@pytest.mark.parametrize("kind", [kind for kind in SPELLINGS if kind != "missing"])
def test_a_gap_is_filled_with_a_key_of_the_columns_own_type(kind):
    for keys in (each for each in SPELLINGS[kind] if not isinstance(each, list)):
        if isinstance(keys, pd.Series):
            data = pd.DataFrame({"k": keys.array.take([0, 1, 1, -1], allow_fill=True)})
        else:
            data = pa.table({"k": keys.take([0, 1, 1, None])})
        for form, table in forms(data).items():
            if not isinstance(table, list):
                [filled] = transformed(
                    scalers.fit(table, Impute(["k"], strategy="most_frequent")), table, "k"
                )
                assert filled[0] != filled[1] == filled[3], form


@pytest.mark.parametrize(
    ("fitted_keys", "key"),
    [
        (pa.array([20260101, 20260102]), "2026-01-01"),
        (MONTHS, "2026-01"),
        (pa.array(["2026-01", "2026-02"]), MONTHS[0]),
        (pa.array(DAYS), "1 January 2026"),
        (pa.array(DAYS), 20454),
        (pa.array([2**60, 2**60 + 1]), float(2**60)),
    ],
    ids=str,
)
def test_a_key_that_cannot_be_matched_exactly_is_refused_and_not_unseen(fitted_keys, key):
    fitted = scalers.fit(with_keys(fitted_keys)["pandas"], Standard(["x"], by=["k"]))
    with pytest.raises(scalers.DataError, match=r"cannot be|too large"):
        fitted.transform_one({"k": key, "x": 1})
    with pytest.raises(scalers.DataError, match=r"cannot be|too large"):
        fitted.transform(pd.DataFrame({"k": [key], "x": 1}))


def test_instants_in_duckdbs_folders_are_those_of_a_column():
    table = with_keys(pa.array(INSTANTS))["arrow"]
    with duckdb.connect() as connection:
        connection.sql("SET TimeZone = 'UTC'")
        connection.sql(f"COPY (FROM '{write('t.parquet', table)}') TO 'in' (FORMAT parquet, PARTITION_BY k)")
    for fitted in (scalers.fit("in", GROUPED), scalers.fit(table, GROUPED)):
        for data in ("in", table, table.to_pylist()):
            assert transformed(fitted, data, "x") == [SCALED]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, object])
def test_an_arrays_keys_are_those_of_a_frame(dtype):
    array = np.array([[0.1, 1], [0.1, 3], [0.7, 10], [0.7, 30]], dtype)
    steps = [Standard(["x1"], by=["x0"], unseen="error"), Ordinal(["x0"], unknown="error")]
    fitted = scalers.fit(array, steps)
    assert fitted.transform(array).T.tolist() == [[0, 0, 1, 1], SCALED]
    frame = pl.DataFrame({"x0": np.float32([0.1, 0.1, 0.7, 0.7]), "x1": X})
    for data in (frame, frame.to_dicts()):
        assert transformed(fitted, data, "x0", "x1") == [[0, 0, 1, 1], SCALED]


@pytest.mark.parametrize("levels", [["k"], ["j", "k"]])
@pytest.mark.parametrize("in_dask", [False, True])
def test_a_named_level_of_the_index_is_a_key(levels, in_dask):
    frame = pd.DataFrame({"j": 7, "k": list("aabb"), "x": X})
    indexed = frame.set_index(levels)
    data = dd.from_pandas(frame, 2).map_partitions(pd.DataFrame.set_index, levels) if in_dask else indexed
    fitted = scalers.fit(data, GROUPED, where="k <> 'c'")
    scaled = fitted.transform(data)
    pd.testing.assert_frame_equal(
        scaled.compute() if in_dask else scaled, indexed.assign(x=np.float64(SCALED)), check_index_type=False
    )
    assert fitted.transform(indexed["x"]).tolist() == SCALED
    assert scalers.check(data, fitted).ok


def test_a_key_column_may_have_an_empty_name():
    table = pa.table({"": list("aabb"), "x": X})
    scalers.fit(table, Standard(["x"], by=[""], unseen="error"), output="a.parquet")
    for form, data in forms(table).items():
        assert transformed(scalers.load("a.parquet"), data, "x") == [SCALED], form
