"""`scalers demo`: both jobs on made-up sales, with each column shown before and after."""

import io
import shlex
from pathlib import Path

import numpy as np
import polars as pl

import scalers
from scalers.cli import terminal
from scalers.column_types import Feature
from scalers.dataset.disk import open_store
from scalers.dataset.publish import publish_bytes
from scalers.errors import StorageError
from scalers.stats.moments import MAX, MEAN, MIN, STD

_MARK = ".scalers-demo"
_DAYS, _TRAINING_DAYS, _ROWS_A_DAY = 10, 8, 5_000


def run_demo(folder: str) -> None:
    root = Path(folder)
    if root.exists() and not (root / _MARK).exists() and (not root.is_dir() or any(root.iterdir())):
        raise StorageError(f"{folder} is not empty", "give the demo a new folder")
    sales, artifact, scaled = root / "sales", root / "scaler.parquet", root / "sales_scaled"
    _write_sales(root)
    steps = [
        scalers.Power(["price"]),
        scalers.Standard(["quantity"], by=["store"]),
        scalers.MinMax(["age"]),
        scalers.Chain(["distance_km"], steps=[scalers.Impute(strategy="median"), scalers.Robust()]),
        scalers.OneHot(["store"]),
    ]
    where = f"day <= '2026-01-{_TRAINING_DAYS:02}'"
    terminal.write(
        [
            f"Made {_DAYS} days of sales in {sales}. Fitting on the first {_TRAINING_DAYS}, then "
            "preparing them all.",
            "",
        ]
    )
    fitted = scalers.fit(sales, steps, where=where, output=artifact, overwrite=True)
    assert fitted.result
    terminal.show_fit(fitted.result, str(artifact), False)
    terminal.show_transform(scalers.transform(sales, scaled, fitted, overwrite=True), str(scaled), False)

    methods = {
        column: " + ".join(link.method for link in step.links)
        for column, step in zip(fitted.columns, steps, strict=True)
    }
    del methods["store"]  # the rows below show it
    terminal.table(_distributions(methods, before=sales, after=scaled))
    terminal.write(["The first rows, as they were and as a model gets them:"])
    for path in (sales, scaled):
        rows = pl.read_parquet((path / _file_of(1)).read_bytes()).head(3)
        terminal.table(rows.with_columns(pl.col(pl.Float64).round(3)))
    terminal.write(
        [
            "Try next:",
            f"  {shlex.join(['scalers', 'show', str(artifact)])}",
            f"  {shlex.join(['scalers', 'check', str(sales), '-a', str(artifact)])}",
        ]
    )


def _distributions(methods: dict[str, str], **datasets: Path) -> pl.DataFrame:
    """A row for each column in each dataset."""
    found = {
        when: scalers.fit(path, columns=list(methods), distributions=True).read_statistics().raw
        for when, path in datasets.items()
    }
    rows = []
    for column, method in methods.items():
        for when, numbers in found.items():
            moments = numbers.moments_of([Feature(column)])[:, 0, 0].round(3)
            rows.append(
                {
                    "column": column if when == "before" else "",
                    "method": method if when == "before" else "",
                    " ": when,
                    "mean": moments[MEAN],
                    "std": moments[STD],
                    "min": moments[MIN],
                    "max": moments[MAX],
                    "distribution": terminal.sparkline(numbers.summaries[Feature(column)]),
                }
            )
    return pl.DataFrame(rows)


def _file_of(day: int) -> str:
    return f"day=2026-01-{day:02}/part-0.parquet"


def _write_sales(root: Path) -> None:
    store, random = open_store(root), np.random.default_rng(0)
    publish_bytes(store, store.path_of(_MARK), b"")
    for day in range(_DAYS):
        shop = random.integers(0, 3, _ROWS_A_DAY)
        frame = pl.DataFrame(
            {
                "order_id": np.arange(_ROWS_A_DAY) + day * _ROWS_A_DAY,
                "store": np.array(["north", "south", "outlet"])[shop],
                "price": random.lognormal(3, 0.8, _ROWS_A_DAY).round(2),
                "quantity": random.poisson(np.array([8, 12, 40])[shop]),
                "age": random.triangular(18, 32, 90, _ROWS_A_DAY).astype(np.int32),
                "distance_km": np.abs(random.standard_t(3, _ROWS_A_DAY) * 6).round(1),
            }
        )
        data = io.BytesIO()
        frame.write_parquet(data)
        publish_bytes(store, store.path_of(f"sales/{_file_of(day + 1)}"), data.getvalue())
