from datetime import UTC, date, datetime
from pathlib import Path

import polars as pl
import pytest

import scalers
from tests.support.files import write


@pytest.fixture(autouse=True)
def months():
    for month in (2, 9, 10):
        columns = {
            "x": [month, month + 0.5],
            "split": ["train", "test"],
            "on": [date(2026, month, 1), None],
            "at": [datetime(2026, month, 1, 12, tzinfo=UTC)] * 2,
            "*": [0, 1],
        }
        write(f"in/month={month}/day=2026-{month:02}-01/part.parquet", columns)


@pytest.mark.parametrize(
    ("where", "values"),
    [
        ("month < 10", [2, 2.5, 9, 9.5]),
        ("10 > month AND (month > 2.5)", [9, 9.5]),
        ("month = '10'", [10, 10.5]),
        ("month IN (2, 10)", [2, 2.5, 10, 10.5]),
        ("month BETWEEN 3 AND 10 AND split = 'train'", [9, 10]),
        ("month % 2 = 1", [9, 9.5]),
        ("NOT month >= 9", [2, 2.5]),
        ("day < '2026-10-01'", [2, 2.5, 9, 9.5]),
        ("day >= DATE '2026-09-01'", [9, 9.5, 10, 10.5]),
        ("day > DATE '2026-10-01' - INTERVAL '10 days'", [10, 10.5]),
        ("day LIKE '2026-0%'", [2, 2.5, 9, 9.5]),
        ("month = 2 OR x > 10", [2, 2.5, 10.5]),
        ("\"on\" < '2026-10-01'", [2, 9]),
        ('"on" IS NULL', [2.5, 9.5, 10.5]),
        ("at < '2026-09-01'", [2, 2.5]),
        ("at > '2026-09-01 11:00:00'", [9, 9.5, 10, 10.5]),
        ('"*" = 1', [2.5, 9.5, 10.5]),
    ],
)
def test_selected_rows(where, values):
    fitted = scalers.fit("in", scalers.Standard(["x"]), where=where)
    assert (fitted.result.rows, fitted.parameters["center"][0]) == (
        len(values),
        pytest.approx(sum(values) / len(values)),
    )


def test_partitions_that_are_ruled_out_are_never_opened():
    Path("in/month=10/broken.parquet").write_text("no")
    assert scalers.fit("in", where="month < 10").result.files == 2


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("month < '10'", "leave the quotes off"),
        ("day < 5", "one folder has '2026-"),
        ("mnth < 10", "did you mean 'month'"),
        ("month <", "not valid SQL"),
        ("month > 12", "selects no file"),
        ("x > 99", "no row"),
        ("x + 1", "not true or false"),
        ("split > 3", "cannot evaluate"),
        ("day < CURRENT_DATE", "may not use"),
        ("at < now()", "may not use"),
        ("x IN (SELECT * FROM read_csv('other.csv'))", "one condition"),
        ("x > 1; DROP TABLE t", "one condition"),
    ],
)
def test_refused(where, message):
    with pytest.raises(scalers.ScalersError, match=message):
        scalers.fit("in", where=where)


def test_a_frame_is_filtered_too_and_nan_meets_no_condition():
    frame = pl.DataFrame({"x": [1, 3, 100, 1000], "score": [1.0, 1, 0, float("nan")]})
    assert scalers.fit(frame, scalers.Standard("x"), where="score > 0").parameters["center"][0] == 2
