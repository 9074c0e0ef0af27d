"""The examples in the docs, conf/ and jobs/ run, on the data that `scalers demo` makes."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import scalers
from scalers.steps import METHODS
from tests.support.cli import scalers as command
from tests.support.files import read_all

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page):
    """Fenced blocks, but for those after a comment that says why they cannot run here."""
    found = re.findall(
        r"(<!-- not run: .*-->\n)?^```(sh|python|toml)\n((?s:.*?))^```", page.read_text(), re.MULTILINE
    )
    return [(language, text) for skipped, language, text in found if not skipped]


@pytest.fixture(autouse=True)
def demo():
    command("demo")
    Path("conf").symlink_to(ROOT / "conf")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page):
    names = {}
    for language, text in blocks(page):
        if language == "python":
            exec(text, names)
        elif language == "toml":
            Path("example.toml").write_text(text)
            command("show", "scalers-demo/scaler.parquet", "--config", "example.toml")
        else:
            for line in text.replace("\\\n", "").splitlines():
                if line.startswith("scalers "):
                    command(*shlex.split(line, comments=True)[1:])


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)


def test_every_method_and_option_is_documented():
    page = (ROOT / "docs/reference/methods.md").read_text()
    assert [
        name
        for method, cls in METHODS.items()
        for name in (method, *cls.__struct_fields__)
        if f"`{name}`" not in page
    ] == []


def test_the_job_scripts_run_the_example_config():
    for job in ("fit", "transform"):
        subprocess.run([sys.executable, ROOT / f"jobs/{job}.py", "--config", "conf/sales.toml"], check=True)
    assert read_all("sales_scaled")["age"].to_numpy().min() == -1
    assert "no drift" in command("check", "--config", "conf/sales.toml").stdout


def test_the_config_for_scheduled_runs():
    command("fit", "scalers-demo/sales", "-o", "a.parquet", "--config", "conf/scheduled.toml")
    assert scalers.load("a.parquet").columns == ["price", "distance_km", "quantity"]
