"""A service in Node, with onnxruntime and no Python, gives what the file job writes."""

import json
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import scalers
from tests.support import servers
from tests.support.cli import scalers as command
from tests.support.flights import flights, whole_table_steps

ROOT = Path(__file__).parents[2]


@contextmanager
def service(artifact, *flags):
    """Yields a function that posts columns, and gives the answer."""
    command("export", artifact, "--onnx", "model.onnx", *flags)
    port = servers.free_port()
    serve = ["node", ROOT / "jobs/serve_onnx.js", "model.onnx", port]

    def post(columns):
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("POST", "/", json.dumps(columns))
            return json.load(connection.getresponse())

    with servers.process(serve, stderr=None) as node:
        servers.wait_until(lambda: servers.listening(port) or node.poll() is not None)
        yield post


def test_the_whole_table_of_flights():
    flights().write_parquet("flights.parquet")
    fitted = scalers.fit("flights.parquet", whole_table_steps(), where="month <= 9", output="fit.parquet")
    later = flights().filter(pl.col("month") > 9)
    later.write_parquet("later.parquet")
    scalers.transform("later.parquet", "out.parquet", fitted, new_rows=True)
    expected = pl.read_parquet("out.parquet")
    assert later["tailnum"].has_nulls()
    assert set(later["dest"]) - set(fitted.categories("dest")["category"])

    with service("fit.parquet", "--new-rows") as post:
        answers = [
            post(batch.to_dict(as_series=False)) for batch in later.select(fitted.columns).iter_slices(10_000)
        ]
    assert list(answers[0]) == [f"{name}_out" for name in fitted.output_columns]
    for name in fitted.output_columns:
        served = np.array([value for answer in answers for value in answer[f"{name}_out"]], np.float64)
        np.testing.assert_allclose(served, expected[name].cast(pl.Float64), 1e-9, 1e-9, err_msg=name)


def test_large_ids_other_scripts_vectors_and_a_refused_row():
    frame = pl.DataFrame({"id": [2**60, 2**60 + 1], "city": ["東京", "o'\\"], "v": [[1, 10], [3, 30]]})
    steps = [
        scalers.Ordinal(["id"], unknown="error"),
        scalers.Impute(["city"], strategy="constant", value="未知"),
        scalers.Standard(["v"]),
    ]
    scalers.fit(frame, steps, output="fit.parquet")
    columns = {"id": [str(2**60 + 1), None], "city": [None, "東京"], "v": [[1, None], None]}
    with service("fit.parquet") as post:
        assert post(columns) == {
            "id_out": [1, None],
            "city_out": ["未知", "東京"],
            "v_out": [[pytest.approx(-1), None], [None, None]],
        }
        assert post(columns | {"id": [2**60 + 1, 2**60]})["id_out"] == [1, 0]
        assert "'id' holds the unknown category" in post(columns | {"id": [1, 2]})["error"]
