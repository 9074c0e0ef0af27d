"""Applying a fit to a frame, eager or lazy."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import polars as pl

from scalers.fitted import apply, selection
from scalers.fitted.apply import Unit
from scalers.fitted.frames import PLACE, Block, Frame
from scalers.fitted.notices import Notices

_FEWEST_IN_BLOCK = 8


def transform_eager(data: Any, units: Sequence[Unit], key_names: Mapping[str, str], notices: Notices) -> Any:
    frame, rows = Frame.of(data), len(data)
    bindings = _checked(units, key_names, frame.types())
    column = cache(frame.column)
    located = apply.locate_all(units, lambda name: column(key_names[name]), rows)
    blocks = []
    for unit in _blocks(units, frame, rows):
        x = frame.matrix([binding.source for binding in unit.bindings])
        y = apply.scale_block(unit, x, located[unit.fit], notices)
        blocks.append(Block([binding.output for binding in unit.bindings], y))
    done = {name for block in blocks for name in block.names}
    rest = [unit for unit in units if unit.bindings[0].output not in done]
    scaled = apply.scale_columns(rest, column, rows, located, notices)
    return frame.with_columns({binding.output: binding.source for binding in bindings}, scaled, blocks)


def _blocks(units: Sequence[Unit], frame: Frame, rows: int) -> list[Unit]:
    """The columns that can be scaled many at a time, and gain by it."""
    if rows >= apply.SHORT_COLUMN or len(units) < _FEWEST_IN_BLOCK:
        return []
    plain = frame.plain()
    able = [
        unit
        for unit in units
        if unit.bindings[0].source in plain
        and unit.fit.step.unseen != "null"
        and not unit.fit.step.is_rowwise
    ]
    joined = apply.merged(able, lambda unit: unit.bindings[0].dtype)
    return [unit for unit in joined if len(unit.bindings) >= _FEWEST_IN_BLOCK]


def transform_lazy(data: pl.LazyFrame, units: Sequence[Unit], key_names: Mapping[str, str]) -> pl.LazyFrame:
    """One row-by-row expression, so that Polars can still stream, and push filters past it."""
    schema = data.collect_schema()
    bindings = _checked(
        units, key_names, {name: selection.type_name(dtype) for name, dtype in schema.items()}
    )
    positions = {name: position for position, name in enumerate(schema)}
    inputs = list(dict.fromkeys([*(binding.source for binding in bindings), *key_names.values()]))

    def scale(columns: Sequence[pl.Series]) -> pl.Series:
        column: Callable[[str], pl.Series] = dict(zip(inputs, columns, strict=True)).__getitem__
        notices = Notices()
        located = apply.locate_all(units, lambda name: column(key_names[name]), rows := len(columns[0]))
        scaled = apply.scale_columns(units, column, rows, located, notices)
        notices.warn()
        return pl.DataFrame(
            [scaled[binding.output].series.alias(str(at)) for at, binding in enumerate(bindings)]
        ).to_struct()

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


def _checked(
    units: Sequence[Unit], key_names: Mapping[str, str], types: Mapping[str, str]
) -> list[apply.Binding]:
    bindings = apply.outputs(units)
    for name in [*(binding.source for binding in bindings), *key_names.values()]:
        selection.require(name, types, PLACE)
    apply.check_columns(bindings, types)
    return bindings
