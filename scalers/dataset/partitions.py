"""Partition keys: the `key=value` folders in a path."""

from functools import lru_cache
from urllib.parse import quote, unquote_to_bytes

# Names and values, outermost first. Values are text, or None for null.
type Keys = tuple[tuple[str, str | None], ...]

_NULL = "__HIVE_DEFAULT_PARTITION__"


def is_partition(folder_name: str) -> bool:
    return "=" in folder_name[1:]


@lru_cache(maxsize=4096)
def keys_in(folder: str) -> Keys:
    pairs = (name.partition("=") for name in folder.split("/") if is_partition(name))
    return tuple(
        {_unescape(key): None if value == _NULL else _unescape(value) for key, _, value in pairs}.items()
    )


def _unescape(text: str) -> str:
    """Bytes that are not UTF-8 are spelt as `\\xe9`, so that different values stay different."""
    return unquote_to_bytes(text.encode(errors="surrogateescape")).decode(errors="backslashreplace")


def folder_for(keys: Keys) -> str:
    return "/".join(
        f"{quote(key, safe='')}={_NULL if value is None else quote(value, safe='')}" for key, value in keys
    )


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def partition_of(relative: str) -> str:
    """The folders of a file's path, down to its last `key=value` one."""
    names = parent(relative).split("/")
    while names and not is_partition(names[-1]):
        names.pop()
    return "/".join(names)


def is_hidden(name: str, folder: bool) -> bool:
    if folder and is_partition(name) and not name.startswith("."):  # a key may start with "_"
        return False
    return name.startswith((".", "_")) or name.endswith("_$folder$")


def is_visible(relative: str) -> bool:
    *folders, name = relative.split("/")
    return not is_hidden(name, folder=False) and not any(is_hidden(each, folder=True) for each in folders)
