"""The Polars back end. Plain arithmetic becomes native expressions, with the bits that NumPy gives.

Any other output is one Python function of the columns that it reads, so Polars can still stream it,
and leave out the columns that a query does not select.
"""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from scalers.column_order import column_order
from scalers.formula.evaluate import Evaluator
from scalers.formula.plan import Output
from scalers.formula.tree import Expr, walk
from scalers.notices import Notices
from scalers.threads import busy

# Polars expressions are trees, so a node that is used twice is computed twice. Past this size, the
# Python function is the quicker.
_MOST_NATIVE_NODES = 64
_NATIVE: WeakKeyDictionary[Output, pl.Expr | None] = WeakKeyDictionary()


def column(name: str) -> pl.Expr:
    """The column of exactly this name, even if Polars would read the name as a pattern."""
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    return pl.col(f"^{re.sub(r'([^0-9A-Za-z])', _escaped, name)}$" if is_pattern else name)


def _escaped(match: re.Match[str]) -> str:
    return f"\\x{{{ord(match[0]):x}}}"


def _is_missing(x: pl.Expr) -> pl.Expr:
    return x.is_nan().fill_null(True)


def _comparison(compare: Callable[[pl.Expr, pl.Expr], pl.Expr]) -> Callable[[pl.Expr, pl.Expr], pl.Expr]:
    # To Polars NaN is the largest number.
    return lambda a, b: compare(a.fill_nan(None), b.fill_nan(None)).fill_null(False)


_FUNCTIONS: dict[str, Callable[..., pl.Expr]] = {
    "number": lambda x: x.cast(pl.Float64),
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": pl.Expr.abs,
    "floor": pl.Expr.floor,
    "sqrt": pl.Expr.sqrt,
    "less": _comparison(operator.lt),
    "less_equal": _comparison(operator.le),
    "equal": _comparison(operator.eq),
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "is_missing": _is_missing,
    "where": lambda condition, then, otherwise: pl.when(condition).then(then).otherwise(otherwise),
}
_BOUNDS = {"minimum": "upper_bound", "maximum": "lower_bound"}


def _repeated(number: float, like: pl.Expr) -> pl.Expr:
    """A true column of one number, made from its bits: that takes a third as long as `clip`."""
    bits = int(np.float64(number).view(np.int64))
    return (like.reinterpret(dtype=pl.Int64) * 0 + bits).reinterpret(dtype=pl.Float64)


def _native(output: Output) -> pl.Expr | None:
    if output not in _NATIVE:
        _NATIVE[output] = _translated(output)
    return _NATIVE[output]


def _translated(output: Output) -> pl.Expr | None:
    if output.checks or output.blank is not None or output.width or output.value.kind != "number":
        return None
    source = column(output.source).cast(pl.Float64)
    made: dict[Expr, pl.Expr] = {}
    sizes: dict[Expr, int] = {}
    for node in walk([output.value]):
        args = [made[arg] for arg in node.args]
        by_constant = bool(args) and node.args[-1].op == "constant"
        if node.op == "column":
            made[node] = column(node.data)
        elif node.op == "constant":
            made[node] = (
                pl.lit(bool(node.data)) if node.kind == "flag" else pl.lit(float(node.data), pl.Float64)
            )
        elif node.op in _BOUNDS and by_constant:
            made[node] = args[0].clip(**{_BOUNDS[node.op]: args[1]})
        elif node.op == "divide" and by_constant:
            # Polars divides by a scalar through its reciprocal, so 49 / 49 != 1. A column of it is exact.
            # Made from the source it needs no stored copy of the dividend, but has the source's nulls.
            like = args[0] if any(each.op == "where" for each in made) else source
            made[node] = args[0] / _repeated(float(node.args[1].data), like)
        elif node.op in _FUNCTIONS and not (node.op == "is_missing" and node.args[0].kind == "key"):
            made[node] = _FUNCTIONS[node.op](*args)
        else:
            return None
        sizes[node] = 1 + sum(sizes[arg] for arg in node.args)
    if sizes[output.value] > _MOST_NATIVE_NODES or not any(node.op == "column" for node in made):
        return None
    result = made[output.value]
    if output.keeps_nulls and any(node.op == "where" for node in made):
        result = pl.when(source.is_not_null()).then(result)
    return result.cast(output.dtype)


def _computed(outputs: Sequence[Output], schema: Mapping[str, pl.DataType]) -> pl.Expr:
    """One output, or a struct of several that read the same columns."""
    inputs, evaluator = outputs[0].inputs, Evaluator(outputs)

    def compute(columns: Sequence[pl.Series]) -> pl.Series:
        notices = Notices()
        with busy():  # Polars calls this from each of its threads
            made = evaluator.series(dict(zip(inputs, columns, strict=True)), len(columns[0]), notices)
        notices.warn()
        made = [series.alias(str(at)) for at, series in enumerate(made)]
        if outputs[0].width:  # without a schema, the type that was promised is a list
            made = [series.cast(dtype) for series, dtype in zip(made, types, strict=True)]
        return pl.DataFrame(made).to_struct() if made[1:] else made[0]

    types: list[Any] = [output.polars_type(schema.get(output.source, pl.Null())) for output in outputs]
    if outputs[0].keeps_type and outputs[0].source not in schema:
        types = [pl.dtype_of(column(outputs[0].source))]
    dtype = pl.Struct({str(at): each for at, each in enumerate(types)}) if types[1:] else types[0]
    arguments = [column(name).alias(str(at)) for at, name in enumerate(inputs)]
    return pl.map_batches(arguments, compute, dtype, is_elementwise=True)


def _shared_work(outputs: Sequence[Output]) -> list[list[Output]]:
    """Runs of outputs that are quicker made together: a column's indicators, or a row's norm."""
    runs: list[list[Output]] = []
    for output in outputs:
        last = runs[-1][-1] if runs else None
        if last and set(last.inputs) == set(output.inputs) and not (last.keeps_type or output.keeps_type):
            runs[-1].append(output)
        else:
            runs.append([output])
    return runs


def expressions(outputs: Sequence[Output]) -> list[pl.Expr]:
    """An expression for each output, under its name."""
    made = []
    for output in outputs:
        native = _native(output)
        made.append((_computed([output], {}) if native is None else native).alias(output.name))
    return made


def transform_lazy(data: pl.LazyFrame, outputs: Sequence[Output]) -> pl.LazyFrame:
    schema = data.collect_schema()
    made = {output: native for output in outputs if (native := _native(output)) is not None}
    prefix = max(schema, key=len) + "_"  # longer than any name, so new
    for number, run in enumerate(_shared_work([output for output in outputs if output not in made])):
        if run[1:]:
            name = f"_{prefix}{number}"
            data = data.with_columns(_computed(run, schema).alias(name))
            made |= {output: pl.col(name).struct.field(str(at)) for at, output in enumerate(run)}
        else:
            made[run[0]] = _computed(run, schema)
    ordered = column_order(schema, outputs)
    return data.select(
        column(each) if isinstance(each, str) else made[each].alias(each.name) for each in ordered
    )
