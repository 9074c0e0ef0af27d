import subprocess
import sys
import zipfile
from pathlib import Path

import polars as pl
import pytest

ROOT = Path(__file__).parents[2]
WHOLE_TABLE = """
artifact = "prep.parquet"
step = [
    { method = "chain", columns = ["price"], steps = [{ method = "impute" }, { method = "standard" }] },
    { method = "missing", columns = ["price"] },
    { method = "onehot", columns = ["store"] },
    { method = "ordinal", columns = ["age"], min_frequency = 5 },
    { method = "target", columns = ["store"], suffix = "_mean", target = "quantity", fold_by = "order_id" },
    { method = "bins", columns = ["distance_km"] },
]
"""


def test_the_demo_and_a_whole_table_job_run_when_installed_from_a_wheel_and_from_a_git_url():
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--outdir", "dist", ROOT], check=True, capture_output=True
    )
    [wheel] = Path("dist").glob("*.whl")
    packed = zipfile.ZipFile(wheel).namelist()
    assert {"scalers/py.typed", "scalers/reports/page.html"} <= set(packed)
    assert not [name for name in packed if not name.startswith("scalers")]

    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)
    Path("job.toml").write_text(WHOLE_TABLE)
    for output, source in {"from_wheel": wheel, "from_git": f"git+{ROOT.as_uri()}"}.items():
        subprocess.run(["env/bin/pip", "install", "-q", "--no-compile", source], check=True)
        assert subprocess.check_output(["env/bin/scalers", "demo"], text=True).count("after") == 4
        for job in (["fit"], ["transform", "-o", output]):
            subprocess.run(
                ["env/bin/scalers", *job, "scalers-demo/sales", "--config", "job.toml"], check=True
            )
        prepared = pl.read_parquet(output)
        assert prepared["price"].std(ddof=0) == pytest.approx(1)
        assert (
            prepared.select(pl.sum_horizontal("store_north", "store_south", "store_outlet").sum()).item()
            == 50_000
        )
        subprocess.run(["env/bin/pip", "uninstall", "-q", "-y", "scalers"], check=True)
