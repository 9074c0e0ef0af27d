"""What must change in a footer, apart from its chunks, when a file's columns change."""

from dataclasses import dataclass
from functools import lru_cache

from scalers.parquet import annotations, thrift
from scalers.parquet.changes import Edit, arrange
from scalers.parquet.footer import Footer
from scalers.parquet.format import FileMetaData, KeyValue, RowGroup, SchemaElement, SortingColumn
from scalers.parquet.new_column import NewColumn
from scalers.parquet.schema import Schema
from scalers.parquet.thrift import Field, Struct, get_int

_TYPE_ORDER: Struct = {1: thrift.struct({})}
_SORTING_FIELDS = 3


@dataclass(frozen=True)
class Revision:
    """`leaves` lists the output's chunks: the number of a source's leaf to copy, or a column to make."""

    leaves: list[int | NewColumn]
    schema: Field
    orders: Field | None
    entries: dict[bytes, bytes]

    @staticmethod
    def of(footer: Footer, edit: Edit) -> Revision:
        return _revise(footer.schema, footer.fields.get(FileMetaData.COLUMN_ORDERS), edit)

    def group_fields(self, fields: Struct) -> Struct:
        """A row group stays sorted only by the columns before the first that changed or went."""
        if RowGroup.SORTING_COLUMNS not in fields:
            return fields
        still = []
        for sorting in thrift.get_structs(fields, RowGroup.SORTING_COLUMNS):
            leaf = get_int(sorting, SortingColumn.COLUMN, -1)
            if leaf not in self.leaves or len(sorting) < _SORTING_FIELDS:
                break
            still.append(sorting | {SortingColumn.COLUMN: thrift.i32(self.leaves.index(leaf))})
        rest = {number: value for number, value in fields.items() if number != RowGroup.SORTING_COLUMNS}
        return {**rest, RowGroup.SORTING_COLUMNS: thrift.structs(still)} if still else rest

    def file_fields(self, footer: Footer, entries: dict[bytes, bytes]) -> Struct:
        """The footer's fields but for its row groups, with these key-value entries added."""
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
def _revise(schema: Schema, orders: Field | None, edit: Edit) -> Revision:
    leaves: list[int | NewColumn] = []
    elements = []
    columns = arrange(schema.columns, edit)
    for column in columns:
        if isinstance(column, str):
            leaves += schema.columns[column].leaves
            elements += schema.columns[column].elements
        else:
            new = NewColumn.of(column, schema)
            leaves.append(new)
            elements += new.elements
    root = {**schema.root, SchemaElement.NUM_CHILDREN: thrift.i32(len(columns))}
    # A file with no column orders gets none: they would vouch for its old, wrongly sorted bounds.
    old_orders = thrift.get_structs({0: orders} if orders else {}, 0)
    new_orders = None
    if len(old_orders) == schema.leaves and old_orders:
        new_orders = thrift.structs(
            [old_orders[leaf] if isinstance(leaf, int) else _TYPE_ORDER for leaf in leaves]
        )
    return Revision(
        leaves, thrift.structs([root, *elements]), new_orders, annotations.rewrite(schema.entries, edit)
    )
