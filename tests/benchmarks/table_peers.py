"""The whole-table job as an expert would write it with other tools. Outputs are synced, as ours are.

Numbers go through impute 0, log1p and standard to float32. Text gets sorted codes, and the values seen
under `MIN_FREQUENCY` times share the last.
"""

import os

import duckdb
import numpy as np
import pandas as pd
import polars as pl
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder, StandardScaler

from tests.benchmarks.peers import sync

MIN_FREQUENCY = 3


def with_polars(data, output):
    scan = pl.scan_parquet(data.files, hive_partitioning=False)
    logs = {name: pl.col(name).cast(pl.Float64).fill_null(0).log1p() for name in data.columns}
    means, stds, *frequent = pl.collect_all(
        [
            scan.select(log.mean() for log in logs.values()),
            scan.select(log.std(ddof=0) for log in logs.values()),
            *(
                scan.group_by(name).len().filter(pl.col("len") >= MIN_FREQUENCY).sort(name)
                for name in data.text
            ),
        ],
        engine="streaming",
    )
    scaled = [((log - means[name][0]) / stds[name][0]).cast(pl.Float32) for name, log in logs.items()]
    codes = [
        pl.col(name).cast(pl.Enum(kept[name]), strict=False).to_physical().cast(pl.Int32).fill_null(len(kept))
        for name, kept in zip(data.text, frequent, strict=True)
    ]
    scan.with_columns(*scaled, *codes).sink_parquet(output, compression="snappy", sync_on_close="all")


def one_hot_with_polars(data, names, output):
    scan = pl.scan_parquet(data.files, hive_partitioning=False)
    found = pl.collect_all([scan.select(pl.col(name).unique().sort()) for name in names], engine="streaming")
    flags = [
        (pl.col(name) == value).cast(pl.Int8).alias(f"{name}_{value}")
        for name, values in zip(names, found, strict=True)
        for value in values[name]
    ]
    scan.with_columns(flags).drop(names).sink_parquet(output, compression="snappy", sync_on_close="all")


def count_with_duckdb(data):
    """A connection with a view `source`, and a table of the frequent values of each text column."""
    connection = duckdb.connect()
    connection.read_parquet(data.files, hive_partitioning=False).create_view("source")
    for name in data.text:
        connection.execute(
            f"CREATE TABLE codes_{name} AS "
            f"SELECT {name} AS category, count(*) AS count, "
            f"(row_number() OVER (ORDER BY {name}) - 1)::INT AS code "
            f"FROM source GROUP BY {name} HAVING count(*) >= {MIN_FREQUENCY}"
        )
    return connection


def with_duckdb(data, output):
    with count_with_duckdb(data) as connection:
        logs = {name: f"ln(1 + coalesce({name}, 0)::DOUBLE)" for name in data.columns}
        moments = ", ".join(f"[avg({log}), stddev_pop({log})]" for log in logs.values())
        found = connection.execute(f"SELECT {moments} FROM source").fetchall()[0]
        replaced = [
            f"(({log} - {mean:.17e}) / {std:.17e})::FLOAT AS {name}"
            for (name, log), (mean, std) in zip(logs.items(), found, strict=True)
        ]
        joins = []
        for name in data.text:
            [kept] = connection.execute(f"SELECT count(*) FROM codes_{name}").fetchall()[0]
            replaced.append(f"coalesce(codes_{name}.code, {kept}) AS {name}")
            joins.append(f"LEFT JOIN codes_{name} ON source.{name} = codes_{name}.category")
        query = f"SELECT source.* REPLACE ({', '.join(replaced)}) FROM source {' '.join(joins)}"
        connection.sql(query).write_parquet(str(output))
    sync(output)


def with_sklearn(data, output):
    numbers = make_pipeline(
        SimpleImputer(strategy="constant", fill_value=0),
        FunctionTransformer(np.log1p, feature_names_out="one-to-one"),
        StandardScaler(),
    )
    codes = OrdinalEncoder(min_frequency=MIN_FREQUENCY, dtype=np.int32)
    transformer = ColumnTransformer(
        [("numbers", numbers, list(data.columns)), ("text", codes, list(data.text))],
        remainder="passthrough",
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    prepared = transformer.fit_transform(pd.read_parquet(data.files))
    prepared.astype(dict.fromkeys(data.columns, np.float32)).to_parquet(output)
    sync(output)


def with_spark_ml(spark, data, output):
    """`StringIndexer` has no least frequency, so its model gets the labels from one query that counts."""
    from pyspark.ml import Pipeline, feature
    from pyspark.ml.functions import vector_to_array
    from pyspark.sql import functions

    source = spark.read.parquet(*data.files)
    frequent = (
        source.select(functions.posexplode(functions.array(*data.text)).alias("column", "category"))
        .groupBy("column", "category")
        .count()
        .where(f"count >= {MIN_FREQUENCY}")
        .toArrow()
    )
    by_column = pl.DataFrame(frequent).sort("column", "category").partition_by("column")
    indexer = feature.StringIndexerModel.from_arrays_of_labels(
        [part["category"].to_list() for part in by_column],
        inputCols=list(data.text),
        outputCols=[f"{name}_code" for name in data.text],
        handleInvalid="keep",
    )
    logs = source.fillna(0, list(data.columns)).withColumns(
        {name: functions.log1p(name) for name in data.columns}
    )
    stages = [
        feature.VectorAssembler(inputCols=list(data.columns), outputCol="logs"),
        feature.StandardScaler(inputCol="logs", outputCol="scaled", withMean=True),
        indexer,
    ]
    prepared = Pipeline(stages=stages).fit(logs).transform(logs)
    prepared = prepared.withColumn("scaled", vector_to_array("scaled", "float32"))
    replaced = {name: prepared["scaled"][at] for at, name in enumerate(data.columns)}
    for name, kept in zip(data.text, by_column, strict=True):
        # With several columns, Spark can give unseen values a code beyond the column's own next one.
        replaced[name] = functions.least(prepared[f"{name}_code"].cast("int"), functions.lit(len(kept)))
    prepared.withColumns(replaced).select(source.columns).write.parquet(str(output))
    os.sync()
