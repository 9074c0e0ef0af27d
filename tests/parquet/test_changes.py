"""Columns that change type, go, come and multiply, and the stored schemas that must follow them."""

import json
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import scalers
from scalers.parquet.changes import Change
from tests.parquet.editing import columns_of, edit_file
from tests.support.files import read, write

VALUES = [
    pl.Series([1.5, None, -2], dtype=pl.Float32),
    pl.Series([1.5, None, -2], dtype=pl.Float64),
    pl.Series([1, None, -2], dtype=pl.Int8),
    pl.Series([1, None, -2], dtype=pl.Int32),
    pl.Series([1, None, 2**63 + 1], dtype=pl.UInt64),
    pl.Series(["é", None, ""]),
    pl.Series([b"\xff", None, b""]),
    pl.Series([True, None, False]),
    pl.Series([date(2020, 1, 2), None, date(1900, 1, 1)]),
    pl.Series([datetime(2020, 1, 2, 3), None, datetime(1900, 1, 1)]),
    pl.Series([datetime(2020, 1, 2, tzinfo=UTC), None, datetime(1999, 1, 1, tzinfo=UTC)]),
    pl.Series([Decimal("1.25"), None, Decimal("-3.50")], dtype=pl.Decimal(7, 2)),
]
OWN_TYPES = {
    "string": pa.array(["a", None, "b"]).dictionary_encode(),
    "binary": pa.array([b"ab", None, b"cd"], pa.binary(2)),
    "uuid": pa.array([uuid.UUID(int=1).bytes, None, uuid.UUID(int=2).bytes], pa.uuid()),
    "boolean": pa.array([True, None, False]),
    "date": pa.array([date(2020, 1, 2), None, date(1999, 1, 1)], pa.date64()),
    "time": pa.array([time(1), None, time(2)], pa.time32("ms")),
    "timestamp": pa.array([5, None, 6], pa.timestamp("ms", "Europe/Berlin")),
    "duration": pa.array([1, None, 1000], pa.duration("s")),
    "decimal": pa.array([Decimal("1.25"), None, Decimal("-2")], pa.decimal128(5, 2)),
    "uint8": pa.array([200, None, 1], pa.uint8()),
    "float16": pa.array([1.0, None, 2]).cast(pa.float16()),
}
WRITERS = {
    "pyarrow": lambda frame: write(
        "in.parquet", frame, write_page_index=True, bloom_filter_options={"k": {"ndv": 4}}
    ),
    "pandas": lambda frame: frame.to_pandas().astype({"k": "category"}).to_parquet("in.parquet"),
    "polars": lambda frame: frame.cast({"k": pl.Enum(["a", "b", "c"])}).write_parquet("in.parquet"),
    "polars with Int128": lambda frame: frame.cast({"id": pl.Int128}).write_parquet("in.parquet"),
}


@pytest.mark.parametrize("values", VALUES, ids=lambda values: str(values.dtype))
@pytest.mark.parametrize("writer", WRITERS)
def test_text_becomes_any_type_and_filters_find_its_rows(writer, values):
    WRITERS[writer](pl.DataFrame({"k": ["a", "b", "c"], "id": [0, 1, 2]}))
    edit_file((Change("k", values.dtype, source="k"),), {"k": values})
    assert pl.read_parquet("out.parquet")["k"].equals(values, check_dtypes=True)
    for row in (0, 2):
        found = pl.scan_parquet("out.parquet").filter(pl.col("k") == pl.lit(values[row : row + 1]).first())
        assert found.collect()["id"].to_list() == [row]
        if "Int128" not in writer:
            query = "SELECT id FROM 'out.parquet' WHERE k = ?"
            assert duckdb.execute(query, [values[row]]).fetchall() == [(row,)]
            wanted = [("k", "==", values.to_arrow()[row])]
            assert pd.read_parquet("out.parquet", filters=wanted)["id"].tolist() == [row]


@pytest.mark.parametrize("name", OWN_TYPES)
def test_a_column_can_keep_its_own_type(name):
    table = pa.table({"k": OWN_TYPES[name]})
    write("in.parquet", table)
    column, [values] = columns_of("in.parquet", "k")
    assert column.type == name
    edit_file((Change("k", None, source="k"),), {"k": values.reverse()})
    assert read("out.parquet").schema == read("in.parquet").schema
    assert read("out.parquet")["k"].to_pylist() == table["k"].to_pylist()[::-1]


