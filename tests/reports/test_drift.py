import numpy as np
import polars as pl
import pytest
from scipy import stats

import scalers
from tests.support.files import write_parts


def sample(seed, rows=1000):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "normal": random.normal(5, 2, rows),
            "lognormal": random.lognormal(0, 1, rows),
            "poisson": random.poisson(3, rows),
        }
    )


FITTED = scalers.fit(sample(1000, 100_000), distributions=True)


@pytest.mark.parametrize("rows", [1000, 20])
def test_fresh_samples_pass(rows):
    assert [seed for seed in range(100) if not scalers.check(sample(seed, rows), FITTED).ok] == []


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (pl.col("normal") * 100, "std grew"),
        (pl.col("normal") / 1000, "mean moved"),
        (pl.col("normal") + 1.5, "mean moved"),
        (pl.when(pl.col("poisson") > 1).then("normal"), "missing share moved"),
        (pl.lit(None, pl.Float64), "missing share moved"),
        (pl.lit(None), "missing share moved"),
        ((pl.col("normal") - 5).sign() * 2 + 5, "distribution changed"),
        (pl.col("normal").cast(pl.String), "type changed to string"),
        (pl.lit(np.inf), "no finite values"),
        (None, "column is missing"),
    ],
    ids=str,
)
def test_changes_are_flagged_first_with_their_reason(change, reason):
    new = sample(0).drop("normal") if change is None else sample(0).with_columns(normal=change)
    for source in (new, write_parts("in", new.to_arrow(), 3)):
        result = scalers.check(source, FITTED)
        assert (result.drifted, result.table["column"][0]) == (["normal"], "normal")
        assert reason in result.table["reason"][0]


def test_the_measures_are_the_textbook_ones():
    training, new = sample(1, 3000), sample(2, 500)
    for row in scalers.check(new, scalers.fit(training, scalers.Robust())).table.to_dicts():
        old, now = training[row["column"]].to_numpy(), new[row["column"]].to_numpy()
        expected = (
            (now.mean() - old.mean()) / old.std(),
            now.std() / old.std(),
            stats.ks_2samp(old, now).statistic,
        )
        assert (row["shift"], row["std_ratio"], row["distance"]) == pytest.approx(expected)


def test_thresholds_can_be_set():
    assert scalers.check(
        sample(0).with_columns(pl.col("normal") + 1.5), FITTED, max_shift=1, max_distance=0.5
    ).ok


def test_a_constant_column_passes_until_it_moves():
    fitted = scalers.fit(np.full(100, 0.7))
    assert (scalers.check(np.full(30, 0.7), fitted).ok, scalers.check(np.full(30, 0.8), fitted).ok) == (
        True,
        False,
    )


def test_new_data_is_weighted_as_the_training_data_was():
    frame = pl.DataFrame({"x": [0, 10] * 500, "w": [9, 1] * 500})
    fitted = scalers.fit(frame, weight="w")
    assert scalers.check(frame, fitted).ok
    assert scalers.check(frame.drop("w"), fitted).reports == {"unweighted": {"w": 1}}


@pytest.mark.parametrize("change", [pl.lit(5.0), (pl.col("normal") - 5) / 20 + 5])
def test_a_std_that_fell_tenfold_is_flagged(change):
    result = scalers.check(sample(0).with_columns(normal=change), scalers.fit(sample(1, 5000)))
    assert result.table.filter("drifted")["column", "reason"].rows() == [("normal", "std fell")]


def test_a_std_may_fall_where_it_rests_on_rare_values():
    x = np.random.default_rng(0).normal(size=20_000)
    rare = np.arange(len(x)) % 5000 == 4999
    training = pl.DataFrame({"flag": rare * 1, "spiky": np.where(rare, 1e6, x)})
    assert scalers.check(training.head(1000), scalers.fit(training)).ok


MOVED = sample(0).with_columns(pl.col("normal") + 1.5, pl.col("poisson") + 2)


@pytest.mark.parametrize(
    ("options", "drifted"),
    [
        ({}, {"normal", "poisson"}),
        ({"columns": "*normal"}, {"normal"}),
        ({"exclude": ["normal"]}, {"poisson"}),
        ({"column_limits": {"normal": {"max_shift": 1}}}, {"poisson"}),
        ({"max_shift": 2, "column_limits": {"p*": {"max_shift": 1}}}, {"poisson"}),
        ({"column_limits": {"normal": {"max_shift": 0.5}, "*": {"max_shift": np.inf}}}, {"normal"}),
    ],
)
def test_columns_can_be_picked_and_given_their_own_limits(options, drifted):
    assert set(scalers.check(MOVED, FITTED, max_distance=1, **options).drifted) == drifted


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["norml"]}, "did you mean 'normal'"),
        ({"exclude": "z*"}, "no column 'z\\*'"),
        ({"exclude": "*"}, "leave no column"),
        ({"columns": [3]}, "must be text"),
        ({"max_unseen": 0}, "max_unseen must be a number above 0"),
        ({"column_limits": {"norml": {}}}, "did you mean 'normal'"),
        ({"column_limits": {"normal": {"shift": 1}}}, "did you mean 'max_shift'"),
        ({"column_limits": {"normal": {"max_shift": "3"}}}, "max_shift for 'normal' must be a number"),
        ({"column_limits": {"normal": 3}}, "must be a table"),
        ({"column_limits": ["normal"]}, "must map names"),
    ],
    ids=str,
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(scalers.ConfigError, match=message):
        scalers.check(MOVED, FITTED, **options)


def test_a_new_column_is_mentioned_and_is_no_drift():
    result = scalers.check(sample(0).with_columns(extra=pl.lit("a")), FITTED)
    assert (result.ok, result.new_columns) == (True, ["extra"])
    assert "new columns, not checked: extra" in repr(result)
