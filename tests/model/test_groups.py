from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import scalers
from scalers import Standard
from scalers.stats import batch, numbers
from tests.support.files import read_all, scale, write, write_parts

TRAINING = pl.DataFrame({"k": ["a", "a", None, None, "empty"], "x": [0, 2, 10, 14, None]})
NEW = pl.DataFrame({"k": ["a", None, "empty", "new"], "x": [2, 14, 6.5, 6.5]}, strict=False)


def by_folder(*keys):
    for number, key in enumerate(keys):
        write(f"in/k={key}/part.parquet", {"x": [number * 10 - 1, number * 10 + 1]})
    return scalers.fit("in", Standard(by=["k"]))


@pytest.mark.parametrize(("unseen", "expected"), [("global", 0), ("null", None)])
def test_unseen_groups_and_groups_with_no_values(unseen, expected):
    fitted = scalers.fit(TRAINING, Standard(by=["k"], unseen=unseen))
    with pytest.warns(scalers.ScalersWarning, match=r"did not see: x \(2 rows\)"):
        assert fitted.transform(NEW)["x"].to_list() == [1, 1, expected, expected]
    assert [fitted.transform_one(row)["x"] for row in NEW.to_dicts()] == [1, 1, expected, expected]
    write(
        "in/a.parquet",
        NEW.to_arrow().cast(
            NEW.to_arrow().schema.set(1, NEW.to_arrow().schema.field("x").with_nullable(False))
        ),
    )
    assert scalers.transform("in", "out", fitted).reports == {"unseen": {"x": 2}}
    assert read_all("out")["x"].to_pylist() == [1, 1, expected, expected]


def test_an_unseen_group_can_be_an_error():
    with pytest.raises(scalers.DataError, match="unseen group k = 'empty'"):
        scalers.fit(TRAINING, Standard(by=["k"], unseen="error")).transform(NEW)


def test_an_unseen_partition_is_counted_by_its_rows():
    fitted = by_folder("a")
    write("in/k=b/part.parquet", {"x": [0, 1, 2]})
    result = scalers.transform("in", "out", fitted)
    assert (result.reports, result.chunks) == ({"unseen": {"x": 3}}, {"dictionary": 2})


def test_the_parameters_have_a_row_for_the_whole_and_for_each_group():
    fitted = scalers.fit(TRAINING, Standard(by=["k"]))
    assert fitted.parameters["group", "center"].rows() == [
        (None, 6.5),
        ({"k": None}, 12),
        ({"k": "a"}, 1),
        ({"k": "empty"}, 6.5),
    ]
    assert fitted.result.reports == {"empty_groups": {"x": 1}, "small_groups": {"k": 3}}


@pytest.mark.parametrize(
    ("folders", "key"),
    [
        (("1", "007"), 7),
        (("1", "007"), 7.0),
        (("x", "7"), 7),
        (("0.5", "1.50"), 1.5),
        (("false", "True"), True),
        (("2026-01-01", "2026-01-02"), date(2026, 1, 2)),
        (("2026-01-01", "2026-01-02 10%3A00%3A00"), datetime(2026, 1, 2, 10)),
    ],
)
def test_a_folders_text_matches_a_typed_key(folders, key):
    fitted = by_folder(*folders)
    assert (
        fitted.transform(pl.DataFrame({"k": [key], "x": [11]}))["x"][0]
        == fitted.transform_one({"k": key, "x": 11})["x"]
        == 1
    )


@pytest.mark.parametrize(
    "keys",
    [
        pl.Series(["007", "x", None]),
        pl.Series([7.0, 7.5, np.nan]),
        pl.Series([7, 8, None], dtype=pl.UInt64),
        pl.Series(["7", "x", None], dtype=pl.Categorical),
    ],
    ids=lambda keys: str(keys.dtype),
)
def test_integer_keys_match_other_types(keys):
    fitted = scalers.fit(
        pl.DataFrame({"k": [7, None], "x": [1, 3]}, {"k": pl.Int8, "x": pl.Int8}),
        Standard(by=["k"], unseen="null"),
    )
    assert fitted.transform(pl.DataFrame({"k": keys, "x": 3}))["x"].to_list() == [2, None, 0]


