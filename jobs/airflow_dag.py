"""Airflow 3: refit on a rolling window each Monday, and scale yesterday's partition each day.

Each fit has its own artifact and its own destination, named for its Monday, so no table ever mixes
scales. Every task is safe to retry, and several days may be backfilled at once.

Every transform here selects days with --where, so it marks those days and never the destination itself:
a reader waits for scaled/MONDAY/day=DAY/_SUCCESS, for each day that it reads.

The `scalers` command must be on the workers' PATH.
"""

import os
from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

ROOT = os.environ.get("SCALERS_ROOT", "s3://my-bucket/features")
WINDOW_DAYS = int(os.environ.get("SCALERS_WINDOW_DAYS", "90"))

MONDAY = "macros.ds_add(ds, -logical_date.weekday())"
SETTINGS = {
    "CONFIG": os.environ.get("SCALERS_CONFIG", "/etc/scalers/sales.toml"),
    "SOURCE": f"{ROOT}/sales",
    "CACHE": f"{ROOT}/cache",
    "ARTIFACT": f"{ROOT}/artifacts/{{{{ {MONDAY} }}}}.parquet",
    "DEST": f"{ROOT}/scaled/{{{{ {MONDAY} }}}}",
    "WINDOW": f"day >= '{{{{ macros.ds_add({MONDAY}, -{WINDOW_DAYS}) }}}}' AND day < '{{{{ {MONDAY} }}}}'",
    "YESTERDAY": "day = '{{ macros.ds_add(ds, -1) }}'",
}
COMMON = {
    "start_date": datetime(2026, 1, 5, tzinfo=UTC),
    "default_args": {
        "retries": 4,
        "retry_delay": timedelta(minutes=15),
        "execution_timeout": timedelta(hours=2),
    },
}


def scalers(task_id, arguments):
    """Values reach the shell as variables, never as code. The JSON result becomes the XCom."""
    command = f'exec scalers {arguments} --config "$CONFIG" --json'
    return BashOperator(task_id=task_id, bash_command=command, env=SETTINGS, append_env=True)


with DAG("scalers_refit", schedule="0 2 * * MON", **COMMON):
    fit = scalers(
        "fit",
        f'fit "$SOURCE" -o "$ARTIFACT" --where "$WINDOW" --cache "$CACHE" --min-partitions {WINDOW_DAYS}',
    )
    fit >> scalers("backfill", 'transform "$SOURCE" -a "$ARTIFACT" -o "$DEST" --where "$WINDOW"')

with DAG("scalers_daily", schedule="0 4 * * *", **COMMON):
    scalers("transform", 'transform "$SOURCE" -a "$ARTIFACT" -o "$DEST" --where "$YESTERDAY"')
