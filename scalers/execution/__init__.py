"""Where tasks run: the one Dask reduction, clusters, progress and cancelling."""
