import numpy as np
import polars as pl
import pytest

import scalers
from scalers import Frequency, MissingFlag, OneHot, Ordinal, Standard
from tests.support.files import write_parts


def orders(seed, rows=2000, colours=(0.5, 0.3, 0.2)):
    random = np.random.default_rng(seed)
    shop = random.choice(["north", "south", "tiny"], rows, p=[0.6, 0.37, 0.03])
    return pl.DataFrame(
        {
            "shop": shop,
            "till": random.integers(0, 2, rows),
            "day": random.integers(0, 20, rows),
            "price": random.normal(np.where(shop == "north", 100, 10), 2),
            "colour": random.choice(["red", "green", "blue"], rows, p=colours),
            "note": random.choice(["a", "b"], rows),
        }
    )


TRAINING, NEW = orders(0, 10_000), orders(1)
FITTED = scalers.fit(TRAINING, [Standard(["price"], by="shop"), OneHot(["colour"]), MissingFlag(["note"])])
TINY_DOUBLED = NEW.with_columns(pl.col("price") * pl.when(pl.col("shop") == "tiny").then(2).otherwise(1))


def reasons(result):
    return dict(result.table.filter("drifted")["column", "reason"].rows())


def finding(result, measure):
    return result.measures.filter(measure=measure, flagged=True).row(0, named=True)


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (NEW, {}),
        (NEW.drop("shop"), {"shop": "key column is missing"}),
        (NEW.with_columns(pl.col("shop").str.to_uppercase()), {"shop": "unseen groups"}),
        (NEW.with_columns(shop=None), {"shop": "missing share moved"}),
        (NEW.with_columns(shop=pl.date(2026, 1, 1)), {"shop": "type changed to date"}),
        (NEW.with_columns(colour=[1]), {"colour": "type changed to list<int64>"}),
        (TINY_DOUBLED, {"price": "group mean moved"}),
        (NEW.drop("colour", "note"), {"colour": "column is missing", "note": "column is missing"}),
        (NEW.with_columns(pl.col("colour").str.to_uppercase()), {"colour": "unseen categories"}),
        (NEW.with_columns(pl.col("colour").cast(pl.Categorical)), {}),
        (NEW.with_columns(colour=None), {"colour": "missing share moved"}),
        (NEW.with_columns(colour=pl.lit("red")), {"colour": "category shares moved"}),
        (NEW.with_columns(note=pl.when(pl.col("till") > 0).then("note")), {"note": "missing share moved"}),
        (NEW.with_columns(note=pl.lit("any text")), {}),
    ],
)
def test_each_fault_is_flagged_and_nothing_else(new, expected):
    for source in (new, write_parts("in", new.to_arrow(), 2)):
        assert reasons(scalers.check(source, FITTED)) == expected


@pytest.mark.parametrize("options", [{}, {"as_of": "day"}])
def test_a_group_that_moved_is_named_with_its_means(options):
    fitted = scalers.fit(TRAINING, Standard(["price"], by="shop", **options))
    found = finding(scalers.check(TINY_DOUBLED, fitted), "group mean moved")
    old, new = (frame.filter(shop="tiny")["price"] for frame in (TRAINING, TINY_DOUBLED))
    assert found["value"] == pytest.approx((new.mean() - old.mean()) / old.std(ddof=0))
    assert found["examples"] == [
        {"name": "shop=tiny", "training": pytest.approx(old.mean()), "new": pytest.approx(new.mean())}
    ]


def test_a_skewed_group_is_flagged_for_tripling_but_not_for_one_outlier():
    random = np.random.default_rng(0)
    training = pl.DataFrame({"k": np.arange(6000) % 20, "x": random.exponential(1, 6000)})
    fitted, new = scalers.fit(training, Standard(["x"], by="k")), training.head(800)
    for rows, factor, expected in ((pl.col("k") == 0, 3, ["x"]), (pl.int_range(800) == 0, 100, [])):
        changed = new.with_columns(pl.col("x") * pl.when(rows).then(factor).otherwise(1))
        assert scalers.check(changed, fitted).drifted == expected


def test_keys_of_several_columns_are_judged_together():
    fitted = scalers.fit(TRAINING, Standard(["price"], by=["shop", "till"], as_of="day"))
    new = NEW.with_columns(pl.col("till") * 7).drop("day")
    result = scalers.check(new, fitted)
    assert reasons(result) == {"day": "key column is missing", "shop, till": "unseen groups"}
    found = finding(result, "unseen groups")
    assert (found["value"], found["examples"][0]["name"]) == (pytest.approx(NEW["till"].mean()), "north/7")
    assert scalers.check(new, fitted, exclude=["till", "day"]).ok


def test_category_change_is_the_total_variation():
    new = orders(2, colours=(0.2, 0.3, 0.5))
    moves = [(new["colour"] == c).mean() - (TRAINING["colour"] == c).mean() for c in ("red", "green", "blue")]
    found = finding(scalers.check(new, FITTED), "category shares moved")
    assert found["value"] == pytest.approx(np.abs(moves).sum() / 2)
    assert {example["name"] for example in found["examples"]} == {"red", "blue"}
    assert scalers.check(new, FITTED, max_category_change=0.4).ok


@pytest.mark.parametrize("rows", [20, 5000])
def test_many_groups_and_rare_categories_raise_no_alarm_by_chance(rows):
    def sample(seed, rows):
        random = np.random.default_rng(seed)
        return pl.DataFrame(
            {
                "group": random.integers(0, 500, rows),
                "skewed": random.lognormal(0, 1, rows),
                "word": random.zipf(1.1, rows),
                "even": random.integers(0, 80, rows),
                "id": random.integers(0, 2**62, rows),
            }
        )

    steps = [Standard(["skewed"], by="group"), Frequency(["word", "even"]), Ordinal(["id"])]
    fitted = scalers.fit(sample(100, 30_000), steps)
    assert [seed for seed in range(15) if not scalers.check(sample(seed, rows), fitted).ok] == []


def test_an_array_is_checked_without_the_keys_that_it_cannot_hold():
    frame = pl.DataFrame({"shop": ["a", "b"] * 50, "x": [1.0, 2, 3, 4] * 25, "y": [0.0, 1] * 50})
    fitted = scalers.fit(frame, scalers.Standard(by=["shop"]))
    array = frame["x", "y"].to_numpy()
    assert scalers.check(array, fitted).drifted == ["shop"]
    assert scalers.check(array * [100, 1], fitted, exclude=["shop"]).drifted == ["x"]
