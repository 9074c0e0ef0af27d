"""The transform job: a prepared copy of a dataset, file for file."""
