"""What each command does. Each returns its exit code."""

import csv
import os
import sys
from collections.abc import Sequence
from typing import Any

import msgspec

import scalers
from scalers.cli import terminal
from scalers.cli.config import Cluster, Config, read_config
from scalers.cli.output import DRIFT
from scalers.dataset.disk import open_store
from scalers.dataset.publish import publish_bytes
from scalers.dataset.store import redact
from scalers.errors import ConfigError, StorageError
from scalers.pipelines.transform.describe import describe_output, is_output
from scalers.steps import Step
from scalers.steps.registry import make_step

_CLUSTER_CHOICES = ("scheduler", "scheduler_file", "workers")


def demo(folder: str) -> int:
    from scalers.cli.demo import run_demo

    run_demo(folder)
    return 0


def fit(config: str | None, as_json: bool, result_file: str | None, **flags: Any) -> int:
    settings = read_config(config)
    steps = _steps(settings, {name: flags.pop(name) for name in ("method", "columns", "exclude", "by")})
    options = _options(settings, "fit", flags, "source", "artifact")
    source, artifact = options.pop("source"), options.pop("artifact")
    _refuse_replacing_data(settings, artifact, result_file)
    with terminal.progress() as progress:
        result = scalers.fit(source, steps, output=artifact, progress=progress, **options).result
    assert result
    terminal.show_fit(result, redact(artifact), as_json)
    _emit({**result.to_dict(), "artifact": redact(artifact)}, as_json, result_file, settings)
    return 0


def transform(config: str | None, as_json: bool, result_file: str | None, **flags: Any) -> int:
    settings = read_config(config)
    options = _options(settings, "transform", flags, "source", "artifact", "output")
    _refuse_replacing_data(settings, options["artifact"], result_file)
    with terminal.progress() as progress:
        result = scalers.transform(progress=progress, **options)
    terminal.show_transform(result, redact(options["output"]), as_json)
    _emit({**result.to_dict(), "output": redact(options["output"])}, as_json, result_file, settings)
    return 0


def check(config: str | None, as_json: bool, result_file: str | None, **flags: Any) -> int:
    settings = read_config(config)
    options = _options(settings, "check", flags, "source", "artifact")
    html = options.pop("html", None)
    _refuse_replacing_data(settings, options["artifact"], result_file, html)
    with terminal.progress() as progress:
        result = scalers.check(progress=progress, **options)
    terminal.show_check(result, as_json)
    if html:
        from scalers.reports.html import check_page

        _write(html, check_page(result).encode(), settings)
    _emit(result.to_dict(), as_json, result_file, settings)
    return 0 if result.ok else DRIFT


def show(artifact: str, as_json: bool, html: str | None, config: str | None) -> int:
    settings = read_config(config)
    _refuse_replacing_data(settings, artifact, html)
    if is_output(store := open_store(artifact, settings.storage)):
        if html:
            raise ConfigError(f"--html needs an artifact, and {store.name} is not one")
        description = describe_output(store)
        if not as_json:
            terminal.show_output(description)
        _emit(msgspec.structs.asdict(description), as_json, None, settings)
        return 0
    fitted = scalers.load(artifact, settings.storage)
    if html:
        from scalers.reports.html import fit_page

        summary = f"Artifact {fitted.artifact_id}, fitted on {fitted.training.rows:,} rows."
        page = fit_page(
            fitted.fits, fitted.read_statistics(whole_only=True), summary, fitted.training.reports
        )
        _write(html, page.encode(), settings)
    if as_json:
        _emit(_described(fitted, with_parameters=True), True, None, settings)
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
    _emit(_described(fitted, with_parameters=False), as_json, None, settings)
    return 0


def export(artifact: str, columns: Sequence[str], config: str | None, **options: Any) -> int:
    fitted = scalers.load(artifact, read_config(config).storage)
    terminal.show_sql(scalers.to_sql(fitted, columns=_names(columns) or None, **options))
    return 0


def _options(settings: Config, job: str, flags: dict[str, Any], *required: str) -> dict[str, Any]:
    """A job's keyword arguments. A flag beats the file, but `where` conditions all apply."""
    given = {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in flags.items()
        if value not in (None, ())
    }
    cluster = settings.cluster
    if any(name in given for name in _CLUSTER_CHOICES):
        cluster = Cluster(
            wait_workers=None if "workers" in given else cluster.wait_workers,
            wait_timeout=cluster.wait_timeout,
        )
    section = getattr(settings, job).given()
    options = {
        "artifact": settings.artifact,
        **cluster.given(),
        **section,
        **given,
        "storage_options": settings.storage,
    }
    conditions = [*([section["where"]] if "where" in section else []), *given.get("where", [])]
    if conditions[1:]:
        from scalers.dataset.where import Where

        # Parsed one by one, so that a comment or a bracket in one cannot swallow another.
        conditions = [f"({part.sql})" for text in conditions for part in Where.parse(text).conditions]
    options["where"] = " AND ".join(conditions) if conditions else None
    for name in required:
        if not options.get(name):
            flag = {"source": "SOURCE", "output": "-o DEST"}.get(
                name, "-o ARTIFACT" if job == "fit" else "-a ARTIFACT"
            )
            place = "at the top of" if name == "artifact" else f"under [{job}] in"
            raise ConfigError(f"{job} needs {flag}", f"give it here, or set `{name}` {place} a --config file")
    return options


def _steps(settings: Config, flags: dict[str, Any]) -> list[Step]:
    given = {name: value for name, value in flags.items() if value not in (None, ())}
    if given and settings.step:
        raise ConfigError(
            f"--{next(iter(given))} cannot be used beside [[step]] in the config file", "put it in the step"
        )
    lists = {name: _names(value) for name, value in given.items() if name != "method"}
    return settings.step or [make_step(given | lists)]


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


def _emit(result: dict[str, Any], as_json: bool, result_file: str | None, settings: Config) -> None:
    if as_json or result_file:
        line = msgspec.json.encode(result) + b"\n"
        if result_file:
            _write(result_file, line, settings)
        if as_json:
            sys.stdout.flush()
            sys.stdout.buffer.write(line)


def _write(path: str, data: bytes, settings: Config) -> None:
    store = open_store(path, settings.storage)
    if (
        store.is_local and os.path.exists(store.root) and not os.path.isfile(store.root)
    ):  # such as /dev/stdout
        with store.failing("write", store.root), open(store.root, "wb") as file:
            file.write(data)
    else:
        publish_bytes(store, store.root, data)


def _refuse_replacing_data(settings: Config, artifact: str, *reports: str | None) -> None:
    """A report must not take the place of the artifact, or of any Parquet file."""
    for store in (open_store(path, settings.storage) for path in reports if path):
        file = store.stat(store.root)
        if store.url == open_store(artifact, settings.storage).url or (
            file and file.size > 4 and store.read(file, [(0, 4)]) == [b"PAR1"]
        ):
            raise StorageError(
                f"the report would replace the Parquet file {store.name}", "choose another name for it"
            )
