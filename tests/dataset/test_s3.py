import sys
import threading
import time
from collections import Counter
from pathlib import Path

import fsspec
import numpy as np
import polars as pl
import pytest

import scalers
from scalers.dataset import store
from scalers.dataset.addresses import redact
from scalers.pipelines.transform import stretches
from tests.support.files import names, read_all, scale, write, write_days


def test_fit_transform_and_rerun(s3):
    source = s3.upload(write_days("in", [1, 2, 3]))
    for marker in ("in/day=01/", "in/day=02_$folder$", "in/day=03"):
        s3.fs.call_s3("put_object", Bucket=s3.name, Key=marker, Body=b"")
    artifact, output = f"{s3.url}/scaler.parquet", f"{s3.url}/out"
    assert scalers.fit(source, output=artifact, **s3.options).artifact_id == scalers.fit("in").artifact_id
    assert scalers.transform(source, output, artifact, where="day = 2", **s3.options).files == 1
    assert [scalers.transform(source, output, artifact, **s3.options).files_skipped for _ in range(2)] == [
        1,
        3,
    ]
    assert read_all(s3.download("out", "copy")).equals(scale())
    assert names("copy") == sorted([*names("out"), "day=02/_SUCCESS"])
    cached = [scalers.fit(source, cache=f"{s3.url}/cache", **s3.options).result for _ in range(2)]
    assert (cached[1].artifact_id, cached[1].files_skipped, cached[1].bytes_read) == (
        cached[0].artifact_id,
        3,
        0,
    )


def test_a_listing_past_1000_keys_is_whole(s3):
    for number in range(1005):
        write(f"in/{number}.parquet", {"x": [number]})
    fitted = scalers.fit(s3.upload("in"), **s3.options)
    assert (fitted.result.files, fitted.parameters["center"][0]) == (1005, 502)
    assert len(s3.requests) < 1020


def test_a_fit_fetches_only_the_chunks_that_it_needs(s3):
    random = np.random.default_rng(0)
    size = (
        write(
            "in/a.parquet",
            {f"c{number}": random.normal(size=20_000) for number in range(16)},
            row_group_size=5000,
        )
        .stat()
        .st_size
    )
    result = scalers.fit(s3.upload("in"), scalers.Standard(["c3", "c11"]), **s3.options).result
    assert result.bytes_read <= s3.bytes_sent < size / 4


@pytest.mark.parametrize("step", [scalers.Standard(), scalers.Standard(by=["k"]), scalers.UnitLength()])
def test_a_transform_fetches_each_chunk_once(s3, monkeypatch, step):
    monkeypatch.setattr(stretches, "_STRETCH_BYTES", 300_000)
    random = np.random.default_rng(0)
    columns = {"k": random.integers(0, 3, 20_000), **{name: random.normal(size=20_000) for name in "abcde"}}
    size = write("in/a.parquet", columns).stat().st_size
    scalers.transform(s3.upload("in"), "out", scalers.fit("in", step), **s3.options)
    assert size < s3.bytes_sent < size * 1.1


@pytest.mark.parametrize("failure", [503, "drop"])
def test_throttling_and_dropped_connections_are_retried(s3, failure):
    source, seen = s3.upload(write_days("in", [1, 2])), Counter()

    def fail_once(method, path):
        seen[method, path] += 1
        return failure if path.endswith("part.parquet") and seen[method, path] == 1 else None

    s3.intercept = fail_once
    scalers.transform(source, f"{s3.url}/out", scalers.fit(source, **s3.options), **s3.options)
    assert read_all(s3.download("out", "copy")).equals(scale())


def test_a_large_output_is_uploaded_a_few_small_parts_at_a_time(s3):
    x = np.random.default_rng(0).normal(size=4_400_000)  # 33.6 MiB
    write("in/a.parquet", {"x": x}, use_dictionary=False, compression="none")
    parts, in_flight = [], []

    def count(method, path):
        if method == "PUT" and "a.parquet" in path:
            in_flight.append(path)
            time.sleep(0.1)
            parts.append(len(in_flight))
            in_flight.pop()

    s3.intercept = count
    fitted = scalers.fit(pl.DataFrame({"x": [0, 2]}), scalers.MinMax())
    scalers.transform("in", f"{s3.url}/out", fitted, **s3.options)
    assert len(parts) == 5
    assert max(parts) <= 3
    np.testing.assert_array_equal(pl.read_parquet(s3.download("out", "copy") + "/a.parquet")["x"], x / 2)


