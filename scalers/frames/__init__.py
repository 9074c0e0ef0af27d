"""Data in memory: Polars, Arrow, pandas and Dask frames, NumPy arrays, and single rows."""
