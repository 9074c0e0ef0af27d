"""Keeping an artifact or a cache out of the data that it was made from."""

import glob
import re
from collections.abc import Sequence

from fsspec.utils import glob_translate

from scalers.dataset.partitions import is_visible
from scalers.dataset.store import Store
from scalers.errors import StorageError


def refuse_among_data(store: Store, sources: Sequence[str], what: str) -> None:
    """Refuse a place that a later listing of the sources, given as addresses or patterns, would read."""
    names = store.url.split("/")
    # The place is read if a source is the place itself, or a folder from which it is not hidden.
    reaching = [store.url] + [
        "/".join(names[:depth]) for depth in range(3, len(names)) if is_visible("/".join(names[depth:]))
    ]
    for source in sources:
        if source in reaching or (glob.has_magic(source) and _matches(source, reaching)):
            raise StorageError(
                f"the {what} {store.name} would lie among the source's data, and be read as part of it",
                "put it elsewhere",
            )


def _matches(pattern: str, urls: Sequence[str]) -> bool:
    """Whether a pattern finds any of these addresses. It passes over hidden names."""
    try:
        expression = re.compile(glob_translate(pattern))
    except ValueError, re.error:  # a name that only looks like a pattern
        return False
    return any(expression.match(url) and is_visible(url.rpartition("/")[2]) for url in urls)
