"""Thrift's compact protocol, one level at a time.

A struct is read into its fields' byte spans and no deeper. So changing one field of a footer costs
little, and fields that this code has never heard of are written back as they came.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from scalers.ragged import Array

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT, UUID = range(1, 14)

type Field = tuple[int, bytes]
type Struct = dict[int, Field]
# Given where a field's value starts, says where it ends.
type Skipper = Callable[[bytes, int], int]

DEEPEST = 32
BLANK = b"<blank>"
_FIXED_SIZES = {TRUE: 0, FALSE: 0, BYTE: 1, DOUBLE: 8, UUID: 16}
_BYTES = [bytes([number]) for number in range(256)]
_NO_SKIPPERS: Mapping[tuple[int, int], Skipper] = {}


class Damaged(Exception):
    """Bytes that are not what the format allows."""


def read_struct(
    data: bytes, at: int = 0, skippers: Mapping[tuple[int, int], Skipper] = _NO_SKIPPERS
) -> tuple[Struct, int]:
    """A struct's fields by id, and where it ends. `skippers` take over fields by id and type."""
    fields: Struct = {}
    number = 0
    try:
        while header := data[at]:
            at += 1
            kind = header & 15
            if header > 15:
                number += header >> 4
            else:
                zigzag, at = read_varint(data, at)
                number = (zigzag >> 1) ^ -(zigzag & 1)
            end = at
            if I16 <= kind <= I64:
                while data[end] > 127:
                    end += 1
                end += 1
            elif skipper := skippers.get((number, kind)):
                end = skipper(data, at)
            else:
                end = skip(data, at, kind)
            fields[number] = (kind, data[at:end])
            at = end
    except IndexError:
        raise Damaged("a structure runs past its end") from None
    return fields, at + 1


def write_struct(fields: Struct) -> bytes:
    out, previous = bytearray(), 0
    for number in sorted(fields):
        kind, raw = fields[number]
        # A field's header holds its distance from the last one, if that fits in four bits.
        if 0 < number - previous < 16:
            out.append((number - previous) << 4 | kind)
        else:
            out += _BYTES[kind] + zigzag(number)
        out += raw
        previous = number
    out.append(0)
    return bytes(out)


def template(fields: Struct) -> bytes:
    """A struct that is written often, as a format whose `%` fills in each `BLANK`. It must hold no text."""
    return write_struct(fields).replace(b"%", b"%%").replace(BLANK, b"%b")


def skip(data: bytes, at: int, kind: int, depth: int = 0) -> int:
    """Where a value ends. Every step consumes a byte, so no damage can make this slow."""
    if kind == STRUCT:
        return _skip_structs(data, at, 1, depth)
    if kind == BINARY:
        size, at = read_varint(data, at)
        return at + size
    if I16 <= kind <= I64:
        return read_varint(data, at)[1]
    if kind in _FIXED_SIZES:
        return at + _FIXED_SIZES[kind]
    if depth >= DEEPEST:
        raise _too_deep()
    if kind in (LIST, SET):
        count, item, at = read_list_header(data, at)
        if item == STRUCT:
            return _skip_structs(data, at, count, depth + 1)
        kinds = [item]
    elif kind == MAP:
        count, at = read_varint(data, at)
        kinds = [data[at] >> 4, data[at] & 15] if count else []
        at += bool(count)
    else:
        raise Damaged(f"a field has the unknown type {kind}")
    for _ in range(_plausible(count, data, at)):
        for item in kinds:
            at = skip(data, at, BYTE if item in (TRUE, FALSE) else item, depth + 1)
    return at


def _skip_structs(data: bytes, at: int, count: int, depth: int) -> int:
    """Where consecutive structs end. The commonest fields are skipped without a call."""
    for _ in range(count):
        unclosed = 1
        while unclosed:
            header = data[at]
            kind = header & 15
            at = read_varint(data, at + 1)[1] if 0 < header < 16 else at + 1
            if not header:
                unclosed -= 1
            elif I16 <= kind <= I64:
                while data[at] > 127:
                    at += 1
                at += 1
            elif kind == BINARY and data[at] < 128:
                at += 1 + data[at]
            elif kind != STRUCT:
                at = skip(data, at, kind, depth + unclosed)
            elif depth + (unclosed := unclosed + 1) > DEEPEST:
                raise _too_deep()
    return at


