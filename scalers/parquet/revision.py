"""What must change in a footer, apart from its chunks, when some columns become new floats."""

from dataclasses import dataclass
from functools import lru_cache

from scalers.parquet import annotations, thrift
from scalers.parquet.annotations import Change
from scalers.parquet.footer import Footer
from scalers.parquet.format import (
    FLOAT_TYPES,
    ConvertedType,
    FileMetaData,
    KeyValue,
    LogicalType,
    Repetition,
    RowGroup,
    SchemaElement,
    SortingColumn,
)
from scalers.parquet.schema import Schema
from scalers.parquet.thrift import Field, Struct, get_int

_TYPE_ORDER: Struct = {1: thrift.struct({})}


@dataclass(frozen=True)
class Revision:
    """`leaves` lists the output's chunks: the number of a leaf to copy, or a change to make."""

    leaves: list[int | Change]
    schema: Field
    orders: Field | None
    entries: dict[bytes, bytes]

    @staticmethod
    def of(footer: Footer, changes: tuple[Change, ...]) -> "Revision":
        return _revise(footer.schema, footer.fields.get(FileMetaData.COLUMN_ORDERS), changes)

    def group_fields(self, fields: Struct) -> Struct:
        """A row group stays sorted only by the columns before the first changed one."""
        if RowGroup.SORTING_COLUMNS not in fields:
            return fields
        still = []
        for sorting in thrift.get_structs(fields, RowGroup.SORTING_COLUMNS):
            leaf = get_int(sorting, SortingColumn.COLUMN, -1)
            if not 0 <= leaf < len(self.leaves) or self.leaves[leaf] != leaf or len(sorting) < 3:
                break
            still.append(sorting)
        rest = {number: value for number, value in fields.items() if number != RowGroup.SORTING_COLUMNS}
        return {**rest, RowGroup.SORTING_COLUMNS: thrift.structs(still)} if still else rest

    def file_fields(self, footer: Footer, entries: dict[bytes, bytes]) -> Struct:
        listed = [
            {KeyValue.KEY: thrift.binary(key), KeyValue.VALUE: thrift.binary(value)}
            for key, value in {**self.entries, **entries}.items()
        ]
        fields = {
            **footer.fields,
            FileMetaData.SCHEMA: self.schema,
            FileMetaData.KEY_VALUES: thrift.structs(listed),
        }
        fields.pop(FileMetaData.COLUMN_ORDERS, None)
        return {**fields, FileMetaData.COLUMN_ORDERS: self.orders} if self.orders else fields


@lru_cache(maxsize=32)
def _revise(schema: Schema, orders: Field | None, changes: tuple[Change, ...]) -> Revision:
    by_name = {change.name: change for change in changes}
    leaves: list[int | Change] = []
    elements = []
    names = list(dict.fromkeys([*schema.columns, *by_name]))
    for name in names:
        if name in by_name:
            leaves.append(by_name[name])
            elements += _elements(
                by_name[name], schema.columns[name].elements[0] if name in schema.columns else {}
            )
        else:
            leaves += schema.columns[name].leaves
            elements += schema.columns[name].elements
    root = {**schema.root, SchemaElement.NUM_CHILDREN: thrift.i32(len(names))}
    # A file with no column orders gets none: they would vouch for its old, wrongly sorted bounds.
    old = thrift.get_structs({0: orders} if orders else {}, 0)
    new = (
        [old[leaf] if isinstance(leaf, int) else _TYPE_ORDER for leaf in leaves]
        if len(old) == schema.leaves
        else []
    )
    return Revision(
        leaves,
        thrift.structs([root, *elements]),
        thrift.structs(new) if new else None,
        annotations.rewrite(schema.entries, changes),
    )


def _elements(change: Change, old: Struct) -> list[Struct]:
    def element(name: str, repetition: int) -> Struct:
        return {
            SchemaElement.NAME: thrift.binary(name.encode()),
            SchemaElement.REPETITION: thrift.i32(repetition),
        }

    retyped = range(SchemaElement.TYPE, SchemaElement.PRECISION + 1)
    top = {
        number: value for number, value in old.items() if number not in (*retyped, SchemaElement.LOGICAL_TYPE)
    }
    top |= element(change.name, Repetition.OPTIONAL if change.optional else Repetition.REQUIRED)
    number = {SchemaElement.TYPE: thrift.i32(FLOAT_TYPES[change.dtype])}
    if not change.vector:
        return [top | number]
    one_child = {SchemaElement.NUM_CHILDREN: thrift.i32(1)}
    as_list = {
        SchemaElement.CONVERTED_TYPE: thrift.i32(ConvertedType.LIST),
        SchemaElement.LOGICAL_TYPE: thrift.struct({LogicalType.LIST: thrift.struct({})}),
    }
    return [
        top | one_child | as_list,
        element("list", Repetition.REPEATED) | one_child,
        element("element", Repetition.OPTIONAL) | number,
    ]
