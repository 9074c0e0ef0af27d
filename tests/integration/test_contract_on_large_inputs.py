"""Every method, a chain and a user's class, on inputs that take the routes which small ones never do.

Those are Polars' own scan, counting by a dictionary's indices, and evaluating in blocks on threads.
"""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest

import scalers
from tests.support import examples
from tests.support.examples import assert_same
from tests.support.files import read_all, write

pytestmark = pytest.mark.filterwarnings("ignore::scalers.ScalersWarning")

TRAINING, NEW = examples.orders(), examples.orders(new=True)
ROWS = 140_000
# The dictionary route takes the first two. Only decoding and recoding serves the last.
ENCODINGS = {
    "dictionary": {},
    "plain": {"use_dictionary": False, "compression": "none"},
    "split": {
        "use_dictionary": False,
        "column_encoding": {
            "a": "BYTE_STREAM_SPLIT",
            "b": "DELTA_BINARY_PACKED",
            "colour": "DELTA_BYTE_ARRAY",
        },
    },
}


def in_every_form(frame):
    in_pandas = frame.to_pandas().astype({"gift": "boolean", "day": "date32[pyarrow]"})
    files = [str(write(f"{name}/a.parquet", frame, **options).parent) for name, options in ENCODINGS.items()]
    return [*files, frame, frame.lazy(), frame.to_arrow(), in_pandas, dd.from_pandas(in_pandas, 2)]


@pytest.mark.parametrize("grouped", [False, True])
def test_many_rows_get_the_values_that_they_get_one_by_one(grouped):
    fitted = scalers.fit(TRAINING, examples.every_step(grouped))
    few, rows = fitted.transform(NEW), np.random.default_rng(0).integers(0, NEW.height, ROWS)
    assert_same(pl.DataFrame(map(fitted.transform_one, NEW.to_dicts()), few.schema), few)
    expected = few[rows]
    for data in in_every_form(NEW[rows]):
        if isinstance(data, str):
            scalers.transform(data, f"out/{data}", fitted)
            result = read_all(f"out/{data}")
        else:
            result = fitted.transform(data)
        if hasattr(result, "index"):  # pandas has one kind of missing float
            result = result.compute() if isinstance(result, dd.DataFrame) else result
            assert pl.from_pandas(result).cast(few.schema).equals(expected.fill_nan(None)), type(data)
        else:
            result = result.collect() if isinstance(result, pl.LazyFrame) else pl.DataFrame(result)
            assert result.equals(expected), data if isinstance(data, str) else type(data)


@pytest.mark.parametrize("grouped", [False, True])
def test_many_rows_get_the_fit_of_a_few_with_weights(grouped):
    steps, rows = examples.every_step(grouped), np.random.default_rng(0).integers(0, TRAINING.height, ROWS)
    weighted = TRAINING.with_columns(w=np.bincount(rows, minlength=TRAINING.height))
    expected = scalers.fit(weighted, steps, weight="w").transform(TRAINING)
    for data in in_every_form(TRAINING[rows]):
        assert_same(scalers.fit(data, steps).transform(TRAINING), expected, 1e-6)
    alone = examples.table_step("ordinal")  # so that nothing else needs the text of each row
    assert (
        scalers.fit("dictionary", alone).categories("colour").rows()
        == scalers.fit(weighted, alone, weight="w").categories("colour").rows()
    )
