"""Exported models, run by onnxruntime, give what the file job writes."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import scalers
from scalers import formula
from tests.export.agreement import Agreement, every_method
from tests.support import examples
from tests.support.onnx_runtime import assert_outputs, run


class TestOnnxRuntime(Agreement):
    @pytest.fixture
    def check(self):
        def check(fitted, frame, inverse=False, ignore=()):
            model = scalers.to_onnx(fitted, inverse=inverse)
            expected = fitted.inverse_transform(frame) if inverse else fitted.transform(frame)
            assert_outputs(model, run(model, frame), expected)
            return expected

        return check

    @pytest.fixture
    def fails(self):
        def fails(fitted, frame, message):
            model = scalers.to_onnx(fitted)
            with pytest.raises(Exception, match=message):
                run(model, frame)

        return fails


@pytest.mark.parametrize("grouped", [False, True], ids=["whole", "grouped"])
def test_every_method_agrees_with_the_transform_job(grouped):
    fitted, new, scaled, invertible, restored = every_method(grouped)
    model = scalers.to_onnx(fitted, new_rows=True)
    assert [each.name for each in model.graph.output] == [f"{name}_out" for name in fitted.output_columns]
    assert_outputs(model, run(model, new), scaled)
    model = scalers.to_onnx(invertible, inverse=True)
    assert_outputs(model, run(model, scaled), restored)


@pytest.mark.parametrize("step", [scalers.UnitLength(), scalers.MissingFlag(), scalers.Frequency()], ids=repr)
def test_a_fit_without_an_inverse_exports_none(step):
    with pytest.raises(scalers.ConfigError, match="inverse"):
        scalers.to_onnx(scalers.fit(examples.orders(), step), inverse=True)


def as_vectors(frame):
    vector = pl.when(pl.col("id") % 17 > 0).then(pl.concat_list(examples.COLUMNS))
    return frame.select("shop", v=vector)


@pytest.mark.parametrize("options", [{}, {"by": ["shop"]}, {"by": ["shop"], "unseen": "null"}], ids=str)
@pytest.mark.parametrize("variant", ["standard-log1p-fill", "unit", "quantile-normal", "power", "chain"])
def test_a_vector_is_one_input_of_two_dimensions(variant, options):
    step = examples.changed(examples.step(variant), columns=["v"], **options)
    fitted = scalers.fit(as_vectors(examples.sales()), step)
    new = as_vectors(examples.new_sales())
    model, scaled = scalers.to_onnx(fitted), fitted.transform(new)
    assert_outputs(model, run(model, new), scaled)
    if variant != "unit":
        model = scalers.to_onnx(fitted, inverse=True)
        assert_outputs(model, run(model, scaled), fitted.inverse_transform(scaled))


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


class Special(scalers.Step, tag="special"):
    name: str

    def forward(self, x, p):
        return getattr(formula, self.name)(x)


@pytest.mark.parametrize("name", ["tanh", "exp", "expm1", "log", "log1p", "probit", "normal_cdf"])
def test_special_functions_hold_over_the_whole_range_of_doubles(name):
    sizes = np.geomspace(1e-300, 1e300, 2001)
    x = np.r_[
        sizes, -sizes, 1 - sizes, np.arange(-400, 401) / 10, np.arange(101) / 100, np.inf, -np.inf, np.nan
    ]
    frame = pl.DataFrame({"x": x})
    fitted = scalers.fit(frame.head(1), Special(name=name))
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
