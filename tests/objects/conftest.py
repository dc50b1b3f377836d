"""Fixtures. A test that takes `location` is parametrized with fixture names, by `on`."""

import contextlib
import fcntl
import os
import socket
import struct

import pytest
from harness import locations
from harness.binary import Feedbench
from harness.folders import make_result
from harness.keys import Tls
from harness.servers import Azurite, Minio


@pytest.fixture(scope="session", autouse=True)
def isolation(tmp_path_factory):
    """Keeps the clients in this process from real services and the user's own settings."""
    if [name for _, name in socket.if_nameindex() if _is_up(name)] != ["lo"]:
        pytest.exit(
            "these tests need a network with only loopback: scripts/test objects", 2
        )
    for name in list(os.environ):
        if name.upper().startswith(("AWS_", "AZURE_", "OCI_")) or name.upper().endswith(
            ("_PROXY", "_CA_BUNDLE")
        ):
            del os.environ[name]
    os.environ["HOME"] = str(tmp_path_factory.mktemp("home"))
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def _is_up(interface):
    """Even a new network has idle tunnel devices, where their modules are loaded."""
    get_flags, up = 0x8913, 1
    with socket.socket() as handle:
        answer = fcntl.ioctl(handle, get_flags, struct.pack("40s", interface.encode()))
    return struct.unpack_from("H", answer, 16)[0] & up


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    return Tls(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    server = Minio()
    with server.serving(tmp_path_factory.mktemp("minio")):
        yield server


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    server = Azurite()
    with server.serving(tmp_path_factory.mktemp("azurite")):
        yield server


@pytest.fixture
def az_with_oauth(tmp_path_factory, tls, start):
    server = Azurite(tls)
    with server.serving(tmp_path_factory.mktemp("azurite")):
        yield locations.Azure(server, start)


@pytest.fixture
def start():
    """Serves a mock until the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda service, tls=None: stack.enter_context(service.serving(tls))


@pytest.fixture
def feedbench(tmp_path):
    return Feedbench(tmp_path)


@pytest.fixture
def result(feedbench):
    """The folder of a finished run, named run-1."""
    return make_result(feedbench)


@pytest.fixture
def location(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def s3(minio, start):
    return locations.S3(minio, start)


@pytest.fixture
def az(azurite, start):
    return locations.Azure(azurite, start)


@pytest.fixture
def gs(start, tmp_path):
    return locations.Google(start, tmp_path)


@pytest.fixture
def oci(start, tmp_path):
    return locations.Oracle(start, tmp_path / "oci")


@pytest.fixture
def github(start):
    return locations.Release(start)


@pytest.fixture
def path(tmp_path):
    return locations.Directory(tmp_path / "published")
