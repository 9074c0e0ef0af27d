"""Two processes with different artifacts race for one destination."""

import multiprocessing
import random
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest

import scalers
from tests.support.destinations import A, B, Stopped, claims, markers, write_rows

RACES, DAYS, FILES_A_DAY = 20, 12, 100
VALUES = {"A": 1.0, "B": 2.0}


def run(name, output, start, delay, cut_short, options):
    """Both runs check their files, and then go for the claim together, but for a small delay."""
    met = []

    def progress(stage, done, total):
        if stage == "checking" and done == total and not met:
            met.append(start.wait(60))
            time.sleep(delay)
        if stage == "writing" and done and cut_short:
            raise Stopped

    try:
        with suppress(Stopped):
            scalers.transform("src", output, {"A": A, "B": B}[name], progress=progress, **options)
    except scalers.StorageError as error:
        return error.message
    return None


@pytest.mark.parametrize("store", ["disk", "s3"])
def test_two_artifacts_that_race_never_mix(store, request):
    s3 = request.getfixturevalue("s3") if store == "s3" else None
    data = write_rows("one.parquet", 0).read_bytes()
    for day in range(DAYS):
        Path(f"src/day={day}").mkdir(parents=True)
        for number in range(FILES_A_DAY):
            Path(f"src/day={day}/{number}.parquet").write_bytes(data)
    spawn, draw = multiprocessing.get_context("spawn"), random.Random(0)
    with spawn.Manager() as manager, ProcessPoolExecutor(2, spawn) as pool:
        for race in range(RACES):
            folder, start = f"out{race}", manager.Barrier(2)
            output = f"{s3.url}/{folder}" if s3 else folder
            # The server is slow, so there only the first winner writes all of its files.
            cut_short = bool(s3 and race)
            runs = {
                name: pool.submit(
                    run, name, output, start, draw.choice([0, 0, 0.02]), cut_short, s3.options if s3 else {}
                )
                for name in VALUES
            }
            refusals = {name: future.result() for name, future in runs.items()}
            [winner] = [name for name, refusal in refusals.items() if refusal is None]
            assert all("another artifact" in refusal for refusal in refusals.values() if refusal)
            if s3:
                s3.download(folder, folder)
            values = pl.read_parquet(folder)["x"]
            assert (set(values), len(claims(folder))) == ({VALUES[winner]}, 1)
            assert cut_short or (len(values), markers(folder)) == (DAYS * FILES_A_DAY, ["_SUCCESS"])
