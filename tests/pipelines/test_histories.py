"""Random histories of a source and of the runs on it, checked against a model that knows every row."""

import itertools
import os
import random
import shutil
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import pytest

import scalers
from scalers.dataset import publish
from scalers.dataset.disk import Disk
from tests.support.destinations import A, B, markers, write_rows
from tests.support.files import names, read

DAYS, STEPS = range(1, 4), 40


class Killed(BaseException):
    pass


class History:
    """A row's id is its day and a serial number. `files` maps each source file to its rows."""

    def __init__(self, seed):
        self.random, self.serial = random.Random(seed), itertools.count()
        self.root, self.files, self.artifact = "src", {}, A
        Path(self.root).mkdir()
        self.add(1)

    def step(self):
        draw = self.random.random()
        if draw < 0.4:
            change = self.random.choice([self.add, self.restate, self.expire, self.split, self.compact])
            change(self.random.choice(DAYS))
        elif draw < 0.44:
            self.move()
        elif draw < 0.5:
            self.interrupt_a_rewrite()
        else:
            self.run()

    def add(self, day):
        folders = [os.path.dirname(name) for name in self.files if name.startswith(f"day={day}/")]
        folder = self.random.choice(folders or [f"day={day}"])
        self._write(f"{folder}/{next(self.serial)}", self._new_rows(day))

    def restate(self, day):
        """The same files with other rows, some of them moved from one file to another."""
        paths = [name for name in self.files if name.startswith(f"day={day}/")]
        self._deal(self._take(day)[1:] + self._new_rows(day), paths)

    def expire(self, day):
        self._take(day)

    def split(self, day):
        self._deal(self._take(day), [f"day={day}/hour={hour}/{next(self.serial)}" for hour in (0, 1)])

    def compact(self, day):
        self._deal(self._take(day), [f"day={day}/{next(self.serial)}"])

    def move(self):
        os.rename(self.root, new := f"src{next(self.serial)}")
        self.root = new

    def run(self):
        choose, day = self.random.choice, self.random.choice(DAYS)
        if self.random.random() < 0.1:
            self.artifact = B if self.artifact is A else A
        source, output, where = choose(
            [(self.root, "out", None)] * 4
            + [(self.root, "out", text) for text in (f"day = {day}", f"day >= {day}", "hour = 0")]
            + [(f"{self.root}/day={day}", f"out/day={day}", None)]
        )
        overwrite, stale = choose([False, True]), choose([None, None, None, "keep", "remove"])
        kill_after = choose([None, self.random.randrange(12)])
        self._transform(source, output, kill_after, where=where, overwrite=overwrite, stale=stale)

    def interrupt_a_rewrite(self):
        """A rare sequence, drawn as one step: a day is rewritten, its run is killed, and it expires."""
        day = self.random.choice(DAYS)
        self.add(day)
        self.add(day)
        self._transform(self.root, "out", overwrite=True, stale="remove")
        self.random.choice([self.restate, self.split, self.compact])(day)
        self._transform(self.root, "out", kill_after=self.random.randrange(3, 8))
        self.expire(day)
        self._transform(self.root, "out")

    def _transform(self, source, output, kill_after=None, where=None, overwrite=False, stale=None):
        before = outputs()
        try:
            with killed_after(kill_after):
                scalers.transform(
                    source, output, self.artifact, where=where, overwrite=overwrite, stale=stale
                )
        except Killed:
            pass
        except scalers.ScalersError:
            assert outputs() == before
        else:
            if output == "out" and not where:
                self._check_complete(stale)
        self._check_nothing_lost(before, stale)
        check_markers()

    def recover(self):
        """Whatever happened, one command gives a table that mirrors the source."""
        self.add(1)
        scalers.transform(self.root, "out", A, overwrite=True, stale="remove")
        assert outputs() == {name: [(row, 1) for row in rows] for name, rows in self.files.items()}
        assert "_SUCCESS" in markers("out")

    def _check_complete(self, stale):
        value, found = 1 if self.artifact is A else 2, outputs()
        for name, rows in self.files.items():
            assert found[name] == [(row, value) for row in rows]
        stale_days = days_of(found.keys() - self.files.keys())
        if stale != "keep":
            assert not stale_days & days_of(self.files)
        if stale == "remove":
            assert not stale_days
        if not stale_days:
            assert "_SUCCESS" in markers("out")

    def _check_nothing_lost(self, before, stale):
        after, live_days = outputs(), days_of(self.files)
        for name in before.keys() - self.files.keys():
            superseded = name.split("/")[0] in live_days and stale != "keep"
            if stale != "remove" and not superseded:
                assert after.get(name) == before[name]

    def _new_rows(self, day):
        return [f"{day}-{next(self.serial)}" for _ in range(2)]

    def _write(self, name, rows):
        write_rows(f"{self.root}/{name}", *rows)
        self.files[name] = rows

    def _deal(self, rows, paths):
        for number, path in enumerate(paths[: len(rows)]):
            self._write(path, rows[number :: len(paths)])

    def _take(self, day):
        shutil.rmtree(f"{self.root}/day={day}", ignore_errors=True)
        taken = [name for name in self.files if name.startswith(f"day={day}/")]
        return [row for name in taken for row in self.files.pop(name)]


def days_of(paths):
    return {path.split("/")[0] for path in paths}


def outputs():
    """Each output's rows, as (id, x)."""
    data = [name for name in names("out") if not Path(name).name.startswith(("_", "."))]
    return {name: [(row["id"], row["x"]) for row in read(f"out/{name}").to_pylist()] for name in data}


def check_markers():
    found = outputs()
    for marker in markers("out"):
        folder = marker.removesuffix("_SUCCESS")
        rows = [row for name in found if name.startswith(folder) for row in found[name]]
        assert len({row_id for row_id, _ in rows}) == len(rows), f"a row stands twice under {marker}"
        assert len({x for _, x in rows}) <= 1, f"two scales stand under {marker}"


def killed_after(changes):
    """As by SIGKILL: after so many changes to the disk, no file appears or goes, not even in a clean-up."""
    left = itertools.count()

    def limited(change):
        def call(*arguments):
            if changes is not None and next(left) >= changes:
                raise Killed
            return change(*arguments)

        return call

    stack = ExitStack()
    stack.enter_context(mock.patch.object(publish, "_replace", limited(publish._replace)))
    stack.enter_context(mock.patch.object(Disk, "remove", limited(Disk.remove)))
    stack.enter_context(mock.patch.object(os, "fsync", lambda _: None))
    return stack


@pytest.mark.parametrize("seed", range(int(os.environ.get("SCALERS_HISTORIES", "25"))))
def test_no_history_loses_doubles_or_mixes_rows(seed):
    history = History(seed)
    for _ in range(STEPS):
        history.step()
    history.recover()
