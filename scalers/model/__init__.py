"""The fitted scaler: made from statistics, saved as an artifact, and merged."""
