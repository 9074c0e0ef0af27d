"""Methods that work by rank. Null and NaN pass through."""

from typing import Literal

import numpy as np

from scalers.errors import LimitError
from scalers.methods.functions import ArrayFunctions, Functions, Value
from scalers.methods.knots import Knots
from scalers.methods.operations import Clip, Operation
from scalers.methods.step import Parameters, Sample, Step
from scalers.stats import ragged

MOST_QUANTILES = 100_000
MOST_KNOTS = 50_000_000

# The share of rows, and the normal score, at which scikit-learn cuts off the normal output.
_OUTERMOST_SHARE = 1e-7 - 2**-52
_OUTERMOST_SCORE = 5.1993


class Rank(Operation):
    def forward(self, x: Value, f: Functions) -> Value:
        piece = f.piece(x)
        between = f.minimum(piece.rank_after_low + (x - piece.low) / piece.width, piece.last)
        return f.where(x <= piece.low, piece.rank_at_low, between) / piece.last

    def inverse(self, y: Value, f: ArrayFunctions) -> Value:
        return f.quantile(y)


class Probit(Operation):
    def forward(self, x: Value, f: Functions) -> Value:
        return f.probit(Clip(_OUTERMOST_SHARE, 1 - _OUTERMOST_SHARE).forward(x, f))

    def inverse(self, y: Value, f: ArrayFunctions) -> Value:
        return f.where(f.abs(y) >= _OUTERMOST_SCORE, y > 0, f.normal_cdf(y))


class Quantile(Step, frozen=True, kw_only=True, tag="quantile"):
    """A value's rank among the training rows, as a share in [0, 1] or as a normal score."""

    n_quantiles: int = 1000
    output_distribution: Literal["uniform", "normal"] = "uniform"

    @property
    def needs_summary(self) -> bool:
        return True

    def validate(self) -> None:
        self.require(
            2 <= self.n_quantiles <= MOST_QUANTILES, f"n_quantiles must be from 2 to {MOST_QUANTILES:,}"
        )

    def parameters(self, sample: Sample) -> Parameters:
        # As in scikit-learn, there are no more quantiles than rows.
        rows = np.maximum(sample.rows, sample.summary.sizes)
        sizes = np.clip(rows, 2, self.n_quantiles).astype(np.int64)
        refuse_too_many_knots(int(sizes.sum()))
        offsets = ragged.offsets_of(sizes)
        cell = ragged.owners(offsets)
        shares = (np.arange(offsets[-1]) - offsets[cell]) * (1 / (sizes - 1))[cell]
        shares[offsets[1:] - 1] = 1
        return {"quantiles": Knots(offsets, sample.summary.percentiles(shares * 100, cell))}

    def operations(self) -> list[Operation]:
        return [Rank(), Probit()] if self.output_distribution == "normal" else [Rank()]


class Winsorize(Step, frozen=True, kw_only=True, tag="winsorize"):
    """x held between two fitted quantiles. The inverse cannot restore what was cut off."""

    quantile_range: tuple[float, float] = (1.0, 99.0)

    @property
    def needs_summary(self) -> bool:
        return True

    def validate(self) -> None:
        self.require_percentages(self.quantile_range)

    def parameters(self, sample: Sample) -> Parameters:
        lower, upper = map(sample.summary.percentiles, self.quantile_range)
        return {"lower": lower, "upper": upper}

    def operations(self) -> list[Operation]:
        return [Clip("lower", "upper")]


def refuse_too_many_knots(count: int) -> None:
    if count > MOST_KNOTS:
        raise LimitError(
            f"groups × columns × n_quantiles is over the limit of {MOST_KNOTS:,}",
            "lower n_quantiles, or group by coarser keys",
        )
