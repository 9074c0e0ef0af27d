"""The dictionary route on its own: entries, indices, and new chunks from a result for each entry."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scalers.dataset import reader
from scalers.parquet import new_chunk
from scalers.parquet.changes import Change
from tests.parquet.editing import map_file, open_file, whole, writer_options
from tests.support.files import read, write

NUMBER = pl.col("k").str.slice(1).cast(pl.Int32)
MAPPINGS = {
    "distinct": NUMBER * 1000,
    "equal entries": (NUMBER // 3).cast(pl.Float32),
    "few": (NUMBER % 3 - 1).cast(pl.Int8),
    "null to a value": NUMBER.fill_null(-7).cast(pl.Float64),
    "flag": (NUMBER == 5).fill_null(False).cast(pl.Int8),
    "values to null": pl.when(NUMBER % 2 == 0).then(NUMBER.cast(pl.UInt64) + 2**63),
    "swapped": pl.when(NUMBER.is_null()).then(pl.lit(5, pl.Int16)),
    "all null": pl.when(NUMBER < 0).then(NUMBER),
}


def text_table(seed, null_share, nullable=True, rows=300, distinct=60):
    random = np.random.default_rng(seed)
    values = [f"é{number}" for number in random.integers(0, distinct, rows)]
    array = pa.array(values, mask=random.random(rows) < null_share * nullable)
    return pa.table(
        [array, pa.array(range(rows))], pa.schema([pa.field("k", pa.string(), nullable), ("id", pa.int64())])
    )


tables = st.builds(text_table, st.integers(0, 99), st.sampled_from([0, 0.3, 1]), st.booleans())


@given(tables, writer_options)
@settings(max_examples=25)
def test_every_reader_sees_the_mapped_rows_and_filters_find_them(tmp_path_factory, table, options):
    folder = tmp_path_factory.mktemp("map")
    source, output = write(folder / "in.parquet", table, **options), str(folder / "out.parquet")
    expected = pl.DataFrame(table).select(**MAPPINGS, id="id")
    changes = [Change(name, expected[name].dtype, name != "flag", "k", replaces=("k",)) for name in MAPPINGS]
    map_file(source, output, changes, lambda entries: entries.to_frame("k").select(**MAPPINGS))
    assert pl.DataFrame(read(output)).equals(expected)
    assert pl.read_parquet(output).equals(expected)
    assert duckdb.read_parquet(output).fetchall() == expected.rows()
    for name in MAPPINGS:
        nulls = duckdb.sql(f"""SELECT count(*) FROM '{output}' WHERE "{name}" IS NULL""").fetchall()[0][0]
        assert nulls == expected[name].null_count()
        for value in expected[name].drop_nulls()[:1]:
            ids = expected.filter(pl.col(name) == value)["id"].to_list()
            assert (
                duckdb.sql(f"""SELECT id FROM '{output}' WHERE "{name}" = {value}""").pl()["id"].to_list()
                == ids
            )
            assert pl.scan_parquet(output).filter(pl.col(name) == value).collect()["id"].to_list() == ids
            wanted = [(name, "==", pa.scalar(value, expected[name].to_arrow().type))]
            assert pd.read_parquet(output, filters=wanted)["id"].tolist() == ids


def test_mostly_distinct_values_whose_nulls_change_are_written_plainly():
    x = pl.Series("k", [*np.arange(5000.0), None])
    write("in.parquet", x.to_frame())
    mapping = pl.when(pl.col("k").ne_missing(7)).then(pl.col("k").fill_null(-1))
    change = Change("k", pl.Float64(), source="k")
    map_file("in.parquet", "out.parquet", [change], lambda entries: entries.to_frame("k").select(mapping))
    assert read("out.parquet")["k"].to_pylist() == [*range(7), None, *range(8, 5000), -1]
    assert not pq.read_metadata("out.parquet").row_group(0).column(0).has_dictionary_page


@pytest.mark.parametrize("bits", [1, 2, 3, 7, 8, 9, 11, 16, 17])
def test_indices_of_any_width_are_packed(bits, monkeypatch):
    monkeypatch.setattr(new_chunk, "_ROWS_IN_PAGE", 10_001)
    x = np.random.default_rng(bits).permutation(2**bits - 1)
    x = np.tile(x, 4).tolist()
    write("in.parquet", {"k": pa.array([*x, None], pa.int32())})
    change = Change("k", pl.Int32(), source="k")
    map_file("in.parquet", "out.parquet", [change], lambda entries: entries.fill_null(-1).to_frame("k"))
    assert read("out.parquet")["k"].to_pylist() == [*x, -1]


def test_flags_take_about_a_bit_for_each_row_however_large_the_dictionary():
    write("in.parquet", text_table(0, 0, rows=20_000, distinct=5000), compression="none")
    flag = MAPPINGS["flag"].alias("k")
    map_file(
        "in.parquet",
        "out.parquet",
        [Change("k", pl.Int8(), source="k")],
        lambda k: k.to_frame("k").select(flag),
    )
    assert pq.read_metadata("out.parquet").row_group(0).column(0).total_compressed_size < 20_000 / 8 + 100


@given(tables, writer_options, st.sampled_from([None, "DELTA_BYTE_ARRAY"]))
def test_encoded_text_gives_the_rows_and_is_fetched_once(tmp_path_factory, table, options, encoding):
    if encoding:
        options = options | {"use_dictionary": False, "column_encoding": {"k": encoding}}
    source = open_file(write(tmp_path_factory.mktemp("read") / "in.parquet", table, **options))
    spans, fetch = [], source.read
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "_FEWEST_ENCODED_ROWS", 1)
        patch.setattr(reader, "_MOST_TEXT_BYTES_PER_ROW", 100)
        patch.setattr(source, "read", lambda ranges: spans.extend(ranges) or fetch(ranges))
        encoded = reader.read_encoded([whole(source)], source.footer.schema.columns["k"])
    assert encoded.gather(np.arange(len(table))).to_list() == table["k"].to_pylist()
    assert len(spans) == len(set(spans)) == len(source.footer.groups)
    if options["use_dictionary"] and options["dictionary_pagesize_limit"] > 1000:
        assert len(encoded.dictionary) <= 60 * len(source.footer.groups) + 1


@pytest.mark.parametrize("options", [{"use_dictionary": False}, {"row_group_size": 1000}])
def test_plain_or_short_chunks_are_left_to_the_usual_decoder(options):
    table = pa.table({"k": ["first", "second"] * 20_000})
    for path, given_options in (("encoded.parquet", {}), ("other.parquet", options)):
        source = open_file(write(path, table, **given_options))
        encoded = reader.read_encoded([whole(source)], source.footer.schema.columns["k"])
        assert (encoded is None) == bool(given_options)
