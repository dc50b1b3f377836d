"""Buckets as the storage under test, when they misbehave: nothing is hidden or left behind."""

import pytest
from harness.back_ends import on
from harness.binary import warning_codes
from harness.commands import LARGE_DATAGEN, SMALL_DATAGEN, SMALL_TRAINING, checkpointing
from harness.locations import PREFIX
from harness.uploads import assert_stalled_part_had_time
from mocks import faults

SAMPLE = "img_17_of_96.jpeg"
READ_FAULTS = faults.TRANSIENT | {
    "short body": faults.short_body,
    "stall in body": faults.stall_in_body,
}


@pytest.fixture
def proxy(feedbench, s3):
    """Stands before a bucket that holds the small dataset."""
    feedbench.record(SMALL_DATAGEN, *s3.data_flags())
    return s3.intercept()


def patience_for(fault):
    """A try ends after a quarter of this. Other faults keep the default, for slow hosts."""
    return ["--io-timeout", "12s"] if "stall" in fault else []


def assert_counted(record, fault, times):
    assert record["metrics"]["retries"] == times
    throttled = times if fault in faults.THROTTLES else 0
    assert record["metrics"]["throttled_requests"] == throttled
    assert "retries" in warning_codes(record)


def assert_no_upload_is_open(location, server):
    begun = server.requests("PUT", "uploadId=")
    assert begun
    for key in {it.path[it.path.index(PREFIX) :] for it in begun}:
        assert location.open_uploads(key) == []


@pytest.mark.parametrize("name", READ_FAULTS)
def test_a_failed_read_is_repeated_and_counted(feedbench, s3, proxy, name):
    proxy.inject(READ_FAULTS[name], "GET", "img_", times=3)
    record = feedbench.record(SMALL_TRAINING, *patience_for(name), *s3.data_flags())
    assert_counted(record, READ_FAULTS[name], 3)
    assert record["metrics"]["read_bytes"] == 960_000


@pytest.mark.parametrize("name", faults.TRANSIENT)
def test_a_failed_write_is_repeated_and_counted(feedbench, s3, name):
    s3.intercept().inject(faults.TRANSIENT[name], "PUT", "_states.pt", times=3)
    record = feedbench.record(
        checkpointing(1, 1), *patience_for(name), *s3.data_flags()
    )
    assert_counted(record, faults.TRANSIENT[name], 3)
    assert record["metrics"]["write_bytes"] == record["metrics"]["checkpoint_bytes"]


@on("az", "gs", "oci")
def test_no_back_end_retries_in_secret(feedbench, location):
    server = location.intercept()
    for command, method in [(SMALL_DATAGEN, "PUT"), (SMALL_TRAINING, "GET")]:
        server.inject(faults.slow_down, method, "img_", times=2)
        record = feedbench.record(command, *location.data_flags())
        assert_counted(record, faults.slow_down, 2)


def test_a_read_is_tried_ten_times(feedbench, s3, proxy):
    rule = proxy.inject(faults.internal_error, "GET", SAMPLE)
    feedbench.run(SMALL_TRAINING, *s3.data_flags()).expect(1, SAMPLE)
    assert rule.fired == 10


def test_a_read_that_is_never_answered_ends_the_run(feedbench, s3, proxy):
    proxy.inject(faults.stall, "GET", SAMPLE)
    feedbench.run(SMALL_TRAINING, "--io-timeout", "2s", *s3.data_flags()).expect(
        1, SAMPLE
    )


def test_a_flipped_byte_fails_verification(feedbench, s3, proxy):
    proxy.inject(faults.flipped_byte, "GET", SAMPLE)
    feedbench.run(SMALL_TRAINING, *s3.data_flags()).expect(1, SAMPLE, "offset 5000")


def test_a_flipped_byte_in_a_checkpoint_fails_verification(feedbench, s3):
    name = "zero_pp_rank_5_mp_rank_0_optim_states.pt"
    s3.intercept().inject(faults.flipped_byte, "GET", name)
    feedbench.run(checkpointing(1, 1), *s3.data_flags()).expect(1, name)


def test_a_missing_or_truncated_object_is_named(feedbench, s3, proxy):
    name = f"retinanet/train/{SAMPLE}"
    s3.put(name, s3.objects()[name][:6000])
    feedbench.run(SMALL_TRAINING, *s3.data_flags()).expect(1, SAMPLE)
    s3.client.delete_object(Bucket=s3.bucket, Key=f"{PREFIX}/{name}")
    feedbench.run(SMALL_TRAINING, *s3.data_flags()).expect(1, SAMPLE)


@on("s3", "gs", "oci")
def test_a_failed_run_leaves_no_upload_open(feedbench, location):
    server = location.intercept()
    server.inject(faults.access_denied, "PUT", "uploadId=", times=1)
    feedbench.run(LARGE_DATAGEN, *location.data_flags()).expect(1)
    assert_no_upload_is_open(location, server)


def test_an_interrupted_run_leaves_no_upload_open(feedbench, s3):
    proxy = s3.intercept()
    rule = proxy.inject(faults.stall, "PUT", "uploadId=", times=1)
    command = checkpointing(1, 0, scale=3e-3)
    feedbench.run(command, *s3.data_flags(), interrupt_when=lambda: rule.fired).expect(
        130
    )
    assert_no_upload_is_open(s3, proxy)
    assert_stalled_part_had_time(proxy)
