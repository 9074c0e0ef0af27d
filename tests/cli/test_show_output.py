import os
import shutil
from pathlib import Path

import scalers
from tests.support import cli
from tests.support.destinations import A, B, stopping_at, write_table


def test_show_says_which_artifact_wrote_an_output_and_from_where():
    scalers.transform(write_table("src", [1, 2]), "out", A)
    source = str(Path("src").resolve())
    assert (
        cli.scalers("show", "out").output
        == f"artifact {A.artifact_id} (forward) wrote 2 rows in 2 files, from {source}\n"
    )
    origin = {"artifact_id": A.artifact_id, "direction": "forward", "source": source}
    assert cli.as_json("show", "out") == {
        "output": "out",
        **origin,
        "origins": [{**origin, "files": 2, "rows": 2}],
        "complete": True,
        "unfinished": False,
    }
    for part in ("day=1", "day=1/a.parquet"):
        assert cli.as_json("show", f"out/{part}")["source"] == f"{source}/{part}"


def test_show_lists_every_source_and_artifact_of_an_output():
    scalers.transform(write_table("src", [1, 2, 3]), "out", A)
    shutil.rmtree("src/day=1")
    os.rename("src", "moved")
    scalers.transform("moved", "out", A, overwrite=True)
    shown = cli.as_json("show", "out")
    assert [(Path(part["source"]).name, part["files"]) for part in shown["origins"]] == [
        ("moved", 2),
        ("src", 1),
    ]
    assert (shown["artifact_id"], shown["source"]) == (A.artifact_id, None)
    with stopping_at("day=3"):
        scalers.transform("moved", "out", B, overwrite=True, stale="remove")
    shown = cli.as_json("show", "out")
    assert (shown["artifact_id"], shown["complete"], shown["unfinished"]) == (None, False, True)
    assert "overwrite is unfinished" in cli.scalers("show", "out/day=2").output


def test_show_refuses_other_folders_and_a_page_of_an_output():
    assert "holds no output" in cli.scalers("show", write_table("src", [1]), code=1).output
    scalers.transform("src", "out", A)
    assert "needs an artifact" in cli.scalers("show", "out", "--html", "page.html", code=2).output
