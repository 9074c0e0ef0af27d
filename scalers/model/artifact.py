"""The artifact: one Parquet file with a fit's parameters as rows, and JSON in its footer.

The statistics lie before the first row group as Arrow streams, which readers of Parquet pass over.
"""

import zlib
from collections.abc import Callable, Sequence
from typing import BinaryIO

import msgspec
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from scalers.dataset.partitions import parent
from scalers.dataset.placement import refuse_among_data
from scalers.dataset.publish import clear_folder, publish, sync_folder
from scalers.dataset.store import Store
from scalers.errors import DataError, StorageError
from scalers.forks import use_polars
from scalers.formula.bind import ParameterValues
from scalers.formula.fitted_step import FittedColumn, FittedStep, Formula, Link, Settings
from scalers.key_table import KeyTable
from scalers.model import format_1
from scalers.model.artifact_file import HEADER_KEY, WHAT_IT_IS, ArtifactFile
from scalers.model.parameter_table import LABELS, Form, ParameterTable, Places
from scalers.model.record import Model, StepRecord, Training
from scalers.stats import serialise
from scalers.stats.statistics import Statistics

FORMAT_VERSION = 2

# Reads the statistics. Given True, it may leave out all but the whole data's numbers.
type StatisticsReader = Callable[[bool], Statistics]

_ROW_GROUP_BYTES = 16 << 20


class _Identity(msgspec.Struct):
    format_version: int
    artifact_id: str = ""


class _FitEntry(msgspec.Struct, forbid_unknown_fields=True):
    step: int
    settings: Settings
    columns: tuple[FittedColumn, ...]
    groups: int
    key_fields: list[str]
    links: list[tuple[Formula, Places]]


class _Header(_Identity, kw_only=True, forbid_unknown_fields=True):
    """`digest` is the id, unless that came from format 1. `checksum` covers what the digest does not."""

    digest: str
    checksum: int = 0
    steps: list[StepRecord]
    fits: list[_FitEntry]
    columns: tuple[str, ...]
    training: Training
    statistics: serialise.Index

    def computed_checksum(self) -> int:
        covered = [self.steps, [fit.step for fit in self.fits], self.training, self.statistics]
        return zlib.crc32(msgspec.json.encode(covered))


def refuse_destination(store: Store, sources: Sequence[str]) -> str | None:
    """Refuse a place where an artifact may not go. Returns the id of the one that is there."""
    refuse_among_data(store, sources, "artifact")
    if not (existing := store.stat(store.root)):
        if store.exists(store.root):
            raise StorageError(
                f"{store.name} is a folder", f"name a file, such as {store.name}/scaler.parquet"
            )
        return None
    try:
        return _identity(ArtifactFile.of_store(store, existing)).artifact_id
    except DataError:
        raise StorageError(
            f"{store.name} exists and is not an artifact that this version can read, so it is never replaced",
            "choose another name, or remove it",
        ) from None


def save(store: Store, model: Model, statistics: Statistics, overwrite: bool) -> None:
    def refuse_replacing() -> None:
        if (
            refuse_destination(store, model.training.sources) not in (None, model.artifact_id)
            and not overwrite
        ):
            raise StorageError(
                f"{store.name} holds a different artifact, which may be the only way to invert data "
                "that it scaled",
                "choose another name, or replace it with --overwrite (overwrite=True)",
            )

    refuse_replacing()
    if store.is_local:
        clear_folder(parent(store.root))
    with publish(store, store.root, if_present=refuse_replacing) as file:
        write(file, model, statistics)
    sync_folder(store, parent(store.root))


def write(file: BinaryIO, model: Model, statistics: Statistics) -> None:
    table = ParameterTable(model.fits)
    frames = table.frames(statistics)
    waiting = [next(frames)]
    schema, sink = waiting[0].clear().to_arrow().schema, pa.PythonFile(file, "w")
    labels = [name for name in LABELS if name in schema.names]
    with pq.ParquetWriter(
        sink,
        schema,
        compression="zstd",
        use_dictionary=labels,
        write_statistics=labels,
        write_page_checksum=True,
        write_page_index=False,
        data_page_version="1.0",
    ) as writer:
        index = serialise.write(statistics, sink.write, start=sink.tell())
        for frame in frames:
            if sum(each.estimated_size() for each in waiting) > _ROW_GROUP_BYTES:
                writer.write_table(pl.concat(waiting).to_arrow())
                waiting.clear()
            waiting.append(frame)
        writer.write_table(pl.concat(waiting).to_arrow())
        writer.add_key_value_metadata({HEADER_KEY: msgspec.json.encode(_header(model, table, index))})


