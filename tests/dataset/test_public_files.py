"""Files from Impala, Spark, parquet-mr, parquet-rs and others, with PyArrow and NumPy as oracles."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import scalers
from tests.support.files import names, read, standardised

ROOT = Path(os.environ.get("SCALERS_TEST_DATA", "/nonexistent"))
SOURCES = sorted(
    str(path.relative_to(ROOT))
    for path in [*ROOT.glob("parquet-testing/*.parquet"), *ROOT.glob("fastparquet/*")]
    if path.name != "LICENSE"
)


def floats(column):
    return np.array([np.nan if value is None else float(value) for value in column.to_pylist()])


def is_number(kind):
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


@pytest.mark.parametrize("route", ["dictionary", "recode"])
@pytest.mark.parametrize("name", SOURCES)
def test_scaled_values_match_numpy_and_the_rest_is_unchanged(name, route):
    source = ROOT / name
    files = (
        [file for file in names(source) if not Path(file).name.startswith(("_", "."))]
        if source.is_dir()
        else [source.name]
    )
    tables = [read(source / file if source.is_dir() else source) for file in files]
    keys = {part.split("=")[0] for file in files for part in Path(file).parent.parts}
    numeric = {field.name for table in tables for field in table.schema if is_number(field.type)}
    numeric -= keys | {
        index
        for table in tables
        for index in (table.schema.pandas_metadata or {}).get("index_columns", [])
        if isinstance(index, str)
    }
    values = {
        column: np.concatenate([floats(table[column]) for table in tables if column in table.column_names])
        for column in numeric
    }
    values = {column: found for column, found in values.items() if np.isfinite(found).any()}
    step = scalers.Standard(fill="mean" if route == "recode" else None)
    if not values:
        with pytest.raises(scalers.DataError, match=r"no numeric column|no row|finite value"):
            scalers.fit(source, step)
        return

    fitted = scalers.fit(source, step)
    scalers.transform(source, "out", fitted)
    outputs = [read(Path("out", file)) for file in files]
    assert set(fitted.columns) == set(values)
    for column, before in values.items():
        expected = standardised(before)
        expected[np.isnan(expected) & (route == "recode")] = 0
        after = np.concatenate([floats(table[column]) for table in outputs if column in table.column_names])
        np.testing.assert_allclose(after, expected, 1e-6, 1e-6, err_msg=column)
    for before, after in zip(tables, outputs, strict=True):
        assert after.column_names == before.column_names
        for column in set(before.column_names) - set(values):
            assert after[column].equals(before[column]) or repr(after[column].to_pylist()) == repr(
                before[column].to_pylist()
            )


def test_a_footer_that_says_no_rows_is_not_believed(public_data):
    source = public_data / "parquet-testing/repeated_no_annotation.parquet"
    scalers.transform(source, "out.parquet", fitted := scalers.fit(source))
    assert fitted.result.rows == pq.read_metadata("out.parquet").num_rows == 6
