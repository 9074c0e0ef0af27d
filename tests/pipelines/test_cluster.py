import os
import subprocess
import threading
from collections import Counter
from pathlib import Path

import dask.dataframe as dd
import distributed
import duckdb
import pandas as pd
import polars as pl
import pytest
import trustme

import scalers
from scalers.execution import worker
from scalers.execution.choose import open_runner
from scalers.execution.options import ClusterOptions
from scalers.execution.stage import Stage
from scalers.pipelines.fit import from_files, slices
from scalers.pipelines.fit.read_batches import read_slice
from tests.support import examples, servers
from tests.support.cli import scalers as command
from tests.support.files import read_all, scale, write, write_days, write_parts
from tests.support.servers import dask_cluster

NO_DASHBOARD = {"dashboard_address": "127.0.0.1:0", "dashboard": False}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with dask_cluster(tmp_path_factory.mktemp("cluster"), 2) as started:
        yield started


@pytest.fixture(autouse=True)
def days():
    write_days("in", [1, 2, 3])


def tasks_run(client):
    return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)


def test_every_way_to_name_a_cluster_gives_the_same_fit_and_output(cluster, monkeypatch):
    import dask.config

    expected = scalers.fit("in").artifact_id
    with distributed.Client(cluster.address, set_as_default=False) as client:

        def ran_there(**options):
            before = tasks_run(client)
            return scalers.fit("in", **options).artifact_id == expected and tasks_run(client) > before

        assert not ran_there()
        assert ran_there(client=client)
        assert ran_there(scheduler=cluster.address, wait_workers=2)
        assert ran_there(scheduler_file=cluster.file)
        with distributed.Client(cluster.address):
            assert ran_there()
        with dask.config.set(dask.config.collect_env({"DASK_SCHEDULER_ADDRESS": cluster.address})):
            assert ran_there()
        scalers.transform("in", "there", scalers.fit("in"), client=client)
        assert read_all("there").equals(scale())
        assert scalers.check("in", scalers.fit("in"), client=client).ok
        assert set(client.run(lambda: __import__("polars").thread_pool_size()).values()) == {1}


def test_a_dask_frame_is_fitted_and_scaled_on_its_cluster(cluster):
    frame = dd.from_pandas(pd.DataFrame({"x": [10, 14] * 40_000, "y": 1}), 2)
    with distributed.Client(cluster.address) as client:
        scaled = scalers.fit(frame, scalers.Standard(["x"]), client=client).transform(frame)
        assert scaled.compute().to_numpy().tolist() == [[-1, 1], [1, 1]] * 40_000
        assert scaled["x"].abs().sum().compute() == 80_000


def test_a_dask_frame_is_fitted_on_the_cluster_that_the_call_names(cluster):
    frame = dd.from_pandas(pd.DataFrame({"x": [10, 14] * 6}), 3)
    with distributed.Client(cluster.address, set_as_default=False) as client:
        for data, options in [
            (frame, {"scheduler_file": cluster.file}),
            (client.persist(frame), {"client": client}),
        ]:
            with distributed.get_task_stream(client) as stream:
                fitted = scalers.fit(data, **options)
            assert fitted.transform_one({"x": 16}) == {"x": 2}
            assert any("reading" in str(task["key"]) for task in stream.data)


def test_large_results_are_merged_in_one_shard_for_each_thread(cluster):
    def join(shards):
        assert [{value % 2 for value in shard} for shard in shards] == [{0}, {1}]
        return sum(shards, Counter())

    stage = Stage(
        "counting",
        lambda _, values, token: Counter(values),
        None,
        [range(10)] * 5,
        lambda parts: sum(parts, Counter()),
        fan_in=2,
        split=lambda counts, n: [Counter({v: counts[v] for v in counts if v % n == at}) for at in range(n)],
        join=join,
    )
    with open_runner(ClusterOptions(scheduler=cluster.address, wait_workers=2), [], None) as runner:
        assert runner.run(stage) == dict.fromkeys(range(10), 5)