def test_a_failed_upload_leaves_no_object(s3):
    s3.intercept = lambda method, path: 403 if method == "PUT" and path.endswith(".parquet") else None
    with pytest.raises(scalers.StorageError, match=r"cannot write s3://.*part\.parquet"):
        scalers.transform(write_days("in", [1]), f"{s3.url}/out", scalers.fit("in"), **s3.options)
    assert s3.fs.find(s3.name) == []


@pytest.mark.parametrize("job", ["fit", "transform"])
def test_a_file_replaced_between_its_footer_and_its_chunks_fails_cleanly(s3, job):
    values = np.random.default_rng(0).normal(size=20_000)
    write("in/a.parquet", {"x": values})
    other, source, reads = write("other.parquet", {"x": -values}).read_bytes(), s3.upload("in"), []

    def replace(method, path):
        reads.extend([path] * (method == "GET" and path.endswith("in/a.parquet")))
        if len(reads) == (2 if job == "fit" else 3):
            s3.fs.pipe(f"{s3.name}/in/a.parquet", other)

    s3.intercept = replace
    with pytest.raises(scalers.DataError, match=r"in/a\.parquet changed while it was being read"):
        if job == "fit":
            scalers.fit(source, cache=f"{s3.url}/cache", **s3.options)
        else:
            scalers.transform(source, f"{s3.url}/out", scalers.fit("in"), **s3.options)
    assert s3.fs.find(s3.name) == [f"{s3.name}/in/a.parquet"]


def test_a_missing_or_denied_bucket_is_a_clear_error(s3):
    with pytest.raises(scalers.ScalersError, match=r"s3://no-such-bucket/in does not exist"):
        scalers.fit("s3://no-such-bucket/in", **s3.options)
    with pytest.raises(scalers.StorageError, match=r"no-such-bucket/out.*bucket does not exist"):
        scalers.transform(write_days("in", [1]), "s3://no-such-bucket/out", scalers.fit("in"), **s3.options)
    s3.intercept = lambda method, path: 403
    with pytest.raises(scalers.StorageError, match="credentials"):
        scalers.fit(f"{s3.url}/in", **s3.options)


def test_credentials_reach_no_file(s3):
    options = {"s3": {"endpoint_url": s3.endpoint, "key": "KEY-4711", "secret": "SECRET-4711"}}
    source = s3.upload(write_days("in", [1]))
    scalers.fit(source, output="made/scaler.parquet", cache="made/cache", storage_options=options)
    scalers.transform(source, "made/out", "made/scaler.parquet", storage_options=options)
    assert not any(b"-4711" in Path("made", name).read_bytes() for name in names("made"))


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("sftp://me:p/ss@host/data", "sftp://host/data"),
        ("https://host/a.parquet?sig=secret&x=1", "https://host/a.parquet"),
        ("abfs://box@account/a", "abfs://box@account/a"),
    ],
)
def test_urls_are_shown_without_their_secrets(url, shown):
    assert redact(url) == shown


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    monkeypatch.delitem(sys.modules["fsspec.registry"]._registry, "gs", raising=False)
    assert "gs" in fsspec.available_protocols()
    with pytest.raises(scalers.ConfigError, match=r"\[gcs\]"):
        scalers.fit("gs://bucket/data")


def test_a_pattern_sees_a_file_that_another_client_has_just_added(s3):
    write("in/a.parquet", {"x": [10]})
    assert scalers.fit(s3.upload("in"), **s3.options).result.files == 1
    s3.fs.pipe(f"{s3.name}/in/b.parquet", write("b.parquet", {"x": [14]}).read_bytes())
    for pattern in ("in/*.parquet", "i?/**"):
        assert scalers.fit(f"{s3.url}/{pattern}", **s3.options).parameters["center"].to_list() == [12]


@pytest.mark.parametrize("silent", ["", "part.parquet"])
def test_a_store_that_stops_answering_is_given_up(s3, monkeypatch, silent):
    monkeypatch.setattr(store, "SILENCE_SECONDS", 0.2)
    source, over = s3.upload(write_days("in", [1, 2])), threading.Event()
    s3.intercept = lambda method, path: over.wait(60) and None if path.endswith(silent) else None
    started = time.monotonic()
    with pytest.raises(scalers.StorageError, match=r"s3://.*/in.*stopped answering"):
        scalers.fit(source, **s3.options)
    over.set()
    assert time.monotonic() - started < 20
