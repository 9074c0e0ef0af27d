from datetime import UTC, datetime
from pathlib import Path

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import scalers
from tests.support.files import names, read_all, scale, standardised


@pytest.mark.parametrize(
    ("table", "column", "live"),
    [
        ("simple_table", "id", [5, 7, 9]),
        ("delta-0.8.0", "value", [0, 1, 2, 4]),
        ("delta-0.8.0-special-partition", "y", [1, 2]),
    ],
)
def test_only_live_rows_are_read(public_data, table, column, live):
    assert sorted(scale(public_data / "delta" / table)[column].to_pylist()) == pytest.approx(
        standardised(live)
    )


def test_escaped_partition_values(public_data):
    source = public_data / "delta/delta-0.8.0-special-partition"
    assert scalers.fit(source, where="x = 'A/A'").parameters["center"].to_list() == [1]
    scale(source)
    assert sorted(pq.read_table("out")["x"].to_pylist()) == ["A/A", "B B"]


@pytest.mark.parametrize(
    ("table", "feature"),
    [("table-with-dv-small", "deletion vectors"), ("table_with_partitioning_mapping", "column mapping")],
)
def test_features_that_change_the_rows_are_refused_by_name(public_data, table, feature):
    with pytest.raises(scalers.DataError, match=feature):
        scalers.fit(public_data / "delta" / table)


def test_a_table_with_deletion_vectors_enabled_but_none_written_is_read():
    deltalake.write_deltalake(
        "in", pa.table({"x": [10, 14]}), configuration={"delta.enableDeletionVectors": "true"}
    )
    assert scale()["x"].to_pylist() == [-1, 1]


def test_outputs_follow_the_log():
    deltalake.write_deltalake("in", pa.table({"k": ["a", "b", None], "x": [0, 1, 2]}), partition_by=["k"])
    fitted = scalers.fit("in", scalers.MinMax())
    scalers.transform("in", "out", fitted)
    deltalake.DeltaTable("in").delete("k = 'b'")
    assert scalers.transform("in", "out", fitted).files_removed == 1
    assert sorted(read_all("out")["x"].to_pylist()) == [0, 1]
    assert {name.split("/")[0] for name in names("out")} == {
        "_SUCCESS",
        "k=a",
        "k=__HIVE_DEFAULT_PARTITION__",
    }
    with pytest.raises(scalers.DataError, match="partition of a Delta table"):
        scalers.fit("in/k=b")


def test_a_table_on_s3(s3):
    deltalake.write_deltalake("in", pa.table({"x": [100]}))
    deltalake.write_deltalake("in", pa.table({"x": [10, 14]}), mode="overwrite")
    assert scalers.fit(s3.upload("in"), **s3.options).parameters["center"].to_list() == [12]


def test_a_pattern_or_a_list_cannot_reach_removed_rows():
    deltalake.write_deltalake("lake/t", pa.table({"x": [100]}))
    deltalake.write_deltalake("lake/t", pa.table({"x": [10, 14]}), mode="overwrite")
    for source in ("lake/t/*.parquet", "lake/*/*", "lake/**/part*", list(Path("lake/t").glob("*.parquet"))):
        with pytest.raises(scalers.DataError, match=r"Delta table, \S*lake/t,"):
            scalers.fit(source)
    assert scalers.fit("lake/*").parameters["center"].to_list() == [12]


def test_partition_values_come_from_the_log():
    table = pa.table({"k": ["empty", None, "a", "b"], "x": [1, 3, 10, 20]})
    deltalake.write_deltalake("in", table, partition_by=["k"])
    [log] = Path("in/_delta_log").glob("*.json")
    log.write_text(log.read_text().replace('"k":"empty"', '"k":""').replace('"k":"b"', '"k":"c"'))
    for where, center in (("k IS NULL", 2), ("k = 'a'", 10), ("k = 'c'", 20)):
        assert scalers.fit("in", where=where).parameters["center"].to_list() == [center]
    scale()
    assert sorted(pq.read_table("out")["k"].to_pylist(), key=str) == [None, None, "a", "c"]


def test_a_time_keeps_the_spelling_of_its_folder():
    times = pa.array([datetime(2024, 3, 5, hour, tzinfo=UTC) for hour in (8, 14)])
    deltalake.write_deltalake("in", pa.table({"t": times, "x": [1, 3]}), partition_by=["t"])
    assert scalers.fit("in", where="t < '2024-03-05 15:00+02'").parameters["center"].to_list() == [1]
    scale()
    assert names("out") == sorted(["_SUCCESS", *(name for name in names("in") if name.startswith("t="))])
