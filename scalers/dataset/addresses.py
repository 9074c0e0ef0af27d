"""Paths and URLs as messages and footers may show them."""

import re


def redact(text: str) -> str:
    """Text without the passwords and query strings of the URLs in it."""
    text = re.sub(r"(?<=://)[^/\s:@]*:[^\s@]*@|(?:(?<=^https://)|(?<=^http://))[^/\s@]*@", "", text)
    return re.sub(r"(\w://[^\s?]*)\?[^\s\"']*=[^\s\"']*", r"\1", text)


def as_text(path: str) -> str:
    """A path as JSON can hold it: a file's name need not be valid UTF-8."""
    return path.encode(errors="backslashreplace").decode()
