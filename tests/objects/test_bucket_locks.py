"""Two runs in one prefix keep each other out, and a killed one keeps nobody out."""

import contextlib
import json
import os
import shlex
import time

import pytest
from harness.back_ends import BUCKETS, on
from harness.commands import KVCACHE, SMALL_DATAGEN, SMALL_TRAINING, checkpointing
from mocks import faults
from support.program import Program

BUSY = "another feedbench is using"
LEASES = "retinanet/.feedbench-locks"


@pytest.fixture
def held_up(feedbench):
    """Starts a command, and returns once the server has left one of its requests unanswered."""
    with contextlib.ExitStack() as cleanup:

        def start(location, words, method, fragment):
            rule = location.intercept().inject(faults.stall, method, fragment, times=1)
            command = [os.environ["FEEDBENCH"], *shlex.split(words)]
            program = Program(
                [*command, *location.data_flags()],
                cleanup,
                cwd=feedbench.folder,
                env=feedbench.env,
            )
            return program.until(lambda: rule.fired, "the stalled request").process

        yield start


def clean(feedbench, location):
    return feedbench.run("clean", location.uri, *location.data_access_flags())


def kill(process):
    process.kill()
    process.wait()


@on(*BUCKETS)
def test_a_writer_keeps_out_a_second_until_it_is_killed(feedbench, location, held_up):
    first = held_up(location, checkpointing(1, 0), "PUT", "_states.pt")
    feedbench.run(checkpointing(1, 0), *location.data_flags()).expect(2, BUSY)
    kill(first)
    feedbench.record(checkpointing(1, 1), *location.data_flags())
    clean(feedbench, location).expect(0)
    assert location.objects() == {}


def test_a_writer_keeps_out_readers_and_clean(feedbench, s3, held_up):
    held_up(s3, SMALL_DATAGEN, "PUT", "img_")
    feedbench.run(SMALL_TRAINING, *s3.data_flags()).expect(2, BUSY)
    clean(feedbench, s3).expect(2, BUSY)


def test_readers_share_and_keep_out_clean(feedbench, s3, held_up):
    feedbench.record(SMALL_DATAGEN, *s3.data_flags())
    reader = held_up(s3, SMALL_TRAINING, "GET", "img_")
    feedbench.record(SMALL_TRAINING, *s3.data_flags())
    clean(feedbench, s3).expect(2, BUSY)
    kill(reader)
    clean(feedbench, s3).expect(0)
    assert s3.objects() == {}


def test_a_reader_that_may_not_write_goes_without_a_lease(feedbench, s3):
    feedbench.record(SMALL_DATAGEN, *s3.data_flags())
    rule = s3.intercept().inject(faults.access_denied, "PUT")
    feedbench.record(SMALL_TRAINING, *s3.data_flags())
    assert rule.fired == 1


def test_a_reader_needs_no_right_to_learn_that_no_writer_is_there(feedbench, s3):
    feedbench.record(SMALL_DATAGEN, *s3.data_flags())
    rule = s3.intercept().inject(faults.access_denied, "GET", f"{LEASES}/writer")
    feedbench.record(SMALL_TRAINING, *s3.data_flags())
    assert rule.fired == 1


def test_the_next_cache_removes_what_a_killed_one_left(feedbench, s3, held_up):
    load = f"{KVCACHE} --num-users 8 --scale 0.0005 --storage-capacity 1g"
    kill(held_up(s3, f"{load} --duration 100", "GET", ".kv"))
    assert any(name.endswith(".kv") for name in s3.objects())
    feedbench.record(f"{load} --duration 1", *s3.data_flags())
    assert s3.objects() == {}


@pytest.mark.parametrize("age_seconds", [0, 7200], ids=["watched", "old"])
def test_the_lease_of_a_dead_host_lapses(feedbench, s3, age_seconds):
    feedbench.record(SMALL_DATAGEN, *s3.data_flags())
    holder = {"format": 1, "host": "far", "pid": 1, "pid_scope": "another boot"}
    holder["renewed_at"] = time.time() - age_seconds
    s3.put(f"{LEASES}/0123", json.dumps(holder).encode())
    s3.put(f"{LEASES}/writer", b'{"format": 1, "lease": "0123"}')
    proxy = s3.intercept()
    clean(feedbench, s3).expect(0)
    assert s3.objects() == {}
    assert (len(proxy.requests("GET", f"{LEASES}/0123")) > 1) == (age_seconds == 0)


@on(*BUCKETS)
def test_another_programs_object_of_the_same_name_and_size_stays(feedbench, location):
    feedbench.record(checkpointing(1, 0), *location.data_flags())
    name, ours = next(it for it in location.objects().items() if it[0].endswith(".pt"))
    theirs = bytes(reversed(ours))
    location.put(name, theirs)
    feedbench.run(checkpointing(1, 0), *location.data_flags()).expect(2, "did not make")
    clean(feedbench, location).expect(0)
    assert location.objects() == {name: theirs}
