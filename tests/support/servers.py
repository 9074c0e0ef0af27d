"""Real servers on 127.0.0.1: S3 and a Dask cluster."""

import http.client
import json
import os
import socket
import subprocess
import sys
import threading
import time
import uuid
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FAKE_AWS = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    # Nothing listens here, so a test that forgets its endpoint cannot reach a real store.
    "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
}
BIN = Path(sys.executable).parent
SCALERS = [sys.executable, "-m", "scalers"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=60, pause=0.01):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)
    return found


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def process(command, **options):
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
    with subprocess.Popen([str(word) for word in command], **options) as started:
        try:
            yield started
        finally:
            started.kill()


@contextmanager
def s3_server():
    port = free_port()
    with process([BIN / "moto_server", "-H", "127.0.0.1", "-p", port], env={**os.environ, **FAKE_AWS}):
        wait_until(lambda: listening(port), pause=0.1)
        yield port


class Bucket:
    """`intercept(method, path)` may return a status to answer with, or "drop" to cut the answer off."""

    def __init__(self, port):
        import s3fs

        self.port, self.name = port, f"bucket-{uuid.uuid4().hex[:12]}"
        self.url = f"s3://{self.name}"
        self.delay, self.bytes_sent, self.requests = 0, 0, []
        self.intercept = lambda method, path: None
        self.fs = s3fs.S3FileSystem(endpoint_url=f"http://127.0.0.1:{port}", use_listings_cache=False)
        self.fs.mkdir(self.name)
        self.proxy = _Server(("127.0.0.1", 0), _Proxy)
        self.proxy.bucket = self
        self.endpoint = f"http://127.0.0.1:{self.proxy.server_port}"
        self.options = {"storage_options": {"endpoint_url": self.endpoint}}

    def __enter__(self):
        threading.Thread(target=self.proxy.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.proxy.shutdown()
        self.proxy.server_close()

    def upload(self, folder):
        files = [path for path in Path(folder).rglob("*") if path.is_file()]
        self.fs.pipe({f"{self.name}/{path}": path.read_bytes() for path in files}, batch_size=8)
        return f"{self.url}/{folder}"

    def download(self, folder, into):
        self.fs.get(f"{self.name}/{folder}/", into, recursive=True)
        return into


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        """Clients hang up on purpose."""


class _Proxy(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        bucket = self.server.bucket
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        bucket.requests.append((self.command, self.path))
        time.sleep(bucket.delay)
        verdict = bucket.intercept(self.command, self.path)
        if isinstance(verdict, int):
            code = {403: "AccessDenied", 503: "SlowDown"}[verdict]
            status, headers, data = (
                verdict,
                {},
                f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode(),
            )
        else:
            upstream = http.client.HTTPConnection("127.0.0.1", bucket.port)
            upstream.request(
                self.command,
                self.path,
                body,
                {name: value for name, value in self.headers.items() if name != "Expect"},
            )
            answer = upstream.getresponse()
            status, headers, data = answer.status, dict(answer.getheaders()), answer.read()
            upstream.close()
        self.send_response_only(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            if name.lower() not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        self.end_headers()
        bucket.bytes_sent += len(data)
        if self.command != "HEAD":
            self.wfile.write(data[: len(data) // 2] if verdict == "drop" else data)
        self.close_connection = verdict == "drop"

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward


@contextmanager
def dask_cluster(folder, workers, protocol="tcp", env=None, worker_env=None):
    """Started as an operator would, with `dask scheduler` and `dask worker`."""
    file = Path(folder).resolve() / "scheduler.json"
    env = {**os.environ, **(env or {})}
    common = [
        "--host",
        "127.0.0.1",
        "--protocol",
        protocol,
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        file,
    ]
    with ExitStack() as stack:
        scheduler = stack.enter_context(process([BIN / "dask", "scheduler", "--port", 0, *common], env=env))
        command = [BIN / "dask", "worker", "--nthreads", 1, "--no-nanny", *common]
        started = [
            stack.enter_context(process(command, env={**env, **(worker_env or {})})) for _ in range(workers)
        ]
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        yield Cluster(file, json.loads(file.read_text())["address"], scheduler, started)


class Cluster:
    def __init__(self, file, address, scheduler, workers):
        self.file, self.address, self.scheduler, self.workers = file, address, scheduler, workers
