"""The small files that a job writes about itself: its JSON result, and HTML pages."""

import os

from scalers.dataset.disk import open_store
from scalers.dataset.publish import publish_bytes
from scalers.dataset.store import PathLike, StorageOptions
from scalers.errors import StorageError


def refuse_replacing_data(path: PathLike | None, artifact: object, storage_options: StorageOptions) -> None:
    """A report must not take the place of the artifact, even one not yet saved, or of any Parquet file."""
    if path is None:
        return
    store = open_store(path, storage_options)
    file = store.stat(store.root)
    is_parquet = file and file.size > 4 and store.read(file, [(0, 4)]) == [b"PAR1"]
    saved_at = open_store(artifact, storage_options).url if isinstance(artifact, str | os.PathLike) else None
    if is_parquet or store.url == saved_at:
        raise StorageError(
            f"the report would replace the Parquet file {store.name}", "choose another name for it"
        )


def write_report(path: PathLike, data: bytes, storage_options: StorageOptions) -> None:
    store = open_store(path, storage_options)
    if store.is_local and os.path.exists(store.root) and not os.path.isfile(store.root):
        with store.failing("write", store.root), open(store.root, "wb") as file:  # such as /dev/stdout
            file.write(data)
    else:
        publish_bytes(store, store.root, data)
