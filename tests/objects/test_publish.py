"""`publish`, and publishing at the end of a run, when the storage behaves."""

import json

import pytest
from harness.back_ends import BUCKETS, EVERYWHERE, SERVICES, on
from harness.commands import NULL_RUN
from harness.folders import (
    MIB,
    add_file,
    add_large_file,
    assert_published,
    make_result,
    read_tree,
)
from harness.locations import PREFIX


@on(*EVERYWHERE)
def test_a_folder_arrives_byte_for_byte(feedbench, result, location):
    add_large_file(result)
    add_file(result, "logs/rank 0/output.txt", b"nested, with a space")
    add_file(result, "logs/été 日本.txt", b"not ASCII")
    add_file(result, "a+b=c&d.csv", b"special in a query")
    add_file(result, "100% #1? [x]~.txt", b"special in a path")
    add_file(result, "empty", b"")
    before = read_tree(result)
    record = feedbench.record("publish", result, *location.output_flags())
    assert_published(location, result)
    stored = location.objects().values()
    assert record["workload"] == "publish"
    assert record["metrics"]["files"] == len(stored)
    assert record["metrics"]["bytes"] == sum(map(len, stored))
    assert record["metrics"]["retries"] == 0
    assert read_tree(result).keys() == before.keys()


@on(*EVERYWHERE)
def test_runs_publish_themselves_side_by_side_and_leave_no_probe(feedbench, location):
    for _ in range(2):
        feedbench.run(NULL_RUN, *location.output_flags()).expect(0)
    first, second = feedbench.results.iterdir()
    assert_published(location, first, second)
    assert json.loads((first / "result.json").read_text())["status"] == "completed"


@on(*EVERYWHERE)
def test_publishing_again_brings_changed_files(feedbench, result, location):
    for content in [b"first", b"other"]:
        add_file(result, "notes.txt", content)
        feedbench.run("publish", result, *location.output_flags()).expect(0)
        assert_published(location, result)


@on(*EVERYWHERE)
def test_another_runs_folder_of_the_same_name_is_left_alone(
    feedbench, result, location
):
    feedbench.run("publish", result, *location.output_flags()).expect(0)
    namesake = make_result(feedbench, result.name, results_dir="elsewhere")
    add_file(namesake, "extra.txt", b"must not arrive")
    refused = feedbench.run("publish", namesake, *location.output_flags())
    assert refused.code in (1, 2) and result.name in refused.stderr
    assert_published(location, result)


@on(*SERVICES)
def test_the_record_is_uploaded_last(feedbench, result, location):
    for name in ["aaa.txt", "zzz.txt", "zzz/inner.txt"]:
        add_file(result, name, b"x" * MIB)
    server = location.intercept()
    feedbench.run("publish", result, *location.output_flags()).expect(0)
    uploads = [it for it in server.log if it.method in ("PUT", "POST")]
    assert [it for it in uploads if it.matches(None, "result.json")] == uploads[-1:]


@on(*BUCKETS)
def test_a_large_file_goes_in_parts_of_16_mib(feedbench, result, location):
    add_large_file(result)
    server = location.intercept()
    feedbench.run("publish", result, *location.output_flags()).expect(0)
    sizes = sorted(
        it.size for it in server.requests("PUT", "large.bin") if it.size > MIB
    )
    assert sizes == [8 * MIB + 13, 16 * MIB, 16 * MIB]


@pytest.mark.parametrize(
    ("tail", "start"), [("", "/"), ("/", "/"), (f"/{PREFIX}/", "")]
)
def test_keys_have_no_empty_segment(feedbench, result, s3, tail, start):
    s3.uri = f"s3://{s3.bucket}{tail}"
    feedbench.run("publish", f"{result}/", *s3.output_flags()).expect(0)
    assert set(s3.objects()) == {f"{start}run-1/{name}" for name in read_tree(result)}


def test_a_run_that_fails_is_published_too(feedbench, s3):
    (feedbench.folder / "data").mkdir()
    failed = feedbench.run(
        "training run -m retinanet --data-dir data", *s3.output_flags()
    )
    failed.expect(2, "no retinanet dataset")
    (folder,) = feedbench.results.iterdir()
    assert_published(s3, folder)
    assert json.loads((folder / "result.json").read_text())["status"] == "failed"


def test_a_folder_without_a_record_is_refused(feedbench, s3):
    add_file(feedbench.folder, "private/notes.txt", b"not a result")
    feedbench.run("publish private", *s3.output_flags()).expect(2, "result.json")
    assert s3.objects() == {}


@on(*SERVICES)
def test_a_dry_run_makes_no_request(feedbench, result, location):
    server = location.intercept()
    for command in [f"publish {result}", NULL_RUN]:
        feedbench.run(command, "--dry-run", *location.output_flags()).expect(0)
        assert feedbench.record(command, "--dry-run", *location.output_flags())[
            "dry_run"
        ]
    assert server.log == []


def test_https_needs_a_trusted_certificate(feedbench, result, s3, tls):
    proxy = s3.intercept(tls)
    feedbench.run("publish", result, *s3.output_flags()).expect(1, "certificate")
    assert proxy.log == []
    feedbench.env["SSL_CERT_FILE"] = str(tls.authority)
    feedbench.run("publish", result, *s3.output_flags()).expect(0)
    assert_published(s3, result)
