"""Each engine reads the outputs of every other's files, and its filters find the right rows."""

from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import scalers
from scalers.pipelines.transform import by_dictionary
from tests.parquet.editing import text_columns
from tests.support.files import write

ROWS = 30_000
ID = np.arange(ROWS)
TABLE = pa.table(
    {
        "id": ID,
        "x": ID * 2.0,
        "n": pa.array(ID // 1000, pa.int32(), mask=ID % 7 == 0),
        "name": [f"n{i // 100:03}" for i in ID],
        "k": ID % 2,
    }
)
# Powers of two keep scaled values exact, so that equality filters mean something.
PARAMETERS = pl.DataFrame({"k": [0, 0, 1, 1], "x": [0, 65536] * 2, "n": [0, 32] * 2})
FILTERS = [
    ("x", 0.5, 0.5),
    ("x", 0.25, 0.26),
    ("x", 100, 200),
    ("n", 0.25, 0.25),
    ("n", 0.5, 0.6),
    ("n", 8, 8),
    ("id", 12345, 12345),
    ("id", 19_990, 20_010),
    ("name", "n123", "n123"),
]
INDEXED = {
    "write_page_index": True,
    "write_page_checksum": True,
    "max_rows_per_page": 1000,
    "row_group_size": 10_000,
}


def by_spark(spark, version):
    options = {
        "parquet.bloom.filter.enabled": "true",
        "parquet.page.row.count.limit": "1000",
        "parquet.block.size": "100000",
        "parquet.writer.version": version,
        "parquet.bloom.filter.max.bytes": "65536",
    }
    spark.createDataFrame(TABLE).coalesce(1).sortWithinPartitions("id").write.options(**options).parquet(
        str(Path("in").resolve())
    )


WRITERS = {
    "spark": lambda spark: by_spark(spark, "v1"),
    "spark-v2": lambda spark: by_spark(spark, "v2"),
    "duckdb": lambda _: duckdb.from_arrow(TABLE).write_parquet("in/a.parquet", row_group_size=10_000),
    # Its dictionaries fill up midway, and the chunks go on with plain pages.
    "pandas": lambda _: TABLE.to_pandas(types_mapper={pa.int32(): pd.Int32Dtype()}.get).to_parquet(
        "in/a.parquet", compression="gzip", dictionary_pagesize_limit=16, **INDEXED
    ),
    "polars": lambda _: (
        pl.DataFrame(TABLE)
        .set_sorted("x")
        .write_parquet("in/a.parquet", row_group_size=10_000, data_page_size=4096)
    ),
    "pyarrow": lambda _: write(
        "in/a.parquet",
        TABLE,
        bloom_filter_options={name: {"ndv": 10_000} for name in TABLE.column_names},
        sorting_columns=[pq.SortingColumn(1)],
        data_page_version="1.0",
        **INDEXED,
    ),
}


def readers(spark):
    folder = Path("out").resolve()

    def condition(column, low, high):
        return f"{column} = {low!r}" if low == high else f"{column} BETWEEN {low!r} AND {high!r}"

    def filters(column, low, high):
        return [(column, "==", low)] if low == high else [(column, ">=", low), (column, "<=", high)]

    return {
        "spark": lambda *wanted: pl.DataFrame(
            spark.read.parquet(str(folder)).where(condition(*wanted)).toArrow()
        ),
        "duckdb": lambda *wanted: duckdb.sql(f"FROM '{folder}/*.parquet' WHERE {condition(*wanted)}").pl(),
        "polars": lambda *wanted: (
            pl.scan_parquet(folder / "*.parquet").filter(pl.sql_expr(condition(*wanted))).collect()
        ),
        "pyarrow": lambda *wanted: pl.DataFrame(pq.read_table(folder, filters=filters(*wanted))),
        "pandas": lambda *wanted: pl.from_pandas(pd.read_parquet(folder, filters=filters(*wanted))),
    }


@pytest.mark.parametrize(("route", "by"), [("dictionary", []), ("recode", ["k"])])
@pytest.mark.parametrize("writer", WRITERS)
def test_filters_on_scaled_and_unscaled_columns(spark, writer, route, by):
    if not writer.startswith("spark"):
        Path("in").mkdir()
    WRITERS[writer](spark)
    steps = [scalers.MinMax(["x", "n"], by=by), scalers.MaxAbs(["n"], by=by, suffix="_too", dtype="float32")]
    assert route in scalers.transform("in", "out", scalers.fit(PARAMETERS, steps)).chunks
    expected = pl.DataFrame(TABLE).with_columns(
        x=pl.col("x") / 65536, n=pl.col("n") / 32, n_too=(pl.col("n") / 32).cast(pl.Float32)
    )
    for name, read in readers(spark).items():
        for column, low, high in FILTERS:
            wanted = expected.filter(pl.col(column).is_between(pl.lit(low), pl.lit(high)))
            assert read(column, low, high).sort("id").rows() == wanted.rows(), (name, column, low)


ENCODED_FILTERS = [
    ("name", 123, 123),
    ("name", 200, 200),  # all the infrequent ones, so many equal entries
    ("name", 10, 12),
    ("name", 999, 999),
    ("n", -1, -1),
    ("n", 7, 7),
    ("n_missing", 1, 1),
    ("k_1", 1, 1),
    ("id", 12345, 12345),
]


@pytest.mark.parametrize("route", ["dictionary", "recode"])
@pytest.mark.parametrize("writer", WRITERS)
def test_filters_on_encoded_and_filled_columns(spark, writer, route, monkeypatch):
    if not writer.startswith("spark"):
        Path("in").mkdir()
    WRITERS[writer](spark)
    if route == "recode":
        monkeypatch.setattr(by_dictionary, "open_chunks", lambda *_: None)
    steps = [
        scalers.Ordinal(["name"], categories=[f"n{number:03}" for number in range(200)]),
        scalers.Impute(["n"], strategy="constant", value=-1),
        scalers.MissingFlag(["n"]),
        scalers.OneHot(["k"]),
    ]
    assert route in scalers.transform("in", "out", scalers.fit("in", steps)).chunks
    expected = pl.DataFrame(TABLE).select(
        "id",
        "x",
        pl.col("n").fill_null(-1),
        name=(pl.col("id") // 100).clip(upper_bound=200),
        k_0=1 - pl.col("k"),
        k_1="k",
        n_missing=pl.col("n").is_null().cast(pl.Int8),
    )
    for name, read in readers(spark).items():
        for column, low, high in ENCODED_FILTERS:
            wanted = expected.filter(pl.col(column).is_between(low, high))
            assert read(column, low, high).sort("id").rows() == wanted.rows(), (name, column, low)


def spark_reads(spark, path, name):
    try:
        spark.read.parquet(path).select(name).collect()
    except Exception:
        return False
    return True


def test_every_engine_filters_the_encoded_text_of_public_files_that_it_could_read(spark, public_data):
    engines = {
        "spark": lambda path, name: spark.read.parquet(path).where(f"`{name}` = 0").count(),
        "duckdb": lambda path, name: len(
            duckdb.sql(f"""SELECT 1 FROM '{path}' WHERE "{name}" = 0""").fetchall()
        ),
        "polars": lambda path, name: (
            pl.scan_parquet(path).select(name).filter(pl.col(name) == 0).collect().height
        ),
        "pyarrow": lambda path, name: len(pq.read_table(path, columns=[name], filters=[(name, "==", 0)])),
        "pandas": lambda path, name: len(pd.read_parquet(path, columns=[name], filters=[(name, "==", 0)])),
    }
    # Whether an engine takes a file at all is settled by columns that the job copies.
    can_open = {
        "spark": lambda path: spark.read.parquet(path).schema,
        "duckdb": lambda path: duckdb.read_parquet(path).columns,
        "polars": pl.read_parquet,
        "pyarrow": pq.read_table,
        "pandas": pd.read_parquet,
    }
    seen, checked = set(), Counter()
    for number, (path, [name, *_]) in enumerate(text_columns(public_data)):
        if (schema := pq.read_schema(path)) in seen:
            continue
        seen.add(schema)
        source, output = (str(Path(f"{side}{number}.parquet").resolve()) for side in ("in", "out"))
        Path(source).write_bytes(path.read_bytes())
        scalers.transform(source, output, scalers.fit(source, scalers.Ordinal([name])))
        values = pq.ParquetFile(path).read([name])[name].drop_null().to_pylist()
        for engine, count_first in engines.items():
            try:
                can_open[engine](source)
            except Exception:
                continue
            if engine == "spark" and "impala" in path.name and not spark_reads(spark, source, name):
                continue  # its last run of indices is too short, and the output carries those over
            assert count_first(output, name) == values.count(min(values, default=None)), (engine, path)
            checked[engine] += 1
    assert min(checked[engine] for engine in engines) >= 15


@pytest.mark.parametrize("legacy", ["false", "true"])
def test_spark_reads_its_own_maps_timestamps_and_vectors_with_the_new_types(spark, legacy):
    spark.conf.set("spark.sql.parquet.writeLegacyFormat", legacy)
    rows = (
        "(10, 1.25BD, array(3, 4), map('a', 1), TIMESTAMP '9999-12-31 00:00:00', 'a b'), (14, 3.25BD, "
        "array(0, 2), map('b', 2), NULL, NULL)"
    )
    source, output = (str(Path(name).resolve()) for name in ("in", "out"))
    spark.sql(f"SELECT * FROM VALUES {rows} AS t(x, d, v, m, at, k)").write.partitionBy("k").parquet(source)
    scalers.transform(source, output, scalers.fit(source, [scalers.Standard(), scalers.UnitLength(["v"])]))
    frame = spark.read.parquet(output).orderBy("x")
    assert [kind for _, kind in frame.dtypes] == [
        "double",
        "double",
        "array<double>",
        "map<string,int>",
        "timestamp",
        "string",
    ]
    assert [tuple(row.values()) for row in frame.toArrow().to_pylist()] == [
        (-1, -1, [0.6, 0.8], [("a", 1)], datetime(9999, 12, 31, tzinfo=UTC), "a b"),
        (1, 1, [0, 1], [("b", 2)], None, None),
    ]


def test_spark_keeps_rows_with_nan(spark):
    write("in/a.parquet", {"x": [0, np.nan, 4]})
    scalers.transform("in", "out", scalers.fit("in", scalers.MinMax()))
    assert (
        spark.read.parquet(str(Path("out").resolve())).where("x > 5").count() == 1
    )  # to Spark, NaN is the largest number


def test_spark_reads_the_artifact(spark):
    scalers.fit(PARAMETERS, scalers.Robust(["x"], by=["k"])).save("a.parquet")
    assert [
        tuple(row)
        for row in spark.read.parquet(str(Path("a.parquet").resolve())).select("group.k", "center").collect()
    ] == [(None, 32768), (0, 32768), (1, 32768)]


def test_the_documented_options_reproduce_sparks_standard_scaler(spark):
    from pyspark.ml.feature import StandardScaler, VectorAssembler

    frame = VectorAssembler(inputCols=["x"], outputCol="v").transform(
        spark.sql("SELECT * FROM VALUES (1.0D), (4), (9) AS t(x)")
    )
    expected = [
        row.z[0] for row in StandardScaler(inputCol="v", outputCol="z").fit(frame).transform(frame).collect()
    ]
    x = np.array([1, 4, 9])
    np.testing.assert_allclose(
        scalers.fit(x, scalers.Standard(with_mean=False, ddof=1)).transform(x), expected
    )
