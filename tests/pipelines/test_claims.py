"""One scale for a destination, whatever the order and timing of the runs."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest

import scalers
from scalers.dataset import publish
from scalers.dataset.disk import open_store
from scalers.pipelines.transform.claim import Claim
from scalers.pipelines.transform.stamp import Scale
from tests.support.destinations import (
    A,
    B,
    claims,
    ids,
    markers,
    once_at,
    refused,
    scales,
    stopping_at,
    write_rows,
    write_table,
)
from tests.support.files import all_names, names, write


@pytest.fixture(autouse=True)
def _source():
    write_table("src", [1, 2, 3])


def forget_claims(folder):
    for name in claims(folder):
        Path(folder, name).unlink()


def test_a_destination_has_one_claim_which_no_reader_trips_over():
    for day in (1, 2, 3):
        scalers.transform("src", "out", A, where=f"day = {day}")
    assert len(claims("out")) == 1
    assert pl.read_parquet("out").height == pq.read_table("out").num_rows == 3
    assert duckdb.sql("SELECT count(*) FROM 'out/**/*.parquet'").fetchall() == [(3,)]


@pytest.mark.parametrize("where", [None, "day = 2"])
def test_a_run_that_another_overtakes_is_refused_before_it_writes(where):
    overtake = once_at("checking", lambda: scalers.transform("src", "out", A, where="day = 1"))
    with pytest.raises(scalers.StorageError, match=f"another artifact.*{A.artifact_id}"):
        scalers.transform("src", "out", B, where=where, progress=overtake)
    assert (ids("out"), scales("out"), len(claims("out"))) == ([1], {"A"}, 1)


def test_a_run_that_has_written_nothing_yet_keeps_others_out():
    scalers.transform(
        "src", "out", A, progress=once_at("writing", lambda: refused("another", "src", "out", B))
    )
    assert scales("out") == {"A"}


@pytest.mark.parametrize(
    "runs",
    [
        [("src", "out"), ("src", "out")],
        [("src/day=1", "out/day=1"), ("src/day=2", "out/day=2")],
        [("src", "out"), ("src/day=2", "out/day=9")],
    ],
)
def test_of_two_runs_that_claim_at_the_same_instant_one_wins(runs, monkeypatch):
    both, create, seen = Barrier(2, timeout=30), Claim._create, []

    def create_together(claim, file):
        seen.append(file)
        if len(seen) > 2:
            return create(claim, file)
        both.wait()  # each has looked for rivals and found none
        create(claim, file)
        return both.wait()

    monkeypatch.setattr(Claim, "_create", create_together)
    with ThreadPoolExecutor() as pool:
        first, second = (pool.submit(scalers.transform, *run, x) for run, x in zip(runs, (A, B), strict=True))
    assert {type(first.exception()), type(second.exception())} == {type(None), scalers.StorageError}
    assert (scales("out"), len(claims("out"))) == ({"B" if first.exception() else "A"}, 1)


def test_runs_of_one_artifact_share_a_destination_even_if_one_fails():
    def two_others():
        with stopping_at("day=2"):
            scalers.transform("src", "out", A, where="day = 2")
        refused("another artifact", "src", "out", B)
        scalers.transform("src", "out", A, where="day = 3")

    scalers.transform("src", "out", A, where="day = 1", progress=once_at("writing", two_others))
    assert (ids("out"), len(claims("out"))) == ([1, 3], 1)


def test_a_run_that_fails_before_its_first_file_leaves_no_claim():
    with stopping_at("day=1"):
        scalers.transform("src", "out", A)
    refused("no column 'y'", "src", "out", scalers.fit(pl.DataFrame({"y": [1, 2]})))
    assert all_names("out") == []


def test_partitions_written_one_by_one_are_one_table():
    scalers.transform("src/day=1", "out/day=1", A)
    refused("another artifact", "src/day=2", "out/day=2", B)
    refused("another artifact", "src/day=2/a.parquet", "out/day=2", B)
    refused("another artifact", "src/day=2", "out/day=7/hour=0", B)
    refused("another artifact", "src/day=2/a.parquet", "out/day=2/a.parquet", B, overwrite=True)
    refused("whose DEST is out", "src/day=2", "out/day=2", B, overwrite=True)
    Path("out/day=3").mkdir()
    Path("latest").symlink_to("out/day=3")
    refused("another artifact", "src/day=3", "latest", B)
    scalers.transform(f"{write_table('late', [4])}/day=4", "out/day=4", A)
    assert scalers.transform("src/day=2", "out/day=2", A).files == 1
    assert [os.path.dirname(name) for name in claims("out")] == [""]


def test_a_change_to_one_partition_takes_the_marker_off_its_table():
    scalers.transform("src", "out", A)
    write_rows("src/day=1/b.parquet", 10)
    scalers.transform("src/day=1", "out/day=1", A)
    assert markers("out") == ["day=1/_SUCCESS"]


def test_destinations_side_by_side_are_independent():
    scalers.transform("src", "out/model=a", A)
    scalers.transform("src", "out/model=b", B)
    scalers.transform("src/day=1/a.parquet", "files/a.parquet", A)
    scalers.transform("src/day=1/a.parquet", "files/b.parquet", B)
    assert (scales("out/model=a"), scales("out/model=b"), claims("files")) == ({"A"}, {"B"}, [])
    refused("another artifact", "src", "out", A, where="day = 1")
    refused("expired or moved", "src", "out", A, overwrite=True)


def test_a_plain_folder_in_a_table_is_not_part_of_it():
    scalers.transform("src", "out", A)
    scalers.transform("src", "out/_trial", B)
    assert scalers.transform("src", "out", A).files_skipped == 3


def test_after_a_failed_overwrite_nothing_runs_until_it_is_finished():
    scalers.transform("src", "out", A)
    with stopping_at("day=3"):
        scalers.transform("src", "out", B, overwrite=True)
    assert (scales("out"), markers("out")) == ({"A", "B"}, [])
    for artifact in (A, B):
        refused("unfinished", "src", "out", artifact)
        refused("unfinished", "src", "out", artifact, where="day = 1")
        refused("unfinished", "src/day=1", "out/day=1", artifact)
        refused("without `where`", "src", "out", artifact, where="day = 1", overwrite=True)
    assert scalers.transform("src", "out", B, overwrite=True).files_skipped == 2
    scalers.transform("src", "out", B, where="day = 1")
    assert (scales("out"), len(claims("out"))) == ({"B"}, 1)


@pytest.mark.parametrize("run", [("src", "out"), ("src/day=1", "out/day=1")])
def test_a_live_run_publishes_nothing_once_it_is_overwritten(run):
    overwrite = once_at("writing", lambda: scalers.transform("src", "out", B, overwrite=True))
    with pytest.raises(scalers.StorageError, match="taken the folder over"):
        scalers.transform(*run, A, progress=overwrite)
    assert (scales("out"), markers("out"), len(claims("out"))) == ({"B"}, ["_SUCCESS"], 1)


def test_a_file_that_lands_after_an_overwrite_takes_the_marker_off(monkeypatch):
    replace = publish._replace

    def stall(store, temporary, path):
        if path.endswith("day=1/a.parquet"):
            monkeypatch.setattr(publish, "_replace", replace)
            command = ["transform", "src", "-a", "b.parquet", "-o", "out", "--overwrite"]
            subprocess.run([sys.executable, "-m", "scalers", *command], check=True)
        replace(store, temporary, path)

    B.save("b.parquet")
    monkeypatch.setattr(publish, "_replace", stall)
    with pytest.raises(scalers.StorageError, match="taken the folder over"):
        scalers.transform("src", "out", A)
    assert (scales("out"), markers("out")) == ({"A", "B"}, [])
    refused("unfinished", "src", "out", B, where="day = 2")
    assert scalers.transform("src", "out", B, overwrite=True).files_skipped == 2


def test_an_overwrite_notices_outputs_that_came_after_its_first_look():
    scalers.transform("src", "out", A, where="day = 1")
    slip_in = once_at("checking", lambda: scalers.transform("src", "out", A, where="day = 2"))
    with pytest.raises(scalers.StorageError, match="while it was being overwritten"):
        scalers.transform("src", "out", B, where="day = 1", overwrite=True, progress=slip_in)
    assert (ids("out"), scales("out")) == ([1, 2], {"A"})
    refused("unfinished", "src", "out", B, where="day = 3")


def test_an_overwrite_notices_a_file_that_lands_while_it_writes():
    scalers.transform("src", "out", A)
    late = Path("out/day=1/a.parquet").read_bytes()

    def land(stage, done, total):
        if stage == "writing" and done == total:
            Path("out/day=1/a.parquet").write_bytes(late)

    with pytest.raises(scalers.StorageError, match="while it was being overwritten"):
        scalers.transform("src", "out", B, overwrite=True, progress=land)
    assert markers("out") == []
    refused("unfinished", "src", "out", B, where="day = 3")


def test_one_file_is_not_taken_from_a_run_that_finished_first():
    def first(artifact):
        return once_at("writing", lambda: scalers.transform("src/day=1/a.parquet", "out/a.parquet", artifact))

    with pytest.raises(scalers.StorageError, match="written meanwhile"):
        scalers.transform("src/day=1/a.parquet", "out/a.parquet", B, progress=first(A))
    assert scales("out") == {"A"}
    shutil.rmtree("out")
    scalers.transform("src/day=1/a.parquet", "out/a.parquet", B, progress=first(B))
    assert (names("out"), scales("out")) == (["a.parquet"], {"B"})


def test_each_direction_is_a_scale_of_its_own():
    def claim(direction):
        return Claim(Scale(A.artifact_id, direction), open_store("src"), open_store("out"), single=False)

    assert claim("forward, new rows").take(replacing=False)
    assert [bool(claim(text).rivals) for text in ("forward", "inverse", "forward, new rows")] == [1, 1, 0]


def test_a_destination_with_no_claim_is_claimed_from_all_its_stamps():
    scalers.transform("src", "out", A, where="day < 3")
    forget_claims("out")
    refused("another artifact", "src", "out", B, where="day = 3")
    refused("another artifact", "src/day=3", "out/day=3", B)
    refused("another source", write_table("second", [4]), "out", A, where="day = 4")
    scalers.transform("src/day=2/a.parquet", "stray.parquet", B)
    os.replace("stray.parquet", "out/day=2/a.parquet")
    refused("day=2/a.parquet was written with another artifact", "src", "out", A, where="day = 3")
    assert scalers.transform("src", "out", A, overwrite=True).files_skipped == 1


def test_outputs_of_version_0_3_are_skipped(s3):
    """The files were written to S3, where a source's address and version can be made the same again."""
    folder = Path(__file__).with_name("written_by_0_3")
    s3.fs.mkdir("written-by-0-3")
    for name in all_names(folder):
        s3.fs.pipe_file(f"written-by-0-3/{name}", (folder / name).read_bytes())
    source, output, artifact = (f"s3://written-by-0-3/{name}" for name in ("src", "out", "scaler.parquet"))
    refused("another artifact", source, output, B, where="day = 3", **s3.options)
    result = scalers.transform(source, output, artifact, **s3.options)
    assert (result.files, result.files_skipped) == (3, 2)


