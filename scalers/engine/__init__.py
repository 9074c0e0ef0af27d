"""The fit, transform and check jobs: task plan, Dask and the cache."""
