import os
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

import scalers
from scalers.dataset import publish
from scalers.dataset.disk import open_store
from scalers.pipelines.transform import by_dictionary
from tests.support.files import names, read, read_all, snapshot, write, write_days
from tests.support.servers import SCALERS


@pytest.fixture
def fitted():
    return scalers.fit(write_days("in", [1, 2, 3]))


@pytest.fixture
def other():
    return scalers.from_parameters({"column": ["x"], "center": [0], "scale": [2]})


def refused(message, *arguments, **options):
    before = snapshot(".")
    with pytest.raises(scalers.ScalersError, match=message):
        scalers.transform(*arguments, **options)
    assert snapshot(".") == before


def test_the_output_mirrors_the_source(fitted):
    write("in/day=03/more.parquet", {"x": [0.5] * 10}, row_group_size=4)
    result = scalers.transform("in", "out", fitted)
    assert names("out") == ["_SUCCESS", *names("in")]
    assert (result.rows, result.files, Path("out/_SUCCESS").read_bytes()) == (70, 4, b"")
    assert [pq.read_metadata("out/day=03/more.parquet").row_group(at).num_rows for at in range(3)] == [
        4,
        4,
        2,
    ]
    assert read_all("out")["id"].equals(read_all("in")["id"])


def test_one_file_gives_one_file(fitted):
    assert [
        scalers.transform("in/day=01/part.parquet", "out/one.parquet", fitted).files_skipped for _ in range(2)
    ] == [0, 1]
    assert names("out") == ["one.parquet"]


def test_a_rerun_redoes_only_what_changed(fitted):
    scalers.transform("in", "out", fitted)
    before = snapshot("out")
    result = scalers.transform(Path("in").resolve(), "out/", fitted)
    assert (result.files_skipped, result.rows, result.bytes_read, snapshot("out")) == (3, 60, 0, before)
    status = os.stat(path := "in/day=02/part.parquet")
    write(path, read(path)[::-1])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert scalers.transform("in", "out", fitted).files_skipped == 2
    assert read("out/day=02/part.parquet")["id"][0].as_py() == "2-19"


def test_a_partition_rewritten_into_fewer_files_loses_its_extra_outputs(fitted):
    for name in ("a", "b"):
        write(f"in/day=01/{name}.parquet", {"x": [1]})
    scalers.transform("in", "out", fitted)
    os.remove("in/day=01/b.parquet")
    assert scalers.transform("in", "out", fitted).files_removed == 1
    assert names("out/day=01") == ["a.parquet", "part.parquet"]


def test_outputs_of_an_expired_partition_are_kept_unless_told(fitted, other):
    scalers.transform("in", "out", fitted)
    shutil.rmtree("in/day=01")
    assert scalers.transform("in", "out", fitted).reports == {"stale_kept": {"day=01": 1}}
    refused("no source to be made from", "in", "out", other, overwrite=True)
    scalers.transform("in", "out", fitted, stale="remove")
    assert sorted(path.name for path in Path("out").glob("day=*")) == ["day=02", "day=03"]


def test_without_partitions_a_missing_source_stops_the_run(fitted):
    for name in ("a", "b"):
        write(f"run=1/flat/{name}.parquet", {"x": [1]})
    scalers.transform("run=1/flat", "out", fitted)
    os.rename("run=1/flat/b.parquet", "run=1/flat/c.parquet")
    refused("--stale remove", "run=1/flat", "out", fitted)
    scalers.transform("run=1/flat", "out", fitted, stale="keep")
    assert names("out") == ["_SUCCESS", "a.parquet", "b.parquet", "c.parquet"]


@pytest.mark.parametrize(
    "output", ["in", "in/scaled", "in/_scaled", ".", "link", "link/day=01", "linked-inside"]
)
def test_a_destination_that_overlaps_the_source_is_refused(fitted, output):
    Path("link").symlink_to("in")
    Path("linked-inside").mkdir()
    Path("linked-inside/day=01").symlink_to("../in/day=02")
    refused("overlaps", "in", output, fitted, overwrite=True)


@pytest.mark.parametrize("path", ["out/day=01/part.parquet", "out/other.parquet"])
def test_files_that_scalers_did_not_write_are_never_replaced(fitted, path):
    scalers.transform("in", "out", fitted)
    # A file derived from an output carries a copy of its stamp.
    derived = read("out/day=01/part.parquet")[:5].replace_schema_metadata(
        pq.read_metadata("out/day=01/part.parquet").metadata
    )
    write(path, derived)
    refused("scalers did not write it", "in", "out", fitted, overwrite=True, stale="remove")


