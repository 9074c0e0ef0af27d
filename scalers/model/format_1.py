"""Reading artifacts of format 1, which stored options but no formulas, and statistics as columns."""

import hashlib
import re
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa

from scalers.forks import use_polars
from scalers.formula.fitted_step import FittedColumn, FittedStep, Link, features_of
from scalers.key_table import KeyTable
from scalers.keys import NO_KEYS
from scalers.model.artifact_file import ArtifactFile
from scalers.model.record import Model, StepRecord, Training
from scalers.ragged import Lists
from scalers.stats import moments
from scalers.stats.numbers import Numbers, View
from scalers.stats.statistics import Statistics
from scalers.stats.summary import Summary
from scalers.steps import METHODS, Step
from scalers.steps.ranks import tie_ranks
from scalers.steps.registry import options_of


class _StepEntry(msgspec.Struct, forbid_unknown_fields=True):
    step: dict[str, Any]
    targets: tuple[FittedColumn, ...]
    groups: int
    parameters: list[str]


class _Header(msgspec.Struct, forbid_unknown_fields=True):
    format_version: int
    artifact_id: str
    steps: list[_StepEntry]
    training: Training


def read(file: ArtifactFile) -> tuple[Model, Callable[[bool], Statistics]]:
    with file.reading():
        header = msgspec.json.decode(file.header, type=_Header)
        digest, start = hashlib.sha256(), 0
        steps, records, fits, spans = [], [], [], []
        for number, entry in enumerate(header.steps):
            size = (entry.groups + 1) * sum(column.width or 1 for column in entry.targets)
            # The range is in the parameters already, and fractions in it are no longer accepted.
            options = {
                name: value for name, value in entry.step.items() if name not in ("method", "quantile_range")
            }
            step = METHODS[entry.step["method"]](**options)
            steps.append(step)
            records.append(
                StepRecord(options_of(step) | entry.step, tuple(column.name for column in entry.targets))
            )
            spans.append(range(start, start + size))
            fits.append(_read_fit(file, entry, step, number, spans[-1], digest, header.training))
            start += size
        if not fits or digest.hexdigest()[:16] != header.artifact_id:
            raise ValueError("its parameters do not match its id")
    fitted = dict.fromkeys(column.name for fit in fits for column in fit.columns)
    columns = (
        [name for name in header.training.input_types if name in fitted]
        if header.training.from_array
        else fitted
    )

    def read_statistics(whole_only: bool) -> Statistics:
        use_polars()
        with file.reading():
            parts = [_read_statistics(file, *each) for each in zip(steps, fits, spans, strict=True)]
            return Statistics.side_by_side(parts)

    return Model(records, fits, tuple(columns), header.training, header.artifact_id), read_statistics


def _read_fit(
    file: ArtifactFile,
    entry: _StepEntry,
    step: Step,
    number: int,
    rows: range,
    digest: Any,
    training: Training,
) -> FittedStep:
    """It also adds the step to the digest that format 1 took its id from."""
    groups = file.column("group", rows[1 : entry.groups + 1]) if step.by else None
    keys = [groups.field(name) for name in step.by] if groups else []
    has_values = file.numbers("has_values", rows)
    parameters: dict[str, Any] = {
        name: file.lists(name, rows) if name == "quantiles" else file.numbers(name, rows)
        for name in entry.parameters
    }
    kinds = [str(pl.Series(key).dtype.base_type()) for key in keys]
    values = [
        (key.view(f"int{key.type.bit_width}") if pa.types.is_temporal(key.type) else key).to_pylist()
        for key in keys
    ]
    digest.update(
        ascii(
            (msgspec.to_builtins([_as_hashed(entry.step), entry.targets], order="sorted"), kinds, values)
        ).encode()
    )
    digest.update(np.packbits(has_values).data)
    for name, each in sorted(parameters.items()):
        digest.update(name.encode())
        for array in (each.offsets, each.values) if isinstance(each, Lists) else (each,):
            digest.update(np.ascontiguousarray(array, "<f8").data)

    if "quantiles" in parameters:
        parameters["ranks"] = tie_ranks(parameters["quantiles"])
    table = KeyTable(
        [
            _in_own_type(key, training.input_types.get(name, []))
            for name, key in zip(step.by, keys, strict=True)
        ]
    )
    return FittedStep(
        number, step.settings, entry.targets, table, (Link(step.formula(), parameters),), has_values
    )


def _as_hashed(options: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in options.items()}


def _in_own_type(keys: pa.Array, kinds: list[str]) -> pl.Series:
    """Format 1 widened float32 keys, and spelt bytes as text with escapes."""
    if kinds == ["float32"] and keys.type == pa.float64():
        return pl.Series(keys.cast(pa.float32()))
    if kinds in (["binary"], ["other"]) and (
        pa.types.is_string(keys.type) or pa.types.is_large_string(keys.type)
    ):
        escape = re.compile(rb"\\x([89a-f][0-9a-f])")
        spelt = [None if text is None else text.encode() for text in keys.to_pylist()]
        raw = [each and escape.sub(lambda match: bytes.fromhex(match[1].decode()), each) for each in spelt]
        return pl.Series(raw, dtype=pl.Binary)
    return pl.Series(keys)


def _read_statistics(file: ArtifactFile, step: Step, fit: FittedStep, rows: range) -> Statistics:
    """A view's columns are prefixed by its functions, and are null for a step that did not measure it."""
    found: dict[View, Numbers] = {}
    features = features_of([fit])
    for through in dict.fromkeys([(), step.through]) if "rows" in file.names else ():
        prefix = "".join(f"{function}_" for function in through)
        totals = file.numbers(f"{prefix}rows", rows[: fit.slots])
        fields = moments.empty(len(features), fit.slots)
        for at, name in enumerate(moments.FIELDS):
            if name != "negative_infinite":
                stored = file.numbers(prefix + name, rows).reshape(-1, fit.slots)
                fields[at] = np.where(np.isnan(stored), fields[at], stored)
        summary = Summary.empty(len(rows))
        if f"{prefix}summary_values" in file.names:
            lists = [file.lists(f"{prefix}summary_{name}", rows) for name in ("values", "below", "upto")]
            summary = Summary(lists[0].offsets, *(each.values for each in lists))
            if any((each.sizes != lists[0].sizes).any() for each in lists):
                raise ValueError("the parts of a quantile summary differ in length")
        for view, first, stop in [(View((), through), 0, 1), (View(fit.settings.by, through), 1, fit.slots)][
            : fit.slots
        ]:
            each = {
                feature: summary.slice(at * fit.slots + first, at * fit.slots + stop)
                for at, feature in enumerate(features)
            }
            summaries = {feature: own for feature, own in each.items() if len(own.values)}
            if not np.isnan(totals[first]):
                keys = fit.keys.frame if view.by else NO_KEYS
                found[view] = Numbers(keys, totals[first:stop], features, fields[:, :, first:stop], summaries)
            elif view.by and not through:  # the groups were measured through a function alone
                totals = file.numbers(
                    "".join(f"{function}_" for function in step.through) + "rows", rows[: fit.slots]
                )
                found[view] = Numbers(
                    fit.keys.frame, totals[first:stop], [], moments.empty(0, stop - first), {}
                )
    needed = [View(), View((), step.through), View(fit.settings.by, step.through)][: 1 + fit.slots]
    if "rows" in file.names and not found.keys() >= set(needed):
        raise ValueError("some of its statistics are missing")
    return Statistics(found)
