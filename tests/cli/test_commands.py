import json
import os
import pty
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import duckdb
import pytest

from scalers.cli import terminal
from tests.support.cli import as_json, scalers
from tests.support.files import read, read_all, write, write_days
from tests.support.servers import SCALERS


def test_two_commands_scale_a_dataset():
    write("in/a.parquet", {"id": [1, 2], "x": [10, 14]})
    assert "columns: x\n" in scalers("fit", "in", "-o", "a.parquet", "--exclude", "id").stdout
    scalers("transform", "in", "-a", "a.parquet", "-o", "out")
    assert read_all("out").to_pydict() == {"id": [1, 2], "x": [-1, 1]}
    assert duckdb.sql(
        scalers("export", "a.parquet", "--dialect", "duckdb", "--table", '"in/a.parquet"').stdout
    ).fetchall() == [(1, -1), (2, 1)]
    scalers("transform", "out", "-a", "a.parquet", "-o", "back", "--inverse")
    assert read_all("back")["x"].to_pylist() == [10, 14]


def test_json_is_alone_on_stdout_and_in_the_result_file():
    write_days("in", [1, 2])
    for words in (
        ["fit", "in", "-o", "a.parquet"],
        ["transform", "in", "-a", "a.parquet", "-o", "out"],
        ["check", "in", "-a", "a.parquet"],
    ):
        result = json.loads(scalers(*words, "--json", "--result-file", "result.json").stdout)
        assert result == json.loads(Path("result.json").read_text())
        assert (result["rows"], result["files"], result["files_skipped"], len(result["artifact_id"])) == (
            40,
            2,
            0,
            16,
        )
        assert min(result["bytes_read"], result["seconds"]) > 0
    assert "would replace" in scalers("check", "in", "-a", "a.parquet", "--html", "a.parquet", code=1).stderr


def test_show_and_merge():
    for name, values in (("a", [10] * 5), ("b", [14] * 5)):
        scalers("fit", write(f"in/{name}.parquet", {"x": values}), "-o", f"{name}.parquet", "--distributions")
    assert as_json("merge", "a.parquet", "b.parquet", "-o", "both.parquet")["rows"] == 10
    lines = scalers("show", "both.parquet").stdout.splitlines()
    assert [" ".join(line.split()) for line in lines if line.startswith(("column ", "x "))] == [
        "column missing mean std min max distribution",
        "x 0 12 2 10 14 █ █",
        "column method center scale",
        "x standard 12 2",
    ]
    assert as_json("show", "both.parquet")["parameters"][0]["center"] == 12


def test_drift_exits_with_3():
    scalers("fit", write_days("in", [1]), "-o", "a.parquet")
    assert "mean moved" in scalers("check", write_days("new", [9]), "-a", "a.parquet", code=3).stdout
    assert as_json("check", "new", "-a", "a.parquet", code=3)["drifted"] == ["x"]


def test_an_error_names_its_cause_and_gives_a_hint():
    write("data/sales/a.parquet", {"price": [1, 2]})
    stderr = scalers("fit", "data/sales", "-o", "a.parquet", "--columns", "pirce", code=1).stderr
    assert stderr.endswith("error: no column 'pirce' in data/sales\nhint: did you mean 'price'?\n")


@pytest.mark.parametrize(
    "words",
    [
        "fit in",
        "fit -o a.parquet",
        "fit in -o a.parquet --method standrad",
        "fit in -o a.parquet --workers 0",
        "fit in -o a.parquet --workers 2 --scheduler x",
        "fit in -o a.parquet --wait-workers 2",
        "transform in -o out",
        "frobnicate",
    ],
)
def test_a_wrong_call_exits_with_2(words):
    write_days("in", [1])
    assert "rror: " in scalers(*words.split(), code=2).stderr


def test_a_name_with_a_comma_goes_in_quotes():
    write("in/a.parquet", {"x, y": [1, 2], "x": [1, 2], "y": [1, 2], "z": [1, 2]})
    assert as_json("fit", "in", "-o", "a.parquet", "--columns", '"x, y", y', "--columns", "z")["columns"] == [
        "x, y",
        "y",
        "z",
    ]


def test_names_cannot_steer_the_terminal():
    write("in/a.parquet", {"\x1b[2J[bold]x[/]": [1, 1]})
    for words in (
        ["fit", "in", "-o", "a.parquet"],
        ["show", "a.parquet"],
        ["check", "in", "-a", "a.parquet"],
    ):
        output = scalers(*words).output
        assert "\x1b" not in output
        assert r"\x1b[2J[bold]x[/]" in output


def test_the_demo_shows_before_and_after_and_spares_other_folders():
    for _ in range(2):
        assert scalers("demo", "here").stdout.count("before") == 4
    before, after = (read(f"here/{name}/day=2026-01-01/part-0.parquet") for name in ("sales", "sales_scaled"))
    assert before.column_names == ["order_id", "store", "price", "quantity", "age", "distance_km"]
    assert after["age"].to_numpy().max() <= 1
    assert after["store_north"].to_pylist() == [store == "north" for store in before["store"].to_pylist()]
    assert "not empty" in scalers("demo", ".", code=1).stderr


def test_a_log_gets_a_line_every_ten_seconds_and_none_from_a_short_job(monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=lambda: seconds)
    monkeypatch.setattr(terminal, "time", clock)
    seconds = 0
    with terminal.progress() as advance:
        for seconds in range(0, 30, 4):
            advance("reading", seconds, 30)
    assert capsys.readouterr().err == "reading: 12 of 30 tasks done\nreading: 24 of 30 tasks done\n"


def test_a_terminal_gets_bars():
    words = [*SCALERS, "fit", write_days("in", [1]), "-o", "a.parquet"]
    leader, follower = pty.openpty()
    subprocess.run(words, stderr=follower, stdout=subprocess.DEVNULL, env={**os.environ, "TERM": "xterm"})
    assert "━" in os.read(leader, 1 << 16).decode()


def test_help_imports_nothing_heavy():
    program = "import sys, scalers.cli.main; print([*sys.modules.keys() & {'polars', 'numpy', 'dask'}])"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
