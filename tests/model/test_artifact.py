import json
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

import scalers
from scalers.model import artifact, artifact_file
from scalers.steps import METHODS
from tests.support import examples
from tests.support.files import read_all, write, write_days

FITTED = scalers.fit(pl.DataFrame({"x": [10, 14, None]}))
OTHER = scalers.fit(pl.DataFrame({"x": [0, 1]}))


def test_any_engine_can_read_it():
    FITTED.save("a.parquet")
    assert duckdb.sql(
        'SELECT "column", method, center, scale, count, missing FROM "a.parquet"'
    ).fetchall() == [("x", "standard", 12, 2, 2, 1)]
    header = json.loads(pq.read_metadata("a.parquet").metadata[b"scalers.artifact"])
    assert (header["format_version"], header["artifact_id"], header["training"]["input_types"]) == (
        2,
        FITTED.artifact_id,
        {"x": ["int64"]},
    )


def test_replacing_a_different_artifact_needs_overwrite():
    FITTED.save("a.parquet")
    FITTED.save("a.parquet")
    with pytest.raises(scalers.StorageError, match="different artifact"):
        OTHER.save("a.parquet")
    assert scalers.load("a.parquet").artifact_id == FITTED.artifact_id
    OTHER.save("a.parquet", overwrite=True)
    assert scalers.load("a.parquet").artifact_id == OTHER.artifact_id


@pytest.mark.parametrize(
    "path", ["notes.txt", "in/day=01/part.parquet", "in/scaler.parquet", "link/new/scaler.parquet", "in"]
)
def test_it_never_replaces_another_file_or_joins_the_data(path):
    fitted = scalers.fit(write_days("in", [1]))
    Path("notes.txt").write_text("mine")
    Path("link").symlink_to("in")
    with pytest.raises(scalers.StorageError):
        fitted.save(path, overwrite=True)
    assert (Path("notes.txt").read_text(), read_all("in").num_rows) == ("mine", 20)
    fitted.save("in/_scaler.parquet")
    assert scalers.fit("in").artifact_id == fitted.artifact_id


def test_a_newer_format_is_a_clear_error(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(artifact, "FORMAT_VERSION", 3)
        FITTED.save("a.parquet")
    with pytest.raises(scalers.DataError, match="format version 3"):
        scalers.load("a.parquet")


def test_damage_never_gives_other_numbers():
    FITTED.save("a.parquet")
    original = Path("a.parquet").read_bytes()
    for at in range(0, len(original), 3):
        Path("a.parquet").write_bytes(original[:at] + bytes([original[at] ^ 1]) + original[at + 1 :])
        try:
            assert scalers.load("a.parquet").transform_one({"x": 16}) == {"x": 2}
        except scalers.DataError as error:
            assert "a.parquet" in str(error)


def test_a_data_file_is_not_an_artifact():
    with pytest.raises(scalers.DataError, match="not a scalers artifact"):
        scalers.load(write("a.parquet", {"x": [1]}))


def test_statistics_of_a_large_artifact_are_read_only_when_needed(monkeypatch):
    monkeypatch.setattr(artifact_file, "_READ_WHOLE", 0)
    scalers.fit(np.random.default_rng(0).random(20_000), scalers.Robust()).save("a.parquet")
    loaded = scalers.load("a.parquet")
    assert scalers.merge([loaded]).artifact_id == loaded.artifact_id
    OTHER.save("a.parquet", overwrite=True)
    assert loaded.transform(np.array([0.5]))[0] == pytest.approx(0, abs=0.02)
    with pytest.raises(scalers.DataError, match="changed"):
        scalers.merge([loaded])


def test_merge_refuses_shared_files_and_different_steps():
    write_days("in", [1, 2, 3])
    with pytest.raises(scalers.DataError, match="share 1 of their files"):
        scalers.merge(
            [
                scalers.merge([scalers.fit("in/day=01"), scalers.fit("in/day=02")]),
                scalers.fit("in", where="day > 1"),
            ]
        )
    with pytest.raises(scalers.ConfigError, match="different steps"):
        scalers.merge([scalers.fit("in/day=01"), scalers.fit("in/day=02", scalers.MinMax())])


def test_merge_refuses_a_scaler_that_has_no_statistics():
    imported = scalers.from_parameters({"column": ["x"], "center": [0.0], "scale": [2.0]})
    with pytest.raises(scalers.ConfigError, match="fit 1 was fitted elsewhere"):
        scalers.merge([imported, imported])


def test_merge_takes_a_column_that_one_fit_lacks_as_missing():
    merged = scalers.merge(
        [FITTED, scalers.fit(pl.DataFrame({"x": [10, 14], "y": [0, 2]}), distributions=True)]
    )
    assert merged.transform_one({"x": 14, "y": 2}) == {"x": 1, "y": 1}
    assert scalers.check(pl.DataFrame({"x": [10], "y": [0]}), merged).table.sort("column")[
        "training_missing"
    ].to_list() == [0.2, 0.6]


def test_files_of_format_1_still_open():
    folder = Path(__file__).with_name("format_1")
    fitted = scalers.load(folder / "artifact.parquet")
    source = pl.read_parquet(folder / "source.parquet")
    assert [step.method for step in fitted.steps] == list(METHODS)[:9]
    examples.assert_same(fitted.transform(source), pl.read_parquet(folder / "output.parquet"))
    examples.assert_same(scalers.merge([fitted]).transform(source), fitted.transform(source), 1e-6)
    assert scalers.check(source, fitted).ok
    with pytest.raises(scalers.DataError, match=f"already scaled, by artifact {fitted.artifact_id}"):
        scalers.transform(folder / "output.parquet", "out", scalers.fit(folder / "output.parquet"))


def test_an_artifact_of_format_2_keeps_its_values_and_statistics():
    """The files are from version 0.4.0, with every method, fitted on the first 240 of `examples.orders`."""
    folder = Path(__file__).with_name("format_2")
    fitted = scalers.load(folder / "artifact.parquet")
    source, output = (pl.read_parquet(folder / f"{name}.parquet") for name in ("source", "output"))
    assert {step.method for step in fitted.steps} >= set(METHODS)
    examples.assert_same(fitted.transform(source), output)
    examples.assert_same(scalers.merge([fitted]).transform(source), output, 1e-6)
    result = scalers.check(examples.orders().head(240), fitted)
    assert (result.ok, result.training_partitions) == (True, 10)
