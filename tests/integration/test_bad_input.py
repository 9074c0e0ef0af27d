"""Odd and damaged input gives a result or a clear error, and never a traceback."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from scalers.cli.main import main
from tests.support.cli import as_json, scalers
from tests.support.files import read_all, write
from tests.support.servers import SCALERS

TABLE = {"k": list("aabb"), "x": [1, 3, 10, 30], "size": list("SMSM")}
STEPS = 'step = [{ method = "robust", by = ["k"] }, { method = "ordinal", columns = ["size"] }]'


def test_damaged_statistics_name_the_artifact():
    write("in/a.parquet", TABLE)
    Path("c.toml").write_text(STEPS)
    scalers("fit", "in", "-o", "good.parquet", "--config", "c.toml")
    good, first_chunk = (
        Path("good.parquet").read_bytes(),
        pq.read_metadata("good.parquet").row_group(0).column(0),
    )
    for at in np.linspace(4, first_chunk.dictionary_page_offset - 1, 12, dtype=int):  # they precede the rows
        Path("bad.parquet").write_bytes(good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :])
        error = scalers("merge", "bad.parquet", "-o", "merged.parquet", code=1).stderr
        assert "the artifact bad.parquet is damaged" in error


@pytest.mark.parametrize("change", [lambda values: [None] * len(values), lambda values: values[::-1]])
def test_a_damaged_column_of_format_1_gives_a_result_or_an_error(change):
    """That format has no checksum of its statistics, so not all damage can be noticed."""
    table = pq.read_table(Path(__file__).parents[1] / "model/format_1/artifact.parquet")
    for at, field in enumerate(table.schema):
        write(
            "bad.parquet",
            table.set_column(at, field.name, pa.array(change(table[at].to_pylist()), field.type)),
        )
        for words in (["show"], ["merge", "--overwrite", "-o", "merged.parquet"]):
            result = CliRunner().invoke(main, [*words, "bad.parquet"], catch_exceptions=False)
            assert result.exit_code == 0 or result.stderr.startswith("error:"), (field.name, result.stderr)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux's full device")
@pytest.mark.parametrize("words", [["export", "--dialect", "duckdb"], ["show", "--json"]], ids=" ".join)
def test_a_full_disk_is_an_error(words):
    scalers("fit", write("in/a.parquet", TABLE), "-o", "a.parquet")
    with open("/dev/full", "wb") as full:
        done = subprocess.run([*SCALERS, *words, "a.parquet"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, "No space left" in done.stderr, done.stderr.startswith("error:")) == (
        1,
        True,
        True,
    )
    assert "Traceback" not in done.stderr and "Exception" not in done.stderr


@pytest.mark.parametrize("folders", [[b"k=caf\xe9", b"k=caf\xe8"], [b"k=caf%E9", b"k=caf%E8"]], ids=str)
def test_folder_values_that_are_not_utf8_are_groups_of_their_own(folders):
    for folder, x in zip(folders, ([1, 3], [10, 30]), strict=True):
        write(f"in/{os.fsdecode(folder)}/a.parquet", {"x": x})
    scalers("fit", "in", "-o", "a.parquet", "--by", "k")
    assert as_json("transform", "in", "-a", "a.parquet", "-o", "out")["reports"] == {}
    assert read_all("out")["x"].to_pylist() == [-1, 1, -1, 1]
    assert as_json("check", "in", "-a", "a.parquet")["rows"] == 4
    assert "caf" in scalers("export", "a.parquet", "--dialect", "duckdb").stdout
    for path in ("a.parquet", "out"):
        scalers("show", path)
        as_json("show", path)