def _header(model: Model, table: ParameterTable, index: serialise.Index) -> _Header:
    entries = [
        _FitEntry(
            step=fit.number,
            settings=fit.settings,
            columns=fit.columns,
            groups=len(fit.keys),
            key_fields=table.key_fields[fit],
            links=[(link.formula, places) for link, places in zip(fit.links, table.places[fit], strict=True)],
        )
        for fit in model.fits
    ]
    header = _Header(
        format_version=FORMAT_VERSION,
        artifact_id=model.artifact_id,
        digest=model.digest,
        steps=list(model.steps),
        fits=entries,
        columns=model.columns,
        training=model.training,
        statistics=index,
    )
    header.checksum = header.computed_checksum()
    return header


def open_artifact(store: Store) -> ArtifactFile:
    if not (file := store.stat(store.root)):
        raise DataError(f"no artifact at {store.name}", WHAT_IT_IS)
    return ArtifactFile.of_store(store, file)


def read(file: ArtifactFile) -> tuple[Model, StatisticsReader]:
    """The fit, and how to read its statistics when they are asked for."""
    if _identity(file).format_version == 1:
        return format_1.read(file)
    with file.reading():
        header = msgspec.json.decode(file.header, type=_Header)
        fits, start = [], 0
        for entry in header.fits:
            fit, start = _read_fit(file, entry, start)
            fits.append(fit)
        released_id = None if header.artifact_id == header.digest else header.artifact_id
        model = Model(header.steps, fits, header.columns, header.training, released_id)
        if not fits or model.digest != header.digest or header.checksum != header.computed_checksum():
            raise ValueError("its parameters do not match its id")

    def read_statistics(whole_only: bool) -> Statistics:
        use_polars()
        index = header.statistics
        if whole_only:
            index = msgspec.structs.replace(
                index, numbers=[each for each in index.numbers if not each[0].keys]
            )
        with file.reading():
            return serialise.read(index, file.fetch)

    return model, read_statistics


def _identity(file: ArtifactFile) -> _Identity:
    with file.reading():
        identity = msgspec.json.decode(file.header, type=_Identity)
    if identity.format_version > FORMAT_VERSION:
        raise DataError(
            f"{file.name} has format version {identity.format_version}, newer than the {FORMAT_VERSION} "
            "that this scalers reads",
            "upgrade scalers",
        )
    return identity


def _read_fit(file: ArtifactFile, entry: _FitEntry, start: int) -> tuple[FittedStep, int]:
    """A fitted step whose rows begin at `start`, and where they end."""
    features = sum(column.width or 1 for column in entry.columns)
    links, grouped_rows = [], None
    for formula, places in entry.links:
        rows = range(start, start + features * (1 if formula.ungrouped else entry.groups + 1))
        formula.check()
        links.append(Link(formula, {name: _parameter(file, *place, rows) for name, place in places.items()}))
        if grouped_rows is None or len(rows) > len(grouped_rows):
            grouped_rows = rows
        start = rows.stop
    assert grouped_rows is not None
    groups = file.column("group", grouped_rows[1 : entry.groups + 1]) if entry.key_fields else None
    keys = KeyTable([pl.Series(groups.field(name)) for name in entry.key_fields] if groups else [])
    has_values = file.numbers("has_values", grouped_rows)
    return FittedStep(entry.step, entry.settings, entry.columns, keys, tuple(links), has_values), start


def _parameter(file: ArtifactFile, column: str, form: Form, rows: range) -> ParameterValues:
    if form == "categories":
        return KeyTable([pl.Series(file.column(column, rows[:1]).flatten())])
    if form == "key":
        return pl.Series(file.column(column, rows))
    return file.lists(column, rows) if form == "list" else file.numbers(column, rows)
