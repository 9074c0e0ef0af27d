import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scalers.stats import moments, numbers, statistics
from scalers.stats.summarise import summarise
from scalers.stats.summary import Summary

BUDGET = numbers.SUMMARY_POINTS
SHAPES = {
    "heavy-tailed": lambda random, n: random.standard_cauchy(n),
    "sorted": lambda random, n: np.sort(random.lognormal(0, 2, n)),
    "two-humped": lambda random, n: random.normal(1000 * (random.random(n) < 0.3), 1),
    "mostly-zero": lambda random, n: random.exponential(1, n) * (random.random(n) < 0.1),
    "prices": lambda random, n: np.where(
        random.random(n) < 0.6, np.floor(x := random.lognormal(5, 1.5, n)) + 0.99, x.round(2)
    ),
}


def summary_of(groups, budget=BUDGET):
    offsets = np.cumsum([0, *map(len, groups)])
    return summarise(
        moments.finite(np.concatenate([np.asarray(group, float) for group in groups]), offsets, None), budget
    )


def rank_error(values, estimates, shares):
    ordered = np.sort(values)
    below, upto = (ordered.searchsorted(estimates, side) / len(values) for side in ("left", "right"))
    return np.maximum(below - shares, shares - upto).max()


@pytest.mark.parametrize(
    ("shape", "fan_in"), [*((shape, statistics.fan_in(is_grouped=False)) for shape in SHAPES), ("prices", 2)]
)
def test_rank_error_over_500_parts(shape, fan_in):
    values = SHAPES[shape](np.random.default_rng(0), 12_000_000)
    parts = (summary_of([part]) for part in np.split(values, 500))
    summary = statistics.fold(parts, lambda some: Summary.merge(some, BUDGET), fan_in)
    shares = np.linspace(0, 1, 20_001)
    error = rank_error(values, summary.percentiles(shares * 100, np.zeros(len(shares), int)), shares)
    assert error <= min(1e-4, summary.rank_error())


group = st.lists(st.integers(-5, 5) | st.floats(-1e6, 1e6), max_size=8)


@given(st.lists(st.tuples(group, group, group), min_size=1, max_size=6), st.randoms(), st.floats(0, 100))
def test_few_values_merge_exactly_in_any_order_and_grouping(parts, random, percent):
    pending = [summary_of(part) for part in parts]
    while len(pending) > 1:
        random.shuffle(pending)
        take = random.randint(2, len(pending))
        pending = [Summary.merge(pending[:take], BUDGET), *pending[take:]]
    for number in range(3):
        values = [value for part in parts for value in part[number]]
        own = pending[0].take(np.array([number]))
        np.testing.assert_array_equal(own.values, np.unique(values))
        if values:
            assert own.percentiles(percent)[0] == pytest.approx(
                np.percentile(values, percent), rel=1e-13, abs=1e-9
            )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("sizes", [[50_000], [0, 30_000, 1, 700]])
def test_a_summary_leaves_the_data_as_it_is_unless_it_may_overwrite_it(shape, sizes):
    values = SHAPES[shape](np.random.default_rng(0), sum(sizes)) + 1e6
    column = moments.finite(values.copy(), np.cumsum([0, *sizes]), None)
    summary = summarise(column, BUDGET)
    np.testing.assert_equal(column.values, values)
    np.testing.assert_equal(vars(summarise(column, BUDGET, overwrite=True)), vars(summary))


@pytest.mark.parametrize("shape", SHAPES)
def test_one_group_is_thinned_as_it_would_be_among_others(shape):
    values = SHAPES[shape](np.random.default_rng(0), 400_000)
    np.testing.assert_equal(vars(summary_of([values])), vars(summary_of([values, [1]]).take(np.array([0]))))


@given(
    st.sampled_from(list(SHAPES)),
    st.lists(st.sampled_from([0, 1, 150, 900, 4000]), min_size=1, max_size=4),
    st.booleans(),
    st.integers(0, 99),
)
def test_a_batch_keeps_the_points_that_thinning_its_exact_summary_would(shape, sizes, is_weighted, seed):
    random = np.random.default_rng(seed)
    values = SHAPES[shape](random, sum(sizes))
    weights = random.integers(1, 9, len(values)) / 4 if is_weighted else None
    column, budget = moments.finite(values, np.cumsum([0, *sizes]), weights), 250 * len(sizes)
    kept, thinned = summarise(column, budget), summarise(column, BUDGET).thin(budget, not is_weighted)
    np.testing.assert_equal(vars(kept), vars(thinned))


def test_large_groups_share_the_budget_and_small_ones_stay_exact():
    random = np.random.default_rng(0)
    groups = [random.normal(size=size) for size in (100, 50_000, 300, 20_000)]
    summary = summary_of(groups, budget=2400)
    assert summary.sizes[[0, 2]].tolist() == [100, 300]
    assert summary.sizes.sum() <= 2400
    for values, median in zip(groups, summary.percentiles(50), strict=True):
        assert rank_error(values, median, 0.5) <= summary.rank_error() < 2e-3
