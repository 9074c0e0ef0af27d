import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import scalers as library
from tests.support.cli import scalers
from tests.support.files import write

HOSTILE = ["<script>", "</script><img src=x onerror=alert(1)>", "$plotly <!--"]
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@contextmanager
def opened(name):
    """The page, which must log no error, open no dialog and ask for nothing."""
    url, trouble = Path(name).resolve().as_uri(), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE).new_page()
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("request", lambda request: request.url != url and trouble.append(request.url))
        for event in ("pageerror", "dialog"):
            page.on(event, lambda what: trouble.append(what))
        page.goto(url)
        page.wait_for_selector(".plot svg")
        yield page
    assert trouble == []


@pytest.mark.parametrize("flags", [["--distributions"], []])
def test_names_show_as_text_and_the_worst_comes_first(flags):
    random = np.random.default_rng(0)
    columns = {name: random.normal(size=2000) for name in ["steady", *HOSTILE, "gone"]}
    scalers("fit", write("in/a.parquet", columns), "-o", "a.parquet", *flags)
    del columns["gone"]
    scalers(
        "check",
        write("new/a.parquet", columns | {"<script>": columns["<script>"] + 3}),
        "-a",
        "a.parquet",
        "--html",
        "check.html",
        code=3,
    )
    scalers("show", "a.parquet", "--html", "show.html")
    with opened("check.html") as page:
        assert page.inner_text("h1") == "Drift in 2 of 5 columns"
        assert page.locator("h2").all_inner_texts()[:2] == ["gone", "<script>"]
    with opened("show.html") as page:
        assert page.locator("h2").all_inner_texts() == ["steady", *HOSTILE, "gone"]


def test_categories_and_groups_show_as_text():
    rows = {"key": HOSTILE * 100, "kind": HOSTILE * 100, "x": np.tile([0.0, 1, 2, 1, 2, 3], 50)}
    steps = [library.Standard(["x"], by="key"), library.Ordinal(["kind"])]
    fitted = library.fit(write("in/a.parquet", rows), steps)
    changed = {"kind": [HOSTILE[0], "<b>", "<b>"] * 100, "x": rows["x"] + np.tile([5, 0, 0], 100)}
    library.check(write("new/a.parquet", rows | changed), fitted).to_html("check.html")
    fitted.to_html("show.html")
    with opened("check.html") as page:
        details = page.locator("article p").all_inner_texts()
        assert "Unseen categories: <b> (66.7%)" in details
        assert "Group mean moved: key=<script> (0.5\xa0→\xa05.5)" in details
    with opened("show.html") as page:
        assert sorted(page.locator(".bars span[title]").all_inner_texts()) == sorted(HOSTILE)


def test_2000_columns_are_drawn_as_they_are_reached():
    random = np.random.default_rng(0)
    scalers(
        "fit",
        write("in/a.parquet", {f"c{number}": random.normal(size=200) for number in range(2000)}),
        "-o",
        "a.parquet",
        "--distributions",
    )
    scalers("show", "a.parquet", "--html", "show.html")
    assert Path("show.html").stat().st_size < 8e6
    with opened("show.html") as page:
        assert page.locator(".plot:has(svg)").count() < 40
        page.fill("input", "c1999")
        page.wait_for_selector("article:has-text('c1999') .plot svg")
        assert page.locator("article:visible").count() == 1