def test_a_users_step_fits_on_workers_and_serves_where_its_class_is_unknown(cluster):
    class Local(scalers.Step, tag="local-pareto"):
        def parameters(self, stats):
            return {"center": stats.mean, "scale": stats.std**0.5}

        def forward(self, x, p):
            return (x - p.center) / p.scale

    write("own/a.parquet", {"x": [2]})
    write("own/b.parquet", {"x": [10]})
    fitted = scalers.fit("own", Local(), scheduler=cluster.address, output="own.parquet")
    scalers.transform("own", "on_cluster", fitted, scheduler=cluster.address)
    subprocess.run([*servers.SCALERS, "transform", "own", "-a", "own.parquet", "-o", "elsewhere"], check=True)
    assert read_all("on_cluster")["x"].to_pylist() == read_all("elsewhere")["x"].to_pylist() == [-2, 2]
    export = [*servers.SCALERS, "export", "own.parquet", "--dialect", "duckdb"]
    data = read_all("own")  # noqa: F841, since DuckDB finds it by name
    assert duckdb.sql(subprocess.check_output(export, text=True)).fetchall() == [(-2,), (2,)]


def test_counts_merged_in_shards_on_a_cluster_are_those_of_one_machine(cluster, monkeypatch):
    monkeypatch.setattr(slices, "FIT_FILES", 2)
    write_parts("orders", examples.orders().to_arrow(), 9)
    steps = [scalers.Ordinal(["colour", "b"], min_frequency=20), scalers.Standard(["a"])]
    steps.append(scalers.TargetMean(["colour"], target="late", fold_by="id", suffix="_late"))
    assert (
        scalers.fit("orders", steps, scheduler=cluster.address).artifact_id
        == scalers.fit("orders", steps).artifact_id
    )


def test_every_step_runs_on_a_cluster_as_on_one_machine(cluster, monkeypatch):
    monkeypatch.setattr(slices, "FIT_FILES", 2)
    steps, there = examples.every_step(grouped=True), {"scheduler": cluster.address, "wait_workers": 2}
    write_parts("orders", examples.orders().to_arrow(), 5)
    fitted = scalers.fit("orders", steps, **there)
    assert fitted.artifact_id == scalers.fit("orders", steps).artifact_id
    scalers.transform("orders", "there", fitted, new_rows=True, **there)
    scalers.transform("orders", "here", fitted, new_rows=True)
    assert pl.DataFrame(read_all("there")).equals(pl.DataFrame(read_all("here")))
    assert scalers.check("orders", fitted, **there).ok


def test_warnings_about_a_dask_frame_reach_the_caller(cluster):
    fitted = scalers.fit(pd.DataFrame({"colour": ["red"]}), scalers.Ordinal())
    frame = dd.from_pandas(pd.DataFrame({"colour": ["red", "blue", "green"]}), 1)
    with distributed.Client(cluster.address), pytest.warns(scalers.ScalersWarning) as caught:
        assert fitted.transform(frame).compute()["colour"].tolist() == [0, 1, 1]
        servers.wait_until(lambda: len(caught))
    assert str(caught[0].message) == "categories that the fit did not see: colour (2 rows)"


def test_a_job_leaves_nothing_on_a_shared_cluster(cluster):
    scalers.fit("in", scheduler=cluster.address, wait_workers=2)
    with distributed.Client(cluster.address, set_as_default=False) as client:
        assert not client.run_on_scheduler(
            lambda dask_scheduler: dask_scheduler.worker_plugins.keys() - {"shuffle"}
        )
        variables = client.run(lambda: {name for name in os.environ if name.startswith("POLARS_")})
        assert list(variables.values()) == [{name for name in os.environ if name.startswith("POLARS_")}] * 2
        servers.wait_until(
            lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
        )


