import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_demo_runs_when_installed_from_a_wheel_and_from_a_git_url():
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--outdir", "dist", ROOT], check=True, capture_output=True
    )
    [wheel] = Path("dist").glob("*.whl")
    packed = zipfile.ZipFile(wheel).namelist()
    assert {"scalers/py.typed", "scalers/export/page.html"} <= set(packed)
    assert not [name for name in packed if not name.startswith("scalers")]

    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)
    for source in (wheel, f"git+{ROOT.as_uri()}"):
        subprocess.run(["env/bin/pip", "install", "-q", "--no-compile", source], check=True)
        assert subprocess.check_output(["env/bin/scalers", "demo"], text=True).count("after") == 4
        subprocess.run(["env/bin/pip", "uninstall", "-q", "-y", "scalers"], check=True)
