"""A chain must give what its steps give when they are fitted one after another."""

import numpy as np
import polars as pl
import pytest

import scalers
from scalers import (
    Bins,
    Chain,
    Clip,
    ConfigError,
    Frequency,
    Impute,
    MaxAbs,
    MinMax,
    MissingFlag,
    OneHot,
    Ordinal,
    Power,
    Quantile,
    Robust,
    Squash,
    Standard,
    TargetMean,
    UnitLength,
    Winsorize,
)
from tests.support import examples
from tests.support.examples import Pareto, assert_same, changed
from tests.support.files import write_parts

OF_NUMBERS = [
    Impute(),
    Impute(strategy="median"),
    Impute(strategy="most_frequent"),
    Impute(strategy="constant", value=-3),
    Standard(),
    Standard(fill="median", ddof=1),
    MinMax(feature_range=(1, 2)),
    MinMax(quantile_range=(10, 90), clip=True),
    MaxAbs(),
    Robust(),
    Clip(lower=0.2),
    Winsorize(quantile_range=(10, 80)),
    Squash(),
    Quantile(n_quantiles=7),
    Bins(n_bins=7, strategy="uniform"),
    Pareto(),
]
OF_CATEGORIES = [Ordinal(max_categories=4), Frequency(), TargetMean(target="late", fold_by="id", folds=3)]


def one_after_another(links, column, training, new, by=(), **options):
    for link in links:
        fitted = scalers.fit(
            training, changed(link, columns=[column], by=() if link.is_ungrouped else by), **options
        )
        training, new = fitted.transform(training), fitted.transform(new)
    return new


def assert_chain_equals_steps(links, column, training, by=(), tolerance=1e-9, **options):
    new = examples.orders(new=True).filter(pl.col("shop").ne_missing("new"))
    made = scalers.fit(training, Chain([column], steps=links, by=by), **options).transform(new)
    expected = one_after_another(links, column, training, new, by, **options)
    assert_same(made.fill_nan(None), expected.fill_nan(None), tolerance)


@pytest.mark.parametrize("seed", range(60))
def test_random_chains_of_numbers(seed):
    random = np.random.default_rng(seed)
    links = [OF_NUMBERS[at] for at in random.integers(0, len(OF_NUMBERS), random.integers(2, 5))]
    training = examples.orders().with_columns(w=random.integers(0, 4, 600))
    by, weight = [(), ("shop",)][seed % 2], [None, None, "w"][seed % 3]
    assert_chain_equals_steps(links, "ac"[seed % 4 // 2], training, by, weight=weight)


@pytest.mark.parametrize("seed", range(24))
def test_random_chains_of_categories(seed):
    random = np.random.default_rng(seed)
    links = [OF_CATEGORIES[seed % 3], *(OF_NUMBERS[at] for at in random.integers(0, len(OF_NUMBERS), 2))]
    if seed % 4 > 1:
        links.insert(0, Impute(strategy=["most_frequent", "constant"][seed % 2]))
    assert_chain_equals_steps(links, "colour", examples.orders(), [(), ("shop",)][seed // 12])


@pytest.mark.parametrize(
    ("column", "links"),
    [
        ("colour", [Impute(strategy="most_frequent"), OneHot()]),
        ("c", [Bins(n_bins=4), OneHot()]),
        ("c", [Impute(), Bins(n_bins=4), Frequency()]),
        ("a", [Bins(n_bins=4), TargetMean(target="late", fold_by="id"), Standard()]),
        ("a", [Impute(), Standard(), Power()]),
        ("a", [Clip(upper=5), Standard(log1p=True)]),
    ],
)
def test_usual_chains(column, links):
    assert_chain_equals_steps(links, column, examples.orders(), tolerance=1e-6)


@pytest.mark.parametrize("first", [Winsorize(), Squash(), Impute(), Standard(), Bins()])
def test_infinite_values_count_once_a_step_has_made_them_finite(first):
    infinite = pl.when(pl.col("id") % 9 == 0).then(np.inf).when(pl.col("id") % 17 == 0).then(-np.inf)
    assert_chain_equals_steps(
        [first, Standard()], "c", examples.orders().with_columns(c=infinite.otherwise("c"))
    )


def test_a_flag_can_be_scaled_beside_its_column():
    frame = pl.DataFrame({"x": [1.0, None]})
    made = scalers.fit(frame, Chain(steps=[MissingFlag(), Standard()])).transform(frame)
    assert made.rows(named=True) == [{"x": 1, "x_missing": -1}, {"x": None, "x_missing": 1}]


def test_a_chain_on_two_million_rows_reads_what_one_step_reads():
    values = np.random.default_rng(0).lognormal(3, 1.5, 2_000_000)
    write_parts("in", {"x": values}, 5)
    fitted = scalers.fit("in", Chain(["x"], steps=[Winsorize(), Standard(log1p=True)]))
    assert fitted.result.bytes_read == scalers.fit("in", Standard()).result.bytes_read > values.nbytes

    frame = pl.DataFrame({"x": values})
    clipped = scalers.fit("in", Winsorize()).transform(frame)["x"].to_numpy()
    shares_beyond = [np.mean(values < clipped.min()), np.mean(values > clipped.max())]
    np.testing.assert_allclose(shares_beyond, 0.01, atol=1e-4)
    logs = np.log1p(clipped)
    np.testing.assert_allclose(fitted.transform(frame)["x"], (logs - logs.mean()) / logs.std(), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": []}, "give its `steps`"),
        ({"steps": [OneHot(), Standard()]}, "onehot must come last"),
        ({"steps": [UnitLength(), Standard()]}, "unit must come last"),
        ({"steps": [Standard(["x"])]}, "`columns` belongs to the chain"),
        ({"steps": [Standard(by=["shop"])]}, "`by` belongs to the chain"),
        ({"steps": [Chain(steps=[Standard()])]}, "cannot hold a chain"),
        ({"steps": [Impute(), Ordinal()], "as_of": "day"}, "ordinal cannot be used with `as_of`"),
        ({"steps": [TargetMean(target="late")]}, "either `fold_by` or `as_of`"),
    ],
)
def test_chains_that_cannot_work_are_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        Chain(**options)
