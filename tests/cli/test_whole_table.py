"""Every method and option, from a config file and the command line."""

import json
import sys
from pathlib import Path

import polars as pl
import pytest

import scalers as library
from scalers.steps.registry import options_of
from tests.support import examples
from tests.support.cli import as_json, scalers
from tests.support.examples import assert_same
from tests.support.files import read_all, write, write_parts

pytestmark = pytest.mark.filterwarnings("ignore::scalers.ScalersWarning")

PLUGIN = """
import scalers

class Halve(scalers.Step, tag="halve"):
    times: int = 1

    def parameters(self, stats):
        return {"center": stats.mean}

    def forward(self, x, p):
        return (x - p.center) / 2**self.times
"""


def as_toml(value):
    if isinstance(value, dict):
        pairs = (f"{name} = {as_toml(item)}" for name, item in value.items() if item is not None)
        return f"{{ {', '.join(pairs)} }}"
    return f"[{', '.join(map(as_toml, value))}]" if isinstance(value, list) else json.dumps(value)


def test_a_config_file_can_state_every_step():
    steps = examples.every_step()
    Path("c.toml").write_text(f"step = {as_toml([options_of(step) for step in steps])}")
    write_parts("in", examples.orders().to_arrow(), 2)
    write("new/a.parquet", examples.orders(new=True))
    scalers("fit", "in", "-o", "a.parquet", "--config", "c.toml")
    scalers("transform", "new", "-a", "a.parquet", "-o", "out")
    assert library.load("a.parquet").steps == steps
    expected = library.fit(examples.orders(), steps).transform(examples.orders(new=True))
    assert_same(pl.DataFrame(read_all("out")), expected, 1e-6)
    assert as_json("check", "in", "-a", "a.parquet")["drifted"] == []
    assert "colour" in scalers("show", "a.parquet", "--html", "page.html").stdout


@pytest.mark.parametrize(
    ("method", "column", "expected"),
    [
        ("IMPUTE", "x", {"x": [1, 3, 2]}),
        ("Missing", "x", {"x_missing": [0, 0, 1]}),
        ("bins", "n", {"n": [0, 1, 1]}),
        ("Ordinal", "size", {"size": [1, 0, 1]}),
        ("OneHot", "size", {"size_M": [0, 1, 0], "size_S": [1, 0, 1]}),
        ("frequency", "size", {"size": [2 / 3, 1 / 3, 2 / 3]}),
    ],
)
def test_flags_name_one_step_in_any_letter_case(method, column, expected):
    write("in/a.parquet", {"x": [1, 3, None], "n": [1, 2, 3], "size": ["S", "M", "S"]})
    scalers("fit", "in", "-o", "a.parquet", "--method", method, "--columns", column)
    scalers("transform", "in", "-a", "a.parquet", "-o", "out")
    assert read_all("out").select(list(expected)).to_pydict() == expected


def test_a_chains_links_are_named_in_any_letter_case():
    write("in/a.parquet", {"x": [1, 3, None, 5]})
    links = '[{ method = "IMPUTE", strategy = "median" }, { method = "MinMax" }]'
    Path("c.toml").write_text(f'[[step]]\nmethod = "Chain"\nsteps = {links}')
    scalers("fit", "in", "-o", "a.parquet", "--config", "c.toml")
    scalers("transform", "in", "-a", "a.parquet", "-o", "out")
    assert read_all("out")["x"].to_pylist() == [0, 0.5, 0.5, 1]


@pytest.mark.parametrize("as_flag", [True, False])
def test_a_refit_keeps_the_older_codes(as_flag):
    write("old/a.parquet", {"size": ["M", "S"]})
    write("new/a.parquet", {"size": ["L", "S"]})
    Path("c.toml").write_text("" if as_flag else '[fit]\nkeep_codes = "old.parquet"')
    scalers("fit", "old", "-o", "old.parquet", "--method", "ordinal")
    flags = ["--keep-codes", "old.parquet"] if as_flag else []
    scalers("fit", "new", "-o", "new.parquet", "--method", "ordinal", "--config", "c.toml", *flags)
    scalers("transform", "new", "-a", "new.parquet", "-o", "out")
    assert read_all("out")["size"].to_pylist() == [3, 1]  # M keeps 0, and the bucket of unknown sizes 2


@pytest.mark.parametrize("as_flag", [True, False])
def test_new_rows_are_encoded_from_all_folds(as_flag):
    write("in/a.parquet", {"id": [0, 1, 2, 3], "shop": list("aabb"), "late": [1, 0, 1, 1]})
    write("new/a.parquet", {"shop": list("abc")})
    step = 'method = "target"\ncolumns = ["shop"]\ntarget = "late"\nfold_by = "id"\nfolds = 2\nsmooth = 0'
    Path("c.toml").write_text(f"[[step]]\n{step}\n" + ("" if as_flag else "[transform]\nnew_rows = true"))
    scalers("fit", "in", "-o", "a.parquet", "--config", "c.toml")
    words = ["transform", "new", "-a", "a.parquet", "-o", "out"]
    assert "--new-rows" in scalers(*words, code=1).stderr
    scalers(*words, "--config", "c.toml", *(["--new-rows"] if as_flag else []))
    assert read_all("out")["shop"].to_pylist() == [0.5, 1, 0.75]


def test_an_installed_package_adds_a_method(monkeypatch, tmp_path):
    (info := Path("site/halving-1.dist-info")).mkdir(parents=True)
    (info / "METADATA").write_text("Name: halving\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[scalers.steps]\nhalve = halving:Halve\nbroken = halving:Absent\n"
    )
    Path("site/halving.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path / "site")
    write("in/a.parquet", {"x": [0, 8, None]})
    Path("c.toml").write_text(
        '[[step]]\nmethod = "chain"\nsteps = [{ method = "impute" }, { method = "Halve", times = 2 }]'
    )
    assert (
        "did you mean 'halve'" in scalers("fit", "in", "-o", "a.parquet", "--method", "halv", code=2).stderr
    )
    assert "halving" not in sys.modules
    scalers("fit", "in", "-o", "a.parquet", "--config", "c.toml")
    scalers("transform", "in", "-a", "a.parquet", "-o", "out")
    assert read_all("out")["x"].to_pylist() == [-1, 1, 0]
    assert "halving:Absent" in scalers("fit", "in", "-o", "b.parquet", "--method", "broken", code=2).stderr
