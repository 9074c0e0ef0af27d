"""What the encoders, fills, bins and windows must do, with and without groups."""

import io
import pickle

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest

import scalers
from tests.support import examples
from tests.support.examples import assert_same
from tests.support.files import read_all, write, write_parts

TRAINING, NEW = examples.orders(), examples.orders(new=True)


@pytest.fixture(params=examples.TABLE_CASES, ids=str)
def step(request):
    return examples.table_step(*request.param)


def from_pandas(frame, like):
    return pl.from_pandas(frame).cast(like.schema)


def test_every_interface_gives_the_same_rows(step):
    fitted = scalers.fit(TRAINING, step)
    expected = fitted.transform(NEW)
    assert not expected.equals(NEW)

    scalers.transform(write_parts("in", NEW.to_arrow(), 3, row_group_size=20), "out", fitted)
    for other in (
        pl.DataFrame(read_all("out")),
        fitted.transform(NEW.lazy()).collect(),
        pl.DataFrame(fitted.transform(NEW.to_arrow())),
    ):
        assert other.schema == expected.schema
        assert other.equals(expected)
    assert NEW.lazy().select(fitted.to_polars()).collect().equals(expected[fitted.output_columns])
    rows = [fitted.transform_one(row) for row in NEW.to_dicts()]
    assert list(rows[0]) == expected.columns
    assert_same(pl.DataFrame(rows, expected.schema), expected)
    frame = NEW.to_pandas()
    in_pandas = fitted.transform(frame)
    assert_same(from_pandas(in_pandas, expected), expected.fill_nan(None))
    lazy = fitted.transform(dd.from_pandas(frame.astype({"gift": "boolean", "day": "date32[pyarrow]"}), 2))
    assert_same(from_pandas(lazy.compute(), expected), expected.fill_nan(None))
    assert list(lazy.columns) == expected.columns


def test_every_kind_of_input_gives_the_same_fit(step):
    expected = scalers.fit(TRAINING, step).transform(NEW)
    write_parts("in", TRAINING.to_arrow(), 7)
    in_pandas = TRAINING.to_pandas(use_pyarrow_extension_array=True)
    for source in ("in", TRAINING.lazy(), TRAINING.to_arrow(), in_pandas, dd.from_pandas(in_pandas, 3)):
        assert_same(scalers.fit(source, step).transform(NEW), expected, 1e-6)
    for _ in ("cold", "warm"):
        assert_same(scalers.fit("in", step, cache="cache").transform(NEW), expected, 1e-6)


def test_a_fit_survives_saving_pickling_and_merging(step):
    fitted, file = scalers.fit(TRAINING, step), io.BytesIO()
    fitted.save(file)
    loaded = scalers.load(io.BytesIO(file.getvalue()))
    for copy in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert (copy.artifact_id, copy.steps) == (fitted.artifact_id, [step])
        assert copy.parameters.equals(fitted.parameters)
        assert copy.transform(NEW).equals(fitted.transform(NEW))
    north = TRAINING["shop"].eq_missing("north") & (TRAINING["id"] < 300)
    for name, rows in (("first", north), ("second", ~north)):
        scalers.fit(write(f"{name}/data.parquet", TRAINING.filter(rows)), step).save(f"{name}.parquet")
    assert_same(
        scalers.merge(["first.parquet", "second.parquet"]).transform(NEW), fitted.transform(NEW), 1e-6
    )


def test_a_whole_number_weight_equals_repeating_the_row(step):
    times = np.random.default_rng(0).integers(0, 4, TRAINING.height)
    weighted = scalers.fit(TRAINING.with_columns(w=times), step, weight="w")
    repeated = scalers.fit(TRAINING[np.repeat(np.arange(TRAINING.height), times)], step)
    assert_same(weighted.transform(NEW), repeated.transform(NEW), 1e-6)


def test_no_rows_give_no_rows(step):
    fitted = scalers.fit(TRAINING, step)
    assert fitted.transform(NEW.clear()).schema == fitted.transform(NEW).schema


def test_every_interface_inverts_alike(step):
    fitted = scalers.fit(TRAINING, step)
    scaled = fitted.transform(NEW)
    if any(link.method in ("frequency", "target") for link in step.links):
        with pytest.raises(scalers.ConfigError, match=r"(?s)no inverse.*select"):
            fitted.inverse_transform(scaled)
        return
    restored = fitted.inverse_transform(scaled)
    assert fitted.inverse_transform(scaled.lazy()).collect().equals(restored)
    assert_same(pl.DataFrame(map(fitted.inverse_transform_one, scaled.to_dicts()), restored.schema), restored)
    scalers.transform(write("in/data.parquet", NEW), "out", fitted)
    scalers.transform("out", "back", fitted, inverse=True)
    assert pl.DataFrame(read_all("back")).equals(restored)


@pytest.mark.parametrize("grouped", [False, True])
def test_inputs_of_many_blocks_get_the_values_of_a_few_rows(grouped):
    names = ["impute-mode", "bins", "ordinal", "onehot", "target", "standard-as-of"]
    steps = [
        examples.changed(
            examples.table_step(name, grouped and examples.TABLE_VARIANTS[name][1]), suffix=f"_{name}"
        )
        for name in names
    ]
    steps += [
        examples.step(name, grouped, suffix=f"_{name}")
        for name in ("standard", "unit", "quantile", "chain", "pareto")
    ]
    rows = np.random.default_rng(0).integers(0, NEW.height, 140_000)
    fitted = scalers.fit(TRAINING, steps)
    expected = fitted.transform(NEW)[rows]
    scalers.transform(write("in/data.parquet", NEW[rows]), "out", fitted)
    for made in (
        fitted.transform(NEW[rows]),
        fitted.transform(NEW[rows].lazy()).collect(),
        pl.DataFrame(read_all("out")),
    ):
        assert made.equals(expected)
    assert_same(scalers.fit("in", steps).transform(NEW), scalers.fit(NEW[rows], steps).transform(NEW), 1e-9)
