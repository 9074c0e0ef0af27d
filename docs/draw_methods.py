"""Draws methods.png: the same skewed data under each method."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import scalers

prices = np.random.default_rng(0).lognormal(3, 0.7, 20_000)
steps = {
    "standard": scalers.Standard(),
    "minmax": scalers.MinMax(),
    "mean": scalers.MeanNorm(),
    'unit, axis = "column"': scalers.UnitLength(axis="column"),
    "maxabs": scalers.MaxAbs(),
    "robust": scalers.Robust(),
    "winsorize": scalers.Winsorize(),
    "standard, log1p = true": scalers.Standard(log1p=True),
    "power": scalers.Power(),
    "quantile": scalers.Quantile(),
    "quantile, normal output": scalers.Quantile(output_distribution="normal"),
}
shown = {"the data": prices} | {
    name: scalers.fit(prices, step).transform(prices) for name, step in steps.items()
}
figure, grid = plt.subplots(3, 4, figsize=(11, 5.5), layout="constrained")
for axes, (name, values) in zip(grid.flat, shown.items(), strict=True):
    axes.hist(values, 60, color="#777777" if values is prices else "#3572b0")
    axes.set(title=name, yticks=[])
    axes.spines[["left", "top", "right"]].set_visible(False)
figure.savefig(Path(__file__).parent / "guides/methods.png", dpi=90)
