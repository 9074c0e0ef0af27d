"""Symbolic links: a file that several paths lead to is read once."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from scalers.dataset.file import File, LinkedFile
from scalers.dataset.partitions import is_visible, keys_in, parent
from scalers.dataset.store import Store


class Routes(NamedTuple):
    """`aliases` are the paths to pass over. `linked_folders` hold the files that links lead to."""

    aliases: set[str]
    linked_folders: set[str]


def preference(path: str, is_linked: bool) -> tuple[int, bool, str]:
    """Of the paths to one file the least is read: that with the most keys, then that with no link."""
    return -len(keys_in(parent(path))), is_linked, path


def follow(store: Store, files: Sequence[File], pruned: Sequence[str]) -> Routes:
    """Follow the links among the files that a folder's listing gave.

    Paths through the `pruned` folders count too, so that `where` cannot change which path a file has.
    """
    [root], paths = store.real_paths([store.root]), [file.path for file in files]

    def is_linked(path: str, target: str) -> bool:
        return root + path[len(store.root) :] != target

    folders = [*{*map(parent, paths), *pruned}]
    has_linked_folder = any(map(is_linked, folders, store.real_paths(folders), strict=True))
    if not has_linked_folder and LinkedFile not in map(type, files):
        return Routes(set(), set())
    real = dict(zip([*paths, *pruned], store.real_paths([*paths, *pruned]), strict=True))
    leading_to = defaultdict(list)
    for path, target in real.items():
        leading_to[target].append(path)
    aliases = set()
    for path in paths:
        target = folder = real[path]
        rivals = list(leading_to[target])
        while folder := parent(folder):
            rest = target[len(folder) + 1 :]
            rivals += [f"{way}/{rest}" for way in leading_to.get(folder, ()) if is_visible(rest)]
        if min(preference(rival, is_linked(rival, target)) for rival in rivals)[-1] != path:
            aliases.add(path)
    return Routes(aliases, {parent(real[path]) for path in paths if is_linked(path, real[path])})
