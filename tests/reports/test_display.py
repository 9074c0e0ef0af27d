"""`show` and `check` in a terminal, a notebook and a page."""

from pathlib import Path

import polars as pl
import pytest

import scalers
from tests.support import cli, examples
from tests.support.files import write

ORDERS = examples.orders()
STEPS = {
    **{f"{name}-{grouped}": examples.table_step(name, grouped) for name, grouped in examples.TABLE_CASES},
    **{name: examples.step(name, True) for name in ("power", "chain", "pareto")},
}
HOSTILE = ["<img src=x onerror=alert(1)>", "\x1b[2J", "[red]$a$"]


@pytest.mark.parametrize("name", STEPS)
def test_every_step_can_be_shown_and_checked(name):
    ORDERS.with_columns(part=pl.col("id") % 10).write_parquet("in", partition_by="part")
    fitted = scalers.fit("in", STEPS[name], output="a.parquet")
    shown = cli.scalers("show", "a.parquet").stdout
    assert all(f"\n{column} " in shown for column in fitted.columns)
    result = scalers.check(ORDERS, "a.parquet")
    assert (result.ok, result.training_partitions) == (True, 10)
    assert set(fitted.columns) <= set(result.table["column"])
    column = fitted.columns[0]
    assert scalers.check(ORDERS.with_columns(pl.lit(None).alias(column)), fitted).drifted == [column]


def test_show_lists_the_commonest_categories():
    frame = pl.DataFrame({"size": ["M"] * 5 + ["S "] * 3 + ["", "XL", None], "x": range(11)})
    scalers.fit(frame, [scalers.Standard(), scalers.Frequency()], output="a.parquet")
    assert 'M (50.0%), "S " (30.0%), "" (10.0%)' in cli.scalers("show", "a.parquet").stdout
    x, size = cli.as_json("show", "a.parquet")["statistics"]
    assert (x["commonest"], size["commonest"][0]) == (None, {"category": "M", "share": 0.5})


def test_hostile_text_stays_text():
    def frame(values):
        return pl.DataFrame(dict.fromkeys(HOSTILE, values * 50))

    fitted = scalers.fit(frame(HOSTILE), scalers.Ordinal(), output="a.parquet")
    new = frame([f"{value}!" for value in HOSTILE]).with_columns(pl.lit(1).alias("<b>\x1b"))
    result = scalers.check(new, fitted)
    for shown in (
        cli.scalers("show", "a.parquet").stdout,
        cli.scalers("check", write("new.parquet", new), "-a", "a.parquet", code=3).stdout,
        repr(result),
    ):
        assert all(
            f"{text} (33.3%)" in shown.replace("!", "") for text in (HOSTILE[0], "\\x1b[2J", HOSTILE[2])
        )
        assert "\x1b" not in shown
    for each in (fitted, result):
        assert "<td" in each._repr_html_() and "&lt;img src=x" in each._repr_html_()
        assert "<img" not in each._repr_html_() and "<b>" not in each._repr_html_()
        assert HOSTILE[0] not in each.to_html()


def test_a_page_is_written_but_never_over_data():
    fitted = scalers.fit(ORDERS, scalers.Standard(["a"]), output="a.parquet")
    for each in (fitted, scalers.check(ORDERS, fitted)):
        each.to_html("page.html")
        assert Path("page.html").read_text("utf-8") == each.to_html()
        with pytest.raises(scalers.StorageError, match="would replace"):
            each.to_html("a.parquet")


def test_the_command_takes_columns_and_their_limits():
    scalers.fit(ORDERS, scalers.Standard(["a", "b", "c"]), output="a.parquet")
    check = "check", write("new.parquet", ORDERS.with_columns(pl.col("b", "c") + 20)), "-a", "a.parquet"
    assert cli.as_json(*check, "--columns", "a,b", code=3)["drifted"] == ["b"]
    Path("c.toml").write_text("[check.columns.c]\nmax_shift = 3\n")
    assert cli.as_json(*check, "--config", "c.toml", code=3)["drifted"] == ["b"]
    assert cli.as_json(*check, "--config", "c.toml", "--columns", "*", "--exclude", "b")["columns"] == [
        "a",
        "c",
    ]
    Path("c.toml").write_text('[check]\ncolumns = ["a"]\n')
    assert cli.as_json(*check, "--config", "c.toml")["columns"] == ["a"]
