from collections import Counter

import dask
import dask.dataframe as dd
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scalers
from scalers.execution.runner import Runner
from scalers.execution.stage import Stage, build_graph


@given(count=st.integers(0, 40), fan_in=st.integers(2, 9), chained=st.booleans(), slices=st.integers(1, 3))
def test_results_are_merged_once_each_and_in_order(count, fan_in, chained, slices):
    stage = Stage(
        "spelling",
        lambda prefix, item, token: f"{prefix}{item}",
        "#",
        [item for item in range(count) for _ in range(slices)],
        "".join,
        fan_in=fan_in,
        chained=chained,
        slices=slices,
        join_slices="+".join,
    )
    assert Runner(None).run(stage) == "".join("+".join([f"#{item}"] * slices) for item in range(count))


@given(count=st.integers(2, 20), shards=st.integers(2, 5))
def test_no_merge_sees_the_values_of_two_shards(count, shards):
    def merge(parts):
        assert len({value % shards for part in parts for value in part}) == 1
        return sum(parts, Counter())

    stage = Stage(
        "counting",
        lambda _, values, token: Counter(values),
        None,
        [range(10)] * count,
        merge,
        fan_in=3,
        split=lambda counts, n: [Counter({v: counts[v] for v in counts if v % n == at}) for at in range(n)],
        join=lambda parts: sum(parts, Counter()),
    )
    graph = build_graph(stage, shards=shards, copy_shared=False)
    assert len(graph.roots) == shards
    assert graph.join_roots(dask.get(graph.tasks, graph.roots)) == dict.fromkeys(range(10), count)


def test_a_dask_frame_is_computed_once_on_its_own_scheduler():
    calls, progress = [], []

    def counting(graph, keys, **options):
        calls.append(keys)
        return dask.get(graph, keys, **options)

    frame = dd.from_pandas(pd.DataFrame({"x": [10.0, 14.0] * 3}), 3)
    with dask.config.set(scheduler=counting):
        fitted = scalers.fit(frame, progress=lambda *step: progress.append(step))
    assert (len(calls), progress[-1]) == (1, ("reading", 3, 3))
    assert fitted.transform_one({"x": 16}) == {"x": 2}


@pytest.mark.parametrize("job", [scalers.fit, scalers.transform, scalers.check])
def test_a_misspelt_keyword_gets_a_hint(job):
    with pytest.raises(scalers.ConfigError, match=r"no argument 'worker'\nhint: did you mean 'workers'"):
        job("in", worker=2)
