"""The examples in the docs, conf/ and jobs/ run, and print what the docs show."""

import subprocess
import sys
from pathlib import Path

import pytest

import scalers
from tests.support.cli import scalers as command
from tests.support.files import read_all
from tests.support.onnx_runtime import import_runtime
from tests.support.pages import PAGES, ROOT, SLOW_PAGES, check_page, examples

QUICK_PAGES = [page for page in PAGES if page not in SLOW_PAGES and examples(page.read_text())]


@pytest.fixture
def demo():
    command("demo")
    Path("conf").symlink_to(ROOT / "conf")


@pytest.mark.parametrize("page", QUICK_PAGES, ids=lambda page: page.name)
def test_a_pages_examples_print_what_it_shows(page, monkeypatch):
    if "import onnxruntime" in page.read_text():
        import_runtime()
    check_page(page, monkeypatch)


@pytest.mark.parametrize(
    "example",
    [
        "```python\nprint(1 + 1)\n```\n\n```text\n3\n```\n",
        "```pycon\n>>> 1 + 1\n3\n```\n",
        "```console\n$ scalers --version\nscalers, version 0\n```\n",
        "```sh\nscalers show nothing.parquet\n```\n",
    ],
)
def test_a_wrong_example_fails_its_page(example, monkeypatch):
    monkeypatch.delenv("SCALERS_UPDATE_DOCS", raising=False)
    Path("page.md").write_text(example)
    with pytest.raises(AssertionError):
        check_page(Path("page.md"), monkeypatch)


def test_the_job_scripts_run_the_example_config(demo):
    for job in ("fit", "transform"):
        subprocess.run([sys.executable, ROOT / f"jobs/{job}.py", "--config", "conf/sales.toml"], check=True)
    assert read_all("sales_scaled")["age"].to_numpy().min() == -1
    assert {"store_north", "store_outlet", "store_south"} < set(read_all("sales_scaled").column_names)
    assert "no drift" in command("check", "--config", "conf/sales.toml").stdout


def test_the_config_for_scheduled_runs(demo):
    command("fit", "scalers-demo/sales", "-o", "a.parquet", "--config", "conf/scheduled.toml")
    assert scalers.load("a.parquet").columns == ["price", "distance_km", "quantity", "store"]
