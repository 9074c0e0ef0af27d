"""Draws drift.png: the page of a check, on a day of flights with three faults put in. It needs Chromium."""

import subprocess
import tempfile
from pathlib import Path

import polars as pl

import scalers
from tests.support.flights import flights

days = flights().sort("date", maintain_order=True).partition_by("date")
steps = [
    scalers.Standard(["distance"], by="carrier"),
    scalers.Standard(["dep_delay", "humid"]),
    scalers.OneHot(["origin"]),
    scalers.Ordinal(["dest"]),
]
broken = days[101].with_columns(
    distance=pl.when(pl.col("carrier") == "DL").then(pl.col("distance") * 3).otherwise("distance"),
    origin=pl.col("origin").replace("LGA", "KLGA"),
    humid=55.0,
)
with tempfile.TemporaryDirectory() as name:
    folder, picture = Path(name), Path(__file__).resolve().with_name("drift.png")
    pl.concat(days[::2]).write_parquet(folder / "days", partition_by="date")
    scalers.check(broken, scalers.fit(folder / "days", steps, distributions=True), html=folder / "page.html")
    flags = ["--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1300,960"]
    flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags += ["--virtual-time-budget=5000", f"--user-data-dir={folder}", f"--screenshot={picture}"]
    subprocess.run(["chromium", *flags, (folder / "page.html").as_uri()], check=True, capture_output=True)
