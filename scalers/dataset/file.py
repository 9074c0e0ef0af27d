"""What a listing knows of a file."""

from typing import NamedTuple


class File(NamedTuple):
    """A file is known by its path, size and version: its ETag, or on disk its mtime and ctime.

    The version is empty where the store gives none. Nothing then tells that the file is unchanged.
    """

    path: str
    size: int
    version: str

    @property
    def identity(self) -> str:
        return f"{self.size}:{self.version}"


class LinkedFile(File):
    """A file that a listing found to be a symbolic link. It equals the plain `File`."""

    __slots__ = ()


class Changed(Exception):
    """A file is no longer the one that was listed."""
