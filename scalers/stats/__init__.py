"""Statistics that merge: moments and the quantile summary. Knows neither Dask nor storage."""
