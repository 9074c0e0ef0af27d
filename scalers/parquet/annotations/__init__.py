"""The schemas that Arrow, pandas, Spark and Hugging Face keep in a footer's key-value entries.

Their readers trust these over the Parquet schema, so a column that changes must change here too.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress

from scalers.parquet.annotations import arrow, huggingface, pandas, spark
from scalers.parquet.changes import Edit

_REWRITERS: dict[bytes, Callable[[bytes, Edit], bytes]] = {
    pandas.KEY: pandas.rewrite,
    spark.KEY: spark.rewrite,
    huggingface.KEY: huggingface.rewrite,
}
# Schemas that would contradict a changed column, and that their readers can do without.
_DROPPED = (
    b"parquet.avro.schema",
    b"avro.schema",
    b"parquet.proto.",
    b"thrift.",
    b"iceberg.schema",
    b"writer.model.name",
)
_MALFORMED = (*pandas.MALFORMED, *arrow.POLARS_FAILURES)


def rewrite(entries: Mapping[bytes, bytes], edit: Edit) -> dict[bytes, bytes]:
    """The entries, made true of the changed columns. One that cannot be read is dropped."""

    def rewrite_copies(copies: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
        """An Arrow schema holds a second copy of the other entries."""
        return rewrite({key: value for key, value in copies.items() if key != arrow.KEY}, edit)

    rewritten = {}
    for key, value in entries.items():
        with suppress(*_MALFORMED):
            if key == arrow.KEY:
                rewritten[key] = arrow.rewrite(value, edit, rewrite_copies)
            elif key in _REWRITERS:
                rewritten[key] = _REWRITERS[key](value, edit)
            elif not key.startswith(_DROPPED):
                rewritten[key] = value
    return rewritten
