"""The examples in jobs/, under a real Airflow and a real one-node Slurm."""

import getpass
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

import scalers
from tests.support import servers
from tests.support.cli import scalers as command
from tests.support.files import names, read_all, standardised, write_days

ROOT = Path(__file__).parents[2]


def test_the_airflow_dags():
    command("demo", "lake")
    airflow = ROOT / ".venv-airflow/bin/airflow"
    env = {
        **os.environ,
        "PATH": f"{airflow.parent}:{servers.BIN}:{os.environ['PATH']}",
        "AIRFLOW_HOME": str(Path("airflow").resolve()),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "jobs"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "SCALERS_ROOT": str(Path("lake").resolve()),
        "SCALERS_CONFIG": str(ROOT / "conf/scheduled.toml"),
        "SCALERS_WINDOW_DAYS": "3",
    }
    for words in (
        ["db", "migrate"],
        ["dags", "test", "scalers_refit", "2026-01-05T02:00:00"],
        ["dags", "test", "scalers_daily", "2026-01-07T04:00:00"],
    ):
        done = subprocess.run([airflow, *words], env=env, capture_output=True, text=True, timeout=200)
        assert done.returncode == 0, done.stdout + done.stderr
    assert scalers.load("lake/artifacts/2026-01-05.parquet").training.rows == 3 * 5000
    assert names("lake/scaled/2026-01-05") == [
        f"day=2026-01-0{day}/{name}" for day in (2, 3, 4, 6) for name in ("_SUCCESS", "part-0.parquet")
    ]


@pytest.fixture
def slurm():
    if os.geteuid():
        pytest.skip("Slurm's node daemon needs root")
    with ExitStack() as stack:
        folder, host = (
            Path(stack.enter_context(tempfile.TemporaryDirectory())),
            socket.gethostname().split(".")[0],
        )
        folder.chmod(0o755)
        ports = servers.free_port(), servers.free_port()
        (folder / "key").write_bytes(os.urandom(64))
        (folder / "key").chmod(0o600)
        (folder / "slurm.conf").write_text(
            f"""ClusterName=test
            SlurmctldHost={host}(127.0.0.1)
            SlurmctldPort={ports[0]}
            SlurmdPort={ports[1]}
            CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
            SlurmUser={getpass.getuser()}
            AuthInfo=socket={folder}/munge
            StateSaveLocation={folder}/state
            SlurmdSpoolDir={folder}/spool
            SlurmctldPidFile={folder}/slurmctld.pid
            SlurmdPidFile={folder}/slurmd.pid
            ProctrackType=proctrack/linuxproc
            TaskPlugin=task/none
            SlurmdParameters=config_overrides
            NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
            PartitionName=test Nodes=ALL Default=YES State=UP
            """
        )
        env = {
            **os.environ,
            "SLURM_CONF": str(folder / "slurm.conf"),
            "PATH": f"{os.environ['PATH']}:/usr/sbin",
        }
        munge = [
            f"--{option}={folder / name}"
            for option, name in {
                "socket": "munge",
                "key-file": "key",
                "pid-file": "pid",
                "seed-file": "seed",
            }.items()
        ]
        stack.enter_context(servers.process(["munged", "--foreground", "--force", *munge], env=env))
        servers.wait_until((folder / "munge").exists)
        for daemon in ("slurmctld", "slurmd"):
            stack.enter_context(servers.process([daemon, "-D"], env=env))

        def ask(*words):
            return subprocess.run(words, env=env, capture_output=True, text=True).stdout.strip()

        servers.wait_until(lambda: ask("sinfo", "-h", "-o", "%t") == "idle", pause=0.5)
        yield env
        ask("scancel", "--partition", "test")
        servers.wait_until(lambda: not ask("squeue", "-h"), pause=0.5)


def test_the_slurm_job(slurm):
    write_days("in", [1, 2, 3])
    options = ["--jobs", "1", "--cores", "2", "--memory", "2GB", "--host", "127.0.0.1"]
    env = slurm | {
        "DASK_JOBQUEUE__SLURM__WORKER_EXTRA_ARGS": (
            "['--host', '127.0.0.1', '--no-dashboard', '--dashboard-address', '127.0.0.1:0']"
        )
    }
    subprocess.run(
        [sys.executable, ROOT / "jobs/slurm.py", "in", "a.parquet", "out", *options],
        env=env,
        check=True,
        timeout=200,
    )
    assert read_all("out")["x"].to_pylist() == pytest.approx(standardised(read_all("in")["x"]))
