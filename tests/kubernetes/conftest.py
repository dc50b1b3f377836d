"""Fixtures. The tests share a control plane and an operator; each has its own namespace."""

import contextlib
import itertools

import pytest
from harness.control_plane import ControlPlane
from harness.installation import USER, Installation
from harness.kubelet import Kubelet, make_image
from harness.minio import Minio
from harness.namespace import Namespace
from harness.network import is_isolated, make_network

_numbers = itertools.count()


@pytest.fixture(scope="session")
def cleanup():
    """Refuses to touch the machine's own network and mounts."""
    if not is_isolated():
        pytest.exit("these tests need namespaces: scripts/test kubernetes", 2)
    make_network()
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture(scope="session")
def plane(cleanup, tmp_path_factory):
    return ControlPlane(tmp_path_factory.mktemp("plane"), cleanup, audited_user=USER)


@pytest.fixture(scope="session")
def installation(plane, cleanup):
    return Installation(plane, cleanup)


@pytest.fixture(scope="session")
def minio(cleanup, tmp_path_factory):
    server = Minio(tmp_path_factory.mktemp("minio"))
    cleanup.callback(server.kill)
    return server


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    return make_image(tmp_path_factory.mktemp("image"))


@pytest.fixture
def operator(installation):
    """A test may leave it dead."""
    if installation.main.process.poll() is not None:
        installation.restart()
    yield installation
    print(*installation.main.log.read_text().splitlines()[-20:], sep="\n")


@pytest.fixture
def namespace(plane, operator):
    own = Namespace(plane, f"test-{next(_numbers)}")
    yield own
    for left in own.list("benchmarkjobs"):
        print(left["metadata"]["name"], left.get("status"))
    own.delete("benchmarkjobs")


@pytest.fixture
def kubelet(namespace, tmp_path, image):
    with contextlib.closing(Kubelet(namespace, tmp_path, image)) as own:
        yield own
