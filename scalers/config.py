"""The TOML config file, which serves every job."""

import os
import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any, Literal

import msgspec

from scalers.errors import ConfigError, suggest
from scalers.steps import Step
from scalers.steps.registry import make_step

LARGEST_CONFIG = 4 << 20


class _Section(msgspec.Struct, frozen=True, kw_only=True):
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in msgspec.structs.asdict(self).items() if value is not None}


class Fit(_Section, frozen=True):
    source: str | list[str] | None = None
    where: str | None = None
    weight: str | None = None
    cache: str | None = None
    keep_codes: str | None = None
    min_partitions: int | None = None
    distributions: bool | None = None
    overwrite: bool | None = None


class Transform(_Section, frozen=True):
    source: str | None = None
    output: str | None = None
    where: str | None = None
    inverse: bool | None = None
    new_rows: bool | None = None
    overwrite: bool | None = None
    stale: Literal["remove", "keep"] | None = None


class Check(_Section, frozen=True):
    source: str | list[str] | None = None
    where: str | None = None
    html: str | None = None
    max_shift: float | None = None
    max_std_ratio: float | None = None
    max_missing_change: float | None = None
    max_distance: float | None = None
    max_unseen: float | None = None
    max_category_change: float | None = None
    columns: list[str] | dict[str, Any] | None = None
    exclude: list[str] | None = None

    def given(self) -> dict[str, Any]:
        """As a list, `columns` picks columns. As tables such as [check.columns.temp], it has their limits."""
        given = super().given()
        if isinstance(self.columns, dict):
            given["column_limits"] = given.pop("columns")
        return given


class Cluster(_Section, frozen=True):
    scheduler: str | None = None
    scheduler_file: str | None = None
    workers: int | None = None
    wait_workers: int | None = None
    wait_timeout: float | None = None


class Config(msgspec.Struct, frozen=True, kw_only=True):
    artifact: str | None = None
    fit: Fit = Fit()
    transform: Transform = Transform()
    check: Check = Check()
    cluster: Cluster = Cluster()
    storage: dict[str, dict[str, Any]] = {}
    step: list[Any] = []


_SECTIONS = {"fit": Fit, "transform": Transform, "check": Check, "cluster": Cluster}
_PATHS = {"artifact", "source", "output", "cache", "keep_codes", "html", "scheduler_file"}
_WINDOWS_PATHS = "write a Windows path in 'single quotes' or with forward slashes"
_TYPES = {
    "str": "text in quotes",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list in [ ]",
    "object": "a table",
}


def read_config(path: str | os.PathLike[str] | None) -> Config:
    """The file's settings, with `step` holding steps. With no file, the defaults."""
    if path is None:
        return Config()
    if not isinstance(path, str | os.PathLike):
        raise ConfigError(f"config must be the path of a TOML file, not a {type(path).__name__}")
    try:
        return _parse(_read(Path(path)))
    except ConfigError as error:
        raise ConfigError(f"{path}: {error.message}", error.hint) from None


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_CONFIG + 1)
        if len(data) > LARGEST_CONFIG:
            raise ConfigError(f"a config file may have at most {LARGEST_CONFIG >> 20} MiB")
        text = data.decode("utf-8-sig")
    except OSError as error:
        raise ConfigError(f"cannot read the config file: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(
            "the file is not UTF-8, as TOML must be", "save it again with the encoding UTF-8"
        ) from None
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"not valid TOML: {error}", _syntax_hint(text, str(error))) from None
    # In double quotes, "data\train" holds a tab: valid TOML, but never what was meant.
    for section in (table, *(value for value in table.values() if isinstance(value, dict))):
        for key in section.keys() & _PATHS:
            if isinstance(section[key], str) and re.search(r"[\x00-\x1f]", section[key]):
                raise ConfigError(f"{key} holds a control character: {section[key]!r}", _WINDOWS_PATHS)
    return table


def _syntax_hint(text: str, problem: str) -> str:
    """The line itself is not shown, since it may hold a credential."""
    place = re.search(r"line (\d+), column (\d+)", problem)
    line = text.split("\n")[int(place[1]) - 1] if place else ""
    character = line[int(place[2]) - 1 :][:1] if place else ""
    if "\r" in line.rstrip("\r"):
        return "save it with LF or CRLF at the end of each line"
    if character.isspace() and not character.isascii():
        return f"a {unicodedata.name(character, 'space').lower()} is there: type a plain space in its place"
    if line.startswith("```"):
        return "remove the lines of backticks, which belong to Markdown"
    if re.search(r"=\s*(True|False|None)\b", line):
        return "write true and false in lower case, and leave out a key that is None"
    if re.match(r"\s*\w+\s*:", line):
        return "the file is TOML, not YAML: write key = value, and start each step with [[step]]"
    return _WINDOWS_PATHS if "\\" in line else 'text needs straight double quotes, as in method = "minmax"'


def _parse(table: dict[str, Any]) -> Config:
    _refuse_unknown(table, Config.__struct_fields__, "")
    for name, cls in _SECTIONS.items():
        if isinstance(table.get(name), dict):
            _refuse_unknown(table[name], cls.__struct_fields__, f" in [{name}]")
    if not isinstance(table.get("step", []), list) or not all(
        isinstance(step, dict) for step in table.get("step", [])
    ):
        raise ConfigError(
            "step must be a list of tables", "start each step with [[step]], in double brackets"
        )
    try:
        config = msgspec.convert(table, Config)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        expected = re.match(r"Expected `(\w+)", problem)
        hint = 'write "remove" or "keep"' if "stale" in place else None
        if expected and expected[1] in _TYPES:
            hint = f"write {_TYPES[expected[1]]}"
        raise ConfigError(f"{place.rstrip('`')} is wrong: {problem.replace(' | null', '')}", hint) from None
    if config.storage:
        import fsspec

        _refuse_unknown(config.storage, [*fsspec.available_protocols(), "azure"], " in [storage]")
    steps = []
    for number, options in enumerate(config.step, 1):
        try:
            steps.append(make_step(options))
        except ConfigError as error:
            raise ConfigError(f"step {number}: {error.message}", error.hint) from None
    return msgspec.structs.replace(config, step=steps)


def _refuse_unknown(table: dict[str, Any], known: Any, place: str) -> None:
    for key in table:
        if key not in known:
            homes = [f"[{name}]" for name, cls in _SECTIONS.items() if key in cls.__struct_fields__]
            if key == "artifact":
                homes.append("the top of the file, before any table")
            if key in ("method", *Step.__struct_fields__):
                homes.append("[[step]]")
            raise ConfigError(
                f"unknown key {key!r}{place}",
                f"it belongs in {' or '.join(homes)}" if homes else suggest(key, known),
            )
