"""Azure and Google Cloud Storage, through their own clients, against emulators."""

import base64
import os
import uuid
from pathlib import Path

import fsspec
import numpy as np
import pytest

import scalers
from scalers.dataset.disk import open_store
from scalers.dataset.publish import publish
from scalers.dataset.reader import ParquetFile
from tests.support import servers
from tests.support.destinations import A, B, once_at, scales, write_table
from tests.support.files import is_claim, read_all, scale, write, write_days

AZURITE = Path(__file__).parents[2] / "node_modules/.bin/azurite-blob"
KEY = base64.b64encode(b"a key for testing").decode()

# gcsfs would otherwise ask Google's own servers what kind each bucket is.
os.environ["GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT"] = "false"


@pytest.fixture(scope="module", params=["abfs", "gs"])
def server(request, tmp_path_factory):
    port = servers.free_port()
    address = f"http://127.0.0.1:{port}"
    if request.param == "abfs":
        command = [AZURITE, "--blobHost", "127.0.0.1", "--blobPort", port, "--inMemoryPersistence"]
        command += ["--disableTelemetry", "--skipApiVersionCheck"]
        options = {"connection_string": f"AccountName=test;AccountKey={KEY};BlobEndpoint={address}/test"}
    else:
        command = [servers.BIN / "gcp-storage-emulator", "start", "-H", "127.0.0.1", "--port", port, "-M"]
        options = {"endpoint_url": address, "token": "anon", "project": "test"}
    environment = {**os.environ, "AZURITE_ACCOUNTS": f"test:{KEY}"}
    with servers.process(command, env=environment, cwd=tmp_path_factory.mktemp("store")):
        servers.wait_until(lambda: servers.listening(port), pause=0.1)
        yield request.param, options


