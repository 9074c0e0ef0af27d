"""A file's top-level columns and what each holds, from its Parquet schema and its annotations."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from scalers.parquet import thrift
from scalers.parquet.annotations import arrow, pandas
from scalers.parquet.format import (
    ConvertedType,
    FileMetaData,
    KeyValue,
    LogicalType,
    Repetition,
    SchemaElement,
    Type,
)
from scalers.parquet.thrift import Damaged, Field, Struct, get_int

DEEPEST_COLUMN = 100

_UNANNOTATED = {
    Type.BOOLEAN: "boolean",
    Type.INT32: "int32",
    Type.INT64: "int64",
    Type.INT96: "timestamp",
    Type.FLOAT: "float32",
    Type.DOUBLE: "float64",
    Type.BYTE_ARRAY: "binary",
    Type.FIXED_LEN_BYTE_ARRAY: "binary",
}
_LOGICAL = {
    LogicalType.STRING: "string",
    LogicalType.ENUM: "string",
    LogicalType.UUID: "uuid",
    LogicalType.TIME: "time",
    LogicalType.DECIMAL: "decimal",
    LogicalType.DATE: "date",
    LogicalType.TIMESTAMP: "timestamp",
    LogicalType.NULL: "null",
    LogicalType.FLOAT16: "float16",
}
_INTEGERS = [f"{sign}int{bits}" for sign in ("u", "") for bits in (8, 16, 32, 64)]
_CONVERTED = {
    ConvertedType.UTF8: "string",
    ConvertedType.ENUM: "string",
    **dict.fromkeys(ConvertedType.TIMES, "time"),
    **dict.fromkeys(ConvertedType.TIMESTAMPS, "timestamp"),
    ConvertedType.DECIMAL: "decimal",
    ConvertedType.DATE: "date",
    **dict(zip(ConvertedType.INTEGERS, _INTEGERS, strict=True)),
}


@dataclass(frozen=True)
class Column:
    """A top-level column.

    `type` is a number's name, such as int32, float64 or decimal; string, binary, uuid, boolean, date,
    timestamp, time, duration or null; list<one of those>; nested; or other. `unit` is a duration's, and
    `zone` a timestamp's if the Arrow schema gives one other than UTC.
    """

    name: str
    type: str
    position: int
    leaves: range
    elements: list[Struct]
    unit: str | None = None
    zone: str | None = None

    @cached_property
    def optional(self) -> bool:
        return get_int(self.elements[0], SchemaElement.REPETITION, 0) == Repetition.OPTIONAL

    @cached_property
    def flat(self) -> bool:
        """Whether it holds exactly one value or null in each row."""
        repetition = get_int(self.elements[0], SchemaElement.REPETITION, 0)
        return len(self.elements) == len(self.leaves) == 1 and repetition != Repetition.REPEATED

    @cached_property
    def decimal(self) -> tuple[int, int]:
        """The precision and scale of its values, or zeros."""
        leaf = self.elements[-1]
        logical = thrift.get_struct(thrift.get_struct(leaf, SchemaElement.LOGICAL_TYPE), LogicalType.DECIMAL)
        precision = get_int(logical, 2, get_int(leaf, SchemaElement.PRECISION, 0))
        return precision, get_int(logical, 1, get_int(leaf, SchemaElement.SCALE, 0))


@dataclass(frozen=True, eq=False)
class Schema:
    """Files whose schemas and annotations are the same bytes share one of these."""

    root: Struct
    columns: dict[str, Column]
    leaves: int
    entries: dict[bytes, bytes]
    index: frozenset[str]

    @cached_property
    def types(self) -> tuple[tuple[str, str], ...]:
        return tuple((name, column.type) for name, column in self.columns.items())

    @cached_property
    def nested_columns(self) -> list[Column]:
        return [column for column in self.columns.values() if not column.flat]

    @cached_property
    def nested_leaves(self) -> list[int]:
        return [leaf for column in self.nested_columns for leaf in column.leaves]

    @cached_property
    def zones(self) -> set[str]:
        return {column.zone for column in self.columns.values() if column.zone}

    def matches(self, other: Schema) -> bool:
        """Whether files of the two can be read as one, whatever else their annotations say."""
        return self is other or (self.columns is other.columns and self.index == other.index)


@lru_cache(maxsize=32)
def read_schema(elements: Field | None, key_values: Field | None) -> Schema:
    listed = thrift.get_structs(
        {FileMetaData.KEY_VALUES: key_values} if key_values else {}, FileMetaData.KEY_VALUES
    )
    entries = {
        thrift.get_bytes(entry, KeyValue.KEY): thrift.get_bytes(entry, KeyValue.VALUE) for entry in listed
    }
    root, columns, leaves = _read_columns(elements)
    if arrow.KEY in entries and arrow.meanings(entries[arrow.KEY]):
        columns = _with_meanings(elements, tuple(arrow.meanings(entries[arrow.KEY]).items()))
    return Schema(root, columns, leaves, entries, pandas.index_columns(entries.get(pandas.KEY)))


@lru_cache(maxsize=32)
def _with_meanings(
    elements: Field | None, meanings: tuple[tuple[str, arrow.Meaning], ...]
) -> dict[str, Column]:
    columns = dict(_read_columns(elements)[1])
    for name, meaning in meanings:
        column = columns.get(name)
        # A tool that changes a column's type may leave the old Arrow schema behind.
        if (
            not column
            or (meaning.unit and column.type != "int64")
            or (meaning.zone and column.type != "timestamp")
        ):
            continue
        columns[name] = replace(
            column, type=meaning.type or column.type, unit=meaning.unit, zone=meaning.zone
        )
    return columns


@lru_cache(maxsize=32)
def _read_columns(field: Field | None) -> tuple[Struct, dict[str, Column], int]:
    elements = thrift.get_structs({FileMetaData.SCHEMA: field} if field else {}, FileMetaData.SCHEMA)
    if not elements:
        raise Damaged("the schema is missing")
    columns: dict[str, Column] = {}
    at, leaves = 1, 0
    for position in range(get_int(elements[0], SchemaElement.NUM_CHILDREN, 0)):
        end, count = _subtree(elements, at, 1)
        name = thrift.get_bytes(elements[at], SchemaElement.NAME).decode(errors="backslashreplace")
        if name in columns:
            raise Damaged(f"two columns are named {name!r}")
        tree = elements[at:end]
        columns[name] = Column(name, _type_of(tree), position, range(leaves, leaves + count), tree)
        at, leaves = end, leaves + count
    return elements[0], columns, leaves


def _subtree(elements: list[Struct], at: int, depth: int) -> tuple[int, int]:
    """Where the column that starts at an element ends, and how many leaves it has."""
    if at >= len(elements):
        raise Damaged("the schema is cut short")
    if depth > DEEPEST_COLUMN:
        raise Damaged(f"a column is nested over {DEEPEST_COLUMN} deep, which is the limit")
    children = get_int(elements[at], SchemaElement.NUM_CHILDREN, 0)
    leaves = int(children <= 0 and SchemaElement.TYPE in elements[at])
    at += 1
    for _ in range(children):
        at, count = _subtree(elements, at, depth + 1)
        leaves += count
    return at, leaves


def _type_of(tree: list[Struct]) -> str:
    repeated = [get_int(element, SchemaElement.REPETITION, 0) == Repetition.REPEATED for element in tree]
    if len(tree) == 1:
        return f"list<{_leaf_type(tree[0])}>" if repeated[0] else _leaf_type(tree[0])
    is_list = get_int(tree[0], SchemaElement.CONVERTED_TYPE, -1) == ConvertedType.LIST
    is_list |= LogicalType.LIST in thrift.get_struct(tree[0], SchemaElement.LOGICAL_TYPE)
    if is_list and repeated in ([False, True], [False, True, False]):
        return f"list<{_leaf_type(tree[-1])}>"
    return "nested"


def _leaf_type(leaf: Struct) -> str:
    logical = thrift.get_struct(leaf, SchemaElement.LOGICAL_TYPE)
    if LogicalType.INTEGER in logical:
        integer = thrift.get_struct(logical, LogicalType.INTEGER)
        bits, signed = integer.get(1, (0, b""))[1], integer.get(2, (0, b""))[0] == thrift.TRUE
        return f"{'' if signed else 'u'}int{int.from_bytes(bits[:1])}"
    if logical:
        return _LOGICAL.get(next(iter(logical)), "other")
    if SchemaElement.CONVERTED_TYPE in leaf:
        return _CONVERTED.get(get_int(leaf, SchemaElement.CONVERTED_TYPE), "other")
    return _UNANNOTATED.get(get_int(leaf, SchemaElement.TYPE, -1), "other")
