"""The same work as an expert would write it with other tools. Outputs are synced, as ours are."""

import os

import dask.dataframe as dd
import duckdb
import numpy as np
import polars as pl
from sklearn import preprocessing

import scalers

METHODS = {
    "standard": scalers.Standard,
    "minmax": scalers.MinMax,
    "mean": scalers.MeanNorm,
    "unit": scalers.UnitLength,
    "maxabs": scalers.MaxAbs,
    "robust": scalers.Robust,
    "quantile": scalers.Quantile,
    "power": scalers.Power,
    "winsorize": scalers.Winsorize,
}

# scikit-learn has no mean normalisation or winsorising, so those meet the scaler nearest in work.
SKLEARN = {
    "standard": preprocessing.StandardScaler,
    "minmax": preprocessing.MinMaxScaler,
    "mean": preprocessing.MinMaxScaler,
    "unit": preprocessing.Normalizer,
    "maxabs": preprocessing.MaxAbsScaler,
    "robust": preprocessing.RobustScaler,
    "quantile": lambda: preprocessing.QuantileTransformer(subsample=None),
    "power": preprocessing.PowerTransformer,
    "winsorize": preprocessing.RobustScaler,
}


def sync(path):
    with open(path, "rb") as file:
        os.fsync(file.fileno())


def polars_moments(data, by=None):
    columns, scan = pl.col(data.columns), pl.scan_parquet(data.files, hive_partitioning=False)
    aggregations = columns.mean().name.suffix("_mean"), columns.std(ddof=0).name.suffix("_std")
    found = (
        scan.group_by(by).agg(aggregations).collect().sort(by).drop(by)
        if by
        else scan.select(aggregations).collect()
    )
    return found.to_numpy().reshape(-1, 2, len(data.columns))


def polars_quartiles(data):
    quartiles = pl.col(data.columns).approx_quantile([0.25, 0.5, 0.75])
    return np.array(pl.scan_parquet(data.files).select(quartiles).collect().row(0), float)


def polars_formulas(parameters):
    return [
        (pl.col(name).cast(pl.Float32 if kind == pl.Float32 else pl.Float64) - center) / scale
        for name, kind, center, scale in parameters
    ]


def polars_transform(data, parameters, output, codec):
    scan = pl.scan_parquet(data.files, hive_partitioning=False)
    scan.with_columns(polars_formulas(parameters)).sink_parquet(
        output, compression=codec, sync_on_close="all"
    )


def polars_transform_each_file(data, parameters, output):
    """A synced file for each source file, as scalers writes."""
    scan = pl.scan_parquet(data.files, hive_partitioning=False, include_file_paths="source")
    files = pl.PartitionBy(
        output,
        key="source",
        include_key=False,
        file_path_provider=lambda part: os.path.relpath(part.partition_keys.item(), data.path),
    )
    scan.with_columns(polars_formulas(parameters)).sink_parquet(
        files, compression="snappy", sync_on_close="all", mkdir=True
    )


def polars_exact_quartiles_by_store(data):
    """The median and the interquartile range of each store, which takes all rows in memory."""
    columns = pl.col(data.columns)
    spread = columns.quantile(0.75, "linear") - columns.quantile(0.25, "linear")
    query = pl.scan_parquet(data.files).group_by("store").agg(columns.median(), spread.name.suffix("_iqr"))
    return query.collect().sort("store").drop("store").to_numpy().reshape(-1, 2, len(data.columns))


def duckdb_moments(data):
    aggregations = ", ".join(f"avg({name}), stddev_pop({name})" for name in data.columns)
    return np.reshape(
        duckdb.execute(f"SELECT {aggregations} FROM read_parquet(?)", [data.files]).fetchone(), (-1, 2)
    ).T


def duckdb_transform(data, parameters, output):
    scaled = ", ".join(
        f"(({name} - ({center:.17e})) / "
        f"{scale:.17e})::{'FLOAT' if kind == pl.Float32 else 'DOUBLE'} AS {name}"
        for name, kind, center, scale in parameters
    )
    duckdb.execute(
        f"COPY (SELECT * REPLACE ({scaled}) FROM read_parquet(?, hive_partitioning = false)) TO "
        f"'{output}' (FORMAT parquet)",
        [data.files],
    )
    sync(output)


def dask_ml_moments(data):
    from dask_ml.preprocessing import StandardScaler

    scaler = StandardScaler().fit(dd.read_parquet(data.files, columns=list(data.columns)))
    return np.array([scaler.mean_, scaler.scale_])


def spark_moments(spark, data):
    from pyspark.sql import functions

    aggregations = [
        function(name) for function in (functions.avg, functions.stddev_pop) for name in data.columns
    ]
    return np.reshape(spark.read.parquet(*data.files).agg(*aggregations).first(), (2, -1))


def spark_transform(spark, data, parameters, output):
    frame = spark.read.parquet(*data.files)
    scaled = {
        name: ((frame[name] - center) / scale).cast("float" if kind == pl.Float32 else "double")
        for name, kind, center, scale in parameters
    }
    frame.withColumns(scaled).write.parquet(str(output))
    os.sync()


def write_and_sync(output, size):
    """The floor of any transform: as many bytes, straight to the disk."""
    block = os.urandom(8 << 20)
    with open(output, "wb", buffering=0) as file:
        for start in range(0, size, len(block)):
            file.write(block[: size - start])
            if hasattr(os, "posix_fadvise"):
                os.posix_fadvise(file.fileno(), start, len(block), os.POSIX_FADV_DONTNEED)
        os.fsync(file.fileno())