class Bucket:
    def __init__(self, protocol, options):
        self.fs = fsspec.filesystem(protocol, skip_instance_cache=True, **options)
        self.url, self.options = f"{protocol}://b{uuid.uuid4().hex[:12]}", {"storage_options": options}
        self.fs.mkdir(self.url, create_parents=True)

    def upload(self, folder):
        for path in Path(folder).rglob("*.parquet"):
            self.fs.pipe_file(f"{self.url}/{path}", path.read_bytes())
        return f"{self.url}/{folder}"

    def names(self, folder):
        self.fs.invalidate_cache()
        paths = [path for path in self.fs.find(f"{self.url}/{folder}") if not is_claim(path)]
        return sorted(path.partition(f"/{folder}/")[2] for path in paths)

    def download(self, folder):
        for name in self.names(folder):
            (path := Path("copy", name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.fs.cat_file(f"{self.url}/{folder}/{name}"))
        return "copy"


@pytest.fixture
def bucket(server):
    return Bucket(*server)


def test_source_artifact_cache_and_output_may_all_be_in_the_store(bucket):
    source, options = bucket.upload(write_days("in", [1, 2, 3])), bucket.options
    artifact, output = f"{bucket.url}/scaler.parquet", f"{bucket.url}/out"
    fits = [scalers.fit(source, cache=f"{bucket.url}/cache", **options) for _ in range(2)]
    assert [fit.result.files_skipped for fit in fits] == [0, 3]
    assert scalers.fit(source, output=artifact, **options).artifact_id == scalers.fit("in").artifact_id
    runs = [scalers.transform(source, output, artifact, **options) for _ in range(2)]
    assert [run.files_skipped for run in runs] == [0, 3]
    assert bucket.names("out") == ["_SUCCESS", *bucket.names("in")]
    assert read_all(bucket.download("out")).equals(scale())
    assert scalers.check(source, artifact, **options).ok
    assert not any(KEY.encode() in bucket.fs.cat_file(path) for path in bucket.fs.find(bucket.url))


def test_a_rerun_redoes_a_replaced_file_and_removes_a_stale_output(bucket):
    write("in/day=01/extra.parquet", {"x": [1.0]})
    source, output = bucket.upload(write_days("in", [1, 2])), f"{bucket.url}/out"
    scalers.transform(source, output, fitted := scalers.fit("in"), **bucket.options)
    bucket.fs.rm_file(f"{source}/day=01/extra.parquet")
    bucket.fs.pipe_file(f"{source}/day=02/part.parquet", Path("in/day=01/part.parquet").read_bytes())
    result = scalers.transform(source, output, fitted, **bucket.options)
    assert (result.files, result.files_skipped, result.files_removed) == (2, 1, 1)
    assert bucket.names("out") == ["_SUCCESS", "day=01/part.parquet", "day=02/part.parquet"]


def test_where_and_one_file_and_a_missing_source(bucket):
    source, options = bucket.upload(write_days("in", [1, 2, 3])), bucket.options
    fitted = scalers.fit(source, where="day < 3", **options)
    assert fitted.artifact_id == scalers.fit("in", where="day < 3").artifact_id
    scalers.transform(source, f"{bucket.url}/out", fitted, where="day = 3", **options)
    assert bucket.names("out") == ["day=03/_SUCCESS", "day=03/part.parquet"]
    scalers.transform(f"{source}/day=01/part.parquet", f"{bucket.url}/one/a.parquet", fitted, **options)
    assert bucket.names("one") == ["a.parquet"]
    with pytest.raises(scalers.DataError, match="does not exist"):
        scalers.fit(f"{bucket.url}/i", **options)


def test_a_large_file_is_read_in_ranges_and_uploaded_whole(bucket):
    x = np.random.default_rng(0).normal(size=(3, 600_000))
    write("in/a.parquet", dict(zip("abc", x, strict=True)), row_group_size=200_000)
    fitted = scalers.fit(source := bucket.upload("in"), scalers.Standard(["b"]), **bucket.options)
    scalers.transform(source, f"{bucket.url}/out", fitted, **bucket.options)
    x[1] = (x[1] - x[1].mean()) / x[1].std()
    np.testing.assert_allclose(read_all(bucket.download("out")).to_pandas(), x.T, atol=1e-12)


def test_a_file_replaced_while_it_is_read_fails_the_job(bucket, monkeypatch):
    source, verify = bucket.upload(write_days("in", [1])), ParquetFile.verify
    fitted = scalers.fit("in")

    def replace_first(file):
        bucket.fs.pipe_file(file.file.path, Path(write_days("new", [2]), "day=02/part.parquet").read_bytes())
        verify(file)

    monkeypatch.setattr(ParquetFile, "verify", replace_first)
    with pytest.raises(scalers.DataError, match="changed while it was being read"):
        scalers.transform(source, f"{bucket.url}/out", fitted, **bucket.options)
    assert bucket.names("out") == []


def test_a_missing_bucket_is_a_clear_error_that_holds_no_key(server):
    protocol, options = server
    fitted = scalers.fit(write_days("in", [1]))
    with pytest.raises(scalers.ScalersError, match=f"{protocol}://nowhere/in") as reading:
        scalers.fit(f"{protocol}://nowhere/in", storage_options=options)
    with pytest.raises(scalers.StorageError, match=f"{protocol}://nowhere/out") as writing:
        scalers.transform("in", f"{protocol}://nowhere/out", fitted, storage_options=options)
    assert KEY not in f"{reading.value} {writing.value}"


def test_a_claim_keeps_other_artifacts_out_until_they_overwrite(bucket):
    output, options = f"{bucket.url}/out", bucket.options

    def rival():
        with pytest.raises(scalers.StorageError, match="another artifact"):
            scalers.transform("src/day=2", f"{output}/day=2", B, **options)

    write_table("src", [1, 2])
    scalers.transform("src/day=1", f"{output}/day=1", A, progress=once_at("writing", rival), **options)
    overwrite = once_at("writing", lambda: scalers.transform("src", output, B, overwrite=True, **options))
    with pytest.raises(scalers.StorageError, match="taken the folder over"):
        scalers.transform("src", output, A, progress=overwrite, **options)
    assert bucket.names("out") == ["_SUCCESS", "day=1/a.parquet", "day=2/a.parquet"]
    assert scales(bucket.download("out")) == {"B"}
    assert len(list(filter(is_claim, bucket.fs.find(output)))) == 1


def test_a_file_is_created_only_if_absent(bucket, monkeypatch):
    store = open_store(f"{bucket.url}/a.parquet", bucket.options["storage_options"])
    A.save(store.url, **bucket.options)
    monkeypatch.setattr(store, "stat", lambda _: None)  # as if it had come after the last look
    requests, refusals = [], []
    if store.protocol == "gs":
        call = store.fs._call
        monkeypatch.setattr(store.fs, "_call", lambda *args, **kw: requests.append(kw) or call(*args, **kw))
    with publish(store, store.root, if_present=lambda: refusals.append(True)) as file:
        file.write(b"late")
    if store.protocol == "gs":  # the emulator ignores the condition, so see that it is sent
        assert [request.get("ifGenerationMatch") for request in requests] == ["0"]
    else:
        assert refusals == [True]


def test_a_pattern_is_expanded(bucket):
    source = bucket.upload(write_days("in", [1, 2, 13]))
    assert scalers.fit(f"{source}/day=0?/*.parquet", **bucket.options).result.files == 2
    if source.startswith("abfs"):  # the connection string, not this name, says where the account is
        named = f"abfss://{bucket.url.partition('://')[2]}@test.dfs.core.windows.net/in"
        fits = [scalers.fit(f"{named}{pattern}", **bucket.options) for pattern in ("", "/*/*.parquet")]
        assert fits[0].training.file_digests == fits[1].training.file_digests
