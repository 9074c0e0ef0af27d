import numpy as np
import pytest

from scalers import ragged


@pytest.mark.parametrize(("side", "precedes"), [("right", np.less_equal), ("left", np.less)])
@pytest.mark.parametrize("search", [ragged.search, ragged.bisect])
@pytest.mark.parametrize("sizes", [[0], [1], [1000], [8, 8, 8], [0, 0], [5, 0, 1, 64, 65, 2, 0]])
def test_each_value_is_found_in_its_own_segment(search, sizes, side, precedes):
    random, offsets = np.random.default_rng(0), ragged.offsets_of(np.array(sizes))
    segments = [np.sort(random.integers(0, 40, size)).astype(float) for size in sizes]
    x = np.append(random.integers(-2, 84, 3000) / 2, [-np.inf, np.inf])
    owners = random.integers(0, len(sizes), len(x))
    expected = [offsets[at] + precedes(segments[at], y).sum() - 1 for at, y in zip(owners, x, strict=True)]
    assert search(np.concatenate(segments), offsets, owners if sizes[1:] else 0, x, side).tolist() == expected


@pytest.mark.parametrize("sizes", [[0, 3, 0, 40], [50_000, 0, 20_000]])
def test_true_flags_are_counted_in_short_and_in_long_segments(sizes):
    flags, offsets = np.random.default_rng(0).random(sum(sizes)) < 0.3, np.cumsum([0, *sizes])
    assert ragged.count_true(flags, offsets).tolist() == list(map(sum, np.split(flags, offsets[1:-1])))
