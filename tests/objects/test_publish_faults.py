"""Publishing when the storage refuses, throttles, breaks connections or falls silent."""

import json
import re

import pytest
from harness.back_ends import SERVICES, on
from harness.commands import NULL_RUN
from harness.folders import (
    add_file,
    add_large_file,
    assert_published,
    digests,
    read_tree,
)
from harness.locations import PREFIX
from harness.uploads import assert_stalled_part_had_time
from mocks import faults
from support.waiting import wait_until

LARGE_KEY = f"{PREFIX}/run-1/large.bin"


def upload_method(location):
    return "POST" if location.uri.startswith("github:") else "PUT"


def second_part(location):
    return "uploadPartNum=2" if location.uri.startswith("oci:") else "partNumber=2"


def suggested_command(outcome):
    found = re.search("feedbench (publish [^`\n]+)", outcome.stderr)
    assert found, outcome.stderr
    return found[1]


@pytest.mark.parametrize("fault", faults.TRANSIENT)
def test_a_passing_fault_is_retried_and_counted(feedbench, result, s3, fault):
    s3.intercept().inject(faults.TRANSIENT[fault], "PUT", "report.html", times=2)
    patience = ["--publish-timeout", "2s"] if fault == "stall" else []
    record = feedbench.record("publish", result, *patience, *s3.output_flags())
    assert record["metrics"]["retries"] == 2
    assert_published(s3, result)


@on(*SERVICES)
def test_an_upload_whose_answer_is_lost_is_repeated(feedbench, result, location):
    method = upload_method(location)
    rule = location.intercept().inject(
        faults.lost_answer, method, "result.json", times=1
    )
    feedbench.run("publish", result, *location.output_flags()).expect(0)
    assert rule.fired == 1
    assert_published(location, result)


def test_only_the_part_that_failed_is_sent_again(feedbench, result, s3):
    add_large_file(result)
    proxy = s3.intercept()
    proxy.inject(faults.reset, "PUT", "partNumber=2", times=1)
    feedbench.run("publish", result, *s3.output_flags()).expect(0)
    numbers = [it.query["partNumber"] for it in proxy.requests("PUT", "large.bin")]
    assert sorted(numbers) == ["1", "2", "2", "3"]
    assert_published(s3, result)


def test_retry_after_is_obeyed(feedbench, result, s3):
    proxy = s3.intercept()
    busy = faults.refuse(429, "TooManyRequests", headers={"Retry-After": 2})
    proxy.inject(busy, "PUT", "report.html", times=1)
    feedbench.run("publish", result, *s3.output_flags()).expect(0)
    refused, repeated = proxy.requests("PUT", "report.html")
    assert repeated.arrived - refused.arrived >= 1.9


@on("s3", "oci", "github")
def test_a_request_is_tried_five_times_and_no_record_follows(
    feedbench, result, location
):
    before = digests(read_tree(result))
    server = location.intercept()
    rule = server.inject(faults.internal_error, upload_method(location), "report.html")
    feedbench.run("publish", result, *location.output_flags()).expect(1, "report.html")
    assert rule.fired == 5
    assert location.objects() == {}
    assert digests(read_tree(result)) == before


def test_a_refusal_is_not_retried_and_the_advice_hides_secrets(feedbench, result, s3):
    rule = s3.intercept().inject(faults.access_denied, "PUT", "report.html")
    failed = feedbench.run("publish", result, *s3.output_flags()).expect(1)
    assert rule.fired == 1
    assert "REDACTED" in suggested_command(failed)


def test_the_suggested_command_publishes_what_a_run_could_not(feedbench, s3):
    s3.use_environment(feedbench.env)
    proxy = s3.intercept()
    proxy.inject(faults.access_denied, "PUT", "report.html")
    failed = feedbench.run(
        NULL_RUN, "--result-folder-name", "it's run 1", *s3.output_flags()
    )
    folder = feedbench.results / "it's run 1"
    assert json.loads((folder / "result.json").read_text())["metrics"]["read_bytes"] > 0
    proxy.rules.clear()
    feedbench.run(suggested_command(failed.expect(1))).expect(0)
    assert_published(s3, folder)


def test_a_wrong_size_afterwards_fails(feedbench, result, s3):
    add_file(result, "notes.txt", b"0123456789")
    s3.intercept().inject(faults.wrong_size, "HEAD", "notes.txt")
    feedbench.run("publish", result, *s3.output_flags()).expect(1, "notes.txt")


@on("s3", "gs", "oci")
def test_a_failed_multipart_upload_is_aborted(feedbench, result, location):
    add_large_file(result)
    rule = location.intercept().inject(
        faults.access_denied, "PUT", second_part(location)
    )
    feedbench.run("publish", result, *location.output_flags()).expect(1, "large.bin")
    assert rule.fired
    assert location.open_uploads(LARGE_KEY) == []
    assert not {"run-1/large.bin", "run-1/result.json"} & location.objects().keys()


@on("s3", "gs", "oci")
def test_an_interrupted_multipart_upload_is_aborted(feedbench, result, location):
    add_large_file(result)
    server = location.intercept()
    rule = server.inject(faults.stall, "PUT", second_part(location))
    feedbench.run(
        "publish --publish-timeout 10m",
        result,
        *location.output_flags(),
        interrupt_when=lambda: rule.fired and location.open_uploads(LARGE_KEY),
    ).expect(130)
    assert location.open_uploads(LARGE_KEY) == []
    assert "run-1/result.json" not in location.objects()
    assert_stalled_part_had_time(server)


def test_a_failed_part_does_not_cut_off_the_others(feedbench, result, s3):
    add_large_file(result)
    server = s3.intercept()
    stall = server.inject(faults.stall, "PUT", "partNumber=1")

    def refuse_beside_it(service, exchange):
        wait_until(lambda: stall.fired, "the first part")
        faults.access_denied(service, exchange)

    server.inject(refuse_beside_it, "PUT", second_part(s3))
    feedbench.run("publish", result, *s3.output_flags()).expect(1, "large.bin")
    assert s3.open_uploads(LARGE_KEY) == []
    assert_stalled_part_had_time(server)


def test_the_parts_of_a_file_that_stays_do_not_join_the_next(feedbench, result, s3):
    add_large_file(result)
    add_file(result, "later.bin", bytes(range(256)) * 70_000)
    server = s3.intercept()
    server.inject(faults.access_denied, "GET")
    server.inject(faults.refuse(412, "PreconditionFailed"), "PUT", "large.bin?", 1)
    feedbench.run("publish", result, *s3.output_flags()).expect(0)
    assert s3.open_uploads(LARGE_KEY) == []
    assert s3.objects()["run-1/later.bin"] == (result / "later.bin").read_bytes()


@on(*SERVICES)
def test_a_run_that_could_not_publish_does_not_start(feedbench, location):
    rule = location.intercept().inject(faults.access_denied, upload_method(location))
    feedbench.run(NULL_RUN, *location.output_flags()).expect(2)
    assert rule.fired
    assert list(feedbench.results.glob("*")) == []


def test_a_run_does_not_start_for_a_missing_bucket(feedbench, s3):
    s3.uri = "s3://no-such-bucket/runs"
    feedbench.run(NULL_RUN, *s3.output_flags()).expect(2, "no-such-bucket")
    assert list(feedbench.results.glob("*")) == []


def test_a_run_does_not_start_for_a_path_under_a_file(feedbench):
    add_file(feedbench.folder, "occupied", b"a file")
    feedbench.run(NULL_RUN, "--output-location", "occupied/runs").expect(2, "occupied")
    assert list(feedbench.results.glob("*")) == []
