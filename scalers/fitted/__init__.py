"""The fitted scaler: its parameters, its artifact, in-memory frames, merging and drift."""
