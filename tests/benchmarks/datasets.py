"""The benchmark's data, made once for each seed and kept."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.servers import BIN

KINDS = [
    lambda random, rows: random.normal(5, 2, rows),
    lambda random, rows: random.lognormal(0, 1, rows),
    lambda random, rows: random.normal(0, 1, rows).astype(np.float32),
    lambda random, rows: random.poisson(20, rows),
    lambda random, rows: random.integers(0, 100, rows, np.int16),
    lambda random, rows: random.lognormal(3, 1, rows).round(2),
    lambda random, rows: pa.array(random.normal(0, 1, rows), mask=random.random(rows) < 0.1),
    lambda random, rows: random.exponential(1, rows) * (random.random(rows) > 0.8),
]


@dataclass(frozen=True)
class Dataset:
    path: Path
    columns: list[str]

    @property
    def files(self):
        return sorted(map(str, self.path.rglob("*.parquet")))


def table(random, rows, columns, stores=1000):
    scaled = {f"c{number}": KINDS[number % len(KINDS)](random, rows) for number in range(columns)}
    return pa.table({"id": np.arange(rows), "store": random.integers(0, stores, rows, np.int32), **scaled})


class Datasets:
    def __init__(self, folder, seed):
        self.folder, self.seed = Path(folder) / f"seed-{seed}", seed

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
        return self.rewritten("row-groups", row_group_size=20_000)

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
            "2",
            "--tables",
            "lineitem",
            "--parts",
            "8",
            "--output-dir",
        ]
        path = self._made("lineitem", lambda path: subprocess.run([*command, path], check=True))
        return Dataset(path, ["l_quantity", "l_extendedprice", "l_discount", "l_tax"])

    def linked(self, name, source, count, per_partition):
        """Many files that take no room: hard links to those of `source`, in turn."""

        def make(path):
            files = source.files
            for number in range(count):
                (folder := path / f"day={number // per_partition:04}").mkdir(exist_ok=True)
                os.link(files[number % len(files)], folder / f"{number}.parquet")

        return Dataset(self._made(name, make), source.columns)

    def generated(self, name, files, rows, columns, per_partition=None, stores=1000):
        def make(path):
            random = np.random.default_rng([self.seed, *name.encode()])
            for number in range(files):
                folder = path / f"day={number // per_partition:03}" if per_partition else path
                folder.mkdir(exist_ok=True)
                pq.write_table(table(random, rows, columns, stores), folder / f"{number:04}.parquet")

        return Dataset(self._made(name, make), [f"c{number}" for number in range(columns)])

    def _made(self, name, make):
        path = self.folder / name
        if not (path / "_SUCCESS").exists():
            subprocess.run(["rm", "-rf", path], check=True)
            path.mkdir(parents=True)
            make(path)
            (path / "_SUCCESS").touch()
        return path
