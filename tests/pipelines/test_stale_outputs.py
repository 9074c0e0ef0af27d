"""Outputs whose source is gone: none is lost, and no row stands twice under `_SUCCESS`."""

import os
import shutil
from itertools import pairwise
from pathlib import Path

import deltalake
import pyarrow as pa
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import scalers
from tests.support.destinations import A, B, ids, markers, refused, stopping_at, write_rows, write_table
from tests.support.files import names


@pytest.fixture(autouse=True)
def _four_days():
    scalers.transform(write_table("src", [1, 2, 3, 4]), "out", A)


def move(old, new):
    os.renames(f"src/{old}", f"src/{new}")


@pytest.mark.parametrize("where", [None, "day = 4"])
def test_a_source_that_moved_goes_on_and_keeps_its_expired_days(where):
    for day in (1, 2):
        shutil.rmtree(f"src/day={day}")
    os.rename("src", "moved")
    assert "--overwrite" in refused("another source", "moved", "out", A, where=where).hint
    assert "--stale" not in refused("only copy", "moved", "out", B, overwrite=True).hint
    scalers.transform("moved", "out", A, where=where, overwrite=True)
    write_table("moved", [5])
    scalers.transform("moved", "out", A, where="day = 5")
    result = scalers.transform("moved", "out", A, overwrite=bool(where))
    assert (ids("out"), result.reports) == ([1, 2, 3, 4, 5], {"stale_kept": {"day=1": 1, "day=2": 1}})


def test_an_overwrite_from_another_source_does_not_delete_unpartitioned_outputs():
    scalers.transform(write_rows("first/a.parquet", 1).parent, "flat", A)
    refused("--stale keep", write_rows("second/b.parquet", 2).parent, "flat", A, overwrite=True)
    scalers.transform("second", "flat", A, overwrite=True, stale="keep")
    scalers.transform("second", "flat", A, stale="keep")
    assert ids("flat") == [1, 2]


def test_a_delta_log_supersedes_only_the_outputs_of_its_own_table():
    deltalake.write_deltalake("table", pa.table({"id": [9], "x": [1.0], "day": [9]}), partition_by=["day"])
    scalers.transform("table", "out", A, overwrite=True)
    assert ids("out") == [1, 2, 3, 4, 9]
    deltalake.DeltaTable("table").delete("day = 9")
    assert scalers.transform("table", "out", A, where="day = 9").files_removed == 1


@pytest.mark.parametrize(
    ("source", "output", "where"),
    [("src", "out", None), ("src", "out", "day = 1"), ("src/day=1", "out/day=1", None)],
)
def test_a_partition_that_moves_to_another_depth_stands_once(source, output, where):
    paths = ["a.parquet", "hour=0/a.parquet", "hour=0/minute=0/a.parquet", "a.parquet", "late/a.parquet"]
    for old, new in pairwise(paths):
        move(f"day=1/{old}", f"day=1/{new}")
        result = scalers.transform(source, output, A, where=where)
        assert (ids("out"), result.files_removed, result.reports) == ([1, 2, 3, 4], 1, {})
    assert [name for name in names("out/day=1") if "_SUCCESS" not in name] == ["late/a.parquet"]


@pytest.mark.parametrize("new", ["a.parquet", "month=1/a.parquet", "year=1/day=1/a.parquet", "old/day=1/a"])
def test_rows_that_may_have_moved_to_another_layout_stop_the_run(new):
    move("day=1/a.parquet", new)
    refused("expired or moved", "src", "out", A)
    scalers.transform("src", "out", A, stale="remove")
    assert (ids("out"), markers("out")) == ([1, 2, 3, 4], ["_SUCCESS"])


def test_files_that_were_there_all_along_do_not_supersede_an_expired_partition():
    for number, path in enumerate(["old.parquet", "eu/day=1/a.parquet", "day=2/hour=0/a.parquet"]):
        write_rows(f"src/{path}", 10 + number)
    scalers.transform("src", "out", A)
    shutil.rmtree("src/day=1")
    assert scalers.transform("src", "out", A).reports == {"stale_kept": {"day=1": 1}}
    shutil.rmtree("src/day=2/hour=0")
    refused("expired or moved", "src", "out", A)


@pytest.mark.parametrize(
    ("source", "output", "where"), [("src", "out", "day = 2"), ("src/day=2", "out/day=2", None)]
)
def test_the_outputs_of_an_emptied_day_are_removed_when_asked(source, output, where):
    scalers.transform(source, output, A, where=where)
    os.remove("src/day=2/a.parquet")
    refused("no (data )?file", source, output, A, where=where)
    result = scalers.transform(source, output, A, where=where, stale="remove")
    assert (result.files, result.files_removed, ids("out")) == (0, 1, [1, 3, 4])
    assert not Path("out/day=2").exists()


def test_stale_remove_reaches_only_what_is_selected():
    Path("empty").mkdir()
    refused("no data file", "empty", "out", A, stale="remove", overwrite=True)
    refused("selects no file", "src", "out", A, where="day = 9 AND x > 0", stale="remove")
    shutil.rmtree("src")
    write_rows("src/day=5/hour=0/a.parquet", 5)
    scalers.transform("src", "out", A, where="hour = 0", stale="remove")
    assert ids("out") == [1, 2, 3, 4, 5]


def test_kept_outputs_that_may_repeat_rows_get_no_marker():
    move("day=1/a.parquet", "day=1/b.parquet")
    for _ in range(2):
        assert scalers.transform("src", "out", A, stale="keep").reports["unmarked"] == {"day=1": 1}
        assert (ids("out"), markers("out")) == ([1, 1, 2, 3, 4], [])
    scalers.transform("src", "out", A)
    assert (ids("out"), names("out/day=1"), markers("out")) == ([1, 2, 3, 4], ["b.parquet"], ["_SUCCESS"])


def test_a_file_that_merely_expired_from_its_partition_may_be_kept_under_the_marker():
    write_rows("src/day=1/b.parquet", 10)
    scalers.transform("src", "out", A)
    os.remove("src/day=1/a.parquet")
    scalers.transform(write_table("src", [5]), "out", A, stale="keep")
    assert (ids("out"), markers("out")) == ([1, 2, 3, 4, 5, 10], ["_SUCCESS"])


def test_a_partition_that_expires_while_half_replaced_is_kept_but_not_marked():
    move("day=1/a.parquet", "day=1/b.parquet")
    with stopping_at("day=5"):
        scalers.transform(write_table("src", [5]), "out", A)
    shutil.rmtree("src/day=1")
    assert scalers.transform("src", "out", A).reports["unmarked"] == {"day=1": 2}
    assert (ids("out"), markers("out")) == ([1, 1, 2, 3, 4, 5], [])
    os.remove("out/day=1/a.parquet")
    os.remove("out/day=1/_REPLACING")
    scalers.transform("src", "out", A)
    assert markers("out") == ["_SUCCESS"]


def test_a_file_with_no_version_is_never_skipped(monkeypatch):
    def undated(method):
        def call(*arguments, **options):
            found = method(*arguments, **options)
            for info in found if isinstance(found, list) else [found]:
                if isinstance(info, dict):
                    info.pop("created", None)
            return found

        return call

    for name in ("ls", "info"):
        monkeypatch.setattr(MemoryFileSystem, name, undated(getattr(MemoryFileSystem, name)))
    monkeypatch.setattr(MemoryFileSystem, "store", {})
    for number in (1, 2):
        MemoryFileSystem().pipe_file("/undated/a.parquet", write_rows("a.parquet", number).read_bytes())
        scalers.transform("memory://undated/a.parquet", "copy", A)
        assert ids("copy") == [number]
