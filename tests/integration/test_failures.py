"""Killed workers, killed jobs, signals, a full disk and runs side by side."""

import json
import os
import resource
import signal
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import scalers
from scalers.pipelines.fit import from_files, slices
from tests.support.destinations import claims
from tests.support.files import is_claim, names, read, snapshot, write, write_days
from tests.support.servers import SCALERS, dask_cluster, process, wait_until

TRANSFORM = [*SCALERS, "transform", "in", "-a", "a.parquet", "-o", "out", "--json"]
FILES = 40


@pytest.fixture
def expected():
    """A dataset that takes long enough to interrupt, and its undisturbed output."""
    random = np.random.default_rng(0)
    for number in range(FILES):
        write(f"in/day={number % 4}/{number}.parquet", {name: random.normal(size=60_000) for name in "abcd"})
    scalers.transform("in", "expected", scalers.fit("in", scalers.Quantile(), output="a.parquet"))
    return contents("expected")


def contents(folder):
    return {name: data for name, (data, _) in snapshot(folder).items() if not is_claim(name)}


def temporary_files():
    return list(Path("out").rglob(".scalers-*"))


def test_a_worker_killed_in_either_job_changes_nothing(s3, monkeypatch):
    monkeypatch.setattr(slices, "FIT_FILES", 2)
    monkeypatch.setattr(from_files, "_GROUP_SUMMARY_SLICES", 1)
    source, steps = s3.upload(write_days("in", range(24), 500)), [scalers.Robust(by=["day"])]
    with dask_cluster(".", 3) as cluster:
        options = {"scheduler_file": cluster.file, **s3.options}
        fitted = scalers.fit(source, steps, wait_workers=3, **options)
        scalers.transform(source, f"{s3.url}/calm", fitted, **options)
        s3.delay = 0.1

        def killing(victim, stage):
            return lambda name, done, total: name == stage and 0 < done < total and victim.kill()

        assert (
            scalers.fit(source, steps, progress=killing(cluster.workers[0], "reading"), **options).artifact_id
            == fitted.artifact_id
        )
        scalers.transform(
            source, f"{s3.url}/rough", fitted, progress=killing(cluster.workers[1], "writing"), **options
        )
        assert [worker.poll() for worker in cluster.workers] == [-9, -9, None]
    assert contents(s3.download("rough", "rough")) == contents(s3.download("calm", "calm"))
    assert len(names("rough")) == 25


def test_sigkill_at_any_moment_leaves_only_whole_files_and_a_rerun_finishes(expected):
    random, partial_runs = np.random.default_rng(0), 0
    seconds = scalers.transform("in", "timed", "a.parquet").seconds
    for _ in range(20):
        subprocess.run(["rm", "-rf", "out"], check=True)
        with process(TRANSFORM) as job:
            wait_until(lambda: Path("out").exists(), pause=0.001)
            time.sleep(random.uniform(0, 1.2 * seconds))
            job.kill()
        visible = {name: data for name, data in contents("out").items() if ".scalers-" not in name}
        assert visible.items() <= expected.items()
        assert "_SUCCESS" not in visible or visible == expected
        assert scalers.transform("in", "out", "a.parquet").files_skipped == len(visible.keys() - {"_SUCCESS"})
        assert contents("out") == expected
        partial_runs += visible != expected
    assert partial_runs >= 5


@pytest.mark.parametrize(
    ("flags", "to_group"), [([], False), (["--workers", "2"], False), (["--workers", "2"], True)]
)
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_job_within_seconds_and_cleans_up(expected, number, flags, to_group):
    with process([*TRANSFORM, *flags], start_new_session=True, stderr=subprocess.PIPE) as job:
        wait_until(lambda: Path("out").exists() and temporary_files(), pause=0.001)
        (os.killpg if to_group else os.kill)(job.pid, number)
        _, stderr = job.communicate(timeout=10)
    assert (job.returncode, temporary_files(), Path("out/_SUCCESS").exists()) == (128 + number, [], False)
    assert b"Traceback" not in stderr, stderr.decode()
    assert contents("out").items() < expected.items()


@pytest.mark.parametrize("limit", ["full disk", "file size"])
def test_running_out_of_room_is_a_clear_error_and_damages_nothing(expected, limit):
    Path("out").mkdir()
    with ExitStack() as stack:
        if limit == "full disk":
            if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", "out"]).returncode:
                pytest.skip("a small disk cannot be mounted here")
            stack.callback(subprocess.run, ["umount", "out"], check=True)
        scalers.transform("in", "out", "a.parquet", where="day = 0")
        before, most = contents("out"), 100_000 if limit == "file size" else resource.RLIM_INFINITY
        done = subprocess.run(
            TRANSFORM,
            capture_output=True,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most, most)),
        )
        assert done.returncode == 1
        assert done.stderr.splitlines()[-1].startswith("error: cannot write out/day=")
        assert done.stderr.endswith(("No space left on device\n", "File too large\n"))
        assert before.items() <= contents("out").items() <= (expected | before).items()
        assert not Path("out/_SUCCESS").exists()


def test_four_backfills_share_a_destination(expected):
    with ExitStack() as stack:
        jobs = [
            stack.enter_context(process([*TRANSFORM, "--where", f"day = {day}"], stdout=subprocess.PIPE))
            for day in range(4)
        ]
        results = [json.loads(job.communicate(timeout=120)[0]) for job in jobs]
    assert [result["files"] for result in results] == [FILES // 4] * 4
    del expected["_SUCCESS"]
    assert contents("out") == expected | {f"day={day}/_SUCCESS": b"" for day in range(4)}
    assert read("out/day=0/0.parquet").num_rows == 60_000


def test_after_sigkill_the_claim_holds_and_an_overwrite_can_be_finished(expected):
    scalers.fit("in", scalers.Quantile(["a", "b", "c"]), output="b.parquet")
    other = [*SCALERS, "transform", "in", "-a", "b.parquet", "-o", "out"]

    def kill_once_writing(command):
        with process(command) as job:
            wait_until(lambda: list(Path("out").glob("day=*/.scalers-*")), pause=0.001)
            job.kill()

    kill_once_writing(other)
    with pytest.raises(scalers.StorageError, match="another artifact"):
        scalers.transform("in", "out", "a.parquet")
    subprocess.run(other, check=True)
    kill_once_writing([*TRANSFORM, "--overwrite"])
    with pytest.raises(scalers.StorageError, match="unfinished"):
        scalers.transform("in", "out", "a.parquet", where="day = 0")
    subprocess.run([*TRANSFORM, "--overwrite"], check=True)
    assert (contents("out"), claims("out")) == (expected, claims("expected"))
