import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scalers.parquet import thrift

longs = st.integers(-(2**63), 2**63 - 1)
leaves = st.one_of(
    longs.map(thrift.i64),
    st.binary(max_size=200).map(thrift.binary),
    st.sampled_from(
        [
            (thrift.TRUE, b""),
            (thrift.FALSE, b""),
            (thrift.DOUBLE, bytes(8)),
            (thrift.MAP, b"\0"),
            (thrift.MAP, b"\x01\x51\x02\x01"),
        ]
    ),
    st.lists(longs.map(thrift.zigzag), max_size=20).map(lambda items: thrift.listing(thrift.I64, items)),
)


def structs_of(fields):
    return st.dictionaries(st.integers(1, 300), fields, max_size=6)


structs = structs_of(
    st.recursive(
        leaves,
        lambda inner: (
            structs_of(inner).map(thrift.struct) | st.lists(structs_of(inner), max_size=3).map(thrift.structs)
        ),
        max_leaves=12,
    )
)


def test_the_bytes_are_those_of_the_specification():
    # Field 1 holds -2 (zigzag 3), field 2 holds "ab", and field 40 is too far for a delta.
    fields = {1: thrift.i32(-2), 2: thrift.binary(b"ab"), 40: thrift.i64(150)}
    assert thrift.write_struct(fields) == bytes.fromhex("1503 18026162 0650ac02 00")


@given(structs, st.binary(max_size=4))
def test_a_struct_comes_back_as_it_was_written(fields, after):
    written = thrift.write_struct(fields)
    assert thrift.read_struct(written + after) == (fields, len(written))


@given(longs)
def test_numbers_come_back(number):
    assert thrift.get_int({1: thrift.i64(number)}, 1) == number


@given(st.lists(longs), st.lists(st.integers(0, 2**41 - 1)))
def test_many_numbers_at_once_are_those_of_one_at_a_time(numbers, offsets):
    assert thrift.unzigzag_all([*map(thrift.zigzag, numbers)]).tolist() == numbers
    assert [*map(thrift.unzigzag, thrift.zigzag_all(np.array(offsets, np.int64)))] == offsets


@given(structs, st.data())
def test_a_struct_cut_short_is_damaged(fields, data):
    written = thrift.write_struct(fields)
    with pytest.raises(thrift.Damaged):
        thrift.read_struct(written[: data.draw(st.integers(0, len(written) - 1))])


@pytest.mark.parametrize(
    "data",
    [
        b"\x1c" * 10_000,
        b"\x19" * 10_000,
        b"\x19\xf1\xff\xff\xff\xff\x0f",
        b"\x18" + b"\xff" * 10_000,
        b"\x1e\x00",
    ],
)
def test_deep_or_huge_claims_are_damaged(data):
    with pytest.raises(thrift.Damaged):
        thrift.read_struct(data)


@given(structs, longs)
def test_a_filled_template_is_the_struct_written_whole(fields, number):
    template = thrift.template(fields | {2: (thrift.I32, thrift.BLANK), 301: thrift.binary(b"%b %")})
    whole = fields | {2: thrift.i32(number), 301: thrift.binary(b"%b %")}
    assert template % thrift.zigzag(number) == thrift.write_struct(whole)
