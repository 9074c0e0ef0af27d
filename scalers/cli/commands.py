"""What each command does. Each returns its exit code."""

import csv
import sys
from collections.abc import Sequence
from typing import Any

import msgspec

import scalers
from scalers.cli import terminal
from scalers.cli.output import DRIFT
from scalers.config import read_config
from scalers.dataset.addresses import redact
from scalers.dataset.disk import open_store
from scalers.dataset.report_files import refuse_replacing_data, write_report
from scalers.errors import ConfigError
from scalers.pipelines.arguments import missing_argument, result_line, with_config
from scalers.pipelines.transform.describe import describe_output, is_output

_NAME_LISTS = {"columns", "exclude", "by"}


def demo(folder: str) -> int:
    from scalers.cli.demo import run_demo

    run_demo(folder)
    return 0


def fit(as_json: bool, **flags: Any) -> int:
    arguments = _arguments("fit", flags)
    if not arguments.get("output"):
        raise missing_argument("fit", "artifact", "-o ARTIFACT")
    with terminal.progress() as progress:
        fitted = scalers.fit(progress=progress, **arguments)
    assert fitted.result
    terminal.show_fit(fitted.result, redact(arguments["output"]), as_json)
    if as_json:
        _print(result_line("fit", fitted, arguments))
    return 0


def transform(as_json: bool, **flags: Any) -> int:
    arguments = _arguments("transform", flags)
    with terminal.progress() as progress:
        result = scalers.transform(progress=progress, **arguments)
    terminal.show_transform(result, redact(arguments["output"]), as_json)
    if as_json:
        _print(result_line("transform", result, arguments))
    return 0


def check(as_json: bool, **flags: Any) -> int:
    arguments = _arguments("check", flags)
    with terminal.progress() as progress:
        result = scalers.check(progress=progress, **arguments)
    terminal.show_check(result, as_json)
    if as_json:
        _print(result_line("check", result, arguments))
    return 0 if result.ok else DRIFT


def show(artifact: str, as_json: bool, html: str | None, config: str | None) -> int:
    settings = read_config(config)
    refuse_replacing_data(html, artifact, settings.storage)
    if is_output(store := open_store(artifact, settings.storage)):
        if html:
            raise ConfigError(f"--html needs an artifact, and {store.name} is not one")
        description = describe_output(store)
        if as_json:
            _print_json(msgspec.structs.asdict(description))
        else:
            terminal.show_output(description)
        return 0
    fitted = scalers.load(artifact, settings.storage)
    if html:
        fitted.to_html(html, settings.storage)
    if as_json:
        _print_json(_described(fitted, with_parameters=True))
    else:
        terminal.show_artifact(fitted)
    return 0


def merge(
    artifacts: Sequence[str], output: str, overwrite: bool | None, as_json: bool, config: str | None
) -> int:
    settings = read_config(config)
    fitted = scalers.merge(artifacts, settings.storage)
    fitted.save(output, bool(overwrite), settings.storage)
    terminal.show_merge(fitted, len(artifacts), redact(output), as_json)
    if as_json:
        _print_json(_described(fitted, with_parameters=False))
    return 0


def export(
    artifact: str, onnx: str | None, inverse: bool, new_rows: bool, config: str | None, **sql_flags: Any
) -> int:
    settings = read_config(config)
    sql_flags["columns"] = _names(sql_flags["columns"]) or None
    sql_options = {name: value for name, value in sql_flags.items() if value is not None}
    if onnx and sql_options:
        flag = "--" + min(sql_options).replace("_", "-")
        raise ConfigError(f"{flag} is for SQL, and does not go with --onnx", "leave one of them out")
    if not onnx and "dialect" not in sql_options:
        raise ConfigError("export needs a format", "give --dialect NAME for SQL, or --onnx FILE")
    fitted = scalers.load(artifact, settings.storage)
    if onnx:
        refuse_replacing_data(onnx, artifact, settings.storage)
        model = scalers.to_onnx(fitted, inverse=inverse, new_rows=new_rows)
        write_report(onnx, model.SerializeToString(), settings.storage)
    else:
        terminal.show_sql(scalers.to_sql(fitted, inverse=inverse, new_rows=new_rows, **sql_options))
    return 0


def _arguments(job_name: str, flags: dict[str, Any]) -> dict[str, Any]:
    """A job's keyword arguments. Click gives a tuple for a flag that may be repeated."""
    call = {
        name: (list(value) or None) if isinstance(value, tuple) else value for name, value in flags.items()
    }
    for name in call.keys() & _NAME_LISTS:
        call[name] = _names(flags[name]) if flags[name] else None
    return with_config(job_name, call)


def _names(lists: Sequence[str]) -> list[str]:
    """As in CSV, a name with a comma goes in double quotes."""
    return [item.strip() for row in csv.reader(lists, skipinitialspace=True) for item in row if item.strip()]


def _described(fitted: scalers.FittedScaler, with_parameters: bool) -> dict[str, Any]:
    from scalers.model.artifact import FORMAT_VERSION
    from scalers.reports.overview import describe

    training = msgspec.structs.asdict(fitted.training)
    del training["file_digests"]
    described = {
        "artifact_id": fitted.artifact_id,
        "format_version": FORMAT_VERSION,
        "columns": fitted.columns,
        "output_columns": fitted.output_columns,
        "steps": [step.options for step in fitted.model.steps],
        "files": fitted.training.files,
        **training,
    }
    if with_parameters:
        described["statistics"] = describe(fitted.fits, fitted.read_statistics(whole_only=True)).to_dicts()
        described["parameters"] = msgspec.Raw(fitted.parameters.write_json())
    return described


def _print_json(result: dict[str, Any]) -> None:
    _print(msgspec.json.encode(result) + b"\n")


def _print(line: bytes) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(line)
