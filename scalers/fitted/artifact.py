"""The artifact: one Parquet file with a fit's parameters and statistics, and JSON in its footer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import msgspec
import polars as pl

from scalers.dataset.partitions import parent
from scalers.dataset.placement import refuse_among_data
from scalers.dataset.publish import clear_folder, publish, sync_folder
from scalers.dataset.reader import ParquetFile
from scalers.dataset.store import Store
from scalers.errors import ConfigError, DataError, StorageError
from scalers.fitted import layout
from scalers.fitted.record import Training, identify
from scalers.fitted.step_fit import StepFit, Target
from scalers.methods import AnyStep
from scalers.methods.knots import Knots
from scalers.parquet.footer import Group
from scalers.stats import groups
from scalers.stats.table import RAW, Statistics, Table, View, side_by_side
from scalers.threads import parallel_map

FORMAT_VERSION = 1

_KEY = b"scalers.artifact"
_READ_WHOLE = 16 << 20


class _Version(msgspec.Struct):
    format_version: int


class _StepEntry(msgspec.Struct, forbid_unknown_fields=True):
    step: AnyStep
    targets: tuple[Target, ...]
    groups: int
    parameters: list[str]


class _Header(_Version, forbid_unknown_fields=True):
    artifact_id: str
    steps: list[_StepEntry]
    training: Training


@dataclass(frozen=True)
class Artifact:
    """An opened artifact. Its statistics are decoded only when they are asked for."""

    source: ParquetFile
    fits: list[StepFit]
    training: Training

    def statistics(self, raw_only: bool) -> Statistics:
        stored = list(self.source.footer.schema.columns)
        found: dict[View, list[Table]] = {}
        start = 0
        for fit in self.fits if "rows" in stored else ():
            slices = partial(_slices, self.source, range(start, start := start + len(fit.has_values)))
            wanted = [RAW] if raw_only else [need.view for need in fit.step.needs()]
            for through in dict.fromkeys(view.through for view in wanted):
                views = [view for view in wanted if view.through == through]
                for view, table in zip(views, layout.read_tables(fit, views, slices, stored), strict=True):
                    found.setdefault(view, []).append(table)
        self.source.verify_if_reread()
        return {view: side_by_side(tables) for view, tables in found.items()}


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
        return _header(ParquetFile(store, existing)).artifact_id
    except DataError:
        raise StorageError(
            f"{store.name} exists and is not an artifact that this version can read, so it is never replaced",
            "choose another name, or remove it",
        ) from None


def write(
    store: Store, fits: Sequence[StepFit], training: Training, statistics: Statistics, overwrite: bool
) -> None:
    import pyarrow.parquet as pq

    artifact_id = identify(fits)

    def refuse_replacing() -> None:
        if refuse_destination(store, training.sources) not in (None, artifact_id) and not overwrite:
            raise StorageError(
                f"{store.name} holds a different artifact, which may be the only way to invert data "
                "that it scaled",
                "choose another name, or replace it with --overwrite (overwrite=True)",
            )

    refuse_replacing()
    entries = [_StepEntry(fit.step, fit.targets, fit.keys.height, list(fit.parameters)) for fit in fits]  # type: ignore[arg-type]
    header = msgspec.json.encode(_Header(FORMAT_VERSION, artifact_id, entries, training))
    tables = (frame.to_arrow() for frame in layout.artifact_rows(fits, statistics))
    first = next(tables)
    labels = ["step", "column", "dimension", "method"]
    if store.is_local:
        clear_folder(parent(store.root))
    options = {
        "compression": "zstd",
        "use_dictionary": labels,
        "write_statistics": labels,
        "write_page_checksum": True,
        "data_page_version": "1.0",
    }
    with (
        publish(store, store.root, if_present=refuse_replacing) as file,
        pq.ParquetWriter(file, first.schema, store_schema=False, **options) as writer,
    ):
        writer.add_key_value_metadata({_KEY: header})
        writer.write_table(first, row_group_size=len(first))
        for table in tables:
            writer.write_table(table, row_group_size=len(table))
    sync_folder(store, parent(store.root))


def read(store: Store) -> Artifact:
    if not (file := store.stat(store.root)):
        raise DataError(
            f"no artifact at {store.name}", "an artifact is the one file that `scalers fit -o` writes"
        )
    source = ParquetFile(store, file, tail=file.size if file.size <= _READ_WHOLE else None)
    header = _header(source)
    fits, start = [], 0
    try:
        for entry in header.steps:
            slots = entry.groups + 1
            rows = range(start, start := start + slots * sum(target.width or 1 for target in entry.targets))
            fits.append(_read_step(source, entry, rows))
    except DataError:
        raise
    except (KeyError, IndexError, ValueError, TypeError, StopIteration, pl.exceptions.PolarsError):
        fits = []
    if not fits or identify(fits) != header.artifact_id:
        raise DataError(
            f"the artifact {store.name} is damaged: its parameters do not match its id",
            "restore it from a copy, or fit again",
        )
    source.verify_if_reread()
    return Artifact(source, fits, header.training)


def _header(source: ParquetFile) -> _Header:
    if not (text := source.footer.schema.entries.get(_KEY)):
        raise DataError(
            f"{source.name} is not a scalers artifact",
            "an artifact is the one file that `scalers fit -o` writes",
        )
    try:
        if (version := msgspec.json.decode(text, type=_Version).format_version) > FORMAT_VERSION:
            raise DataError(
                f"{source.name} has format version {version}, newer than the {FORMAT_VERSION} that "
                "this scalers reads",
                "upgrade scalers",
            )
        return msgspec.json.decode(text, type=_Header)
    except (msgspec.DecodeError, ConfigError, UnicodeError) as error:
        raise DataError(f"the artifact {source.name} is damaged: {error}") from None


def _read_step(source: ParquetFile, entry: _StepEntry, rows: range) -> StepFit:
    keys = groups.NO_KEYS
    if entry.step.by:
        [group] = next(_slices(source, rows[1 : entry.groups + 1], ["group"]))
        fields = {field.name: field for field in group.struct.unnest()}
        keys = groups.key_frame([fields[name] for name in entry.step.by])
    has_values, *columns = (
        pl.concat(parts)
        for parts in zip(*_slices(source, rows, ["has_values", *entry.parameters]), strict=True)
    )
    parameters = {
        name: Knots(*layout.from_lists(column)) if column.dtype == pl.List else column.to_numpy()
        for name, column in zip(entry.parameters, columns, strict=True)
    }
    return StepFit(entry.step, entry.targets, keys, parameters, has_values.to_numpy())


def _slices(source: ParquetFile, rows: range, names: list[str]) -> Iterator[list[pl.Series]]:
    """Some columns of some rows, a row group at a time. A row group holds whole features."""
    starts = accumulate((group.rows for group in source.footer.groups), initial=0)
    cuts = [
        (group, range(max(rows.start - start, 0), min(rows.stop - start, group.rows)))
        for group, start in zip(source.footer.groups, starts, strict=False)
    ]

    def decode(cut: tuple[Group, range]) -> list[pl.Series]:
        return [column.slice(cut[1].start, len(cut[1])) for column in source.decode([cut[0]], names)]

    return parallel_map(decode, [cut for cut in cuts if cut[1]])
