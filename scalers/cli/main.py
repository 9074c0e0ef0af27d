"""The commands and their flags."""

import sys
from collections.abc import Callable
from typing import Any

import click

import scalers
from scalers.cli.session import run

_json = click.option("--json", "as_json", is_flag=True, help="Print the result as one line of JSON, last.")
_config = click.option("--config", metavar="FILE", help="A TOML file of settings. A flag beats it.")
_artifact = click.option("-a", "--artifact", metavar="ARTIFACT", help="The file that fit wrote.")
_html = click.option("--html", metavar="FILE", help="Also write a page with each column's distribution.")


def _flag[Command: Callable[..., Any]](name: str, text: str) -> Callable[[Command], Command]:
    """A flag that is None when it is not given, so that the config file decides."""
    return click.option(name, is_flag=True, default=None, help=text)


def _job_options[Command: Callable[..., Any]](command: Command) -> Command:
    for option in reversed(
        [
            _config,
            click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
            click.option(
                "--scheduler-file", metavar="FILE", help="Run on the cluster whose scheduler wrote this file."
            ),
            click.option("--workers", type=int, metavar="N", help="Run on a local cluster of N processes."),
            click.option(
                "--wait-workers", type=int, metavar="N", help="Start once N workers are there.  [default: 1]"
            ),
            click.option(
                "--wait-timeout",
                type=float,
                metavar="SECONDS",
                help="Fail after waiting this long for the cluster.  [default: 120]",
            ),
            _json,
            click.option("--result-file", metavar="FILE", help="Write the JSON result to this file."),
        ]
    ):
        command = option(command)
    return command


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(scalers.__version__, prog_name="scalers")
def main() -> None:
    """Scale, impute and encode Parquet tables too large for memory.

    Exit codes: 0 done, 1 failed, 2 wrong call or config, 3 drift found, 130 and 143 stopped.
    """


@main.command()
@click.argument("folder", metavar="[DIR]", default="scalers-demo")
def demo(**flags: Any) -> None:
    """Make a small dataset, scale it, and show the result."""
    sys.exit(run("demo", flags))


@main.command()
@click.argument("source", nargs=-1)
@click.option("-o", "--output", metavar="ARTIFACT", help="The file to write.")
@click.option(
    "--method",
    metavar="NAME",
    help="To scale: standard (the default), minmax, mean, unit, maxabs, robust, quantile, power, winsorize "
    "or squash. For gaps: impute or missing. To encode: bins, ordinal, onehot or frequency. "
    "chain, clip and target need options, so they go in a config file.",
)
@click.option(
    "--columns",
    multiple=True,
    metavar="A,B*",
    help="Names or patterns.  [default: every column of the method's types]",
)
@click.option("--exclude", multiple=True, metavar="A,B*", help="Names or patterns to leave out.")
@click.option(
    "--by", multiple=True, metavar="K1,K2", help="Fit each group of these columns or partition keys apart."
)
@click.option(
    "--where", multiple=True, metavar="SQL", help="The training rows. ANDed with the config file's."
)
@click.option("--weight", metavar="COLUMN", help="Count each row as this many rows.")
@click.option("--cache", metavar="DIR", help="Keep each partition's statistics here for the next fit.")
@click.option(
    "--min-partitions", type=click.IntRange(0), metavar="N", help="Fail if fewer partitions are selected."
)
@click.option("--keep-codes", metavar="ARTIFACT", help="Keep the codes that this older artifact gave.")
@_flag("--distributions", "Keep each column's distribution, for show and check.")
@_flag("--overwrite", "Replace a different artifact.")
@_job_options
def fit(**flags: Any) -> None:
    """Compute statistics in one pass, and save them as an artifact."""
    sys.exit(run("fit", flags))


@main.command()
@click.argument("source", required=False)
@_artifact
@click.option("-o", "--output", metavar="DEST", help="The folder to write.")
@click.option(
    "--where", multiple=True, metavar="SQL", help="The partitions to write. ANDed with the config file's."
)
@_flag("--inverse", "Restore scaled data.")
@_flag("--new-rows", "No row was in the fit, so target means come from all folds.")
@_flag("--overwrite", "Replace the outputs of another artifact or source.")
@click.option(
    "--stale", type=click.Choice(["remove", "keep"]), help="What to do with outputs whose source is gone."
)
@_job_options
def transform(**flags: Any) -> None:
    """Write a scaled copy of a dataset. Safe to run again."""
    sys.exit(run("transform", flags))


@main.command()
@click.argument("artifact", metavar="ARTIFACT|DEST")
@_json
@_html
@_config
def show(**flags: Any) -> None:
    """Show an artifact's parameters and training statistics, or what wrote an output."""
    sys.exit(run("show", flags))


@main.command()
@click.argument("artifacts", metavar="ARTIFACT...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="ARTIFACT", required=True, help="The file to write.")
@_flag("--overwrite", "Replace a different artifact.")
@_json
@_config
def merge(**flags: Any) -> None:
    """Combine fits of different files, without their data."""
    sys.exit(run("merge", flags))


@main.command()
@click.argument("source", nargs=-1)
@_artifact
@click.option(
    "--where", multiple=True, metavar="SQL", help="The rows to check. ANDed with the config file's."
)
@click.option(
    "--columns", multiple=True, metavar="A,B*", help="Names or patterns.  [default: those of the fit]"
)
@click.option("--exclude", multiple=True, metavar="A,B*", help="Names or patterns to leave out.")
@_html
@_job_options
def check(**flags: Any) -> None:
    """Compare new data with the training statistics."""
    sys.exit(run("check", flags))


@main.command()
@click.argument("artifact")
@click.option(
    "--dialect",
    metavar="NAME",
    help="duckdb, postgres, spark, sqlite, mysql or clickhouse; or, not tested on the engine, bigquery, "
    "snowflake, databricks, redshift, trino or athena.",
)
@click.option("--onnx", metavar="FILE", help="Write an ONNX model there, in place of SQL.")
@click.option("--table", metavar="NAME", help="The table to select from.  [default: data]")
@click.option("--inverse", is_flag=True, help="Restore scaled data.")
@click.option("--new-rows", is_flag=True, help="No row was in the fit, so target means come from all folds.")
@click.option(
    "--columns", multiple=True, metavar="A,B", help="The table's columns.  [default: those of the fit]"
)
@click.option(
    "--max-bytes", type=click.IntRange(1), metavar="N", help="The longest query that the server takes."
)
@_config
def export(**flags: Any) -> None:
    """Print an artifact as one SQL SELECT, or write it as an ONNX model."""
    sys.exit(run("export", flags))
