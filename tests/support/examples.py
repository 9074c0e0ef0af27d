"""One example of every method and option, and data that exercises them."""

from datetime import date

import msgspec
import numpy as np
import polars as pl

from scalers import (
    Bins,
    Chain,
    Clip,
    Frequency,
    Impute,
    MaxAbs,
    MeanNorm,
    MinMax,
    MissingFlag,
    OneHot,
    Ordinal,
    Power,
    Quantile,
    Robust,
    Squash,
    Standard,
    Step,
    TargetMean,
    UnitLength,
    Winsorize,
)

COLUMNS = ["a", "b", "c"]


class Pareto(Step, tag="test-pareto"):
    """A user's own method: (x − mean) / √std. The manual's examples define their own "pareto"."""

    def parameters(self, stats):
        return {"center": stats.mean, "scale": np.sqrt(stats.std)}

    def forward(self, x, p):
        return (x - p.center) / p.scale

    def inverse(self, y, p):
        return y * p.scale + p.center


# The methods that turn each number into one float.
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
    "minmax-quantiles": (MinMax, {"quantile_range": (5, 95)}),
    "clip": (Clip, {"lower": 2, "upper": 9}),
    "squash": (Squash, {}),
    "impute-median": (Impute, {"strategy": "median"}),
    "chain": (Chain, {"steps": [Impute(), Winsorize(quantile_range=(5, 95)), Standard(log1p=True)]}),
    "pareto": (Pareto, {}),
}

_MODE = Impute(strategy="most_frequent")
_TARGET = {"target": "late", "fold_by": "id", "folds": 3}
_PAST = {"as_of": "day", "window": 3, "min_rows": 5}

# The other methods, for the rows of `orders`. Each is named with whether it takes `by`.
TABLE_VARIANTS = {
    "impute-mode": (Impute(["colour", "b", "gift"], strategy="most_frequent"), True),
    "impute-constant": (Impute(["colour"], strategy="constant", value="it's \\ none"), True),
    "missing": (MissingFlag(["a", "colour"]), False),
    "bins": (Bins(["a", "b"], n_bins=4), True),
    "bins-uniform": (Bins(["c"], strategy="uniform", suffix="_bin"), True),
    "ordinal": (Ordinal(["colour", "b", "gift", "day"]), False),
    "ordinal-capped": (Ordinal(["colour"], order="frequency", max_categories=4, unknown="null"), False),
    "onehot": (OneHot(["colour", "gift"]), False),
    "onehot-capped": (OneHot(["colour", "b"], min_frequency=30, drop="first", suffix="_is"), False),
    "frequency": (Frequency(["colour", "b"]), True),
    "target": (TargetMean(["colour", "gift"], **_TARGET), True),
    "impute-onehot": (Chain(["colour"], steps=[_MODE, OneHot()]), True),
    "bins-onehot": (Chain(["a"], steps=[Bins(n_bins=3), OneHot()]), True),
    "frequency-standard": (Chain(["colour"], steps=[Frequency(), Standard()], dtype="float32"), True),
    "target-minmax": (Chain(["colour"], steps=[TargetMean(**_TARGET), MinMax()]), True),
    "standard-as-of": (Standard(["a", "b"], **_PAST), True),
    "quantile-as-of": (Quantile(["c"], n_quantiles=9, **_PAST), True),
    "target-as-of": (TargetMean(["colour"], target="late", **_PAST), True),
    "chain-as-of": (Chain(["c"], steps=[Impute(), Robust()], as_of="day"), True),
}
TABLE_CASES = [
    (name, grouped)
    for name, (_, takes_by) in TABLE_VARIANTS.items()
    for grouped in (False, True)[: 1 + takes_by]
]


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


def table_step(variant, grouped=False):
    return changed(TABLE_VARIANTS[variant][0], by=["shop"] if grouped else [])


def every_step(grouped=False):
    """Each example with a suffix of its own, so that one fit can hold them all."""
    steps = {name: step(name, grouped) for name in VARIANTS}
    steps |= {name: table_step(name, grouped and takes_by) for name, (_, takes_by) in TABLE_VARIANTS.items()}
    return [changed(each, suffix=f"_{name}") for name, each in steps.items()]


def orders(new=False):
    """`sales` with text, a boolean, a date and a target. New rows have an unknown colour and later days."""
    frame = new_sales() if new else sales()
    random = np.random.default_rng(int(new))
    colours = ["red", "Red", 'o\'hare \\ "x"', "赤", "", "rare", None, *(["unknown"] if new else [])]
    shares = np.array([8, 5, 3, 2, 1, 0.4, 1.5, 2][: len(colours)])
    return frame.with_columns(
        colour=pl.Series(colours).gather(random.choice(len(colours), frame.height, p=shares / shares.sum())),
        gift=pl.Series([True, False, None]).gather(random.choice(3, frame.height, p=[0.3, 0.6, 0.1])),
        day=pl.Series([date(2026, 1, 1 + 2 * at + new) for at in random.integers(0, 8 + new, frame.height)]),
        late=random.random(frame.height) < 0.3,
    )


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
