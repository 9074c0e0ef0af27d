"""The benchmark's data, made once for each seed and scale, and kept."""

import os
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb
import numpy as np
import pyarrow.parquet as pq

from tests.benchmarks import tables
from tests.support.servers import BIN
from tests.support.spark import spark_session


@dataclass(frozen=True)
class Dataset:
    """`columns` are the numbers that a job scales, and `text` the columns that it encodes."""

    path: Path
    columns: tuple[str, ...]
    text: tuple[str, ...] = ()

    @property
    def files(self):
        return sorted(map(str, self.path.rglob("*.parquet")))


class Datasets:
    """Every dataset, at `scale` times its usual size."""

    def __init__(self, folder, seed, scale):
        self.folder = Path(folder) / f"seed-{seed}-scale-{scale:g}"
        self.seed, self.scale = seed, scale
        self.folder.mkdir(parents=True, exist_ok=True)

    def sized(self, count, least=100):
        return min(count, least) if count * self.scale < least else round(count * self.scale)

    def random(self, name):
        return np.random.default_rng([self.seed, *name.encode()])

    def __getitem__(self, name):
        return getattr(self, name.replace(" ", "_"))()

    def tall(self):
        return self.generated("tall", 8, 1_000_000, 16)

    def wide(self):
        return self.generated("wide", 8, 20_000, 1000)

    def small(self):
        return self.generated("small", 2000, 2000, 16, per_partition=10)

    def tall_with_checksums(self):
        """As Spark writes its files."""
        return self.rewritten("checksums", write_page_checksum=True, write_page_index=True)

    def tall_in_small_row_groups(self):
        return self.rewritten("row-groups", row_group_size=self.sized(20_000))

    def tall_with_text_keys(self):
        return self.rewritten(
            "text-keys", lambda table: table.set_column(1, "store", table["store"].cast("string"))
        )

    def rewritten(self, name, change=lambda table: table, **options):
        def make(path):
            for file in map(Path, self.tall().files):
                pq.write_table(change(pq.read_table(file)), path / file.name, **options)

        return Dataset(self._made(name, make), self.tall().columns)

    def one_file(self):
        def make(path):
            with pq.ParquetWriter(path / "all.parquet", pq.read_schema(self.tall().files[0])) as writer:
                for file in self.tall().files:
                    writer.write_table(pq.read_table(file))

        return Dataset(self._made("one-file", make), self.tall().columns)

    def lineitem(self):
        command = [
            BIN / "tpchgen-cli",
            "parquet",
            "-s",
            str(2 * self.scale),
            "--tables",
            "lineitem",
            "--parts",
            "8",
            "--output-dir",
        ]
        path = self._made("lineitem", lambda path: subprocess.run([*command, path], check=True))
        return Dataset(
            path,
            ("l_quantity", "l_extendedprice", "l_discount", "l_tax"),
            ("l_returnflag", "l_linestatus", "l_shipinstruct", "l_shipmode"),
        )

    def clicks(self):
        return self._clicks("clicks", tables.CARDINALITIES)

    def clicks_with_other_cardinalities(self):
        exponents = self.random("cardinalities").uniform(np.log10(2), 6, len(tables.CARDINALITIES))
        return self._clicks("clicks-other", (10**exponents).astype(int).tolist())

    def clicks_written_by_DuckDB(self):
        def make(path):
            for file in map(Path, self.clicks().files):
                duckdb.read_parquet(str(file)).write_parquet(str(path / file.name))

        return replace(self.clicks(), path=self._made("clicks-duckdb", make))

    def clicks_written_by_Spark(self):
        def make(path):
            files = self.clicks().files
            with spark_session(self.folder) as spark:
                for file in files:
                    spark.read.parquet(file).coalesce(1).write.mode("append").parquet(str(path))
                    (path / "_SUCCESS").unlink()

        return replace(self.clicks(), path=self._made("clicks-spark", make))

    def _clicks(self, name, cardinalities):
        sizes = [self.sized(count) for count in cardinalities]
        path = self.written(name, 8, lambda random, _: tables.clicks(random, self.sized(500_000), sizes))
        return Dataset(path, tables.CLICK_COUNTS, tables.CLICK_TEXT)

    def written(self, name, files, make_table, **options):
        """A folder of files, each from `make_table(random, number)`."""

        def make(path):
            random = self.random(name)
            for number in range(files):
                pq.write_table(make_table(random, number), path / f"{number:04}.parquet", **options)

        return self._made(name, make)

    def linked(self, name, source, count, per_partition):
        """Many files that take no room: hard links to those of `source`, in turn."""

        def make(path):
            files = source.files
            for number in range(count):
                (folder := path / f"day={number // per_partition:04}").mkdir(exist_ok=True)
                os.link(files[number % len(files)], folder / f"{number}.parquet")

        return replace(source, path=self._made(name, make))

    def generated(self, name, files, rows, columns, per_partition=None, stores=1000):
        """Numeric columns. A dataset of many files is scaled by its files, and any other by its rows."""
        if files > 100:
            files = self.sized(files, least=40)
        else:
            rows, stores = self.sized(rows), self.sized(stores, least=10)

        def make(path):
            random = self.random(name)
            for number in range(files):
                folder = path / f"day={number // per_partition:03}" if per_partition else path
                folder.mkdir(exist_ok=True)
                pq.write_table(tables.numbers(random, rows, columns, stores), folder / f"{number:04}.parquet")

        return Dataset(self._made(name, make), tuple(f"c{number}" for number in range(columns)))

    def _made(self, name, make):
        path = self.folder / name
        if not (path / "_SUCCESS").exists():
            subprocess.run(["rm", "-rf", path], check=True)
            path.mkdir(parents=True)
            make(path)
            (path / "_SUCCESS").touch()
        return path
