"""Fit and transform on Slurm: `python jobs/slurm.py SOURCE ARTIFACT DEST --jobs 4`.

It needs dask-jobqueue, and this Python and all three paths on a file system that the nodes share.
"""

import argparse

from dask_jobqueue import SLURMCluster
from distributed import Client

import scalers

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("source", "artifact", "dest"):
        parser.add_argument(name)
    parser.add_argument("--jobs", type=int, default=4)
    parser.add_argument("--cores", type=int, default=8, help="for each job, one worker to a core")
    parser.add_argument("--memory", default="16GB", help="for each job")
    parser.add_argument("--queue")
    parser.add_argument("--host", help="this machine's address, as the nodes reach it")
    arguments = parser.parse_args()

    cluster = SLURMCluster(
        queue=arguments.queue,
        cores=arguments.cores,
        processes=arguments.cores,
        memory=arguments.memory,
        walltime="02:00:00",
        job_script_prologue=["export POLARS_MAX_THREADS=1"],
        scheduler_options={"host": arguments.host, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        cluster.scale(jobs=arguments.jobs)
        on_cluster = {"client": client, "wait_timeout": 3600}  # the queue may be long
        fitted = scalers.fit(arguments.source, [scalers.Standard()], output=arguments.artifact, **on_cluster)
        print(scalers.transform(arguments.source, arguments.dest, fitted, **on_cluster))
