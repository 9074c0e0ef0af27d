"""The operations that several methods share. Each is written once, for NumPy and SQL alike."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from scalers.methods.functions import ArrayFunctions, Functions, Value


class Operation:
    """One stage of a formula. Its input may be the caller's, so only `f.out` is changed in place."""

    # Whether some finite results have no inverse, which then gives NaN.
    has_gaps: ClassVar[bool] = False
    # Whether it takes many times as long as a subtraction and a division.
    is_costly: ClassVar[bool] = True

    def forward(self, x: Value, f: Functions) -> Value:
        raise NotImplementedError

    def inverse(self, y: Value, f: ArrayFunctions) -> Value:
        """By default nothing, which suits operations that lose information."""
        return y


class Fill(Operation):
    def forward(self, x: Value, f: Functions) -> Value:
        return f.fill(x, f.parameter("fill"))


class Log1p(Operation):
    def forward(self, x: Value, f: Functions) -> Value:
        return f.log1p(x)

    def inverse(self, y: Value, f: ArrayFunctions) -> Value:
        return f.expm1(y)


class Affine(Operation):
    """(x - center) / scale. Multiplying by a reciprocal would be faster, but 49 / 49 must be 1."""

    is_costly: ClassVar[bool] = False

    def forward(self, x: Value, f: Functions) -> Value:
        return f.result(x - f.parameter("center"), f.parameter("scale"))

    def inverse(self, y: Value, f: ArrayFunctions) -> Value:
        x = np.multiply(y, f.parameter("scale"), f.out)
        x += f.parameter("center")
        return x


@dataclass(frozen=True)
class Stretch(Operation):
    """From [0, 1] to [low, high], with the ends exact."""

    is_costly: ClassVar[bool] = False
    low: float
    high: float

    def forward(self, x: Value, f: Functions) -> Value:
        width = self.high - self.low
        y = x * width + self.low
        if width + self.low == self.high:
            return y
        return f.where(f.abs(x - 1) > 0, y, x * self.high)

    def inverse(self, y: Value, f: ArrayFunctions) -> Value:
        return (y - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Clip(Operation):
    """Hold values between two bounds, each a number or the name of a parameter."""

    is_costly: ClassVar[bool] = False
    low: float | str
    high: float | str

    def forward(self, x: Value, f: Functions) -> Value:
        low, high = (f.parameter(end) if isinstance(end, str) else end for end in (self.low, self.high))
        return f.minimum(f.maximum(x, low), high)