def test_a_worker_that_joins_during_a_job_caps_polars_too():
    stage = Stage("asking", lambda *_: __import__("polars").thread_pool_size(), None, [1], sum)
    with dask_cluster(".", 1) as own, open_runner(ClusterOptions(scheduler=own.address), [], None) as runner:
        own.workers[0].kill()
        late = [servers.BIN / "dask", "worker", own.address, "--nthreads", 1, "--no-nanny", "--no-dashboard"]
        with servers.process([*late, "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]):
            assert runner.run(stage) == 1


def test_an_adaptive_cluster_that_has_no_worker_starts_one():
    with (
        distributed.LocalCluster(
            n_workers=0,
            processes=False,
            protocol="tcp",
            dashboard_address=None,
            scheduler_kwargs=NO_DASHBOARD,
            host="127.0.0.1",
        ) as adaptive,
        distributed.Client(adaptive, set_as_default=False) as client,
    ):
        adaptive.adapt(minimum=0, maximum=1, interval="100ms")
        assert scalers.fit("in", client=client, wait_timeout=30).result.rows == 60


def test_jobs_that_are_tasks_on_every_thread_of_their_cluster_finish(cluster):
    def job(path, address):
        import dask.config

        with dask.config.set(dask.config.collect_env({"DASK_SCHEDULER_ADDRESS": address})):
            return scalers.fit(path).result.rows

    with distributed.Client(cluster.address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=60)
        jobs = [
            client.submit(job, Path("in").resolve(), cluster.address, workers=[address], pure=False)
            for address in client.nthreads()
        ]
        assert [job.result(timeout=30) for job in jobs] == [60, 60]


def test_a_few_tasks_are_spread_over_the_workers(cluster, monkeypatch):
    monkeypatch.setattr(slices, "FIT_FILES", 2)
    with distributed.Client(cluster.address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=60)
        with distributed.get_task_stream(client) as stream:
            scalers.fit("in", client=client)
    assert len({task["worker"] for task in stream.data if "reading" in str(task["key"])}) == 2


def test_an_error_on_a_worker_is_the_same_clear_error(cluster):
    Path("in/day=01/bad.parquet").write_text("not Parquet at all")
    assert (
        "error: in/day=01/bad.parquet: the file is not Parquet"
        in command("fit", "in", "-o", "a.parquet", "--scheduler", cluster.address, code=1).stderr
    )


def test_a_task_that_fails_once_is_retried(cluster, monkeypatch):
    mark = Path("failed").resolve()

    def flaky(*arguments):
        if not mark.exists():
            mark.touch()
            raise OSError("a passing fault")
        return read_slice(*arguments)

    monkeypatch.setattr(from_files, "read_slice", flaky)
    assert scalers.fit("in", scheduler=cluster.address).result.rows == 60
    assert mark.exists()


def test_other_versions_are_refused(cluster, monkeypatch):
    monkeypatch.setitem(worker.versions(), "polars", "0.0.1")
    with pytest.raises(
        scalers.ClusterError, match=r"the scheduler has .* but this client has .* polars 0\.0\.1"
    ):
        scalers.fit("in", scheduler=cluster.address)


def test_workers_that_cannot_see_the_source_are_refused(cluster):
    import fsspec

    fsspec.filesystem("memory").put("in", "memory://only-here", recursive=True)
    with pytest.raises(scalers.ClusterError, match="cannot see the source"):
        scalers.fit("memory://only-here", scheduler=cluster.address)


def test_waiting_ends(cluster):
    for options, message in [
        ({"scheduler": cluster.address, "wait_workers": 3}, "of the 3 workers needed"),
        ({"scheduler_file": "never.json"}, "no scheduler wrote"),
        ({"scheduler": f"tcp://127.0.0.1:{servers.free_port()}"}, "cannot reach the scheduler"),
    ]:
        with pytest.raises(scalers.ClusterError, match=message):
            scalers.fit("in", wait_timeout=3, **options)


@pytest.mark.parametrize("victim", ["scheduler", "worker"])
def test_losing_the_scheduler_or_every_worker_is_an_error_not_a_hang(victim, monkeypatch):
    monkeypatch.setattr(from_files, "read_slice", lambda *_: __import__("time").sleep(60))
    with dask_cluster(".", 1) as own:
        with distributed.Client(own.address, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=60)
        kill = threading.Timer(0.5, (own.scheduler if victim == "scheduler" else own.workers[0]).kill)
        with pytest.raises(scalers.ClusterError, match=r"lost the cluster|0 of the 1 workers"):
            scalers.fit("in", scheduler=own.address, wait_timeout=5, progress=lambda *_: kill.start())


def test_dasks_own_tls_settings_are_used():
    import dask.config

    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := str(Path("ca.pem").resolve()))
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        cert := str(Path("cert.pem").resolve())
    )
    env = {"DASK_DISTRIBUTED__COMM__TLS__CA_FILE": ca} | {
        f"DASK_DISTRIBUTED__COMM__TLS__{role}__CERT": cert for role in ("SCHEDULER", "WORKER", "CLIENT")
    }
    with (
        dask_cluster(".", 1, "tls", env) as secure,
        dask.config.set({"distributed.comm.tls.ca-file": ca, "distributed.comm.tls.client.cert": cert}),
    ):
        assert secure.address.startswith("tls://")
        assert scalers.fit("in", scheduler_file=secure.file).result.rows == 60
