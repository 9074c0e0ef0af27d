import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scalers.key_table import KeyTable
from scalers.keys import key_frame
from scalers.stats import groups

KINDS = {
    "text": lambda numbers: ["a key too long to be inlined " + numbers.cast(pl.String)],
    "short text": lambda numbers: [numbers.cast(pl.String)],
    "date": lambda numbers: [numbers.cast(pl.Date)],
    "float": lambda numbers: [numbers / 7],
    "decimal": lambda numbers: [numbers.cast(pl.Decimal(12, 2))],
    "pair": lambda numbers: [numbers // 5, (numbers % 5).cast(pl.String)],
    "flag and time": lambda numbers: [numbers % 2 == 0, (numbers * 1000).cast(pl.Time)],
}


def skewed(seed, rows=150_000):
    """A few common keys, hundreds of rare ones, and one null."""
    numbers = np.random.default_rng(seed).zipf(2, rows) % 10_000
    return pl.Series(numbers).scatter([1], None)


def rows_of(columns):
    return list(zip(*(column.to_list() for column in columns), strict=True))


@pytest.mark.parametrize("kind", KINDS)
def test_each_row_of_a_large_batch_is_in_the_group_of_its_key(kind):
    columns = KINDS[kind](skewed(0))
    found, rows = groups.Groups.of(columns, len(columns[0])), rows_of(columns)
    distinct = found.keys.rows()
    assert distinct == sorted(set(rows), key=lambda row: [(key is not None, key) for key in row])
    assert [distinct[at] for at in found.ids] == rows


@pytest.mark.parametrize("kind", KINDS)
def test_many_rows_are_located_among_known_keys_or_found_unseen(kind):
    known = key_frame(KINDS[kind](skewed(0).unique(maintain_order=True)))
    places = {row: at for at, row in enumerate(known.rows())}
    columns = KINDS[kind](skewed(1))
    expected = [places.get(row, -1) for row in rows_of(columns)]
    assert -1 in expected
    assert KeyTable(known.get_columns()).find(columns).tolist() == expected


def test_keys_whose_hashes_are_equal_are_told_apart(monkeypatch):
    monkeypatch.setattr(pl.Series, "hash", lambda column: pl.Series(np.zeros(len(column), np.uint64)))
    table = KeyTable([pl.Series(["a", None, "b", "a longer one"])])
    assert table.find([pl.Series(["a longer one", "new", "a", None, "b"])]).tolist() == [3, -1, 0, 1, 2]


@given(
    st.lists(st.tuples(st.none() | st.text("ab", max_size=3), st.none() | st.integers(0, 3))), st.booleans()
)
def test_equal_rows_are_found_even_if_their_hashes_collide(rows, collide):
    frame = pl.DataFrame(rows, {"key0": pl.String, "key1": pl.Int64}, orient="row")
    true_hash = pl.Series.hash
    with pytest.MonkeyPatch.context() as patch:
        if collide:
            patch.setattr(pl.Series, "hash", lambda column: true_hash(column) % 2)
        distinct, ids = groups.number_keys(frame, sort=False)
    assert [distinct.row(at) for at in ids.tolist()] == rows
    assert distinct.height == len(set(rows))


@pytest.mark.parametrize("dtype", [pl.String, pl.Binary])
def test_distinct_keys_do_not_keep_the_text_of_their_batch_in_memory(dtype):
    texts = pl.Series([f"{'long ' * 20}{number % 3}" for number in range(10_000)] + [None]).cast(dtype)
    distinct, _ = groups.number_keys(texts.alias("key0").to_frame())
    assert (distinct.schema, set(distinct["key0"])) == ({"key0": dtype}, set(texts))
    assert distinct.to_arrow(compat_level=pl.CompatLevel.newest()).get_total_buffer_size() < 20_000
