import os
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from dask.callbacks import Callback

import scalers
from scalers.pipelines.fit import aggregate, from_files, read_batches, slices
from scalers.steps import METHODS
from tests.support import examples
from tests.support.files import write, write_days, write_parts
from tests.support.servers import SCALERS

SCALERS_OF_NUMBERS = [
    examples.changed(examples.step(name), suffix=f"_{name}")
    for name in ("standard", "minmax", "mean", "unit", "maxabs", "robust", "quantile", "power", "winsorize")
]


def test_a_fit_with_every_method_reads_each_needed_byte_once_in_one_graph():
    orders = pl.concat([examples.orders()] * 20).sample(fraction=1, shuffle=True, seed=0)
    noise = np.random.default_rng(0).random((orders.height, 20))
    table = orders.hstack(pl.from_numpy(noise)).to_arrow()
    write_parts("in", table, 3)
    steps = [*map(examples.step, examples.VARIANTS), *map(examples.table_step, examples.TABLE_VARIANTS)]
    steps = [examples.changed(step, suffix=f"_{at}") for at, step in enumerate(steps)]
    assert {link.method for step in steps for link in (step, *step.links)} >= set(METHODS)
    graphs = []
    with Callback(start=graphs.append):
        fitted = scalers.fit("in", steps)

    needed = 0
    for path in Path("in").glob("*.parquet"):
        footer = pq.read_metadata(path)
        chunks = (footer.row_group(0).column(at) for at in range(footer.num_columns))
        used = [chunk for chunk in chunks if chunk.path_in_schema in set(orders.columns) - {"shop"}]
        needed += footer.serialized_size + sum(chunk.total_compressed_size for chunk in used)
    assert (fitted.result.bytes_read, len(graphs)) == (pytest.approx(needed, abs=3 * 8), 1)
    fitted.save("a.parquet")
    assert scalers.merge(["a.parquet"]).artifact_id == fitted.artifact_id


@pytest.mark.parametrize("checksums", [False, True])
def test_how_the_work_is_cut_up_does_not_matter(monkeypatch, checksums):
    sales = examples.sales(3000)
    write("in/large.parquet", sales[:2500], row_group_size=100, write_page_checksum=checksums)
    write_parts("in", sales[2500:].to_arrow(), 20)
    steps = [*SCALERS_OF_NUMBERS, examples.step("robust", grouped=True)]
    expected = scalers.fit(sales.filter(sales["id"] % 3 > 0), steps).transform(sales)
    monkeypatch.setattr(slices, "FIT_BYTES", 625)
    monkeypatch.setattr(from_files, "_SORTED_BYTES_PER_COLUMN", 1)
    monkeypatch.setattr(read_batches, "SORTED_ROWS", 250)
    monkeypatch.setattr(aggregate, "_BLOCK_VALUES", 300)
    tasks = []
    fitted = scalers.fit("in", steps, where="id % 3 > 0", progress=lambda *state: tasks.append(state))
    assert tasks[-1][1] == tasks[-1][2] > 8
    examples.assert_same(fitted.transform(sales), expected, 1e-7)


@pytest.mark.parametrize("batch_rows", [250, 10_000])
@pytest.mark.parametrize("stripes", [2, 7])
def test_stripes_of_columns_change_no_bit(monkeypatch, stripes, batch_rows):
    sales = examples.sales(3000).with_columns(weight=pl.col("id") % 4 + 1, pair=pl.concat_list("id", "id"))
    write("in/a.parquet", sales, row_group_size=100)
    steps = [*SCALERS_OF_NUMBERS, examples.step("robust", grouped=True), scalers.MinMax(["pair"])]
    monkeypatch.setattr(read_batches, "SORTED_ROWS", batch_rows)
    for options in ({}, {"where": "id % 3 > 0", "weight": "weight"}):
        found = []
        for count in (1, stripes):
            monkeypatch.setattr(slices, "count_column_slices", lambda *_, count=count: count)
            result = scalers.fit("in", steps, output="a.parquet", overwrite=True, **options).result
            found.append((result.to_dict() | {"seconds": 0}, pl.read_parquet("a.parquet").rows()))
        assert found[0] == found[1]


