"""What reaches the engines: the lazy query of a fit, and the filters and columns of a scan."""

import re

import dask.dataframe as dd
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.io.plugins import register_io_source

import scalers
from scalers import OneHot, Quantile, Standard
from scalers.stats import moments
from tests.support import examples
from tests.support.files import read_all, write

FRAME = examples.orders()
NATIVE = [
    "standard",
    "minmax",
    "minmax-range-clip",
    "minmax-quantiles",
    "mean",
    "maxabs",
    "robust",
    "unit-column",
    "winsorize",
    "clip",
    "impute-median",
    "pareto",
]


def recorded_scan(frame, requests):
    """A LazyFrame whose source notes the columns that Polars asks it for, and the rows that it gives."""

    def source(columns, predicate, rows, batch_size):
        selected = frame if predicate is None else frame.filter(predicate)
        requests.append((set(columns or frame.columns), selected.height))
        yield selected.select(columns or frame.columns)

    return register_io_source(source, schema=frame.schema)


def test_a_fit_on_large_files_gets_its_moments_from_the_lazy_query(monkeypatch):
    random = np.random.default_rng(0)
    parts = [{"x": random.normal(5, 2, 1_200_000), "n": random.integers(0, 99, 1_200_000)} for _ in range(2)]
    for at, part in enumerate(parts):
        write(f"in/{at}.parquet", part, compression="none", use_dictionary=False)
    plans, collect = [], pl.LazyFrame.collect

    def noting(query, **options):
        plans.append(query.explain(optimized=False))
        return collect(query, **options)

    monkeypatch.setattr(pl.LazyFrame, "collect", noting)
    monkeypatch.delattr(moments, "of_groups")  # NumPy's route
    fitted = scalers.fit("in")
    assert any(".mean()" in plan and ".std()" in plan for plan in plans)
    columns = [np.concatenate([part[name] for part in parts]) for name in "xn"]
    np.testing.assert_allclose(
        fitted.parameters["center", "scale"], [[each.mean(), each.std()] for each in columns], 1e-12
    )


@pytest.mark.parametrize("job", ["fit", "check"])
def test_where_and_the_columns_reach_the_scan_of_a_lazy_frame(job):
    requests, where = [], "id < 100 AND shop = 'north'"
    second = Standard(["b"]) if job == "fit" else scalers.fit(FRAME, Standard(["b"]))
    getattr(scalers, job)(recorded_scan(FRAME, requests), second, where=where)
    assert requests == [({"b", "id", "shop"}, FRAME.filter(pl.col("id") < 100, shop="north").height)]


@pytest.mark.parametrize(("filesystem", "takes_filters"), [("arrow", True), ("fsspec", False)])
def test_where_and_the_columns_reach_the_scan_of_a_dask_frame(filesystem, takes_filters, tmp_path):
    """The chunks that need not be read are wiped. Dask gives filters to only one of its two readers."""
    for at in range(2):
        rows = np.arange(1000) + 1000 * at
        path = write(
            f"in/{at}.parquet", {"id": rows, "x": rows % 4 * 1.0, "other": rows * 0.5}, use_dictionary=False
        )
        data, group = bytearray(path.read_bytes()), pq.read_metadata(path).row_group(0)
        for chunk in map(group.column, [0, 1, 2] if at and takes_filters else [2]):
            start, size = chunk.data_page_offset, chunk.total_compressed_size
            data[start : start + size] = b"\xff" * size
        path.write_bytes(data)
    frame = dd.read_parquet(str(tmp_path / "in"), filesystem=filesystem)
    with pytest.raises((OSError, pa.ArrowException)):
        frame.compute()
    fitted = scalers.fit(frame, Standard(["x"]), where="id < 400")
    assert (fitted.result.rows, fitted.parameters["center"][0]) == (400, 1.5)


@pytest.mark.parametrize("variant", NATIVE)
@pytest.mark.parametrize("inverse", [False, True])
def test_linear_methods_are_native_expressions_with_the_bits_of_files(variant, inverse):
    frame = examples.sales(5000).with_columns(pl.col("c").cast(pl.Float32))
    fitted = scalers.fit(frame, examples.step(variant))
    frame = fitted.transform(frame) if inverse else frame
    scalers.transform(path := write("in/a.parquet", frame), "out", fitted, inverse=inverse)
    expected, scan = pl.DataFrame(read_all("out")), pl.scan_parquet(path)
    apply = fitted.inverse_transform if inverse else fitted.transform
    for query in (apply(scan), scan.with_columns(fitted.to_polars(inverse=inverse))):
        assert "python" not in query.explain().lower().replace(str(path.resolve()).lower(), "")
        for engine in ("in-memory", "streaming"):
            result = query.collect(engine=engine)
            assert result.schema == expected.schema
            for name in fitted.output_columns:
                assert result[name].is_null().equals(expected[name].is_null())
                assert bits(result[name]) == bits(expected[name]), name


def bits(column):
    return column.fill_nan(None).drop_nulls().to_numpy().tobytes()


@pytest.mark.parametrize(
    ("selected", "read", "functions"),
    [
        ("id", {"id"}, 0),
        ("c", {"c"}, 0),
        ("a", {"a"}, 1),
        ("b", {"b", "shop"}, 1),
        ("colour_null", {"colour"}, 1),
    ],
)
def test_projection_reaches_the_scan_where_a_step_needs_a_function(selected, read, functions):
    steps = [
        Quantile(["a"]),
        Standard(["b"], by=["shop"]),
        Standard(["c"]),
        OneHot(["colour"], max_categories=3),
    ]
    fitted, requests = scalers.fit(FRAME, steps), []
    scan = recorded_scan(FRAME, requests)
    for scaled in (fitted.transform(scan), scan.with_columns(fitted.to_polars())):
        query = scaled.select(selected)
        assert len(re.findall("python_udf", query.explain())) == functions
        assert query.collect().equals(fitted.transform(FRAME).select(selected))
    assert requests == [(read, FRAME.height)] * 2
