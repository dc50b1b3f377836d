"""Fixtures. Each test gets new hosts; one that takes `either` runs under both launchers."""

import contextlib
import os

import pytest
from harness.cluster import Cluster
from harness.hosts import make_network
from harness.launchers import FLAVOURS


@pytest.fixture(scope="session", autouse=True)
def network(tmp_path_factory):
    """Refuses to touch the machine's own network and mounts."""
    # scripts/test notes the namespaces that it leaves.
    outside = os.environ.get("OUTER_NAMESPACES", "").split()
    inside = [os.readlink(f"/proc/self/ns/{kind}") for kind in ["net", "mnt"]]
    if len(outside) != 2 or set(inside) & set(outside):
        pytest.exit("these tests need namespaces of their own: scripts/test cluster", 2)
    make_network(tmp_path_factory.mktemp("network"))


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture(params=FLAVOURS)
def either(request, tmp_path, cleanup):
    return Cluster(tmp_path, request.param, cleanup)


@pytest.fixture
def openmpi(tmp_path, cleanup):
    return Cluster(tmp_path, "openmpi", cleanup)


@pytest.fixture
def mpich(tmp_path, cleanup):
    return Cluster(tmp_path, "mpich", cleanup)
