"""A column as Parquet mostly stores it: a dictionary, and each row's index into it."""

from typing import NamedTuple

import numpy as np
import polars as pl

from scalers.ragged import Array


class EncodedValues(NamedTuple):
    """`dictionary` may hold null, repeat a value, or hold one that no row has."""

    dictionary: pl.Series
    indices: Array

    def gather(self, rows: Array) -> pl.Series:
        return self.dictionary.gather(self.indices[rows])

    def filter(self, kept: Array | None) -> EncodedValues:
        return self if kept is None else EncodedValues(self.dictionary, self.indices[kept])

    def tally(self, weights: Array | None) -> tuple[pl.Series, Array]:
        """The entries that some row has, and the count or the weight of their rows."""
        counts = np.bincount(self.indices, weights, len(self.dictionary))
        is_used = counts > 0
        return self.dictionary.filter(pl.Series(is_used)), counts[is_used]


def with_null(dictionary: pl.Series) -> pl.Series:
    """One more entry, for the rows that are null. `extend_constant` would wait for Polars' threads."""
    return dictionary.clone().append(pl.Series([None]))
