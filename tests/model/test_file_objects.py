"""A service keeps its artifact in a registry or an archive, and so has a file object and no path."""

import gzip
import io
import os
import zipfile
from pathlib import Path

import polars as pl
import pytest

import scalers


@pytest.fixture
def fitted():
    return scalers.fit(pl.DataFrame({"x": [10, 14], "k": ["a", "b"]}), [scalers.Standard(), scalers.OneHot()])


def assert_serves(loaded):
    row, transformed = {"x": 16, "k": "b", "other": None}, {"x": 2, "k_a": 0, "k_b": 1, "other": None}
    assert loaded.transform_one(row) == transformed
    assert loaded.inverse_transform_one(transformed) == row


@pytest.mark.parametrize("opener", [open, gzip.open])
def test_a_file_stays_open_and_the_fit_outlives_it(fitted, opener):
    with opener("a", "wb") as file:
        fitted.save(file)
        assert not file.closed
    with opener("a", "rb") as file:
        loaded = scalers.load(file)
    Path("a").unlink()
    assert_serves(loaded)
    loaded.save("again.parquet")
    assert scalers.load("again.parquet").artifact_id == fitted.artifact_id


def test_a_member_of_an_archive(fitted):
    with zipfile.ZipFile("a.zip", "w") as archive, archive.open("fit.parquet", "w") as file:
        fitted.save(file)
    with zipfile.ZipFile("a.zip") as archive:
        assert_serves(scalers.load(archive.open("fit.parquet")))


def test_a_stream_that_cannot_seek(fitted):
    reading, writing = os.pipe()
    with open(writing, "wb") as file:
        fitted.save(file)
    with open(reading, "rb") as file:
        assert_serves(scalers.load(file))


def test_a_text_file_and_other_bytes_are_refused(fitted):
    with pytest.raises(scalers.ConfigError, match='"wb"'):
        fitted.save(io.StringIO())
    with pytest.raises(scalers.ConfigError, match='"rb"'):
        scalers.load(io.StringIO())
    with pytest.raises(scalers.DataError, match="not a scalers artifact"):
        scalers.load(io.BytesIO(b"PAR1"))
