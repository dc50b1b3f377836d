"""Fixtures. A test touches only its own folders, loop devices and servers."""

import contextlib
import os

import pytest
from harness.binary import Feedbench
from harness.machine import Machine, call
from harness.outcome import MIB
from harness.sshd import Sshd


@pytest.fixture(scope="session", autouse=True)
def machine(tmp_path_factory):
    """Refuses to touch the machine's own network and mounts."""
    # scripts/test notes the namespaces that it leaves.
    outside = os.environ.get("OUTER_NAMESPACES", "").split()
    inside = [os.readlink(f"/proc/self/ns/{kind}") for kind in ["net", "mnt"]]
    if len(outside) != 2 or set(inside) & set(outside):
        pytest.exit(
            "these tests need namespaces of their own: scripts/test workflows", 2
        )
    return Machine(tmp_path_factory.mktemp("machine"))


@pytest.fixture(scope="session")
def binary(tmp_path_factory):
    """Without its symbols, it is quick to copy to a target."""
    path = tmp_path_factory.mktemp("bin") / "feedbench"
    call("strip", "-o", path, os.environ["FEEDBENCH"])
    return path


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def feedbench(machine, binary, tmp_path, cleanup):
    homes = [tmp_path / "here", tmp_path / "there"]
    for home in homes:
        home.mkdir()
    machine.settle(*homes)
    return Feedbench(binary, homes[0], cleanup)


@pytest.fixture
def sshd(machine, feedbench, tmp_path, cleanup):
    return Sshd(tmp_path / "sshd", machine, feedbench, cleanup)


@pytest.fixture
def remote(feedbench, sshd):
    """Makes the sshd every workflow's target. It is the folder in which steps run."""
    feedbench.configs.append(sshd.config())
    return sshd.home


@pytest.fixture(params=["here", "ssh"])
def either(request, feedbench):
    """The folder in which steps run: on this host, and then on a target."""
    is_here = request.param == "here"
    return feedbench.folder if is_here else request.getfixturevalue("remote")


@pytest.fixture
def file(tmp_path):
    """Something to read, which both hosts see."""
    path = tmp_path / "users.bin"
    path.write_bytes(os.urandom(4 * MIB))
    return path
