"""Small inputs on which other scalers have gone wrong, through files and through frames."""

from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import scalers
from scalers import MaxAbs, MeanNorm, MinMax, Power, Quantile, Robust, Standard, UnitLength
from tests.support.files import read_all, scale, write, write_parts

nan, inf = np.nan, np.inf


@pytest.fixture(params=["files", "frame"])
def scaled(request):
    def run(step, training, new=None):
        training = pa.table({"x": training})
        new = training if new is None else pa.table({"x": new})
        if request.param == "frame":
            return scalers.fit(training, step).transform(new)["x"]
        fitted = scalers.fit(write_parts("training", training, 3), step)
        scalers.transform(write_parts("new", new, 2), "out", fitted, overwrite=True)
        return read_all("out")["x"]

    return run


EXACT = {
    "a constant gives 0": (Standard(), [0.7] * 1000, None, [0] * 1000),
    "a constant gives the low end": (MinMax(feature_range=(2, 3)), [0.7] * 3, None, [2] * 3),
    "a constant has a scale of 1": (Standard(), [8, 8], [8, 11, nan], [0, 3, nan]),
    "maxabs of a constant": (MaxAbs(), [8, 8], None, [1, 1]),
    "maxabs of zeros": (MaxAbs(), [0, 0], [0, 2], [0, 2]),
    "the range of int8": (MinMax(), pa.array([-128, 127], pa.int8()), None, [0, 1]),
    "the range of int64": (MinMax(), [-(2**63), 2**63 - 1], None, [0, 1]),
    "the range of uint32": (MinMax(), pa.array([0, 2**32 - 1], pa.uint32()), None, [0, 1]),
    "the range of uint64": (MinMax(), pa.array([0, 2**64 - 1], pa.uint64()), None, [0, 1]),
    "minmax of huge values": (MinMax(), [1e200, 3e200], None, [0, 1]),
    "minmax of tiny values": (MinMax(), [1e-200, 3e-200], None, [0, 1]),
    "49 / 49 is 1": (MinMax(), [0, 49], [0, 49, 98], [0, 1, 2]),
    "clip": (MinMax(clip=True), [0, 49], [-5, 98], [0, 1]),
    "the ends of any range": (MinMax(feature_range=(-0.3, 0.1)), [3, 52], None, [-0.3, 0.1]),
    "integers are not truncated": (MinMax(), pa.array([2, 3, 6], pa.int32()), None, [0, 0.25, 1]),
    "decimals": (
        MinMax(),
        pa.array([Decimal("-0.07"), Decimal("19.99")], pa.decimal128(12, 2)),
        None,
        [0, 1],
    ),
    "ddof is 0": (Standard(), [10, 14], None, [-1, 1]),
    "inf is left out": (Standard(), [1, 3, inf], None, [-1, 1, inf]),
    "an IQR of 0": (Robust(), [4, 7, 7, 7, 16], None, [-3, 0, 0, 0, 9]),
    "linear quantiles": (Robust(), [0, 10, 20, 50], None, [-0.75, -0.25, 0.25, 1.75]),
    "ties share a rank": (Quantile(), [1] * 100 + [2] * 800 + [3] * 100, [1, 2, 3], [0, 0.5, 1]),
    "ranks beyond the range": (Quantile(), [1, 2, 3], [-inf, 0, 4, inf], [0, 0, 1, 1]),
    "power of a constant": (Power(), [5, 5, 5], None, [0, 0, 0]),
    "fill leaves the statistics alone": (Standard(fill=5), [1, None, 3], None, [-1, 3, 1]),
}
NEAR = {
    "small is not constant": (Standard(), [1e-20, 3e-20], [-1, 1]),
    "a large offset": (Standard(), [3e9 + 1, 3e9 + 2, 3e9 + 3], [-1.224744871391589, 0, 1.224744871391589]),
    "huge values": (Standard(), [1e200, 3e200], [-1, 1]),
    "tiny values": (Standard(), [1e-200, 3e-200], [-1, 1]),
    "the largest floats": (Standard(), [1.5e308, 1.7e308], [-1, 1]),
    "rounding noise is no spread": (MeanNorm(), [0.3, 0.1 + 0.2], [0, 0]),
    "a huge column norm": (UnitLength(axis="column"), [3e200, 4e200], [0.6, 0.8]),
}


