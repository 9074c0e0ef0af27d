"""A transform task: write the scaled twin of each file, by the cheapest route for each chunk."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from typing import BinaryIO, NamedTuple

import msgspec
import numpy as np
import polars as pl

from scalers.dataset.folder_keys import key_values
from scalers.dataset.listing import DataFile
from scalers.dataset.reader import ParquetFile
from scalers.errors import DataError
from scalers.execution.cancel import Token
from scalers.fitted import apply
from scalers.fitted.apply import Located
from scalers.fitted.notices import Notices
from scalers.fitted.step_fit import StepFit
from scalers.fitted.units import Binding, Unit
from scalers.parquet import recode
from scalers.parquet.changes import Change, Edit
from scalers.parquet.chunk import Chunk, CopiedChunk, EncodedChunk, SourceChunk, Span, fetch, source_chunks
from scalers.parquet.dictionary import open_chunk
from scalers.parquet.footer import Group
from scalers.parquet.new_column import NewColumn
from scalers.parquet.plain import NumberLayout
from scalers.parquet.references import refuse_self_references
from scalers.parquet.revision import Revision
from scalers.parquet.schema import Schema
from scalers.parquet.shapes import has_checksum
from scalers.parquet.splice import Splicer
from scalers.pipelines.fit.plan import batches
from scalers.pipelines.transform import stamp
from scalers.pipelines.transform.job import Job, Written
from scalers.threads import core_held, one_at_a_time, parallel_map

_STRETCH_BYTES = 8 << 20
_SMALL_FILE_BYTES = 512 << 10
_SPREAD_FILE_BYTES = 4 << 20


class _Work(NamedTuple):
    """How one new column is made. With `stored`, its result depends on the value alone."""

    change: Change
    unit: Unit
    binding: Binding
    leaf: int
    first_cell: int
    stored: NumberLayout | None


def rewrite_files(job: Job, files: Sequence[DataFile], token: Token) -> Written:
    written: list[Written] = []
    schema, plan = None, {}
    for file in files:
        small = file.store.is_local and file.file.size < _SMALL_FILE_BYTES
        with (
            job.publish(file) as output,
            core_held() if file.store.is_local and not small else one_at_a_time(small),
            ParquetFile(file.store, file.file) as source,
        ):
            if not schema or not schema.matches(source.footer.schema):
                schema = source.footer.schema
                plan = _plan(job, schema)
            written.append(_FileRewrite(job, file, source, plan, token).run(output))
    return Written.merge(written)


def _plan(job: Job, schema: Schema) -> dict[Change, _Work]:
    units = {binding.output: unit for unit in job.units for binding in unit.bindings}
    plan = {}
    for binding in job.bindings:
        if column := schema.columns.get(binding.source):
            unit = units[binding.output]
            fit, step = unit.fit, unit.fit.step
            optional = column.optional or column.type == "null" or bool(step.by and step.unseen == "null")
            by_value = not (
                step.is_rowwise
                or binding.target.width
                or schema.columns.keys() & step.by
                or optional != column.optional
            )
            stored = (
                NumberLayout.of(column)
                if by_value and column.flat and (step.fill is None or job.inverse)
                else None
            )
            dtype = pl.Float32() if binding.dtype == "float32" else pl.Float64()
            change = Change(
                binding.output, pl.List(dtype) if binding.target.width else dtype, optional, binding.source
            )
            plan[change] = _Work(
                change, unit, binding, column.leaves[0], int(fit.starts[binding.number]) * fit.slots, stored
            )
    return plan


# A chunk of the source, and what is made of it; None to copy it.
_Item = tuple[SourceChunk, _Work | None]
# The bytes of chunks that were fetched.
_Held = dict[Span, bytes]


def _stretches(chunks: list[SourceChunk], works: list[int | _Work]) -> Iterator[list[_Item]]:
    """Runs of chunks that are fetched and made together: enough to be worth a thread."""

    def size(item: _Item) -> int:
        original, work = item
        return original.size if not work or work.stored else max(original.size, 4 * original.values)

    items = [(chunks[work], None) if isinstance(work, int) else (chunks[work.leaf], work) for work in works]
    return batches(items, size, _STRETCH_BYTES, len(items))


class _GroupState:
    """What the stretches of one row group share, made by whichever of them needs it first."""

    def __init__(self, group: Group, chunks: list[SourceChunk]) -> None:
        self.group, self.chunks = group, chunks
        self.lock = threading.Lock()
        self.located: dict[StepFit, Located | None] = {}
        self.row_scaled: dict[str, pl.Series] = {}
        self.checksummed: set[Span] = set()


class _FileRewrite:
    def __init__(
        self, job: Job, file: DataFile, source: ParquetFile, plan: dict[Change, _Work], token: Token
    ) -> None:
        self.job, self.file, self.source, self.plan, self.token = job, file, source, plan, token
        self.footer = source.footer
        self.notices = Notices()
        self.routes: list[str] = []

    def run(self, output: BinaryIO) -> Written:
        footer, revision = self.footer, Revision.of(self.footer, Edit(tuple(self.plan)))
        refuse_self_references(footer, lambda group, column: self.source.decode_columns([group], [column])[0])
        states = list(map(_GroupState, footer.groups, source_chunks(footer)))
        self.new_columns = {leaf.change.name: leaf for leaf in revision.leaves if isinstance(leaf, NewColumn)}
        works = [self.plan[leaf.change] if isinstance(leaf, NewColumn) else leaf for leaf in revision.leaves]
        stretches = [[(state, items) for items in _stretches(state.chunks, works)] for state in states]
        made = parallel_map(
            self._make, list(chain.from_iterable(stretches)), self.file.file.size > _SPREAD_FILE_BYTES
        )
        with closing(made):
            splicer = Splicer(output.write, self.source.read)
            for state, some in zip(states, stretches, strict=True):
                splicer.add_group(
                    revision.group_fields(state.group.fields),
                    state.group.rows,
                    chain.from_iterable(islice(made, len(some))),
                )
                state.located.clear()
            splicer.finish(revision.file_fields(footer, {stamp.KEY: self._stamp(splicer)}))
            self.source.verify()
            self.token.check()
        size = footer.size + sum(chunk.size for state in states for chunk in state.chunks)
        return Written(footer.rows, size, splicer.position, Counter(self.routes), self.notices.reports)

    @np.errstate(all="ignore")
    def _make(self, stretch: tuple[_GroupState, list[_Item]]) -> list[Chunk]:
        self.token.check()
        state, items = stretch
        first, work = items[0]
        if not work and first.size > _STRETCH_BYTES and not self.footer.understates_sizes:
            self.routes.append("copy")
            return [CopiedChunk(first, self._streamed(first), first.size, self.source.read)]
        # The columns of a row's norm are fetched together, by the first stretch that has one.
        wanted = [at for at, (_, work) in enumerate(items) if not work or len(work.unit.bindings) == 1]
        fetched = fetch(self.footer, [items[at][0] for at in wanted], self.source.read)
        chunks: dict[int, Chunk] = {}
        with one_at_a_time(sum(map(len, fetched)) < self.job.small_chunk_bytes * len(fetched)):
            for at, data in zip(wanted, fetched, strict=True):
                original, work = items[at]
                if not work:
                    chunks[at] = CopiedChunk(original, [data], len(data), self.source.read)
                    self.routes.append("copy")
                elif made := self._in_place(work, original, data, state):
                    chunks[at] = made
                    self.routes.append("dictionary")
        if rest := {at: work for at, (_, work) in enumerate(items) if at not in chunks and work}:
            self.routes.extend(["recode"] * len(rest))
            held = {items[at][0].span: data for at, data in zip(wanted, fetched, strict=True)}
            scaled = self._decoded_and_scaled(list(rest.values()), state, held)
            columns = [
                recode.ColumnValues(
                    self.new_columns[work.change.name], scaled[work.change.name], items[at][0]
                )
                for at, work in rest.items()
            ]
            checksummed = any(column.like.span in state.checksummed for column in columns)
            chunks.update(zip(rest, recode.encode(columns, checksummed), strict=True))
        return [chunks[at] for at in range(len(items))]

    def _streamed(self, chunk: SourceChunk) -> Iterator[bytes]:
        for done in range(0, chunk.size, _STRETCH_BYTES):
            self.token.check()
            yield from self.source.read([(chunk.start + done, min(_STRETCH_BYTES, chunk.size - done))])

    def _in_place(
        self, work: _Work, original: SourceChunk, data: bytes, state: _GroupState
    ) -> EncodedChunk | None:
        """The dictionary route. It cannot count rows, so it leaves all that is reported to recoding."""
        change, unit, binding, _, cell, stored = work
        if not stored:
            return None
        if unit.fit.step.by and (located := self._locate(unit.fit, state, {})):
            if not len(located.slots) or not unit.fit.seen[binding.number, located.slots[0]]:
                return None
            cell += int(located.slots[0])
        notices = Notices()

        if not (chunk := open_chunk(original, data, self.footer.schema.columns[binding.source], stored)):
            return None
        try:
            y = unit.fit.compute(np.asarray(chunk.entries, np.float64), cell, unit.inverse, notices)
        except DataError:
            return None
        return None if notices.reports else chunk.map(y, self.new_columns[change.name])

    def _decoded_and_scaled(
        self, works: list[_Work], state: _GroupState, held: _Held
    ) -> dict[str, pl.Series]:
        scaled = {}
        alone = [work for work in works if len(work.unit.bindings) == 1]
        for work, column in zip(
            alone, self._columns([work.binding.source for work in alone], state, held), strict=True
        ):
            [scaled[work.binding.output]] = apply.scale_unit(
                work.unit, [column], self._locate(work.unit.fit, state, held), self.notices
            )
        for change, unit, *_ in works:
            if change.name not in scaled:
                located = self._locate(unit.fit, state, held)
                with state.lock:
                    if change.name not in state.row_scaled:
                        columns = self._columns([binding.source for binding in unit.bindings], state, held)
                        made = apply.scale_unit(unit, columns, located, self.notices)
                        state.row_scaled |= {
                            series.name: series
                            for series, binding in zip(made, unit.bindings, strict=True)
                            if binding.source in self.footer.schema.columns
                        }
                    scaled[change.name] = state.row_scaled.pop(change.name)
        return scaled

    def _columns(self, names: Sequence[str], state: _GroupState, held: _Held) -> list[pl.Series]:
        """Decoded columns; nulls for those that the file lacks."""
        columns = self.footer.schema.columns
        stored = [name for name in dict.fromkeys(names) if name in columns]
        chunks = [state.chunks[leaf] for name in stored for leaf in columns[name].leaves]
        missing = {chunk.span: chunk for chunk in chunks if chunk.span not in held}
        held = held | dict(
            zip(missing, fetch(self.footer, [*missing.values()], self.source.read), strict=True)
        )
        state.checksummed.update(
            chunk.span for chunk in chunks if chunk.size and has_checksum(held[chunk.span])
        )
        decoded = dict(
            zip(stored, self.source.decode([state.group], stored, held) if stored else (), strict=True)
        )
        return [
            decoded[name] if name in decoded else pl.Series(dtype=pl.Null).clear(state.group.rows)
            for name in names
        ]

    def _locate(self, fit: StepFit, state: _GroupState, held: _Held) -> Located | None:
        def key(name: str) -> pl.Series:
            if name not in self.footer.schema.columns:
                return key_values(name, [self.file], [1], None)
            [stored] = self._columns([name], state, held)
            return key_values(name, [self.file], [len(stored)], stored)

        with state.lock:
            if fit not in state.located:
                state.located[fit] = apply.locate(fit, key, state.group.rows)
            return state.located[fit]

    def _stamp(self, splicer: Splicer) -> bytes:
        columns = [change.name for change in self.plan]
        before = stamp.read_stamp(self.footer)
        earlier: dict[str, list[str]] = {}
        for name, artifact_id in before.scaled().items() if before else ():
            if name not in columns:
                earlier.setdefault(artifact_id, []).append(name)
        made = stamp.Stamp(
            artifact_id=self.job.artifact_id,
            direction=self.job.direction,
            columns=columns,
            earlier=earlier,
            source=self.file.url,
            source_identity=self.file.file.identity,
            digest=stamp.digest(splicer.rows, splicer.chunk_sizes),
        )
        return msgspec.json.encode(made)
