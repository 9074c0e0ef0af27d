"""A job's arguments, from its call and its config file. The command line's flags are such a call."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from scalers.config import read_config
from scalers.dataset.addresses import redact
from scalers.dataset.report_files import refuse_replacing_data, write_report
from scalers.dataset.sources import parse_where
from scalers.errors import ConfigError, suggest
from scalers.execution.options import CLUSTER_CHOICES
from scalers.model.scaler import FittedScaler
from scalers.steps import Step

# The default of an argument that the call or else the config file must give.
REQUIRED: Any = None
# The arguments of `fit` that describe one step.
STEP_FLAGS = ("method", "columns", "exclude", "by")

_NEEDED = {
    "fit": {"source": "SOURCE"},
    "transform": {"source": "SOURCE", "artifact": "-a ARTIFACT", "output": "-o DEST"},
    "check": {"source": "SOURCE", "artifact": "-a ARTIFACT"},
}
_CALLS = {
    "fit": "scalers.fit(source, steps)",
    "transform": "scalers.transform(source, output, fitted)",
    "check": "scalers.check(source, fitted)",
}


def takes_config[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Take care of a job's `config` and `result_file`, and give a hint for a misspelt keyword."""
    signature, name = inspect.signature(function), function.__name__

    @functools.wraps(function)
    def run(*positional: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if unknown := keywords.keys() - signature.parameters.keys():
            keyword = min(unknown)
            raise ConfigError(f"{name}() has no argument {keyword!r}", suggest(keyword, signature.parameters))
        arguments = with_config(name, signature.bind(*positional, **keywords).arguments)
        path, storage = arguments.get("result_file"), arguments.get("storage_options")
        refuse_replacing_data(path, arguments.get(_artifact_argument(name)), storage)
        returned = function(**arguments)  # type: ignore[call-arg]
        if path is not None:
            write_report(path, result_line(name, returned, arguments), storage)
        return returned

    return run


def with_config(job_name: str, call: Mapping[str, Any]) -> dict[str, Any]:
    """The call's arguments over those of its `config`. None is not given, and every `where` applies."""
    given = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in call.items()
        if value is not None
    }
    config = read_config(given.pop("config", None))
    cluster = config.cluster.given()
    if given.keys() & {"client", *CLUSTER_CHOICES}:
        replaced = [*CLUSTER_CHOICES, *(["wait_workers"] if "workers" in given else [])]
        cluster = {name: value for name, value in cluster.items() if name not in replaced}
    from_file = {**cluster, **getattr(config, job_name).given()}
    if config.artifact is not None:
        from_file[_artifact_argument(job_name)] = config.artifact
    if config.storage:
        from_file["storage_options"] = config.storage
    if job_name == "fit" and config.step:
        if flags := [name for name in STEP_FLAGS if name in given]:
            raise ConfigError(
                f"--{flags[0]} cannot be used beside [[step]] in the config file", "put it in the step"
            )
        from_file["steps"] = config.step

    arguments = from_file | given
    if "where" in given:
        conditions = given["where"] if isinstance(given["where"], list | tuple) else [given["where"]]
        arguments["where"] = _all_of([*filter(None, [from_file.get("where")]), *conditions])
    _refuse_misplaced(job_name, arguments)
    for name, flag in _NEEDED[job_name].items():
        value = arguments.get(name)
        if value is None or (isinstance(value, str) and not value):
            raise missing_argument(job_name, name, flag)
    return arguments


def _refuse_misplaced(job_name: str, arguments: Mapping[str, Any]) -> None:
    """Refuse a frame where a path is needed, and arguments in the wrong order."""
    for name, value in arguments.items():
        if name == "artifact" and not isinstance(value, str | os.PathLike | FittedScaler):
            wanted, hint = "a fitted scaler or its path", f"call {_CALLS[job_name]}"
        elif (
            job_name == "transform"
            and name in ("source", "output")
            and not isinstance(value, str | os.PathLike)
        ):
            wanted, hint = (
                "one path or URL",
                f"call {_CALLS[job_name]} for files, or fitted.transform(frame) for a frame",
            )
        elif name == "source" and isinstance(value, FittedScaler | Step):
            wanted, hint = "data", f"call {_CALLS[job_name]}"
        else:
            continue
        raise ConfigError(f"{job_name}'s {name} must be {wanted}, not a {type(value).__name__}", hint)


def missing_argument(job_name: str, key: str, flag: str) -> ConfigError:
    place = "at the top of" if key == "artifact" else f"under [{job_name}] in"
    return ConfigError(f"{job_name} needs {flag}", f"give it here, or set `{key}` {place} a --config file")


def result_line(job_name: str, returned: Any, arguments: Mapping[str, Any]) -> bytes:
    """What a job returned, as the line of JSON that `--json` prints."""
    result = (returned.result if job_name == "fit" else returned).to_dict()
    if isinstance(output := arguments.get("output"), str | os.PathLike):
        result["artifact" if job_name == "fit" else "output"] = redact(os.fspath(output))
    return msgspec.json.encode(result) + b"\n"


def _artifact_argument(job_name: str) -> str:
    return "output" if job_name == "fit" else "artifact"


def _all_of(conditions: Sequence[str]) -> str | None:
    if len(conditions) < 2:
        return conditions[0] if conditions else None
    # Parsed one by one, so that a comment or a bracket in one cannot swallow another.
    parsed = filter(None, map(parse_where, conditions))
    return " AND ".join(f"({part.sql})" for where in parsed for part in where.conditions)
