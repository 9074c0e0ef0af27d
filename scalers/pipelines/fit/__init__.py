"""The fit job: one pass over the rows, from files or from memory."""
