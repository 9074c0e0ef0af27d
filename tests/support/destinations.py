"""Artifacts whose outputs tell them apart, and ways to stop or interleave transforms."""

from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

import scalers
from scalers.pipelines.transform.job import Job
from tests.support.files import all_names, is_claim, read_all, snapshot, write

# Every source holds x = 1, so an output holds 1 under A and 2 under B.
A = scalers.from_parameters({"column": ["x"], "center": [0.0], "scale": [1.0]})
B = scalers.from_parameters({"column": ["x"], "center": [-1.0], "scale": [1.0]})


def write_rows(path, *ids):
    return write(path, {"id": list(ids), "x": [1.0] * len(ids)})


def write_table(folder, days):
    """One row for each day, whose id is the day."""
    for day in days:
        write_rows(f"{folder}/day={day}/a.parquet", day)
    return folder


def ids(folder):
    return sorted(read_all(folder)["id"].to_pylist())


def scales(folder):
    return {{1: "A", 2: "B"}[x] for x in read_all(folder)["x"].to_pylist()}


def claims(folder):
    return [name for name in all_names(folder) if is_claim(name)]


def markers(folder):
    return [name for name in all_names(folder) if Path(name).name == "_SUCCESS"]


def refused(message, *arguments, **options):
    """A transform fails with this message, and changes no file. Returns the error."""
    before = snapshot(".")
    with pytest.raises(scalers.ScalersError, match=message) as caught:
        scalers.transform(*arguments, **options)
    assert snapshot(".") == before
    return caught.value


class Stopped(Exception):
    pass


@contextmanager
def stopping_at(part_of_path):
    """Make the transform in the block fail as it comes to an output."""
    publish = Job.publish

    def stop_or_publish(job, file):
        if part_of_path in file.relative:
            raise Stopped
        return publish(job, file)

    with mock.patch.object(Job, "publish", stop_or_publish), pytest.raises(Stopped):
        yield


def once_at(stage, action):
    """A progress callback that acts as a stage is about to start."""
    pending = [action]

    def progress(name, done, total):
        if name == stage and pending:
            pending.pop()()

    return progress
