"""Jobs on files, for whichever scalers is on the path: a script that runs under `serve`."""

import logging
from functools import cache
from pathlib import Path

import distributed
from serve import serve

import scalers


@cache
def two_workers():
    tuned = (Path(scalers.__file__).parent / "tuning.py").exists()
    return distributed.Client(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        set_as_default=False,
        preload=["scalers.execution.worker"] if tuned else [],  # as that version's docs advise
    )


@cache
def fitted_once(source, columns, by):
    return scalers.fit(source, scalers.Standard(columns, by=by))


def job(source, columns, method="Standard", by=(), fit=True, output=None, cluster=False, **options):
    """Where scalers was imported from, and the parameters that were fitted or applied."""
    if cluster:
        options["client"] = two_workers()
    if fit:
        fitted = scalers.fit(source, getattr(scalers, method)(columns, by=by), **options)
    else:
        fitted = fitted_once(source, tuple(columns), tuple(by))
    if output:
        scalers.transform(source, output, fitted)
    return scalers.__file__, fitted.parameters["center"].head(100).to_list()


if __name__ == "__main__":
    logging.getLogger("scalers").setLevel(logging.ERROR)
    serve(job)
    if two_workers.cache_info().currsize:
        two_workers().close()
