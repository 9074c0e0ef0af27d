"""Exported models, run by onnxruntime, give what the file job writes."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import scalers
from scalers import formula
from tests.support import examples
from tests.support.onnx_runtime import assert_outputs, run

GROUPED = pytest.mark.parametrize("grouped", [False, True], ids=["whole", "grouped"])


def file_job(fitted, frame):
    frame.write_parquet("new.parquet")
    scalers.transform("new.parquet", "out.parquet", fitted, new_rows=True)
    return pl.read_parquet("out.parquet")


def assert_both_ways_agree(fitted, frame, has_inverse=True):
    model, transformed = scalers.to_onnx(fitted, new_rows=True), file_job(fitted, frame)
    assert [each.name for each in model.graph.output] == [f"{name}_out" for name in fitted.output_columns]
    assert_outputs(model, run(model, frame), transformed)
    if has_inverse:
        model = scalers.to_onnx(fitted, inverse=True)
        assert_outputs(model, run(model, transformed), fitted.inverse_transform(transformed))
    else:
        with pytest.raises(scalers.ConfigError, match="inverse"):
            scalers.to_onnx(fitted, inverse=True)


@GROUPED
@pytest.mark.parametrize("variant", examples.VARIANTS)
def test_every_numeric_method(variant, grouped):
    fitted = scalers.fit(examples.sales(), examples.step(variant, grouped))
    assert_both_ways_agree(fitted, examples.new_sales(), variant not in ("unit", "unit-max", "unit-l1"))


@pytest.mark.parametrize(("variant", "grouped"), examples.TABLE_CASES)
def test_every_other_method(variant, grouped):
    fitted = scalers.fit(examples.orders(), examples.table_step(variant, grouped))
    has_inverse = not variant.startswith(("missing", "frequency", "target"))
    assert_both_ways_agree(fitted, examples.orders(new=True), has_inverse)


def as_vectors(frame, dtype):
    vector = pl.when(pl.col("id") % 17 > 0).then(pl.concat_list(examples.COLUMNS).cast(pl.List(dtype)))
    return frame.select("shop", v=vector)


@pytest.mark.parametrize("options", [{}, {"by": ["shop"]}, {"by": ["shop"], "unseen": "null"}], ids=str)
@pytest.mark.parametrize("variant", ["standard-log1p-fill", "unit", "quantile-normal", "power", "chain"])
def test_a_vector_is_one_input_of_two_dimensions(variant, options):
    step = examples.changed(examples.step(variant), columns=["v"], **options)
    fitted = scalers.fit(as_vectors(examples.sales(), pl.Float64), step)
    assert_both_ways_agree(fitted, as_vectors(examples.new_sales(), pl.Float64), variant != "unit")


def test_no_rows_give_no_rows():
    steps = [examples.step("unit"), *map(examples.table_step, ["onehot-capped", "quantile-as-of"])]
    steps[2] = examples.changed(steps[2], suffix="_rank")
    model = scalers.to_onnx(scalers.fit(examples.orders(), steps))
    assert {each.shape for each in run(model, examples.orders().clear())} == {(0,)}


def test_float32_goes_in_and_comes_out_with_float64_between():
    frame = pl.DataFrame({"x": [2**24, 2**24 + 2], "v": [[1, 5], [3, 6]]})
    frame = frame.cast({"x": pl.Float32, "v": pl.Array(pl.Float32, 2)})
    x, v = run(scalers.to_onnx(scalers.fit(frame, scalers.Standard(["x", "v"]))), frame)
    assert (x.tolist(), v.tolist()) == ([-1, 1], [[-1, -1], [1, 1]])
    assert x.dtype == v.dtype == np.float32


def test_an_inverse_decodes_the_key_that_it_groups_by():
    steps = [scalers.Standard(["a"], by=["colour"]), scalers.OneHot(["colour"], max_categories=4)]
    assert_both_ways_agree(scalers.fit(examples.orders(), steps), examples.orders(new=True))


@pytest.mark.parametrize("values", [[-1 - 1e-8, 1 + 1e-8], [1e-60, 3e-60]])
def test_parameters_that_float32_rounds_to_0_or_1_survive_the_optimiser(values):
    frame = pl.DataFrame({"x": values})
    fitted = scalers.fit(
        frame, scalers.Chain(steps=[scalers.Clip(lower=-9), scalers.Standard(), scalers.Clip(lower=-9)])
    )
    np.testing.assert_allclose(run(scalers.to_onnx(fitted), frame)[0], [-1, 1], 1e-14)


@pytest.mark.parametrize("norm", ["l1", "l2", "max"])
def test_norms_neither_overflow_nor_underflow(norm):
    frame = pl.DataFrame({"a": [3e200, 3e-200, 0, None, np.inf], "b": [4e200, -4e-200, 0, None, 1]})
    size = {"l1": 7, "l2": 5, "max": 4}[norm]
    a, b = run(scalers.to_onnx(scalers.fit(frame, scalers.UnitLength(norm=norm))), frame)
    np.testing.assert_allclose(a, [3 / size, 3 / size, 0, np.nan, np.nan])
    np.testing.assert_allclose(b, [4 / size, -4 / size, 0, np.nan, 0])


class Function(scalers.Step, tag="function"):
    name: str

    def forward(self, x, p):
        return OWN_FUNCTIONS[self.name](x) if self.name in OWN_FUNCTIONS else getattr(formula, self.name)(x)


OWN_FUNCTIONS = {
    "power": lambda x: (-x) ** 3 + 2**x,
    "conditions": lambda x: formula.where((x >= 1) & ~(x == 2) | (x < -3), x > 5, abs(x)),
    "constant": lambda x: 7,
}


@pytest.mark.parametrize(
    "name",
    [*OWN_FUNCTIONS, "sign", "floor", "sqrt", "tanh", "exp", "expm1", "log", "log1p", "probit", "normal_cdf"],
)
def test_each_function_of_a_users_formula_over_the_whole_range_of_doubles(name):
    sizes = np.geomspace(1e-300, 1e300, 2001)
    x = np.r_[
        sizes, -sizes, 1 - sizes, np.arange(-400, 401) / 10, np.arange(101) / 100, np.inf, -np.inf, np.nan
    ]
    frame = pl.DataFrame({"x": x})
    fitted = scalers.fit(frame.head(1), Function(name=name))
    np.testing.assert_allclose(
        run(scalers.to_onnx(fitted), frame)[0], fitted.transform(frame)["x"], 1e-11, 1e-300
    )


ROWS = st.lists(
    st.tuples(
        st.sampled_from(["a", "b", None]),
        st.sampled_from([0, 1, None]),
        st.integers(0, 5),
        st.integers(-3, 3),
    ),
    min_size=1,
    max_size=30,
)


@settings(max_examples=20)
@given(ROWS, ROWS)
def test_any_pairs_of_keys_and_periods_find_their_own_parameters(training, new):
    schema = {"k": pl.String, "j": pl.Int64, "day": pl.Int64, "x": pl.Int64}
    training, new = (pl.DataFrame(rows, schema, orient="row") for rows in (training, new))
    steps = [
        scalers.Quantile(["x"], by=["k", "j", "day"], unseen="null", suffix="_rank"),
        scalers.Standard(["x"], by=["j", "k"], as_of="day", window=2, min_rows=1),
    ]
    fitted = scalers.fit(training, steps)
    model = scalers.to_onnx(fitted)
    assert_outputs(model, run(model, new), fitted.transform(new))
