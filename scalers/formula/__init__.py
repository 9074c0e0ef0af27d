"""The functions that a step's formula is written in, beside Python's operators.

A formula is a small expression tree. It is written once, and becomes NumPy calls, Polars
expressions, SQL or ONNX. Null and NaN are both *missing*. Arithmetic on a missing value gives a
missing value, and a comparison with one is false.

>>> import polars as pl, scalers
>>> from scalers import formula
>>> class Hinge(scalers.Step, tag="hinge"):
...     def parameters(self, stats):
...         return {"center": stats.mean}
...     def forward(self, x, p):
...         return formula.where(x > p.center, x - p.center, 0)
>>> scalers.fit(pl.DataFrame({"x": [1, 3]}), Hinge()).transform_one({"x": 5})
{'x': 3.0}
"""

from scalers.formula.functions import (
    clip,
    exp,
    expm1,
    floor,
    is_missing,
    log,
    log1p,
    maximum,
    minimum,
    normal_cdf,
    probit,
    sign,
    sqrt,
    tanh,
    where,
)
from scalers.formula.tree import Expr

__all__ = [
    "Expr",
    "clip",
    "exp",
    "expm1",
    "floor",
    "is_missing",
    "log",
    "log1p",
    "maximum",
    "minimum",
    "normal_cdf",
    "probit",
    "sign",
    "sqrt",
    "tanh",
    "where",
]
