"""Statistics that merge: moments, quantile summaries and counts. Knows neither Dask nor storage."""
