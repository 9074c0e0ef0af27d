"""Where there are two routes to one result, they must agree."""

from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import scalers
from scalers import ragged
from scalers.dataset import reader
from scalers.formula import numpy_backend
from scalers.key_table import KeyTable
from scalers.ragged import Lists
from scalers.stats import groups
from tests.parquet.editing import writer_options
from tests.support.files import write

STEPS = [
    scalers.Chain(["count"], steps=[scalers.Impute(strategy="median"), scalers.Standard(log1p=True)]),
    scalers.MinMax(["price"]),
    scalers.Standard(["size"], log1p=True),
    scalers.Ordinal(["name"]),
]


def table_with_repeats(random, rows):
    def drawn(values, kind=None):
        return pa.array(values, kind).take(random.integers(0, len(values), rows))

    return pa.table(
        {
            "count": drawn([*range(0, 900, 7), None]),
            "price": drawn([*(Decimal(cents) / 100 for cents in range(-50, 50)), None], pa.decimal128(9, 2)),
            "size": drawn([0.0, 0.5, 1e30, np.inf, np.nan, None], pa.float32()),
            "name": drawn([*(f"name {number}" for number in range(80)), "", None]),
            "w": drawn([0, 1, 3]),
        }
    )


@settings(max_examples=15)
@given(st.integers(0, 99), writer_options, st.sampled_from([None, "w"]), st.sampled_from([None, "w < 3"]))
def test_dictionaries_give_the_statistics_of_their_rows(tmp_path_factory, seed, options, weight, where):
    folder, random = tmp_path_factory.mktemp("tally"), np.random.default_rng(seed)
    for day in range(2):
        write(folder / f"day={day}" / "0.parquet", table_with_repeats(random, 400), **options)
    by_rows = scalers.fit(folder, STEPS, weight=weight, where=where)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "_FEWEST_ENCODED_ROWS", 1)
        patch.setattr(reader, "_MOST_TEXT_BYTES_PER_ROW", 1000)
        patch.setattr(reader, "_MOST_NUMBER_BYTES_PER_ROW", 1000)
        by_entries = scalers.fit(folder, STEPS, weight=weight, where=where)
    assert_frame_equal(by_entries.parameters, by_rows.parameters, rel_tol=1e-13, abs_tol=0)
    assert_frame_equal(by_entries.categories("name"), by_rows.categories("name"))
    assert by_entries.result.missing == by_rows.result.missing
    assert by_entries.result.reports == by_rows.result.reports


def unchecked_text(values):
    """Bytes as text, as PyArrow reads a file's even if they are not UTF-8."""
    return pl.Series(pa.array(values, pa.binary()).view(pa.string()))


def texts_of(pieces, most):
    return st.lists(st.none() | st.lists(st.sampled_from(pieces), max_size=most).map(b"".join))


PIECES = [b"a", b"b", b"\0", "é".encode()]
TEXTS = texts_of(PIECES, 4) | texts_of(PIECES, 9) | texts_of([*PIECES, b"\xff", b"\xfe" * 8], 2)


@given(TEXTS, st.integers(0, 2))
def test_short_text_and_any_other_is_numbered_in_the_order_of_its_bytes(texts, skipped):
    distinct, ids = groups.number_keys(unchecked_text(texts)[skipped:].alias("key0").to_frame())
    expected = sorted(set(texts[skipped:]), key=lambda text: (text is not None, text))
    assert distinct["key0"].cast(pl.Binary).to_list() == expected
    assert [expected[at] for at in ids] == texts[skipped:]


@given(TEXTS.filter(any), TEXTS)
def test_short_text_and_any_other_is_found_only_where_its_bytes_are(known, new):
    places = {text: at for at, text in enumerate(dict.fromkeys(known))}
    wanted = [*known, *new, *(text + ending for text in filter(None, known) for ending in (b"\0", b"a" * 8))]
    found = KeyTable([unchecked_text(list(places))]).find([unchecked_text(wanted)])
    assert found.tolist() == [places.get(text, -1) for text in wanted]


def test_text_that_is_not_utf8_is_not_taken_for_its_neighbour():
    table = KeyTable([pl.Series(["b", None])])
    assert table.find([unchecked_text([b"a\xff", b"\xfe" * 8, b"b"])]).tolist() == [-1, -1, 0]


@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(0, 2)), min_size=1), st.booleans())
def test_integers_in_a_narrow_range_are_numbered_as_those_far_apart(rows, far_apart):
    rows = [(first * 10 ** (17 * far_apart), second) for first, second in rows]
    distinct, ids = groups.number_keys(pl.DataFrame(rows, ["key0", "key1"], orient="row"))
    assert distinct.rows() == sorted(set(rows))
    assert [distinct.row(at) for at in ids.tolist()] == rows


@given(st.lists(st.floats(allow_nan=False), max_size=8).map(sorted), st.lists(st.floats(), min_size=1))
def test_comparing_with_a_short_list_counts_as_a_search_does(edges, x):
    lists, x = Lists.of(np.array([9.0]), np.array(edges, float)), np.array(x)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(numpy_backend, "_WORTH_BISECTING", 0)
        compared = numpy_backend.FUNCTIONS["search"](lists, 1, x)
        patch.setattr(numpy_backend, "_SHORT_LIST", -1)
        searched = numpy_backend.FUNCTIONS["search"](lists, 1, x)
    assert compared.tolist() == searched.tolist() == [sum(edge <= value for edge in edges) for value in x]


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("step", [scalers.Standard, scalers.Robust])
def test_runs_of_groups_leave_the_bits_as_they_are(monkeypatch, step, weight):
    random = np.random.default_rng(0)
    x = random.choice([*random.normal(size=900), np.nan, np.inf], 5000)
    frame = pl.DataFrame({"x": x, "g": random.zipf(1.5, 5000) % 70, "w": random.integers(1, 4, 5000)})
    frame = frame.with_columns(x=pl.when(pl.col("g") % 9 > 0).then("x"))
    whole = scalers.fit(frame, step(["x"], by=["g"]), weight=weight)
    monkeypatch.setattr(ragged, "_VALUES_IN_CACHE", 64)
    assert scalers.fit(frame, step(["x"], by=["g"]), weight=weight).artifact_id == whole.artifact_id


def test_a_long_array_gives_the_bits_of_its_short_parts():
    x = np.random.default_rng(0).normal(size=(30_000, 16))
    fitted = scalers.fit(x, scalers.MinMax(clip=True))
    assert np.array_equal(fitted.transform(x), np.vstack([*map(fitted.transform, np.split(x, 30))]))
