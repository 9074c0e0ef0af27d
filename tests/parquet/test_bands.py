"""Small row groups and files are worked on together. Each must come out as it would have alone."""

from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import scalers
from scalers import Chain, Impute, OneHot, Ordinal, Standard
from scalers.parquet import recode
from scalers.pipelines.transform import by_dictionary
from tests.parquet.editing import writer_options
from tests.support.files import read, write

STEPS = [
    [Ordinal(["k"], unknown="null"), Chain(["x"], steps=[Impute(strategy="constant", value=0), Standard()])],
    [OneHot(["k"], max_categories=4), Standard(["x"], by=["day"])],
    [Impute(["k"], strategy="most_frequent"), Standard(["x"], by=["g"])],
    [Standard(["x"], by=["g", "day"], unseen="null")],
]


def table(random, rows, null_share):
    k, x = random.integers(0, random.integers(2, 30), (2, rows))
    masks = random.random((2, rows)) < null_share
    return pa.table(
        {
            "k": pa.array([f"k{each}" for each in k], pa.string(), mask=masks[0]),
            "x": pa.array(x, mask=masks[1]),
            "g": random.integers(0, 4, rows),
        }
    )


@given(st.sampled_from(STEPS), st.integers(0, 99), st.lists(writer_options, min_size=1, max_size=2))
@settings(max_examples=20)
@pytest.mark.filterwarnings("ignore::scalers.ScalersWarning")
def test_each_of_many_unlike_files_gets_the_values_and_bounds_of_its_own_rows(
    tmp_path_factory, steps, seed, options
):
    folder, random = tmp_path_factory.mktemp("bands"), np.random.default_rng(seed)
    fitted = scalers.fit(pl.DataFrame(table(random, 300, 0.1)).with_columns(day=pl.col("g") % 2), steps)
    sources = {}
    for at in range(6):
        name = f"day={at // 3}/{at}.parquet"
        sources[name] = table(random, random.choice([0, 1, 40, 150]), random.choice([0, 0, 0.3, 1]))
        write(folder / "in" / name, sources[name], **options[at // 4 % len(options)])
    scalers.transform(folder / "in", folder / "out", fitted)
    for name, source in sources.items():
        frame = pl.DataFrame(source).with_columns(day=int(name[4]))
        expected, output = fitted.transform(frame).drop("day"), folder / "out" / name
        assert pl.DataFrame(read(output)).equals(expected)
        metadata, start = pq.read_metadata(output), 0
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            own, bounds = (
                expected["x"].slice(start, group.num_rows),
                group.column(expected.columns.index("x")),
            )
            if own.count():
                assert bounds.statistics.min <= own.min() <= own.max() <= bounds.statistics.max
            start += group.num_rows
        query = f"SELECT count(*) FROM read_parquet('{output}', hive_partitioning = false) WHERE x IS NULL"
        assert duckdb.sql(query).fetchall() == [(expected["x"].null_count(),)]


@pytest.mark.parametrize(
    ("by", "module", "function"), [([], by_dictionary, "open_chunks"), (["g"], recode, "encode")]
)
def test_a_column_of_many_small_files_takes_one_call(monkeypatch, by, module, function):
    for at in range(8):
        write(f"in/day={at}/0.parquet", {"x": [at, -at, 8, -8], "g": [0, 0, 1, 1]}, row_group_size=2)
    calls, original = [], getattr(module, function)
    monkeypatch.setattr(module, function, lambda *given: calls.append(given) or original(*given))
    scalers.transform("in", "out", scalers.fit(pl.DataFrame({"x": [-1, 1], "g": 0}), Standard(["x"], by=by)))
    assert len(calls) == 1
    assert read("out/day=3/0.parquet")["x"].to_pylist() == [3, -3, 8, -8]


def test_long_row_groups_are_not_decoded_together_however_few_their_bytes(monkeypatch):
    write("in.parquet", {"x": np.zeros(1_800_000, np.int8)}, row_group_size=600_000)
    rows, original = [], by_dictionary.open_chunks

    def open_chunks(chunks, *others):
        rows.append(sum(chunk.values for chunk in chunks))
        return original(chunks, *others)

    monkeypatch.setattr(by_dictionary, "open_chunks", open_chunks)
    scalers.transform("in.parquet", "out.parquet", scalers.fit(pl.DataFrame({"x": [0, 2]})))
    assert rows == [600_000] * 3


@pytest.mark.parametrize("by", [[], ["g"]])
def test_a_refused_value_names_its_own_file_and_those_before_it_are_written(by):
    for name, value in {"a": 1, "b": -5, "c": 1}.items():
        write(f"in/{name}.parquet", {"x": [value], "g": [0]})
    fitted = scalers.fit(pl.DataFrame({"x": [0, 9], "g": 0}), Standard(["x"], by=by, log1p=True))
    with pytest.raises(scalers.DataError, match=r"b\.parquet.*holds -5"):
        scalers.transform("in", "out", fitted)
    assert [path.name for path in Path("out").glob("*.parquet")] == ["a.parquet"]


def test_a_damaged_page_names_its_own_file():
    for name in "abc":
        write(f"in/{name}.parquet", {"x": np.arange(100.0)}, write_page_checksum=True)
    damaged = bytearray(Path("in/b.parquet").read_bytes())
    damaged[100] ^= 1
    Path("in/b.parquet").write_bytes(damaged)
    with pytest.raises(scalers.DataError, match=r"b\.parquet.*damaged"):
        scalers.transform("in", "out", scalers.fit("in/a.parquet"))
