"""A key that is both in a folder's name and in the file."""

from datetime import UTC, date, datetime

import polars as pl
import pytest

import scalers
from scalers import Standard
from tests.support.files import write


def center(source, where, **options):
    return scalers.fit(source, Standard(["x"]), where=where, **options).parameters["center"][0]


@pytest.fixture
def misfiled():
    write("in/day=1/part.parquet", {"day": [1, 1], "x": [1.0, 3.0]})
    write("in/day=2/part.parquet", {"day": [2, 1], "x": [10.0, 30.0]})


@pytest.mark.parametrize("where", ["day = 1 OR x < 0", "day = 2", "day > 0"])
def test_a_file_that_is_read_may_not_contradict_its_folder(misfiled, where):
    scalers.fit("in", Standard(["x"]), cache="cache")
    for options in ({}, {"cache": "cache"}):
        with pytest.raises(scalers.DataError, match=r"day=2/part.parquet stores day = 1, .* says '2'"):
            center("in", where, **options)


def test_the_folder_decides_which_files_are_read(misfiled):
    assert center("in", "day = 1") == 2
    assert center("in", None) == 11


def test_a_step_that_groups_by_the_key_checks_it_too(misfiled):
    step = Standard(["x"], by=["day"])
    with pytest.raises(scalers.DataError, match="stores day = 1"):
        scalers.fit("in", step)
    with pytest.raises(scalers.DataError, match="stores day = 1"):
        scalers.transform("in", "out", scalers.fit("in", step, where="day = 1"))


def test_a_stored_column_wins_over_a_folder_above_the_source(misfiled):
    assert center("in/day=2", "day = 1") == 30
    assert center("in/day=2/part.parquet", "day = 2") == 10


@pytest.mark.parametrize("cache", [None, "cache"])
def test_a_stored_time_agrees_with_its_date_and_decides(cache):
    for day in (4, 5):
        times = [datetime(2024, 3, day, hour) for hour in (8, 14)]
        write(f"in/t=2024-03-0{day}/part.parquet", {"t": times, "x": [day * 10.0, day * 10.0 + 2]})
    assert center("in", "t > '2024-03-05 09:00'", cache=cache) == 52
    assert center("in", "t > '2024-03-05'", cache=cache) == 51
    assert center("in", "t < '2024-03-04 09:00'", cache=cache) == 40


@pytest.mark.parametrize(
    ("folder", "stored"),
    [
        ("07", pl.Series([7])),
        ("2024-3-5", pl.Series([date(2024, 3, 5)])),
        ("2024-03-05 10%3A00%3A00+00", pl.Series([datetime(2024, 3, 5, 10, tzinfo=UTC)])),
        ("True", pl.Series([True])),
        ("0.1", pl.Series([0.1], dtype=pl.Float32)),
        ("a%2Fb", pl.Series(["a/b"], dtype=pl.Categorical)),
        ("a", pl.Series([b"a"])),
        ("__HIVE_DEFAULT_PARTITION__", pl.Series([""])),
        ("__HIVE_DEFAULT_PARTITION__", pl.Series([None], dtype=pl.Int64)),
    ],
)
def test_any_spelling_of_the_stored_value_agrees(folder, stored):
    write(f"in/k={folder}/part.parquet", pl.DataFrame({"k": stored, "x": [5.0]}).to_arrow())
    assert center("in", "k IS NULL OR x > 0") == 5
