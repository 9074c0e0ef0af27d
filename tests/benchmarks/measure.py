"""Timing contenders side by side, and recording each figure against its target."""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

ROUNDS = 3

# A child of this large process would start with its peak, so a small one stands between.
_WATCH = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass
class Timed:
    seconds: float
    result: object


def race(contenders, before=lambda name: None, rounds=ROUNDS):
    """The best time of each, taking turns."""
    best = {}
    for _ in range(rounds):
        for name, run in contenders.items():
            before(name)
            started = time.perf_counter()
            result = run()
            seconds = time.perf_counter() - started
            best[name] = Timed(min(seconds, best[name].seconds) if name in best else seconds, result)
    return best


def peak_megabytes(command):
    peak = int(subprocess.check_output([sys.executable, "-c", _WATCH, *map(str, command)]))
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


def remove(path):
    """Remove an output, and let the disk settle before the next is timed."""
    shutil.rmtree(path, ignore_errors=True) if Path(path).is_dir() else Path(path).unlink(missing_ok=True)
    os.sync()


def size_of(path):
    return sum(file.stat().st_size for file in [Path(path), *Path(path).rglob("*")] if file.is_file())


@dataclass
class Report:
    rows: list = field(default_factory=list)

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
        )
        self.rows[-1] |= {"ratio": ratio, "peer_name": peer_name}

    def limit(self, work, value, unit, most, note=""):
        self._add(
            work,
            f"{value:,.{0 if value > 99 or isinstance(value, int) else 2}f}{unit}",
            "",
            "",
            most is not None and f"≤ {most:,g}{unit}",
            most is not None and value <= most,
            note,
        )

    def _add(self, work, ours, peer, ratio, target, met, note):
        if not self.rows:
            print("| Work | scalers | Peer | Ratio | Target | Met | Note |\n|---|---|---|---|---|---|---|")
        verdict = "" if not target else "yes" if met else "**no**"
        print(f"| {work} | {ours} | {peer} | {ratio} | {target or ''} | {verdict} | {note} |", flush=True)
        self.rows.append({"work": work, "met": None if not target else bool(met)})


def _time(seconds):
    return f"{seconds * 1e6:.0f} µs" if seconds < 1e-3 else f"{seconds:.2f} s"