@pytest.mark.parametrize("name", OWN_TYPES)
def test_a_filled_column_has_one_type_in_the_files_that_lacked_it(name):
    write("in/a.parquet", {"id": [0]})
    write("in/b.parquet", {"id": [1], "k": pa.nulls(1)})
    write("in/c.parquet", {"id": [2], "k": OWN_TYPES[name][:1]})
    fitted = scalers.fit("in", scalers.Impute(["k"], strategy="most_frequent"))
    scalers.transform("in", "out", fitted)
    Path("out/a.parquet").unlink()  # a second run learns the type from the outputs
    scalers.transform("in", "out", fitted)
    expected = read("in/c.parquet")["k"]
    for file in "abc":
        written = read(f"out/{file}.parquet")["k"]
        assert (written.type, written.to_pylist()) == (expected.type, expected.to_pylist())
    for rows in (
        pl.read_parquet("out/*.parquet")["k"],
        duckdb.sql("SELECT k FROM 'out/*.parquet'").pl()["k"],
    ):
        assert rows.to_list() == [rows[2]] * 3


def test_a_fill_that_the_other_files_type_cannot_hold_is_an_error():
    write("in/a.parquet", {"id": [0]})
    write("in/b.parquet", {"id": [1], "k": pa.array([5], pa.timestamp("ms"))})
    fill = scalers.Impute(["k"], strategy="most_frequent")
    fitted = scalers.fit(pl.DataFrame({"k": [datetime(2020, 1, 1, microsecond=1)]}), fill)
    with pytest.raises(scalers.DataError, match=r"a\.parquet.*'k' cannot be written as timestamp\[ms\]"):
        scalers.transform("in", "out", fitted)


CATEGORIES = [f"c{number}" for number in range(128)]
CATEGORICALS = {
    "Enum": lambda values: pl.DataFrame({"k": pl.Series(values, dtype=pl.Enum(CATEGORIES))}).write_parquet(
        "in.parquet"
    ),
    "ordered": lambda values: pd.DataFrame(
        {"k": pd.Categorical(values, CATEGORIES[::-1], ordered=True)}
    ).to_parquet("in.parquet"),
    "full int8": lambda values: write(
        "in.parquet", {"k": pa.array(values).cast(pa.dictionary(pa.int8(), pa.string()))}
    ),
}


@pytest.mark.parametrize("kind", CATEGORICALS)
def test_a_categorical_can_be_filled_with_a_new_value(kind):
    CATEGORICALS[kind]([*CATEGORIES, None])
    fitted = scalers.fit("in.parquet", scalers.Impute(["k"], strategy="constant", value="new"))
    scalers.transform("in.parquet", "out.parquet", fitted)
    by_pandas, by_polars = pd.read_parquet("out.parquet")["k"], pl.read_parquet("out.parquet")["k"]
    assert by_pandas.tolist() == by_polars.to_list() == [*CATEGORIES, "new"]
    assert (by_pandas.cat.ordered, by_polars.dtype) == (False, pl.Categorical)


@pytest.mark.parametrize("name", OWN_TYPES)
def test_every_decoder_gives_one_type(name):
    write("in.parquet", {"k": OWN_TYPES[name]})
    _, [by_arrow, *others] = columns_of("in.parquet", "k", every_route=True)
    assert len(others) == 2
    assert all(other.equals(by_arrow, check_dtypes=True) for other in others)
    if name == "duration":
        assert by_arrow.to_list() == [timedelta(seconds=1), None, timedelta(seconds=1000)]
    if name == "timestamp":
        assert by_arrow.dtype == pl.Datetime("ms", "Europe/Berlin")


def test_a_zone_that_polars_lacks_is_read_as_utc_without_a_panic(capfd):
    write("in.parquet", {"k": pa.array([5], pa.timestamp("ms", "+05:30"))})
    _, decoded = columns_of("in.parquet", "k", every_route=True)
    assert [values[0] for values in decoded] == [datetime(1970, 1, 1, 0, 0, 0, 5000, UTC)] * 3
    assert not capfd.readouterr().err


