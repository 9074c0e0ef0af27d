"""Timing contenders side by side, and recording each figure against its target."""

import json
import math
import os
import platform
import shutil
import subprocess
import sys
import time
import traceback
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import numpy as np

ROUNDS = 3
SLOW_SECONDS = 20

# A child of this large process would start with its peak, so a small one stands between.
_WATCH = """
import resource, subprocess, sys
done = subprocess.run(sys.argv[1:], capture_output=True, text=True)
if done.returncode:
    sys.exit(done.stderr or f"exit code {done.returncode}")
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass
class Timed:
    seconds: float
    result: object


def race(contenders, before=lambda name: None, rounds=ROUNDS):
    """The best time of each, taking turns. A slow contender is timed once."""
    best = {}
    for _ in range(rounds):
        for name, run in contenders.items():
            if name in best and best[name].seconds > SLOW_SECONDS:
                continue
            # An old result that stayed in memory would make the next one pay for fresh pages.
            best[name] = timed = Timed(best[name].seconds if name in best else math.inf, None)
            before(name)
            started = time.perf_counter()
            timed.result = run()
            timed.seconds = min(timed.seconds, time.perf_counter() - started)
    return best


def agree(ours, theirs, tolerance=1e-5):
    """The default tolerance allows for peers that sum float32 as float32."""
    np.testing.assert_allclose(ours, theirs, tolerance, tolerance)


def peak_megabytes(command, **options):
    peak = int(subprocess.check_output([sys.executable, "-c", _WATCH, *map(str, command)], **options))
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


def remove(path):
    """Remove an output, and let the disk settle before the next is timed."""
    shutil.rmtree(path, ignore_errors=True) if Path(path).is_dir() else Path(path).unlink(missing_ok=True)
    os.sync()


def size_of(path):
    return sum(file.stat().st_size for file in [Path(path), *Path(path).rglob("*")] if file.is_file())


def describe_machine():
    """The CPU and the versions, which belong beside every figure."""
    cpu, cpu_info = platform.processor() or platform.machine(), Path("/proc/cpuinfo")
    if cpu_info.exists():
        lines = [line.partition(":") for line in cpu_info.read_text().splitlines()]
        fields = {name.strip(): value.strip() for name, _, value in lines}
        if "model name" in fields:
            cpu = f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    packages = ["numpy", "polars", "pyarrow", "dask", "duckdb", "scikit-learn", "gators", "polars-ds"]
    versions = ", ".join(f"{package} {version(package)}" for package in packages)
    return f"{cpu}, {os.cpu_count()} cores, {memory:.0f} GiB; Python {platform.python_version()}, {versions}"


@dataclass
class Report:
    """Each row is printed at once, and added to the file `saved` as a line of JSON."""

    saved: Path
    setting: dict
    rows: list = field(default_factory=list)

    @contextmanager
    def attempt(self, work):
        """A failure inside becomes a row, and the benchmark goes on."""
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            self._add(work, "failed", "", "", "runs", False, type(error).__name__)

    def ratio(self, work, ours, peer_name, peer, target=None, note=""):
        ratio = peer.seconds / ours.seconds
        self._add(
            work,
            _time(ours.seconds),
            f"{peer_name}: {_time(peer.seconds)}",
            f"{ratio:.2f}×",
            target and f"≥ {target}×",
            target and ratio >= target,
            note,
            figures={
                "seconds": ours.seconds,
                "peer_name": peer_name,
                "peer_seconds": peer.seconds,
                "ratio": ratio,
            },
        )

    def limit(self, work, value, unit, most, note=""):
        self._add(
            work,
            f"{value:,.{0 if value > 99 or isinstance(value, int) else 2}f}{unit}",
            "",
            "",
            most is not None and f"≤ {most:,g}{unit}",
            most is not None and value <= most,
            note,
            figures={"value": value, "unit": unit.strip()},
        )

    def skipped(self, work, reason):
        self._add(work, "not run", "", "", None, None, reason)

    def _add(self, work, ours, peer, ratio, target, met, note, figures=None):
        if not self.rows:
            print("| Work | scalers | Peer | Ratio | Target | Met | Note |\n|---|---|---|---|---|---|---|")
        verdict = "" if not target else "yes" if met else "**no**"
        print(f"| {work} | {ours} | {peer} | {ratio} | {target or ''} | {verdict} | {note} |", flush=True)
        row = {"work": work, "target": target or None, "met": bool(met) if target else None, "note": note}
        self.rows.append(row | (figures or {}))
        with self.saved.open("a") as file:
            print(json.dumps(self.rows[-1] | self.setting, ensure_ascii=False), file=file)


def _time(seconds):
    if seconds < 1e-3:
        return f"{seconds * 1e6:.0f} µs"
    return f"{seconds * 1e3:.1f} ms" if seconds < 0.1 else f"{seconds:.2f} s"
