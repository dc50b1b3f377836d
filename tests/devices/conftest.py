"""Fixtures. A test touches only its own folder, its own loop devices, and guests."""

import contextlib
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.binary import Feedbench
from harness.loops import Loop, users_file


@pytest.fixture(scope="session")
def guests(request):
    """Runs the `GUEST` of each module that has a selected test, two at a time."""
    tests = [test for test in request.session.items if "guest" in test.fixturenames]
    wanted = dict.fromkeys(test.module.GUEST for test in tests)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda guest: guest.run(), wanted))


@pytest.fixture
def guest(request, guests):
    return request.module.GUEST


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def feedbench(tmp_path, cleanup):
    return Feedbench(tmp_path, cleanup)


@pytest.fixture
def file(tmp_path):
    """One that feedbench did not make."""
    return users_file(tmp_path / "users.bin")


@pytest.fixture
def make_loop(tmp_path, cleanup):
    numbers = itertools.count()

    def make(file=None, **options):
        file = file or users_file(tmp_path / f"behind-{next(numbers)}.bin")
        return Loop(file, cleanup, **options)

    return make


@pytest.fixture
def loop(make_loop):
    return make_loop()