def test_quantiles_of_groups_are_read_in_fewer_and_larger_tasks(monkeypatch):
    monkeypatch.setattr(slices, "FIT_FILES", 2)
    write_parts("in", {"k": np.arange(120) % 2, "x": np.arange(120)}, 40)
    tasks = []
    for by in ([], ["k"]):
        fitted = scalers.fit("in", scalers.Robust(["x"], by=by), progress=lambda *state: tasks.append(state))
    assert [total for _, done, total in tasks if not done] == [20, 2]
    assert fitted.parameters["center"].to_list() == [59.5, 59, 60]


def test_the_id_is_the_same_on_any_number_of_threads_or_workers():
    random = np.random.default_rng(0)
    write_parts(
        "in",
        {
            "k": random.integers(0, 5, 600_000),
            "x": random.lognormal(size=600_000),
            "y": random.normal(size=600_000),
        },
        140,
    )
    Path("c.toml").write_text(
        '[[step]]\ncolumns = ["x"]\n[[step]]\nmethod = "power"\ncolumns = ["y"]\nby = ["k"]\n'
    )
    for threads, flags in (("1", []), ("5", []), ("2", ["--workers", "2"])):
        # Without --overwrite, a different id would be refused.
        done = subprocess.run(
            [*SCALERS, "fit", "in", "--config", "c.toml", "-o", "a.parquet", *flags],
            env={**os.environ, "POLARS_MAX_THREADS": threads},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        assert all(line.startswith("reading: ") for line in done.stderr.splitlines()), done.stderr


def test_a_misspelt_name_is_found_before_a_long_pass(monkeypatch):
    write("in/a.parquet", {"price": [1, 2], "old": [1, 2]})
    write("in/b.parquet", {"price": [1, 2]})
    monkeypatch.setattr(from_files, "_WORTH_CHECKING_FIRST", 0)
    assert scalers.fit("in", scalers.Standard(["old"])).columns == ["old"]
    monkeypatch.setattr(from_files, "read_slice", None)
    with pytest.raises(scalers.DataError, match="did you mean 'price'"):
        scalers.fit("in", scalers.Standard(["pirce"]))


def test_too_few_partitions_fail():
    assert scalers.fit(write_days("in", [1, 2, 4]), min_partitions=3).result.partitions == 3
    with pytest.raises(scalers.DataError, match="selects 2 partitions"):
        scalers.fit("in", where="day < 4", min_partitions=3)


def test_a_rolling_refit_reads_only_the_new_day():
    steps = [scalers.Robust(["x"], by=["day"]), scalers.Standard(["x"], suffix="_z")]
    first = scalers.fit(write_days("in", range(101)), steps, where="day < 100", cache="cache").result
    warm = scalers.fit("in", steps, where="day >= 1", cache="cache").result
    cold = scalers.fit("in", steps, where="day >= 1", cache="other").result
    assert (warm.files, warm.files_skipped, warm.rows, warm.artifact_id) == (100, 99, 2000, cold.artifact_id)
    assert warm.bytes_read <= 0.05 * first.bytes_read


def test_the_cache_notices_restated_days_other_settings_and_damage():
    scalers.fit(write_days("in", [1, 2, 3]), cache="cache")
    write("in/day=02/part.parquet", {"x": [100.0]})
    refit = scalers.fit("in", cache="cache")
    assert refit.result.files_skipped == 2
    assert refit.parameters["center"][0] == pytest.approx(scalers.fit("in").parameters["center"][0])
    assert scalers.fit("in", scalers.MinMax(), cache="cache").result.files_skipped == 3
    for options in (
        {"where": "x > 1"},
        {"where": "x > 2"},
        {"distributions": True},
        {"steps": scalers.Standard(by=["day"])},
    ):
        assert scalers.fit("in", cache="cache", **options).result.files_skipped == 0
    for number, entry in enumerate(Path("cache").iterdir()):
        data = entry.read_bytes()
        entry.write_bytes(data[:-1] + bytes([data[-1] ^ 1]) if number % 2 else b"")
    again = scalers.fit("in", cache="cache")
    assert (again.result.files_skipped, again.artifact_id) == (0, refit.artifact_id)


def test_a_cache_among_the_data_is_refused():
    with pytest.raises(scalers.StorageError, match="among the source's data"):
        scalers.fit(write_days("in", [1]), cache="in/cache")
