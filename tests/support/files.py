"""Writing small datasets and reading outputs back, with PyArrow."""

from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import scalers


def write(path, data, **options):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    table = data.to_arrow() if isinstance(data, pl.DataFrame) else pa.table(data)
    with path.open("wb") as file:
        pq.write_table(table, file, **options)
    return path


def write_parts(folder, data, parts, **options):
    table = pa.table(data)
    edges = np.linspace(0, len(table), parts + 1).astype(int)
    for part in range(parts):
        write(f"{folder}/{part:04}.parquet", table[edges[part] : edges[part + 1]], **options)
    return folder


def write_days(folder, days, rows=20):
    for day in days:
        random = np.random.default_rng(day)
        write(
            f"{folder}/day={day:02}/part.parquet",
            {"x": random.normal(day, 1, rows), "id": [f"{day}-{row}" for row in range(rows)]},
        )
    return folder


def read(path):
    with open(path, "rb") as file:
        return pq.ParquetFile(file, page_checksum_verification=True).read()


def all_names(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())


def is_claim(name):
    return Path(name).name.startswith("_scalers.")


def names(folder):
    """Every file but a transform's claim."""
    return [name for name in all_names(folder) if not is_claim(name)]


def snapshot(folder):
    return {
        name: ((Path(folder) / name).read_bytes(), (Path(folder) / name).stat().st_mtime_ns)
        for name in all_names(folder)
    }


def read_all(folder):
    tables = [
        read(Path(folder) / name) for name in names(folder) if not Path(name).name.startswith(("_", "."))
    ]
    return pa.concat_tables(tables, promote_options="default")


def scale(source="in", steps=None, output="out", **options):
    """Fit and transform the same files, and give the rows that come out."""
    scalers.transform(source, output, scalers.fit(source, steps, **options))
    return read_all(output)


@np.errstate(invalid="ignore")  # some public files hold signalling NaNs
def standardised(values):
    values = np.asarray(values, float)
    finite = values[np.isfinite(values)]
    return (values - finite.mean()) / finite.std() if finite.min() < finite.max() else values - finite[0]
