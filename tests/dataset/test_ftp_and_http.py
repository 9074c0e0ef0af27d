"""Stores that give no version, and URLs with a host, a password or a query."""

import logging
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

import scalers
from scalers.dataset import store
from tests.support.files import names, read, read_all, scale, write, write_days


class Files(SimpleHTTPRequestHandler):
    """It sends no ETag, and ignores ranges. A query may pick a file, be refused, or get no answer."""

    def send_head(self):
        query = self.path.partition("?")[2]
        if query.startswith("pick="):
            self.path = f"/{query[len('pick=')]}.parquet"
        if query == "silent":
            return self.server.over.wait(60) and None
        if self.path.startswith("/private") and query != "token=right-4711":
            return self.send_error(403)
        return super().send_head()

    def log_message(self, *_):
        pass


@pytest.fixture
def http():
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        server.over, server.handle_error = threading.Event(), lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.over.set()
        server.shutdown()


@pytest.fixture
def ftp(tmp_path):
    class Handler(FTPHandler):
        authorizer = DummyAuthorizer()

    Handler.authorizer.add_user("me", "word-4711", str(tmp_path), perm="elradfmw")
    logging.getLogger("pyftpdlib").addHandler(logging.NullHandler())
    server, over = FTPServer(("127.0.0.1", 0), Handler, ioloop=IOLoop()), threading.Event()

    def serve():
        while not over.is_set():
            server.ioloop.loop(timeout=0.01, blocking=False)
        server.close_all()

    thread = threading.Thread(target=serve)
    thread.start()
    yield f"ftp://me:word-4711@127.0.0.1:{server.address[1]}"
    over.set()
    thread.join()


@pytest.fixture(params=["ftp", "http"])
def url(request):
    return request.getfixturevalue(request.param)


def center(source, **options):
    return scalers.fit(source, **options).parameters["center"][0]


def test_a_file_replaced_at_the_same_size_is_read_again(url):
    fitted, sizes = scalers.fit(write("train.parquet", {"x": [0.0, 2.0]})), set()
    for values in ([1.0, 3.0], [5.0, 7.0]):
        sizes.add(write("in/a.parquet", {"x": values}, compression="none").stat().st_size)
        assert center(f"{url}/in/a.parquet", cache="cache") == np.mean(values)
        scalers.transform(f"{url}/in/a.parquet", "out", fitted)
        assert read("out/a.parquet")["x"].to_pylist() == [value - 1 for value in values]
    assert len(sizes) == 1


def test_folders_and_patterns_keep_their_host(url):
    expected = scalers.fit(write_days("in", [1, 2, 3])).artifact_id
    for source in ("in", "in/*/*.parquet", "in/day=0[1-3]"):
        assert scalers.fit(f"{url}/{source}", where="day < 9").artifact_id == expected
    scalers.transform(f"{url}/in", "copy", scalers.fit("in"))
    assert read_all("copy").equals(scale())


def test_ranges_of_a_large_file_are_read(url):
    columns = {name: np.random.default_rng(0).normal(size=40_000) + at for at, name in enumerate("abc")}
    write("a.parquet", columns, row_group_size=10_000)
    assert center(f"{url}/a.parquet", steps=scalers.Standard(["b"])) == pytest.approx(columns["b"].mean())


def test_a_question_mark_is_a_wildcard_over_ftp(ftp):
    assert scalers.fit(f"{ftp}/{write_days('in', [1, 2, 13])}/day=0?").result.files == 2


def test_urls_that_differ_in_their_query_are_different_files(http):
    write("a.parquet", {"x": [10]})
    write("b.parquet", {"x": [14]})
    assert center([f"{http}/get?pick=a", f"{http}/get?pick=b", f"{http}/get?pick=a"]) == 12
    assert center([f"{http}/get?pick=a&sig=1", f"{http}/get?pick=a&sig=2", f"{http}/get?pick=b"]) == 12


def test_a_token_or_a_password_is_written_nowhere(http, ftp):
    write("private/a.parquet", {"x": [10, 14]})
    for number, source in enumerate(
        [f"{http}/private/a.parquet?token=right-4711", f"{ftp}/private/a.parquet"]
    ):
        fitted = scalers.fit(source, output=f"made/{number}.parquet", cache="made/cache")
        scalers.transform(source, f"made/out{number}", fitted)
        assert names(f"made/out{number}") == ["_SUCCESS", "a.parquet"]
    for path in Path("made").rglob("*"):
        assert "4711" not in path.name and (path.is_dir() or b"-4711" not in path.read_bytes())
    with pytest.raises(scalers.StorageError, match="answered 403") as raised:
        scalers.fit(f"{http}/private/a.parquet?token=wrong-4711")
    assert "-4711" not in str(raised.value)


def test_a_server_that_stops_answering_is_given_up(http, monkeypatch):
    monkeypatch.setattr(store, "SILENCE_SECONDS", 0.2)
    with pytest.raises(scalers.StorageError, match="stopped answering"):
        scalers.fit(f"{http}/a.parquet?silent")
