"""Mistakes and races that must not cost a result, or show a secret."""

import json
import re
import subprocess

import pytest
from harness.back_ends import BUCKETS, SERVICES, on
from harness.commands import NULL_RUN, SMALL_DATAGEN
from harness.confidential import new_secret
from harness.folders import assert_published, make_result
from mocks import faults


@pytest.fixture
def namesake(feedbench, result, location):
    """Another run with the name of one that is published."""
    feedbench.run("publish", result, *location.output_flags()).expect(0)
    return make_result(feedbench, result.name, results_dir="elsewhere")


def test_default_names_differ_by_more_than_the_time(feedbench, path):
    for machine in "ab":
        feedbench.run(NULL_RUN, "--results-dir", machine, *path.output_flags())
    names = {key.split("/")[-2] for key in path.objects()}
    assert len({re.fullmatch(r".*_\d{6}-(\w{6})", name)[1] for name in names}) == 2


@on(*BUCKETS)
def test_a_record_that_arrives_meanwhile_stays(feedbench, result, location, namesake):
    not_yet = faults.refuse(404, "NoSuchKey")
    location.intercept().inject(not_yet, "GET", "result.json", times=1)
    outcome = feedbench.run("publish", namesake, *location.output_flags())
    outcome.expect(1, "another run's result.json")
    assert (result / "result.json").read_bytes() in location.objects().values()


@on(*BUCKETS)
def test_credentials_that_cannot_read_replace_nothing(
    feedbench, result, location, namesake
):
    server = location.intercept()
    for method in ["GET", "HEAD"]:
        server.inject(faults.access_denied, method)
    feedbench.run("publish", namesake, *location.output_flags()).expect(1, "is there")
    assert_published(location, result)


@on(*BUCKETS)
def test_anothers_object_of_the_same_name_and_size_stays(feedbench, result, location):
    (name,) = [key for key in location.expected_objects(result) if "report" in key]
    ours = (result / "report.html").read_bytes()
    location.put(name, ours[::-1])
    feedbench.run("publish", result, *location.output_flags()).expect(1, "report.html")
    assert location.objects() == {name: ours[::-1]}
    location.put(name, ours)
    feedbench.run("publish", result, *location.output_flags()).expect(0)
    assert_published(location, result)


@on(*SERVICES)
def test_a_record_whose_answer_is_lost_is_not_taken_for_anothers(
    feedbench, result, location
):
    method = "POST" if location.uri.startswith("github") else "PUT"
    location.intercept().inject(faults.lost_answer, method, "result.json", times=1)
    feedbench.run("publish", result, *location.output_flags()).expect(0)
    assert_published(location, result)


def test_a_server_without_conditions_serves(feedbench, result, s3):
    unknown = faults.refuse(501, "NotImplemented")
    s3.intercept().inject(unknown, "PUT", "result.json", times=1)
    feedbench.run("publish", result, *s3.output_flags()).expect(0)
    assert_published(s3, result)


@on("github")
def test_an_asset_without_a_digest_stays(feedbench, result, location, namesake):
    describe = location.mock._asset_json
    location.mock._asset_json = lambda asset: describe(asset) | {"digest": None}
    feedbench.run("publish", namesake, *location.output_flags()).expect(1, "is there")
    assert_published(location, result)


@on("path")
def test_the_advice_after_a_clash_works(feedbench, result, location, namesake):
    refused = feedbench.run("publish", namesake, *location.output_flags()).expect(1)
    move, retry = refused.stderr.splitlines()[-1].split(" && feedbench ")
    subprocess.run(["sh", "-c", move], check=True)
    feedbench.run(retry).expect(0)
    assert_published(location, result, *namesake.parent.iterdir())


@pytest.mark.parametrize(
    "words", ["a=b aws_secret_access_key={}", "aws_secret_access_key {}"]
)
def test_a_stray_secret_is_not_quoted(feedbench, result, words):
    words = words.format(new_secret("stray"))
    feedbench.run(f"publish {result} --parameter {words}").expect(2, "of its own")


@pytest.mark.parametrize("key_id", ["AKIA\u200bX", "AKIA\nX"])
def test_a_key_that_was_copied_badly_is_refused(feedbench, s3, key_id):
    s3.parameters["aws_access_key_id"] = key_id
    feedbench.run(NULL_RUN, *s3.output_flags()).expect(2, "copy them again")


def test_a_missing_slash_makes_no_folder(feedbench, result):
    feedbench.run(f"publish {result} --output-location s3:/perf").expect(2, "s3://")
    feedbench.run(f"{SMALL_DATAGEN} --data-dir s3:/perf").expect(2, "s3://")
    assert not (feedbench.folder / "s3:").exists()


def test_a_folder_is_not_published_into_itself(feedbench, result):
    feedbench.run(f"publish {result} --output-location {result}/out").expect(
        2, "within"
    )
    assert not (result / "out").exists()


def test_https_to_a_plain_port_names_the_cause(feedbench, result, s3):
    s3.endpoint = s3.endpoint.replace("http:", "https:")
    feedbench.run("publish", result, *s3.output_flags()).expect(1, "with http://")


def test_a_dry_run_finds_that_credentials_are_missing(feedbench, result, github):
    github.parameters = {}
    feedbench.run("publish --dry-run", result, *github.output_flags()).expect(
        2, "token"
    )


def test_a_broken_key_file_is_named_with_its_line(feedbench, result, gs):
    path = gs.parameters["gcp_credentials_path"]
    with open(path, "w") as file:
        file.write(json.dumps({"type": "service_account"}, indent=1)[:-1])
    feedbench.run("publish", result, *gs.output_flags()).expect(2, "line 3")


def test_awss_config_as_its_tools_read_it(feedbench, result, s3):
    config = feedbench.folder / "config"
    config.write_text(
        '[profile "my ci"] # the nightly\nservices = lab\ns3 =\n  region = elsewhere\n'
        f"[services lab]\ns3 =\n  endpoint_url = {s3.endpoint}\n"
        "sts =\n  endpoint_url = http://127.0.0.1:9\n"
    )
    feedbench.env["AWS_CONFIG_FILE"] = str(config)
    s3.endpoint, s3.parameters["aws_profile"] = None, "my ci"
    feedbench.run("publish", result, *s3.output_flags()).expect(0)
    assert_published(s3, result)
