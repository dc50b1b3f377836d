"""Fixtures, and the choice of tests. One filesystem is served at a time.

FILESYSTEMS=all or FILESYSTEMS=smb,moosefs runs every test of those. Without it, those
that scripts/test names in USUAL_FILESYSTEMS run the tests that are not marked `by_name`.
"""

import contextlib
import os
import shutil

import pytest

pytest.register_assert_rewrite("harness")

from harness.account import Account
from harness.fuse import make_network
from harness.storage import ALL, WITH_ROOT_SQUASH, start_storage
from support.namespaces import is_isolated

NAMED = os.environ.get("FILESYSTEMS", "")
LISTED = NAMED or os.environ.get("USUAL_FILESYSTEMS", "all")
CHOSEN = ALL if LISTED == "all" else LISTED.split(",")


def pytest_configure(config):
    if unknown := set(CHOSEN) - set(ALL):
        raise pytest.UsageError(
            f"FILESYSTEMS has {unknown}; known: all, {', '.join(ALL)}"
        )
    config.addinivalue_line("markers", "only_on(names): for these filesystems alone")
    config.addinivalue_line("markers", "by_name: too slow for the default run")


def _is_wanted(item):
    name = item.callspec.params["storage"]
    role = item.callspec.params.get("account")
    if any(name not in marker.args[0] for marker in item.iter_markers("only_on")):
        return False
    if role == "squashed" and name not in WITH_ROOT_SQUASH:
        return False
    if NAMED:
        return True
    # A guest is slow. Its tests of several hosts run as root, which leaves the ordinary user.
    is_repeat = name == "nfs4.2" and role in ("root", "squashed")
    return not is_repeat and not item.get_closest_marker("by_name")


def pytest_collection_modifyitems(items):
    items[:] = filter(_is_wanted, items)


@pytest.fixture(scope="session")
def network():
    """Refuses to touch the machine's own network and mounts."""
    if not is_isolated():
        pytest.exit(
            "these tests need namespaces of their own: scripts/test filesystems", 2
        )
    make_network()


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    """A copy under the usual name, which no build replaces while the tests run."""
    copy = tmp_path_factory.mktemp("program") / "feedbench"
    shutil.copy(os.environ["FEEDBENCH"], copy)
    yield copy
    copy.unlink()


@pytest.fixture(scope="session", params=CHOSEN)
def storage(request, network, program, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with contextlib.ExitStack() as cleanup:
        yield start_storage(request.param, folder, [program], cleanup)


@pytest.fixture(params=["root", "user", "squashed"])
def account(request, storage):
    return Account(storage, request.param)


@pytest.fixture
def root(storage):
    return Account(storage, "root")
