"""What is particular to GitHub Releases."""

import pytest
from harness.commands import NULL_RUN
from harness.confidential import new_secret
from harness.folders import add_file, assert_published
from mocks.faults import lost_answer
from mocks.github import leave_starter_asset


def tags(github):
    return [release.tag for release in github.mock.releases]


def test_a_missing_tags_release_is_created(feedbench, result, github):
    older = github.mock.add_release("v0.9")
    feedbench.run("publish", result, *github.output_flags()).expect(0)
    assert tags(github) == ["v0.9", "v1.0"] and older.assets == []
    assert set(github.objects()) == {"run-1-report.html", "run-1-result.json"}


def test_no_tag_means_the_latest_release(feedbench, result, github):
    for tag in ["v0.9", "v1.0"]:
        github.mock.add_release(tag)
    github.mock.add_release("v2.0-rc1", prerelease=True)
    github.uri = "github://acme/bench"
    feedbench.run("publish", result, *github.output_flags()).expect(0)
    assert tags(github) == ["v0.9", "v1.0", "v2.0-rc1"]
    assert_published(github, result)


def test_no_tag_and_no_release_make_one(feedbench, result, github):
    github.uri, github.tag = "github://acme/bench", "feedbench-results"
    for _ in range(2):
        feedbench.run("publish", result, *github.output_flags()).expect(0)
    assert tags(github) == ["feedbench-results"]
    assert_published(github, result)


@pytest.mark.parametrize("state", ["uploaded", "starter"])
def test_the_asset_of_an_earlier_try_on_a_later_page_is_replaced(
    feedbench, result, github, state
):
    release = github.mock.add_release(github.tag)
    others = {f"other-{number}.zip": b"theirs" for number in range(230)}
    for name, theirs in others.items():
        github.mock.add_asset(release, name, theirs)
    content = (result / "report.html").read_bytes() if state == "uploaded" else b""
    for name in ["run-1-report.html"] + ["run-1-result.json"] * (state == "starter"):
        github.mock.add_asset(release, name, content, state)
    feedbench.run("publish", result, *github.output_flags()).expect(0)
    assert github.objects() == others | github.expected_objects(result)


def test_anothers_asset_of_the_same_name_stays(feedbench, result, github):
    release = github.mock.add_release(github.tag)
    github.mock.add_asset(release, "run-1-report.html", b"theirs")
    feedbench.run("publish", result, *github.output_flags()).expect(1, "report.html")
    assert github.objects() == {"run-1-report.html": b"theirs"}


def test_the_remains_of_a_failed_upload_are_removed(feedbench, result, github):
    github.mock.inject(leave_starter_asset, "POST", "report.html", times=1)
    record = feedbench.record("publish", result, *github.output_flags())
    assert record["metrics"]["retries"] >= 1
    assert_published(github, result)


def test_files_that_map_to_one_name_are_not_silently_lost(feedbench, result, github):
    add_file(result, "a/b.txt", b"one")
    add_file(result, "a-b.txt", b"two")
    outcome = feedbench.run("publish", result, *github.output_flags())
    if outcome.code == 0:
        assert {b"one", b"two"} <= set(github.objects().values())
    else:
        assert "a-b.txt" in outcome.stderr


@pytest.mark.parametrize(
    ("status", "header"),
    [(403, "retry-after"), (429, "retry-after"), (403, "x-ratelimit-reset")],
)
def test_a_rate_limit_is_waited_out(feedbench, result, github, status, header):
    github.mock.limit_rate(status, header, seconds=1)
    feedbench.run("publish", result, *github.output_flags()).expect(0)
    assert github.mock.limited_requests == 1
    assert_published(github, result)


def test_an_immutable_release_is_named_as_the_cause(feedbench, result, github):
    github.mock.add_release(github.tag, immutable=True)
    feedbench.run(NULL_RUN, *github.output_flags()).expect(2, "immutable")
    feedbench.run("publish", result, *github.output_flags()).expect(1, "immutable")


def test_a_release_that_will_be_immutable_is_published_with_its_files(
    feedbench, result, github
):
    github.mock.makes_immutable = True
    feedbench.run(NULL_RUN, *github.output_flags()).expect(0)
    (release,) = github.mock.releases
    assert release.immutable and not release.draft and len(release.assets) == 2
    github.uri, github.tag = "github://acme/bench", "feedbench-run-1"
    feedbench.run("publish", result, *github.output_flags()).expect(0)
    assert tags(github) == ["v1.0", "feedbench-run-1"]
    assert github.mock.release(github.tag).immutable
    assert_published(github, result)


def test_a_maintainers_draft_gets_the_files_and_stays_a_draft(
    feedbench, result, github
):
    draft = github.mock.add_release(github.tag, draft=True, body="Notes so far.")
    feedbench.run("publish", result, *github.output_flags()).expect(0)
    assert github.mock.releases == [draft] and draft.draft
    assert_published(github, result)


def test_a_lost_answer_leaves_one_release(feedbench, result, github):
    github.mock.inject(lost_answer, "POST", "/releases", times=1)
    feedbench.run("publish", result, *github.output_flags()).expect(0)
    assert [(it.tag, it.draft) for it in github.mock.releases] == [("v1.0", False)]


def test_a_bad_token_is_tried_once(feedbench, result, github):
    github.parameters["github_token"] = new_secret("ghp_")
    feedbench.run("publish", result, *github.output_flags()).expect(
        1, "Bad credentials"
    )
    assert len(github.mock.log) == 1


def test_the_token_may_come_from_the_environment(feedbench, result, github):
    github.parameters = {}
    feedbench.run("publish", result, *github.output_flags()).expect(2, "token")
    feedbench.env["GITHUB_TOKEN"] = github.mock.token
    feedbench.run("publish", result, *github.output_flags()).expect(0)
    assert_published(github, result)
