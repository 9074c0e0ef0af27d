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
        scalers.Robust(["distance_km"]),
    ]
    where = f"day <= '2026-01-{_TRAINING_DAYS:02}'"
    terminal.write(
        [
            f"Made {_DAYS} days of sales in {sales}. Fitting on the first {_TRAINING_DAYS}, then "
            "scaling them all.",
            "",
        ]
    )
    fitted = scalers.fit(sales, steps, where=where, output=artifact, overwrite=True)
    assert fitted.result
    terminal.show_fit(fitted.result, str(artifact), False)
    terminal.show_transform(scalers.transform(sales, scaled, fitted, overwrite=True), str(scaled), False)

    rows = []
    seen = {
        when: scalers.fit(path, scalers.Standard(fitted.columns), distributions=True).read_statistics().raw
        for when, path in (("before", sales), ("after", scaled))
    }
    for step, column in zip(steps, fitted.columns, strict=True):
        for when, raw in seen.items():
            assert raw
            _, _, _, low, high, mean, _, std = raw.moments_of([Feature(column)])[:, 0, 0].round(3)
            label = (
                {"column": column, "method": step.method}
                if when == "before"
                else {"column": "", "method": ""}
            )
            rows.append(
                label
                | {
                    " ": when,
                    "mean": mean,
                    "std": std,
                    "min": low,
                    "max": high,
                    "distribution": terminal.sparkline(raw.summaries[Feature(column)]),
                }
            )
    terminal.table(pl.DataFrame(rows))
    terminal.write(
        [
            "Try next:",
            f"  {shlex.join(['scalers', 'show', str(artifact)])}",
            f"  {shlex.join(['scalers', 'check', str(sales), '-a', str(artifact)])}",
        ]
    )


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
        publish_bytes(store, store.path_of(f"sales/day=2026-01-{day + 1:02}/part-0.parquet"), data.getvalue())