def test_columns_go_come_and_multiply_and_the_others_keep_their_bytes_and_order():
    frame = pd.DataFrame({"gone": [1, 2], "k": pd.Categorical(["a", "b"]), "id": [7, 8], "p": 1, "q": 0})
    sorting = [pq.SortingColumn(2), pq.SortingColumn(1)]
    frame.to_parquet("in.parquet", sorting_columns=sorting, write_page_index=True)
    new = {
        "k_a": pl.Series([1, 0], dtype=pl.Int8),
        "k_b": pl.Series([0, 1], dtype=pl.Int8),
        "k_c": pl.Series([0, 0], dtype=pl.Int8),
        "pq": pl.Series(["p", "p"]),
        "day": pl.Series([3, 3], dtype=pl.Int32),
    }
    changes = [Change(name, pl.Int8(), False, "k", replaces=("k",)) for name in ("k_a", "k_b", "k_c")]
    changes += [
        Change("day", pl.Int32(), source="day"),
        Change("pq", pl.String(), replaces=("p", "q", "gone")),
    ]
    edit_file(tuple(changes), new)
    rows = [(1, 0, 0, 7, "p", 3), (0, 1, 0, 8, "p", 3)]
    assert duckdb.sql("FROM 'out.parquet'").fetchall() == pl.read_parquet("out.parquet").rows() == rows
    back = pd.read_parquet("out.parquet")
    assert list(back) == ["k_a", "k_b", "k_c", "id", "pq", "day"]
    assert list(back.itertuples(index=False)) == rows
    old, new = (pq.read_metadata(path).row_group(0) for path in ("in.parquet", "out.parquet"))
    assert new.sorting_columns == (pq.SortingColumn(3),)

    def chunk(path, meta):
        return Path(path).read_bytes()[meta.dictionary_page_offset :][: meta.total_compressed_size]

    assert chunk("out.parquet", new.column(3)) == chunk("in.parquet", old.column(2))


def test_hugging_face_features_are_kept_and_follow_the_changes():
    label = {"names": ["no", "yes"], "_type": "ClassLabel"}
    whole = {"dtype": "int64", "_type": "Value"}
    features = {"x": whole, "label": label, "v": {"feature": whole, "length": 1, "_type": "List"}}
    entry = json.dumps({"info": {"features": features}, "fingerprint": "abc"})
    table = pa.table({"x": [1, 3], "label": [0, 1], "v": pa.array([[1], [3]], pa.list_(pa.int64(), 1))})
    write("in.parquet", table.replace_schema_metadata({"huggingface": entry}))
    scalers.transform("in.parquet", "out.parquet", scalers.fit("in.parquet", scalers.Standard(["x", "v"])))
    floats = {"dtype": "float64", "_type": "Value"}
    expected = {"x": floats, "label": label, "v": {"feature": floats, "length": 1, "_type": "List"}}
    for metadata in (pq.read_metadata("out.parquet").metadata, pq.read_schema("out.parquet").metadata):
        assert json.loads(metadata[b"huggingface"]) == {"info": {"features": expected}}


@pytest.mark.parametrize(
    ("labels", "added"),
    [
        (pd.Index([0, 1], name="n"), "0_z"),
        (pd.Index([0.5, 1.5]), "0.5_z"),
        (pd.Index(["a", "b"], name="n"), "a_z"),
        (pd.MultiIndex.from_tuples([("a", "x"), ("a", "y")], names=["u", "v"]), ("a", "x_z")),
        (pd.MultiIndex.from_tuples([(1, 2), (1, 3)]), (1, "2_z")),
    ],
)
def test_pandas_labels_stay_beside_an_added_column(labels, added):
    pd.DataFrame([[1, 5], [3, 6]], columns=labels, index=pd.Index([8, 3], name="i")).to_parquet("in.parquet")
    first = pq.read_schema("in.parquet").names[0]
    fitted = scalers.fit("in.parquet", scalers.Standard([first], suffix="_z"))
    scalers.transform("in.parquet", "out.parquet", fitted)
    back = pd.read_parquet("out.parquet")
    assert (list(back.columns), back.columns.names) == ([*labels, added], labels.names)
    assert back[added].to_dict() == {8: -1, 3: 1}