def test_a_table_never_mixes_scales_or_sources(fitted, other):
    scalers.transform("in", "out", fitted, where="day < 3")
    refused("another artifact", "in", "out", other)
    refused("another artifact", "in", "out", other, where="day = 3")
    refused("without `where`", "in", "out", other, where="day = 1", overwrite=True)
    refused("another source", write_days("second", [1]), "out", fitted)
    refused("no source to be made from", "second", "out", other, overwrite=True)
    scalers.transform("second", "out", other, overwrite=True, stale="remove")
    assert read_all("out")["x"].to_pylist() == [x / 2 for x in read_all("second")["x"].to_pylist()]


def test_scaling_twice_and_inverting_with_another_artifact_are_refused(fitted, other):
    write("in/day=01/part.parquet", {"x": [1.0, 2], "y": [1, 2]})
    scalers.transform("in", "once", fitted)
    scalers.transform("once", "twice", scalers.fit("once", scalers.Standard(["y"])))
    for source in ("once", "twice"):
        refused("'x' is already scaled", source, "out", other)
        refused(f"scaled by artifact {fitted.artifact_id}", source, "out", other, inverse=True)
    scalers.transform("twice", "back", fitted, inverse=True)
    assert read_all("back")["x"].to_pylist() == pytest.approx(read_all("in")["x"].to_pylist())
    refused("'x' is not scaled", "back", "out", fitted, inverse=True)
    assert scalers.transform("back", "out", other).files == 3


def test_where_picks_partitions_and_marks_them(fitted):
    scalers.transform("in", "out", fitted)
    write_days("in", [4])
    scalers.transform("in", "out", fitted, where="day >= 3")
    assert [name for name in names("out") if "_SUCCESS" in name] == ["day=03/_SUCCESS", "day=04/_SUCCESS"]
    refused("only partition keys", "in", "out", fitted, where="x > 1")
    refused("selects no file", "in", "out", fitted, where="day = 9")


def test_a_failed_run_leaves_no_marker_and_removes_nothing(fitted):
    logged = scalers.fit(write("a.parquet", {"x": [1, 2]}), scalers.Standard(log1p=True))
    for name in ("a", "b"):
        write(f"good/day=1/{name}.parquet", {"x": [1]})
    scalers.transform("good", "out", logged)
    scalers.transform("good", "out", logged, where="day = 1")
    os.remove("good/day=1/b.parquet")
    write("good/day=1/a.parquet", {"x": [-5]})
    with pytest.raises(scalers.DataError):
        scalers.transform("good", "out", logged)
    assert names("out") == ["day=1/_REPLACING", "day=1/a.parquet", "day=1/b.parquet"]


def test_a_file_that_changes_while_it_is_read_is_not_published(fitted, monkeypatch):
    def open_chunks(*arguments, original=by_dictionary.open_chunks):
        os.utime("in/day=01/part.parquet", (1, 1))
        return original(*arguments)

    monkeypatch.setattr(by_dictionary, "open_chunks", open_chunks)
    with pytest.raises(scalers.DataError, match=r"day=01/part\.parquet changed"):
        scalers.transform("in", "out", fitted)
    assert snapshot("out") == {}


def test_temporary_files_are_cleared_only_if_their_writer_is_dead(fitted):
    dead = write(f"out/day=01/.scalers-{'0' * 32}.tmp", {"x": [1]})
    store = open_store("out")
    with publish.publish(store, store.path_of("day=01/_live")) as live:
        scalers.transform("in", "out", fitted)
        live.write(b"whole")
    assert (dead.exists(), Path("out/day=01/_live").read_bytes()) == (False, b"whole")


def test_3000_partitions_with_128_open_files():
    data = write("one.parquet", {"x": [1, 3]}).read_bytes()
    for number in range(3000):
        Path(f"in/k={number}").mkdir(parents=True)
        Path(f"in/k={number}/part.parquet").write_bytes(data)
    for words in (["fit", "in", "-o", "a.parquet"], ["transform", "in", "-a", "a.parquet", "-o", "out"]):
        subprocess.run(
            [*SCALERS, *words],
            check=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)),
        )
    assert read_all("out")["x"].to_pylist() == [-1, 1] * 3000


def test_small_files_of_many_rows_beside_large_files_do_not_deadlock():
    fitted = scalers.fit(pl.DataFrame({"x": [0, 2]}), scalers.Standard(fill=0))
    for number in range(4):
        write(
            f"in/{number}-large.parquet",
            {"x": np.random.default_rng(0).random(1_500_000)},
            row_group_size=5000,
        )
        write(f"in/{number}-small.parquet", {"x": np.ones(3_000_000)}, row_group_size=3_000_000)
    assert scalers.transform("in", "out", fitted).rows == 18_000_000


def test_a_key_in_the_destinations_own_path_does_not_hide_what_is_there(fitted):
    scalers.transform("in", "out/day=99", fitted, where="day = 1")
    write("out/day=99/day=02/part.parquet", {"x": [1]})
    refused("scalers did not write it", "in", "out/day=99", fitted, where="day = 2")
