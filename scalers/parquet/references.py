"""Columns of the FILE type, whose values may be offsets into the Parquet file that holds them.

Rewriting a file moves its bytes, and leaves out all that belongs to no column chunk.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import polars as pl

from scalers.errors import DataError
from scalers.parquet import thrift
from scalers.parquet.footer import Footer, Group
from scalers.parquet.format import LogicalType, SchemaElement
from scalers.parquet.schema import Column
from scalers.parquet.thrift import Struct, get_int

_ADDRESS_FIELDS = (b"uri", b"path")  # the format has had both names


def refuse_self_references(footer: Footer, decode: Callable[[Group, Column], pl.Series]) -> None:
    """A FILE value points into its own file if it has an offset and no address."""
    for column in footer.schema.nested_columns:
        for fields in _file_groups(column):
            address = next((fields[name] for name in _ADDRESS_FIELDS if name in fields), None)
            for group in footer.groups if b"offset" in fields else ():
                points_inside = _innermost(decode(group, fields[b"offset"])).is_not_null()
                if address:
                    points_inside &= _innermost(decode(group, address)).is_null()
                if points_inside.any():
                    raise DataError(
                        f"column {column.name!r} points to bytes inside the file, which an output would lose",
                        "store that content inline, or in files of its own",
                    )


def _file_groups(column: Column) -> list[dict[bytes, Column]]:
    """For each FILE group in a column, each of its fields as a column that can be decoded alone."""
    groups: dict[int, dict[bytes, Column]] = {}
    for leaf, path in zip(column.leaves, _leaf_paths(column.elements), strict=False):
        if len(path) > 1 and _may_be_file(path[-2]):
            elements = [*map(_with_one_child, path[:-1]), path[-1]]
            alone = replace(column, leaves=range(leaf, leaf + 1), elements=elements)
            groups.setdefault(id(path[-2]), {})[thrift.get_bytes(path[-1], SchemaElement.NAME)] = alone
    return list(groups.values())


def _may_be_file(group: Struct) -> bool:
    """FILE came after VARIANT. Any later kind of group with an offset is treated with the same care."""
    return max(thrift.get_struct(group, SchemaElement.LOGICAL_TYPE), default=0) > LogicalType.VARIANT


def _leaf_paths(elements: Sequence[Struct]) -> Iterator[list[Struct]]:
    """For each leaf in order, the elements from the top down to it."""
    remaining = iter(elements)

    def below(above: list[Struct]) -> Iterator[list[Struct]]:
        element = next(remaining)
        children = get_int(element, SchemaElement.NUM_CHILDREN, 0)
        if children <= 0 and SchemaElement.TYPE in element:
            yield [*above, element]
        for _ in range(children):
            yield from below([*above, element])

    return below([])


def _with_one_child(group: Struct) -> Struct:
    """A plain group, which is no longer a list, a map or a FILE to a decoder."""
    kept = {number: group[number] for number in group.keys() & {SchemaElement.REPETITION, SchemaElement.NAME}}
    return kept | {SchemaElement.NUM_CHILDREN: thrift.i32(1)}


def _innermost(values: pl.Series) -> pl.Series:
    while values.dtype.is_nested():
        values = values.struct[0] if values.dtype == pl.Struct else values.explode()
    return values
