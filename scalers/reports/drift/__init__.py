"""Drift: how far new data lies from the training data, and whether that is unusual."""