@pytest.mark.parametrize("store", ["disk", "s3"])
def test_of_two_artifacts_saved_at_once_one_is_refused(store, request, monkeypatch):
    s3 = request.getfixturevalue("s3") if store == "s3" else None
    path, options = (f"{s3.url}/a.parquet", s3.options) if s3 else ("a.parquet", {})
    create = publish._create

    def save_first(store, temporary, target):
        monkeypatch.setattr(publish, "_create", create)
        A.save(path, **options)
        # The look before the conditional write is too early to see the other.
        with monkeypatch.context() as patch:
            patch.setattr(store, "stat", lambda _: None)
            return create(store, temporary, target)

    monkeypatch.setattr(publish, "_create", save_first)
    with pytest.raises(scalers.StorageError, match="different artifact"):
        B.save(path, **options)
    assert scalers.load(path, **options).artifact_id == A.artifact_id
    assert list(Path().glob(".scalers-*")) == []


def test_an_artifact_is_saved_where_there_are_no_hard_links(monkeypatch):
    def link(*_):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(os, "link", link)
    A.save("a.parquet")
    assert scalers.load("a.parquet").artifact_id == A.artifact_id


@pytest.mark.parametrize(
    ("pattern", "place"),
    [
        ("flat/*.parquet", "flat/scaler.parquet"),
        ("flat/**/*.parquet", "flat/models/new/scaler.parquet"),
        ("src/day=*", "src/day=9/scaler.parquet"),
        ("src/*/a.*", "src/models/a.parquet"),
        (["src", "fl?t/*"], "flat/models/scaler.parquet"),
    ],
)
def test_an_artifact_is_not_saved_where_a_pattern_would_find_it(pattern, place):
    write("flat/a.parquet", {"x": [1, 2]})
    with pytest.raises(scalers.StorageError, match="among the source's data"):
        scalers.fit(pattern, output=place)
    with pytest.raises(scalers.StorageError, match="among the source's data"):
        scalers.fit(pattern).save(place)
    assert not Path(place).exists()


@pytest.mark.parametrize("place", ["flat/_scaler.parquet", "flat/scaler.bin", "flat/models/scaler.parquet"])
def test_an_artifact_may_lie_beside_what_a_pattern_finds(place):
    write("flat/a.parquet", {"x": [1, 2]})
    scalers.fit("flat/*.parquet", output=place)
    assert scalers.fit("flat/*.parquet").result.files == 1
