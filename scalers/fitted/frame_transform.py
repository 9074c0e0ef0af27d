"""Applying a fit to a frame, eager or lazy."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any

import polars as pl

from scalers.fitted import apply, selection
from scalers.fitted.frames import PLACE, Block, Frame, Scaled, as_series
from scalers.fitted.notices import Notices
from scalers.fitted.units import Binding, Unit, check_columns, merged, outputs
from scalers.stats.ragged import Array
from scalers.threads import busy, parallel_map

_FEWEST_IN_BLOCK = 8


def transform_eager(
    frame: Frame, units: Sequence[Unit], key_names: Mapping[str, str], notices: Notices
) -> Any:
    bindings = _checked(units, key_names, frame.types())
    made = _scale(frame, units, key_names, notices)
    return frame.with_columns({binding.output: binding.source for binding in bindings}, *made)


def _scale(
    frame: Frame, units: Sequence[Unit], key_names: Mapping[str, str], notices: Notices
) -> tuple[dict[str, Scaled], list[Block]]:
    """The new columns, each by the cheapest way: in a block, straight from NumPy, or through Polars."""
    column, plain = cache(frame.column), frame.plain()
    fits = dict.fromkeys(unit.fit for unit in units)
    located = {fit: apply.locate(fit, lambda name: column(key_names[name]), frame.rows) for fit in fits}
    able = [
        unit
        for unit in units
        if unit.fit.step.unseen != "null" and all(binding.source in plain for binding in unit.bindings)
    ]
    blocks = []
    for unit in _blocks(able) if frame.rows < apply.SHORT_COLUMN else ():
        x, y = frame.matrix([binding.source for binding in unit.bindings]), unit.room(frame.rows)
        apply.scale_plain(unit, [x], y, located[unit.fit], notices)
        blocks.append(Block([binding.output for binding in unit.bindings], y))
    done = {name for block in blocks for name in block.names}
    # Threads that do little but arithmetic seldom wait for the GIL, so this one prepares their work.
    ready = {
        unit.bindings[0].output: (pieces, unit.room(frame.rows))
        for unit in able
        if unit.bindings[0].output not in done and (pieces := _pieces(frame, unit))
    }

    def work(unit: Unit) -> Sequence[Scaled]:
        if unit.bindings[0].output not in ready:
            sources = [column(binding.source) for binding in unit.bindings]
            return apply.scale_unit(unit, sources, located[unit.fit], notices)
        pieces, y = ready[unit.bindings[0].output]
        apply.scale_plain(unit, pieces, y, located[unit.fit], notices)
        return [y[:, at].astype(binding.dtype, copy=False) for at, binding in enumerate(unit.bindings)]

    rest = [unit for unit in units if unit.bindings[0].output not in done]
    made = chain.from_iterable(parallel_map(work, rest, frame.rows >= apply.SHORT_COLUMN))
    names = (binding.output for unit in rest for binding in unit.bindings)
    return dict(zip(names, made, strict=True)), blocks


def _blocks(units: Sequence[Unit]) -> list[Unit]:
    """The short columns that gain by being scaled many at a time."""
    apart = [unit for unit in units if not unit.fit.step.is_rowwise] if len(units) >= _FEWEST_IN_BLOCK else []
    joined = merged(apart, lambda unit: unit.bindings[0].dtype)
    return [unit for unit in joined if len(unit.bindings) >= _FEWEST_IN_BLOCK]


def _pieces(frame: Frame, unit: Unit) -> list[list[Array]]:
    """The unit's columns, piece by piece; none unless all are cut at the same rows."""
    columns = [frame.pieces(binding.source) for binding in unit.bindings]
    alike = len({tuple(map(len, pieces)) for pieces in columns}) == 1
    return [list(piece) for piece in zip(*columns, strict=True)] if alike else []


def transform_lazy(data: pl.LazyFrame, units: Sequence[Unit], key_names: Mapping[str, str]) -> pl.LazyFrame:
    """One row-by-row expression, so that Polars can still stream, and push filters past it."""
    schema = data.collect_schema()
    bindings = _checked(
        units, key_names, {name: selection.type_name(dtype) for name, dtype in schema.items()}
    )
    positions = {name: position for position, name in enumerate(schema)}
    inputs = list(dict.fromkeys([*(binding.source for binding in bindings), *key_names.values()]))
    sources = {binding.output: binding.source for binding in bindings}

    def scale(columns: Sequence[pl.Series]) -> pl.Series:
        frame, notices = Frame(pl.DataFrame(dict(zip(inputs, columns, strict=True)))), Notices()
        with busy():  # Polars calls this from each of its threads
            scaled = as_series(sources, *_scale(frame, units, key_names, notices))
        notices.warn()
        return pl.DataFrame([series.alias(str(at)) for at, series in enumerate(scaled.values())]).to_struct()

    dtype = pl.Struct(
        {str(at): apply.output_type(binding, schema[binding.source]) for at, binding in enumerate(bindings)}
    )
    computed = pl.map_batches(
        [pl.nth(positions[name]).alias(str(at)) for at, name in enumerate(inputs)],
        scale,
        dtype,
        is_elementwise=True,
    )
    result = {name: pl.nth(position) for name, position in positions.items()}
    result |= {
        binding.output: pl.nth(len(schema)).struct.field(str(at)).alias(binding.output)
        for at, binding in enumerate(bindings)
    }
    return data.with_columns(computed.alias("_".join(["scaled", *sorted(schema, key=len)[-1:]]))).select(
        result.values()
    )


def _checked(units: Sequence[Unit], key_names: Mapping[str, str], types: Mapping[str, str]) -> list[Binding]:
    bindings = outputs(units)
    for name in [*(binding.source for binding in bindings), *key_names.values()]:
        selection.require(name, types, PLACE)
    check_columns(bindings, types)
    return bindings
