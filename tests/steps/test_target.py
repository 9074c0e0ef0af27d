"""Target encoding, beside scikit-learn's TargetEncoder."""

import zlib
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import scalers
from scalers import ConfigError, DataError, ScalersError, Standard, TargetMean
from tests.support.files import write
from tests.support.twins import FoldedTargetEncoder

STEP = TargetMean(["x"], target="y", fold_by="id")


def draw(seed, rows=200):
    random = np.random.default_rng(seed)
    category = random.zipf(1.5, rows).clip(max=30)
    return pl.DataFrame(
        {
            "id": random.integers(-1000, 1000, rows),
            "x": [None if number == 2 else f"c{number}" for number in category],
            "y": random.random(rows) < 0.3 if seed % 2 else random.normal(1e6 + category % 3, 1),
        }
    )


@pytest.mark.parametrize("smooth", ["auto", 0.5, 20])
@pytest.mark.parametrize("id_is_text", [False, True])
def test_values_are_those_of_target_encoder_with_the_same_folds(smooth, id_is_text):
    for seed in range(6):
        frame, folds = draw(seed), 2 + seed
        new = pl.DataFrame({"x": ["c1", None, "c30", "unknown"]})
        fold = frame["id"].to_numpy() % folds
        if id_is_text:
            frame = frame.with_columns(pl.format("ид {}", "id").alias("id"))
            fold = [zlib.crc32(text.encode()) % folds for text in frame["id"]]
        twin = FoldedTargetEncoder(fold, smooth)
        expected = twin.fit_transform(frame[["x"]].to_numpy(), frame["y"].cast(float))[:, 0]

        fitted = scalers.fit(frame, TargetMean(["x"], target="y", fold_by="id", folds=folds, smooth=smooth))
        np.testing.assert_allclose(fitted.transform(frame)["x"], expected, rtol=1e-13, atol=1e-13)
        np.testing.assert_allclose(
            fitted.transform(new, new_rows=True)["x"], twin.transform(new.to_numpy())[:, 0], rtol=1e-13
        )


def test_a_random_target_does_not_leak_into_its_own_rows():
    random, rows = np.random.default_rng(0), 20_000
    frame = pl.DataFrame(
        {"id": range(rows), "x": random.integers(0, rows // 3, rows), "y": random.random(rows)}
    )
    fitted = scalers.fit(frame, STEP)
    assert abs(np.corrcoef(fitted.transform(frame)["x"], frame["y"])[0, 1]) < 0.03
    assert np.corrcoef(fitted.transform(frame, new_rows=True)["x"], frame["y"])[0, 1] > 0.4


def test_no_row_depends_on_a_target_of_its_own_fold():
    frame = draw(0).with_columns(shop=pl.col("id") % 7)
    in_fold = frame["id"] % 5 == 0
    changed = frame.with_columns(y=pl.when(in_fold).then(-pl.col("y")).otherwise("y"))
    for step in (STEP, TargetMean(["x"], target="y", fold_by="id", by=["shop"])):
        before, after = (scalers.fit(rows, step).transform(frame)["x"] for rows in (frame, changed))
        assert before.filter(in_fold).equals(after.filter(in_fold))
        assert not before.equals(after)


def test_rows_without_a_target_are_left_out():
    frame = draw(0).with_columns(y=pl.when(pl.col("id") % 3 > 0).then("y"))
    with_gaps, without = (
        scalers.fit(rows, STEP).transform(frame)["x"] for rows in (frame, frame.drop_nulls("y"))
    )
    np.testing.assert_allclose(with_gaps, without, rtol=1e-14)


def test_rows_without_a_fold_must_be_called_new():
    fitted = scalers.fit(draw(0), STEP)
    expected = fitted.transform(pl.DataFrame({"x": ["c1"]}), new_rows=True)["x"][0]
    assert fitted.transform_one({"x": "c1"}) == {"x": expected}
    for rows in ({"x": ["c1"]}, {"x": ["c1", "c1"], "id": [1, None]}):
        with pytest.raises(ScalersError, match=r"(?s)'id'.*new.rows"):
            fitted.transform(pl.DataFrame(rows))
        with pytest.raises(ScalersError, match=r"(?s)'id'.*new.rows"):
            scalers.transform(write("in/data.parquet", rows).parent, "out", fitted)


def test_patterns_and_defaults_pass_over_the_target_and_the_fold():
    assert scalers.fit(draw(0).with_columns(z=1.5), [STEP, Standard()]).output_columns == ["x", "z"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.col("y").cast(pl.String), "'y'"),
        (pl.col("id") * 5, "fold 1 of 5 has no row"),
        (pl.lit(None, pl.Float64).alias("y"), "no values"),
        (pl.when(pl.col("id") > 0).then("id"), "'id'"),
    ],
)
def test_data_that_cannot_be_fitted_is_refused(change, message):
    with pytest.raises(DataError, match=message):
        scalers.fit(write("in/data.parquet", draw(0).with_columns(change)), STEP)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either `fold_by` or `as_of`"),
        ({"fold_by": "x"}, "column that it encodes"),
        ({"fold_by": "id", "by": ["y"]}, "would leak"),
        ({"as_of": "y"}, "would leak"),
    ],
)
def test_options_that_would_leak_are_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        TargetMean(["x"], target="y", **options)


DAYS = [date(2026, 1, 1 + at) for at in range(10)]
HOURS = [datetime(2026, 1, 1, 1 + at, tzinfo=UTC) for at in range(20)]


@pytest.mark.parametrize(
    ("values", "stored", "given"),
    [
        (range(10), False, [pl.Int8, pl.Float64, pl.String]),
        (range(10), True, [pl.UInt64, pl.Float32, pl.String]),
        ([str(at) for at in range(30)], True, [pl.Int64, pl.Float64, pl.Categorical]),
        ([f"shop {at}" for at in range(30)], False, [pl.String]),
        (DAYS, False, [pl.Date, pl.Datetime("ns"), pl.String]),
        (DAYS, True, [pl.Datetime("ms"), pl.String]),
        (HOURS, True, [pl.Datetime("ns", "Asia/Tokyo"), pl.String]),
    ],
)
def test_a_row_has_one_fold_however_its_key_comes(values, stored, given):
    random = np.random.default_rng(0)
    frame = pl.DataFrame({"id": list(values) * 4}).sort("id")
    frame = frame.with_columns(x=pl.lit("a"), y=random.random(frame.height))
    if stored:
        write("in/data.parquet", frame)
    else:
        frame.write_parquet("in", partition_by="id")
        for path in Path("in").glob("*/*.parquet"):
            pl.read_parquet(path).drop("id").write_parquet(path)
    fitted = scalers.fit("in", TargetMean(["x"], target="y", fold_by="id", folds=3, smooth=0))

    for dtype in given:
        rows = frame.with_columns(pl.col("id").cast(dtype))
        encoded = fitted.transform(rows)
        assert encoded["x"].n_unique() == 3
        for (mean,), fold in encoded.group_by("x"):  # each is the mean of exactly the other rows
            assert mean == pytest.approx((frame["y"].sum() - fold["y"].sum()) / (frame.height - fold.height))
        assert fitted.transform_one(rows.row(-1, named=True))["x"] == encoded["x"][-1]


def test_a_fold_key_that_is_text_in_some_files_alone_is_refused():
    write("in/a.parquet", draw(0))
    write("in/b.parquet", draw(1).with_columns(pl.col("id").cast(pl.String)))
    with pytest.raises(DataError, match="'id' is int64 and string in different files"):
        scalers.fit("in", STEP)
