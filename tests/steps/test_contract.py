"""What every method must do, with and without groups."""

import pickle

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest

import scalers
from scalers.steps import METHODS
from tests.support import examples
from tests.support.examples import COLUMNS, assert_same
from tests.support.files import read_all, write, write_parts

TRAINING, NEW = examples.sales(), examples.new_sales()


@pytest.fixture(
    params=[(variant, grouped) for variant in examples.VARIANTS for grouped in (False, True)], ids=str
)
def step(request):
    return examples.step(*request.param)


def test_the_examples_cover_every_method():
    classes = {cls for cls, _ in examples.VARIANTS.values()} | {
        type(step) for step, _ in examples.TABLE_VARIANTS.values()
    }
    assert classes == {*METHODS.values(), examples.Pareto}


def test_every_interface_gives_the_same_rows(step):
    fitted = scalers.fit(TRAINING, step)
    expected = fitted.transform(NEW)
    assert expected["id", "shop"].equals(NEW["id", "shop"])
    assert not expected.equals(NEW)

    scalers.transform(write_parts("in", NEW.to_arrow(), 3, row_group_size=20), "out", fitted)
    assert pl.DataFrame(read_all("out")).equals(expected)
    assert fitted.transform(NEW.lazy()).collect().equals(expected)
    assert NEW.lazy().with_columns(fitted.to_polars()).collect().equals(expected)
    assert pl.DataFrame(fitted.transform(NEW.to_arrow())).equals(expected)
    assert_same(
        pl.DataFrame([fitted.transform_one(row) for row in NEW.to_dicts()], expected.schema), expected
    )
    for frame in (
        fitted.transform(NEW.to_pandas()),
        fitted.transform(dd.from_pandas(NEW.to_pandas(), 2)).compute(),
    ):
        assert_same(pl.from_pandas(frame), expected.fill_nan(None))
    if not step.by:
        np.testing.assert_allclose(
            fitted.transform(NEW[COLUMNS].to_numpy()), expected.drop("id", "shop").to_numpy(), 1e-14
        )


def test_every_kind_of_input_gives_the_same_fit(step):
    expected = scalers.fit(TRAINING, step).transform(NEW)
    write_parts("in", TRAINING.to_arrow(), 4)
    for source in (
        "in",
        TRAINING.lazy(),
        TRAINING.to_arrow(),
        TRAINING.to_pandas(),
        dd.from_pandas(TRAINING.to_pandas(), 3),
    ):
        assert_same(scalers.fit(source, step).transform(NEW), expected, 1e-9)


def test_a_fit_survives_saving_pickling_and_merging(step):
    fitted = scalers.fit(TRAINING, step)
    fitted.save("whole.parquet")
    for copy in (scalers.load("whole.parquet"), pickle.loads(pickle.dumps(scalers.load("whole.parquet")))):
        assert copy.artifact_id == fitted.artifact_id
        assert copy.parameters.equals(fitted.parameters)
        assert copy.transform(NEW).equals(fitted.transform(NEW))
    north = TRAINING["shop"].eq_missing("north") & (TRAINING["id"] < 300)
    for name, rows in (("first", north), ("second", ~north)):
        scalers.fit(write(f"{name}/data.parquet", TRAINING.filter(rows)), step).save(f"{name}.parquet")
    assert_same(
        scalers.merge(["first.parquet", "second.parquet"]).transform(NEW), fitted.transform(NEW), 1e-9
    )


def test_a_whole_number_weight_equals_repeating_the_row(step):
    times = np.random.default_rng(0).integers(0, 4, TRAINING.height)
    weighted = scalers.fit(TRAINING.with_columns(w=times), step, weight="w")
    repeated = scalers.fit(TRAINING[np.repeat(np.arange(TRAINING.height), times)], step)
    assert_same(weighted.transform(NEW), repeated.transform(NEW), 1e-9)


def test_missing_values_pass_through_unless_filled(step):
    scaled = scalers.fit(TRAINING, step).transform(NEW)
    for name in COLUMNS:
        before, after = NEW[name].cast(pl.Float64), scaled[name + step.suffix]
        if step.fill is None and step.method not in ("impute", "chain"):
            assert after.is_nan().to_list() == before.is_nan().to_list()
        else:
            assert after.is_finite().all(ignore_nulls=False)


def test_the_inverse_restores_the_rows(step):
    fitted = scalers.fit(TRAINING, step)
    if getattr(step, "axis", None) == "row":
        with pytest.raises(scalers.ScalersError, match="no inverse"):
            fitted.inverse_transform(NEW)
        return
    complete = TRAINING.drop_nulls(COLUMNS).drop_nans()
    scaled = fitted.transform(complete)
    restored = fitted.inverse_transform(scaled)
    scalers.transform(write("in/data.parquet", scaled), "out", fitted, inverse=True)
    assert pl.DataFrame(read_all("out")).equals(restored)
    for name in COLUMNS:
        expected = scaled[name] if step.method in ("winsorize", "clip") else complete[name]
        if step.method == "chain":
            expected = scalers.fit(TRAINING, examples.changed(step, steps=step.steps[:2])).transform(
                complete
            )[name]
        np.testing.assert_allclose(restored[name + step.suffix], expected, 1e-8)


def test_a_group_is_scaled_as_if_it_were_alone_and_an_unseen_one_as_the_whole(step):
    fitted = scalers.fit(TRAINING, step)
    plain = scalers.fit(TRAINING, examples.ungrouped(step))
    north = TRAINING.filter(shop="north") if step.by else TRAINING
    alone = scalers.fit(north, examples.ungrouped(step))
    assert_same(fitted.transform(NEW.filter(shop="north")), alone.transform(NEW.filter(shop="north")), 1e-9)
    if step.method != "chain":  # whose later steps are fitted on what the groups gave
        assert_same(fitted.transform(NEW.filter(shop="new")), plain.transform(NEW.filter(shop="new")), 1e-9)


def test_no_rows_give_no_rows(step):
    fitted = scalers.fit(TRAINING, step)
    assert fitted.transform(NEW.clear()).schema == fitted.transform(NEW).schema


def test_a_vector_is_scaled_like_its_dimensions(step):
    def packed(frame):
        return frame.select("shop", v=pl.concat_list(pl.col(COLUMNS).cast(pl.Float64)))

    expected = scalers.fit(TRAINING, step).transform(NEW)
    expected = expected.select(pl.col(name + step.suffix).alias(name) for name in COLUMNS)
    scalers.fit(
        write("in/train.parquet", packed(TRAINING)), examples.changed(step, columns=["v"], suffix="")
    ).save("v.parquet")
    fitted = scalers.load("v.parquet")
    scalers.transform(write("new/data.parquet", packed(NEW), row_group_size=40), "out", fitted)
    one_by_one = pl.DataFrame([fitted.transform_one(row) for row in packed(NEW).to_dicts()])
    for scaled in (pl.DataFrame(read_all("out")), fitted.transform(packed(NEW).lazy()).collect(), one_by_one):
        assert_same(
            scaled.select(pl.col("v").list.get(at).alias(name) for at, name in enumerate(COLUMNS)),
            expected,
            1e-9,
        )