def _too_deep() -> Damaged:
    return Damaged(f"structures are nested over {DEEPEST} deep")


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := data[at]) > 127:
        value |= (byte & 127) << shift
        shift += 7
        at += 1
        if shift > 63:
            raise Damaged("a number is too long")
    return value | byte << shift, at + 1


def read_list_header(data: bytes, at: int) -> tuple[int, int, int]:
    """A list's length, the type of its items, and where they start."""
    count, kind = data[at] >> 4, data[at] & 15
    count, at = read_varint(data, at + 1) if count == 15 else (count, at + 1)
    return _plausible(count, data, at), kind, at


def _plausible(count: int, data: bytes, at: int) -> int:
    if count > len(data) - at:
        raise Damaged("a list is longer than the bytes that hold it")
    return count


def varint(value: int) -> bytes:
    if value < 128:
        return _BYTES[value]
    out = bytearray()
    while value > 127:
        out.append(value & 127 | 128)
        value >>= 7
    out.append(value)
    return bytes(out)


@lru_cache(maxsize=4096)
def zigzag(value: int) -> bytes:
    return varint(value << 1 if value >= 0 else ~(value << 1))


@lru_cache(maxsize=4096)
def unzigzag(raw: bytes) -> int:
    value = read_varint(raw, 0)[0]
    return (value >> 1) ^ -(value & 1)


def unzigzag_all(raws: Sequence[bytes]) -> Array:
    """Many numbers at once. No bytes count as 0."""
    padded = np.array(raws, bytes)
    digits = padded.view(np.uint8).reshape(-1, padded.itemsize) & 127
    values = digits @ (1 << 7 * np.arange(padded.itemsize, dtype=np.uint64))
    return (values >> 1).astype(np.int64) ^ -(values & 1).astype(np.int64)


def zigzag_all(values: Array) -> list[bytes]:
    """Many numbers from 0 to 2⁴¹ at once, each padded to six bytes, as readers allow."""
    digits = ((values[:, None] << 1 >> 7 * np.arange(6)) | 128).astype(np.uint8)
    digits[:, -1] &= 127
    encoded: list[bytes] = digits.view("V6").ravel().tolist()
    return encoded


def _raw(fields: Struct, number: int, kinds: tuple[int, ...]) -> bytes:
    kind, raw = fields.get(number, (0, b""))
    if kind not in kinds:
        raise Damaged(f"field {number} is missing or has the wrong type")
    return raw


def get_int(fields: Struct, number: int, default: int | None = None) -> int:
    if default is not None and number not in fields:
        return default
    return unzigzag(_raw(fields, number, (I32, I64, I16)))


def get_bytes(fields: Struct, number: int) -> bytes:
    """A binary field, or no bytes if it is absent."""
    raw = _raw(fields, number, (BINARY,)) if number in fields else b"\0"
    return raw[read_varint(raw, 0)[1] :]


def get_struct(fields: Struct, number: int) -> Struct:
    """A struct field, or an empty struct if it is absent."""
    return read_struct(_raw(fields, number, (STRUCT,)))[0] if number in fields else {}


def get_structs(fields: Struct, number: int) -> list[Struct]:
    """A field that lists structs, or an empty list if it is absent."""
    raw = _raw(fields, number, (LIST,)) if number in fields else b"\0"
    count, kind, at = read_list_header(raw, 0)
    if count and kind != STRUCT:
        raise Damaged(f"field {number} lists the wrong type")
    items = []
    for _ in range(count):
        item, at = read_struct(raw, at)
        items.append(item)
    return items


@lru_cache(maxsize=4096)
def i32(value: int) -> Field:
    return I32, zigzag(value)


@lru_cache(maxsize=4096)
def i64(value: int) -> Field:
    return I64, zigzag(value)


def boolean(value: bool) -> Field:
    return TRUE if value else FALSE, b""


def binary(value: bytes) -> Field:
    return BINARY, varint(len(value)) + value


def struct(fields: Struct) -> Field:
    return STRUCT, write_struct(fields)


def listing(kind: int, items: Sequence[bytes]) -> Field:
    """A list of values that are already encoded."""
    count = len(items)
    header = bytes([count << 4 | kind]) if count < 15 else bytes([0xF0 | kind]) + varint(count)
    return LIST, header + b"".join(items)


def structs(items: Sequence[Struct]) -> Field:
    return listing(STRUCT, [write_struct(item) for item in items])
