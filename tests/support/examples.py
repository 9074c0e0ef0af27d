"""One example of every method and option, and data that exercises them."""

import msgspec
import numpy as np
import polars as pl

from scalers import MaxAbs, MeanNorm, MinMax, Power, Quantile, Robust, Standard, UnitLength, Winsorize

COLUMNS = ["a", "b", "c"]

VARIANTS = {
    "standard": (Standard, {}),
    "standard-log1p-fill": (Standard, {"log1p": True, "fill": "median", "ddof": 1}),
    "minmax": (MinMax, {}),
    "minmax-range-clip": (MinMax, {"feature_range": (0.1, 0.7), "clip": True}),
    "mean": (MeanNorm, {"fill": 2}),
    "unit": (UnitLength, {}),
    "unit-max": (UnitLength, {"norm": "max", "fill": "mean"}),
    "unit-l1": (UnitLength, {"norm": "l1"}),
    "unit-column": (UnitLength, {"axis": "column", "norm": "l1"}),
    "maxabs": (MaxAbs, {"suffix": "_scaled"}),
    "robust": (Robust, {"unit_variance": True}),
    "quantile": (Quantile, {"n_quantiles": 50}),
    "quantile-normal": (Quantile, {"n_quantiles": 50, "output_distribution": "normal"}),
    "power": (Power, {}),
    "power-box-cox": (Power, {"family": "box-cox"}),
    "winsorize": (Winsorize, {"quantile_range": (10, 90)}),
}


def step(variant, grouped=False, **options):
    cls, own = VARIANTS[variant]
    return cls(COLUMNS, by=["shop"] if grouped else [], **own, **options)


def sales(rows=600, seed=0, shops=("north", 'o\'hare \\ "x"', None)):
    """Positive values with ties, nulls and NaN, in groups that include a null key."""
    random = np.random.default_rng(seed)
    shop = random.integers(0, len(shops), rows)
    a = random.lognormal(shop, 1 + seed / 4)
    a[::41] = np.nan
    frame = pl.DataFrame(
        {
            "id": np.arange(rows),
            "a": a,
            "shop": pl.Series(shops).gather(shop),
            "b": random.poisson(4 + 3 * shop) + 1,
            "c": random.uniform(1, 50 + seed, rows).round(1),
        }
    )
    return frame.with_columns(pl.when(pl.col("id") % 13 > 0).then("c"))


def new_sales():
    """Values beyond the training range, and a group that training did not have."""
    return sales(150, 1, ("north", 'o\'hare \\ "x"', None, "new"))


def assert_same(actual, expected, tolerance=1e-12):
    """The same columns, nulls and NaN, and numbers to a tolerance."""
    assert actual.columns == expected.columns
    for name in expected.columns:
        assert actual[name].is_null().to_list() == expected[name].is_null().to_list(), name
        if expected[name].dtype.is_float():
            np.testing.assert_allclose(
                actual[name].to_numpy(), expected[name].to_numpy(), tolerance, tolerance, err_msg=name
            )
        else:
            assert actual[name].to_list() == expected[name].to_list(), name


def changed(step, **options):
    return type(step)(**msgspec.structs.asdict(step) | options)


def ungrouped(step):
    return changed(step, by=[])
