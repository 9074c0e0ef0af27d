"""The library changes nothing in the process that hosts it."""

import subprocess
import sys
from pathlib import Path

import pytest

import scalers
from scalers import threads, tuning
from tests.support.files import write_days

ROOT = str(Path(scalers.__file__).parents[1])


def run_python(code):
    """Run a script, without the `__main__` guard that spawned workers would need."""
    Path("script.py").write_text(f"import sys\nsys.path.insert(0, {ROOT!r})\n{code}")
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def test_jobs_leave_the_environment_the_allocator_and_the_start_method_alone():
    write_days("in", [1])
    script = """
import multiprocessing, os, psutil, polars  # Polars sets a variable of its own
looked_up = []
sys.addaudithook(lambda event, details: event == "ctypes.dlsym" and looked_up.append(details[1]))
before = dict(os.environ)
import scalers
scalers.fit("in", workers=1, output="scaler.parquet")
scalers.transform("in", "out", scalers.load("scaler.parquet"))
print(
    set(os.environ.items()) ^ set(before.items()),
    "mallopt" in looked_up,
    multiprocessing.get_start_method(allow_none=True),
    psutil.Process().children(),
)
"""
    assert run_python(script) == "set() False None []"


def test_local_workers_end_when_their_client_is_killed():
    write_days("in", [1])
    script = """
import os, psutil, scalers
def die(*_):
    print(*(child.pid for child in psutil.Process().children(recursive=True)), flush=True)
    os._exit(0)
scalers.fit("in", workers=1, progress=die)
"""
    Path("script.py").write_text(f"import sys\nsys.path.insert(0, {ROOT!r})\n{script}")
    # The children share the pipe, so it ends only when all of them have.
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, timeout=60, check=True)
    assert len(done.stdout.split()) >= 2


def test_counting_cores_needs_neither_polars_nor_dask():
    script = """
import os
os.environ["POLARS_MAX_THREADS"] = "7"
from scalers.threads import cores
print(cores(), {"polars", "dask"} & set(sys.modules))
"""
    assert run_python(script) == "7 set()"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu.max": "250000 100000"}, 3),
        ({"jobs/cpu.max": "200000 100000", "jobs/ours/cpu.max": "400000 100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
    ],
)
def test_cores_follow_a_containers_quota(monkeypatch, files, expected):
    for name, text in {"own": "0::/jobs/ours", **files}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text + "\n")
    monkeypatch.delenv("POLARS_MAX_THREADS", raising=False)
    monkeypatch.setattr("os.process_cpu_count", lambda: 8)
    monkeypatch.setattr(threads, "_CGROUPS", Path())
    monkeypatch.setattr(threads, "_OWN_CGROUP", Path("own"))
    assert threads.cores.__wrapped__() == expected


@pytest.mark.parametrize(
    ("family", "flags", "is_tuned"), [(25, "avx2 avx512f", True), (25, "avx2", False), (26, "avx512f", False)]
)
def test_avx_512_is_turned_off_on_zen_4_alone(monkeypatch, family, flags, is_tuned):
    Path("cpuinfo").write_text(f"vendor_id\t: AuthenticAMD\ncpu family\t: {family}\nflags\t\t: {flags}\n\n")
    monkeypatch.setattr(tuning, "_CPU_INFO", Path("cpuinfo"))
    monkeypatch.delenv("NPY_DISABLE_CPU_FEATURES", raising=False)
    assert ("NPY_DISABLE_CPU_FEATURES" in tuning.numpy_environment()) == is_tuned
    monkeypatch.setenv("NPY_DISABLE_CPU_FEATURES", "")
    assert tuning.numpy_environment() == {}
