"""--resume goes on after the last step that passed."""

import signal

import pytest
from harness.binary import FAIL_FAST, run, uses
from harness.outcome import contents
from support.outcome import FAILED, INTERRUPTED, REFUSED

STEPS = [
    run("first", "echo first | tee -a trace"),
    run("second", "echo second >>trace", "test -e mended"),
    run("third", "echo third >>trace"),
]


def test_it_goes_on_after_a_failure(feedbench, either):
    feedbench.run(STEPS, FAIL_FAST).expect(FAILED, "--resume")
    (either / "mended").touch()
    for _ in range(2):
        outcome = feedbench.run(STEPS, FAIL_FAST, more="--resume").expect(0)
        assert (either / "trace").read_text().split() == [
            "first",
            "second",
            "second",
            "third",
        ]
        assert set(outcome.outcomes().values()) == {"passed"}
        assert outcome.printed("first") == "first\n"
    assert not (feedbench.folder / "cijoe-archive").exists()


def test_it_is_not_advised_where_it_would_do_nothing(feedbench):
    """Without fail-fast, the last step passes and the failed one lies before it."""
    assert "--resume" not in feedbench.run(STEPS).expect(FAILED).stderr


def test_it_goes_on_after_a_kill_with_the_step_mended(feedbench):
    running = feedbench.start([STEPS[0], run("second", "touch begun; sleep 1d")])
    running.until((feedbench.folder / "begun").exists, "the step").end(signal.SIGKILL)
    feedbench.run([STEPS[0], run("second", "true")], more="--resume").expect(0)
    assert (feedbench.folder / "trace").read_text() == "first\n"


@pytest.mark.parametrize(
    "changed",
    [[run("first", "echo other"), *STEPS[1:]], STEPS[1:], [run("new", "true"), *STEPS]],
    ids=["command", "removed", "inserted"],
)
def test_a_changed_step_is_refused(feedbench, changed):
    before = contents(feedbench.run(STEPS, FAIL_FAST).expect(FAILED).output)
    feedbench.run(changed, FAIL_FAST, more="--resume").expect(
        REFUSED, "step first", "has changed"
    )
    assert contents(feedbench.output) == before


def test_another_target_is_refused(feedbench, sshd):
    """What passed was done to the first one."""
    feedbench.run(STEPS, FAIL_FAST, sshd.config()).expect(FAILED)
    other = sshd.config(hostname="127.0.0.2")
    feedbench.run(STEPS, FAIL_FAST, other, more="--resume").expect(
        REFUSED, "has changed"
    )


def test_it_needs_a_sound_state(feedbench):
    feedbench.run(STEPS, more="--resume").expect(REFUSED, "no workflow to resume")
    feedbench.write("cijoe-output/task.state", '{"steps": [')
    feedbench.run(STEPS, more="--resume").expect(REFUSED, "damaged")


def test_a_sweep_takes_over_its_points(feedbench, either, file):
    depths = list(range(1, 13))
    options = {"queue_depth": depths, "duration": 0.1, "warm_up": 0, "repetitions": 1}
    steps = [uses("sweep", "io.sweep", targets=str(file), **options)]
    running = feedbench.start(steps)

    def has_a_point():
        return any(path.stat().st_size for path in either.rglob("points.jsonl"))

    running.until(has_a_point, "a point").end(signal.SIGINT).expect(INTERRUPTED)
    [record] = feedbench.run(steps, more="--resume").expect(0).results("sweep")
    assert record["metrics"]["points"] == len(depths)
    assert record["metrics"]["points_resumed"] > 0
