"""What a user's own `Step` may do, and what it is told when it may not."""

import math

import numpy as np
import polars as pl
import pytest

import scalers
from scalers import Chain, Impute, LimitError, ScalersError, Step, formula

FRAME = pl.DataFrame({"x": [1.0, 2, 3, 10, None]})


def method(forward, parameters=lambda stats: {}, tag="mine"):
    class Mine(Step, tag=tag):
        def parameters(self, stats):
            return parameters(stats)

        def forward(self, x, p):
            return forward(x, p)

    return Mine


class Above(Step, tag="above"):
    share: float = 0.5
    needs_quantiles = True

    def parameters(self, stats):
        return {"limit": stats.quantile(self.share)}

    def forward(self, x, p):
        return formula.where(x > p.limit, 1, 0)


def test_a_method_has_options_and_quantiles_and_keeps_missing_values():
    assert scalers.fit(FRAME, Above()).transform(FRAME)["x"].to_list() == [0, 0, 1, 1, None]
    assert scalers.fit(FRAME, Above(share=0.9)).transform(FRAME)["x"].to_list() == [0, 0, 0, 1, None]


def test_a_method_is_a_link_of_a_chain():
    chain = Chain(steps=[Impute(), Above()])  # the mean of 4 fills the gap, and the median is then 3
    assert scalers.fit(FRAME, chain).transform(FRAME)["x"].to_list() == [0, 0, 0, 1, 1]


def test_a_method_without_an_inverse_says_so():
    with pytest.raises(ScalersError, match=r"(?s)above has no inverse.*select"):
        scalers.fit(FRAME, Above()).inverse_transform(FRAME)


def test_numpy_functions_work_on_a_formula():
    fitted = scalers.fit(FRAME, method(lambda x, p: np.log1p(np.maximum(x, 2)))())
    assert fitted.transform_one({"x": 0})["x"] == pytest.approx(np.log(3))


@pytest.mark.parametrize(
    ("cls", "message"),
    [
        (lambda: method(lambda x, p: x if x > 0 else -x), "where"),
        (lambda: method(lambda x, p: math.log(x)), "cannot use `float` or `math`"),
        (lambda: method(lambda x, p: None), "forward must return a formula"),
        (lambda: method(lambda x, p: x - p.centre, lambda s: {"center": s.mean}), "parameter 'centre'"),
        (lambda: method(lambda x, p: x - p.q, lambda s: {"q": s.quantile(0.5)}), "needs_quantiles"),
        (lambda: method(lambda x, p: x, lambda s: s.mean), "must return a dict"),
        (lambda: method(lambda x, p: x * p.k, lambda s: {"k": s.mean / 0}), "k of column 'x'"),
        (lambda: method(lambda x, p: x, tag="standard"), "tag of the built-in method"),
    ],
)
def test_a_mistake_in_a_method_gets_a_clear_error(cls, message):
    with pytest.raises(ScalersError, match=message):
        scalers.fit(FRAME, cls()())


def test_a_formula_has_a_limit_of_depth():
    def deep(x, p):
        for _ in range(200):
            x = x * 1.5
        return x

    with pytest.raises(LimitError, match="100"):
        scalers.fit(FRAME, method(deep)())


def test_a_saved_fit_keeps_its_formula_and_is_not_merged_with_another():
    def fit_with(factor, path):
        step = method(lambda x, p: (x - p.mean) * factor, lambda stats: {"mean": stats.mean}, tag="changing")
        scalers.fit(FRAME, step(), output=path)
        return step

    classes = [fit_with(2, "old.parquet"), fit_with(3, "new.parquet")]
    assert scalers.load("old.parquet").transform_one({"x": 5}) == {"x": 2}
    with pytest.raises(ScalersError, match="formula"):
        scalers.merge(["old.parquet", "new.parquet"])
    del classes
