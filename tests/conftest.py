import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import servers

os.environ.update(servers.FAKE_AWS)
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read as onnxruntime starts
os.environ.pop("DASK_SCHEDULER_ADDRESS", None)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    if not (folder := os.environ.get("SCALERS_TEST_DATA")):
        pytest.skip("SCALERS_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def s3_server():
    with servers.s3_server() as endpoint:
        yield endpoint


@pytest.fixture
def s3(s3_server):
    """A new bucket, reached through a proxy that counts requests and can slow or break them."""
    with servers.Bucket(s3_server) as bucket:
        yield bucket
