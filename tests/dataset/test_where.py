import uuid
from datetime import UTC, date, datetime
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest

import scalers
from scalers.dataset.where import Where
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


def rows_of(source, where):
    return scalers.fit(source, scalers.Standard(["x"]), where=where).result.rows


@pytest.mark.parametrize("form", ["{0:%Y-%m-%d}", "{0.year}-{0.month}-{0.day}", "{0:%Y%m%d}"])
def test_dates_in_folders_are_compared_as_dates(form):
    for day in (date(2013, 3, 1), date(2013, 3, 9), date(2013, 3, 10), date(2013, 10, 1)):
        write(f"days/date={form.format(day)}/part.parquet", {"x": [1]})
    for literal in ("20130310", "2013-3-10", "2013/03/10", "2013-03-10T00:00:00Z", "2013-03-10 02:00+02"):
        assert rows_of("days", f"date < '{literal}'") == 2
        assert rows_of("days", f"date = '{literal}'") == 1
    assert rows_of("days", "date >= '2013-10'") == 1
    for literal in ("10/03/2013", "March 10, 2013", "2013-03-32", "2013-03-1O", "yesterday"):
        with pytest.raises(scalers.DataError, match="as a date"):
            rows_of("days", f"date < '{literal}'")


def test_folders_of_months_are_compared_as_months():
    for month in ("2026-2", "2026-9", "2026-10"):
        write(f"months/month={month}/part.parquet", {"x": [1]})
    assert rows_of("months", "month < '2026-10'") == rows_of("months", "month > '2026-02'") == 2


FRAME = pl.DataFrame(
    {
        "x": [1.0, 10.0, 1000.0, float("nan")],
        "t": [datetime(2024, 3, 5, hour, tzinfo=UTC) for hour in (8, 10, 12, 14)],
        "date": [date(2013, 9, 30), date(2013, 10, 1), date(2013, 10, 2), None],
        "n": pl.Series([100, 120, 200, 250], dtype=pl.UInt8),
    }
)


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("t < '2024-03-05 13:00:00+02:00'", 2),
        ("t < TIMESTAMPTZ '2024-03-05 13:00:00+02:00'", 2),
        ("date(t) <= '2024-03-05'", 4),
        ("date >= '2013-10'", 2),
        ("date < '9999-12-31'", 3),
        ("n + 100 < 256", 2),
        ("n = '120'", 1),
        ("n / 49 * 49 > 0 AND (n - 51) / 49 = 1", 1),
        (f"n IN ({', '.join(map(str, range(150, 3000)))})", 2),
        (" OR ".join(f"n = {n}" for n in range(150, 750)), 2),
        ("NOT isnan(x)", 3),
        ("NOT x > 5", 1),
        ("log10(x) = 3 OR log(x) = 1", 2),
        ("1 = 1", 4),
    ],
    ids=lambda value: str(value)[:50],
)
def test_columns_are_compared_by_their_types(where, rows):
    assert rows_of(FRAME, where) == rows_of(write("table.parquet", FRAME.to_arrow()), where) == rows


def test_a_null_key_can_be_replaced():
    for key in ("1", "2", "__HIVE_DEFAULT_PARTITION__"):
        write(f"keys/key={key}/part.parquet", {"x": [1]})
    assert rows_of("keys", "coalesce(key, 0) < 2") == 2


def test_a_uuid_is_compared_with_its_text():
    ids = [uuid.UUID(int=number << 100) for number in (1, 2)]
    for each in ids:
        write(f"ids/id={each}/part.parquet", pa.table({"id": pa.array([each.bytes], pa.uuid()), "x": [1]}))
    assert rows_of("ids", f"id = '{ids[0]}' OR x < 0") == 1


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("date >= 2013-10-01", "quote the date: '2013-10-01'"),
        ("date >= 2013/10/01", "quote the date"),
        ("date >= 20131001", "put a date in quotes"),
        ("date < '2013-10-01 12:00'", "write TIMESTAMP"),
        ("n = 'many'", "not a whole number"),
        ("yaer(date) = 2013", "did you mean 'year'"),
        ("CAST(n AS TINYINT) > 0", "cannot evaluate"),
        ("1 = 0", "no row"),
        ("n > ?", "does not support"),
        ("CAST(CAST(n AS TEXT) AS DATE) > '2013-01-01'", "holds '100'"),
    ],
)
def test_a_comparison_with_no_sure_meaning_is_refused(where, message):
    with pytest.raises(scalers.ScalersError, match=message):
        rows_of(FRAME, where)


def test_a_condition_reaches_the_scan_of_a_lazy_frame():
    scan = pl.scan_parquet(write("table.parquet", FRAME.to_arrow()))
    where = Where.parse("date >= '2013/10/01' AND n * 2 < 300")
    columns = {name: pl.col(name) for name in where.names}
    query = scan.filter(condition.expression(columns, FRAME.schema) for condition in where.conditions)
    assert "FILTER" not in query.explain() and query.collect()["n"].to_list() == [120]
    assert where.comparisons(FRAME.schema) == [("date", ">=", date(2013, 10, 1))]