@pytest.mark.parametrize(("step", "training", "new", "expected"), EXACT.values(), ids=EXACT)
def test_exact(scaled, step, training, new, expected):
    result = scaled(step, training, new)
    assert result.type == pa.float64()
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(("step", "training", "expected"), NEAR.values(), ids=NEAR)
def test_to_rounding(scaled, step, training, expected):
    np.testing.assert_allclose(scaled(step, training), expected, 1e-14, 1e-15)


def test_null_and_nan_stay_apart(scaled):
    assert str(scaled(Standard(), [1, nan, 3, None]).to_pylist()) == "[-1.0, nan, 1.0, None]"


def test_float16_gives_float32(scaled):
    result = scaled(Standard(), np.float16([60000, 60000, 30000, 30000]))
    assert (result.type, result.to_pylist()) == (pa.float32(), [1, 1, -1, -1])


def test_a_range_too_wide_for_floats_is_an_error(scaled):
    with pytest.raises(scalers.DataError, match="'x'"):
        scaled(MinMax(), [-1.7e308, 1.7e308])


def test_ranks_of_neighbouring_floats_never_decrease(scaled):
    values = np.sort([np.nextafter(x, towards) for x in (0.1, 0.3, 0.7) for towards in (0, x, 1)])
    ranks = scaled(Quantile(), np.repeat(values, 333), values).to_numpy()
    assert (np.diff(ranks) >= 0).all()
    assert (ranks[0], ranks[-1]) == (0, 1)


def test_only_the_true_ends_get_0_and_1(scaled):
    values = np.append(np.random.default_rng(0).normal(size=1_000_000), 1e9)
    ranks = scaled(Quantile(), values).to_numpy()
    assert (np.flatnonzero(ranks == 0).tolist(), np.flatnonzero(ranks == 1).tolist()) == (
        [values.argmin()],
        [1_000_000],
    )


def test_sorted_files_have_the_right_quartiles():
    fitted = scalers.fit(write_parts("in", {"x": np.arange(1_000_000)}, 100), Robust())
    assert fitted.parameters["center", "scale"].row(0) == pytest.approx((499_999.5, 499_999.5), abs=100)


@pytest.mark.parametrize(
    ("norm", "row", "expected"),
    [
        ("max", (-4, 2), (-1, 0.5)),
        ("l1", (-3, 1), (-0.75, 0.25)),
        ("l2", (3e200, 4e200), (0.6, 0.8)),
        ("l2", (3e-200, 4e-200), (0.6, 0.8)),
        ("l2", (0, 0), (0, 0)),
        ("l2", (nan, -2), (nan, -1)),
    ],
)
def test_unit_rows(norm, row, expected):
    write("in/data.parquet", {"a": [float(row[0]), 1], "b": [float(row[1]), 1]})
    np.testing.assert_allclose(pl.DataFrame(scale("in", UnitLength(norm=norm))).row(0), expected, 1e-15)


@pytest.mark.parametrize(("step", "bad"), [(Standard(log1p=True), -1), (Power(family="box-cox"), 0)])
def test_a_value_outside_the_domain_names_its_column_and_file(step, bad):
    write("in/a.parquet", {"x": [1, 2, 4]})
    fitted = scalers.fit("in", step)
    write("in/b.parquet", {"x": [1, bad]})
    for job in (lambda: scalers.fit("in", step), lambda: scalers.transform("in", "out", fitted)):
        with pytest.raises(scalers.DataError, match=r"in/b\.parquet: column 'x'"):
            job()


@pytest.mark.parametrize(
    "make",
    [
        lambda: MinMax(feature_range=(1, 0)),
        lambda: Standard(shrink=3),
        lambda: Standard(fill="mode"),
        lambda: Standard(fill=-2, log1p=True),
        lambda: Standard(dtype="int8"),
        lambda: Standard([]),
        lambda: Robust(quantile_range=(0, 101)),
        lambda: Quantile(n_quantiles=1),
    ],
)
def test_wrong_options_are_refused(make):
    with pytest.raises(scalers.ConfigError):
        make()
