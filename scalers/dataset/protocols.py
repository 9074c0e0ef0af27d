"""Which kind of store a URL names, and which of the user's storage options are meant for it."""

from collections.abc import Iterator, Mapping
from typing import Any

import fsspec

_ALIASES = {"s3a": "s3", "gcs": "gs", "az": "abfs", "abfss": "abfs", "azure": "abfs", "local": "file"}


def protocol_of(url: str) -> str:
    protocol = fsspec.core.split_protocol(url)[0] or "file"
    return _ALIASES.get(protocol, protocol)


def options_for(protocol: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Options come flat, as fsspec takes them, or in one table for each protocol."""
    known = {*fsspec.available_protocols(), *_ALIASES}
    tables = {name: table for name, table in options.items() if name in known and isinstance(table, Mapping)}
    chosen = (
        {} if protocol == "file" else {name: value for name, value in options.items() if name not in tables}
    )
    for name, table in tables.items():
        if _ALIASES.get(name, name) == protocol:
            chosen.update(table)
    return chosen


def texts_in(options: Mapping[str, Any]) -> Iterator[str]:
    """Every text among the options, since any of them may be a credential."""
    for value in options.values():
        if isinstance(value, Mapping):
            yield from texts_in(value)
        elif isinstance(value, str):
            yield value
