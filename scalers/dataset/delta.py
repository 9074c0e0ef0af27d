"""Delta tables: the log says which files are live, and gives their partition values."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import polars as pl

from scalers import spellings
from scalers.dataset.addresses import redact
from scalers.dataset.file import File
from scalers.dataset.partitions import Keys, folder_for, keys_in, parent
from scalers.dataset.s3 import S3
from scalers.dataset.store import Store
from scalers.errors import ConfigError, DataError, first_line
from scalers.threads import overlap

# Features that leave the rows of the live files as they are.
_HARMLESS = {
    "timestampNtz",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "typeWidening",
    "variantType",
    "columnMapping",
    "deletionVectors",
}
_S3_OPTIONS = {
    "key": "aws_access_key_id",
    "secret": "aws_secret_access_key",
    "token": "aws_session_token",
    "endpoint_url": "aws_endpoint_url",
    "region_name": "aws_region",
    "anon": "aws_skip_signature",
}


def live_files(store: Store) -> Iterator[tuple[File, str, Keys]]:
    """Each live file, the path of its output, and its partition keys."""
    actions, key_names = _read_log(store)
    relatives = [unquote(path) for path in actions["path"]]
    if any("://" in path or path.startswith("/") or ".." in path.split("/") for path in relatives):
        raise _unsupported(store, "files outside its own folder, as a shallow clone does")
    folders = sorted({parent(store.path_of(path)) for path in relatives})
    listed = {
        file.path: file for _, files in overlap(store.children, folders, not store.is_local) for file in files
    }
    in_paths = [keys_in(parent(path)) for path in relatives]
    values = [
        _partition_values(actions[f"partition.{name}"], [dict(keys).get(name) for keys in in_paths])
        for name in key_names
    ]
    for row, relative in enumerate(relatives):
        if (file := listed.get(store.path_of(relative))) is None:
            raise DataError(
                f"{store.name_of(store.path_of(relative))} is in the Delta log, but does not exist"
            )
        keys = tuple((name, column[row]) for name, column in zip(key_names, values, strict=True))
        if keys != in_paths[row]:  # the output is plain Parquet, which has only its folders to hold the keys
            relative = f"{folder_for(keys)}/{relative.rpartition('/')[2]}".lstrip("/")
        yield file, relative, tuple(dict([*keys_in(store.root), *keys]).items())


def _read_log(store: Store) -> tuple[pl.DataFrame, list[str]]:
    try:
        from deltalake import DeltaTable
    except ImportError:
        raise ConfigError(
            f"{store.name} is a Delta table, and the package that reads those is not installed",
            "install scalers with its delta extra: pip install '.[delta]' in its checkout",
        ) from None
    try:
        table = DeltaTable(store.root if store.is_local else store.url, storage_options=_log_options(store))
        features = set(table.protocol().reader_features or ())
        if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
            raise _unsupported(store, "column mapping")
        if unknown := features - _HARMLESS:
            raise _unsupported(store, f"the feature {', '.join(sorted(unknown))}")
        if "deletionVectors" in features and any(batch.num_rows for batch in table.deletion_vectors()):
            raise _unsupported(store, "deletion vectors")
        return pl.DataFrame(table.get_add_actions(flatten=True)), table.metadata().partition_columns
    except DataError:
        raise
    except Exception as error:
        raise DataError(f"cannot read the Delta log of {store.name}: {redact(first_line(error))}") from None


def _log_options(store: Store) -> dict[str, str]:
    """`deltalake` has a client of its own, which names the S3 options differently."""
    given: dict[str, Any] = {**store.options, **store.options.get("client_kwargs", {})}
    names = _S3_OPTIONS if store.protocol == "s3" else {}
    options = {
        names.get(name, name): str(value).lower() if isinstance(value, bool) else value
        for name, value in given.items()
        if isinstance(value, str | bool)
    }
    if isinstance(store, S3) and store.endpoint.startswith("http://"):
        options |= {"aws_endpoint_url": store.endpoint, "aws_allow_http": "true"}
    # By default it would go on retrying a silent store for three minutes.
    return options if store.is_local else {"retry_timeout": "45s", **options}


def _partition_values(logged: pl.Series, in_folders: list[str | None]) -> list[str | None]:
    """The log's values as text. Empty text is null, as the Delta protocol says."""
    texts = spellings.as_text(logged)
    if logged.dtype.is_temporal() or logged.dtype.is_float():
        # These have several spellings. A folder that has the log's value keeps its own.
        folders = pl.Series(in_folders, dtype=pl.String)
        texts = folders.zip_with((spellings.parse(folders, logged.dtype) == logged).fill_null(False), texts)
    return [text or None for text in texts]


def _unsupported(store: Store, feature: str) -> DataError:
    return DataError(
        f"the Delta table {store.name} uses {feature}, which scalers cannot read correctly",
        "write a copy of the table without it",
    )