def test_groups_that_would_collide_are_an_error():
    with pytest.raises(scalers.DataError, match="'007' and '7' collide"):
        by_folder("007", "7").transform(pl.DataFrame({"k": [7], "x": [1]}))


def test_a_key_may_be_stored_in_some_files_and_a_folder_in_others():
    write("in/k=10/a.parquet", {"x": [0]})
    write("in/k=2/a.parquet", {"x": [7]})
    write("in/mixed.parquet", {"x": [9, 2], "k": [2, 10]})
    write("in/z.parquet", {"x": [5]})
    for method in (Standard, scalers.Robust):
        assert scale("in", method(by=["k"]), method.__name__)["x"].to_pylist() == [-1, -1, 1, 1, 0]


def test_steps_with_different_keys_share_an_artifact():
    frame = pl.DataFrame(
        {
            "k": [1, 1, 2, 2],
            "j": ["a", "b", "a", "b"],
            "x": [0, 2, 10, 14],
            "y": [0, 10, 2, 14],
            "z": [1, 2, 3, 4],
        }
    )
    scalers.fit(
        frame, [Standard(["x"], by=["k"]), Standard(["y"], by=["j"]), scalers.MinMax(["z"], by=["j", "k"])]
    ).save("a.parquet")
    assert scalers.load("a.parquet").transform(frame)["x", "y", "z"].rows() == [
        (-1, -1, 0),
        (1, -1, 0),
        (-1, 1, 0),
        (1, 1, 0),
    ]


def test_shrink_blends_in_rows_of_the_whole():
    # The whole has mean 6.5 and variance 32.75; group a has 2 rows with mean 1 and variance 1.
    found = scalers.fit(TRAINING, Standard(by=["k"], shrink=6)).parameters.filter(
        pl.col("group").struct["k"] == "a"
    )
    assert found["center", "scale"].row(0) == pytest.approx(
        ((2 * 1 + 6 * 6.5) / 8, ((2 * 1 + 6 * 32.75) / 8) ** 0.5)
    )


def test_grouping_by_an_id_is_refused_before_any_statistics(monkeypatch):
    monkeypatch.delattr(batch.Batch, "add")
    frame = pl.DataFrame({"id": np.arange(600_000)}).with_columns(
        pl.lit(1, pl.Int8).alias(f"c{number}") for number in range(20)
    )
    with pytest.raises(scalers.LimitError, match="is one of the keys an id"):
        scalers.fit(frame, Standard(by=["id"]))


def test_summaries_share_a_budget_and_say_how_rough_they_are(monkeypatch):
    for module in (batch, numbers):
        monkeypatch.setattr(module, "SUMMARY_POINTS", 10_000)
    frame = pl.DataFrame(
        {
            "k": np.arange(100_000) % 20,
            "id": np.arange(100_000) % 200,
            "x": np.random.default_rng(0).random(100_000),
        }
    )
    result = scalers.fit(frame, scalers.Robust(["x"], by=["k"])).result
    assert (1 / 500 < result.rank_error < 1 / 300, result.reports) == (True, {"rough_quantiles": {"x": 1}})
    with pytest.raises(scalers.LimitError, match="coarser keys"):
        scalers.fit(frame, scalers.Robust(["x"], by=["id"]))


@pytest.mark.parametrize(
    "keys",
    [
        [date(2026, 1, 1), None],
        [datetime(2026, 1, 1, tzinfo=UTC), None],
        [True, False],
        [1.5, np.nan],
        [Decimal("1.50"), None],
        [timedelta(1), None],
        [b"a", b"\xff"],
        np.uint64([2**63 + 1, 2**63 + 2]),
        np.float32([0.1, 0.2]),
    ],
    ids=str,
)
def test_each_kind_of_key_survives_the_artifact(keys):
    data = pa.table({"k": keys, "x": [1, 5]})
    scalers.fit(write_parts("in", data, 2), Standard(["x"], by=["k"], unseen="error"), output="a.parquet")
    fitted = scalers.load("a.parquet")
    scalers.transform("in", "out", fitted)
    assert read_all("out")["x"].to_pylist() == fitted.transform(data)["x"].to_pylist() == [0, 0]
