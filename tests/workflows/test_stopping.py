"""However a step is cut short, its command ends with all its children."""

import contextlib
import signal
import uuid
from pathlib import Path

import pytest
from harness.binary import FAIL_FAST, run, uses
from harness.proxy import Proxy
from support.outcome import FAILED, INTERRUPTED
from support.waiting import wait_until


class Family:
    """A shell and two sleepers, one of them a grandchild, known by the time they sleep."""

    def __init__(self, prelude=""):
        self._time = f"86400.{uuid.uuid4().int}"
        nap = f"sleep {self._time}"
        self.command = f"{prelude}echo begun; ({nap} & wait) & {nap}"

    def _lines(self):
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            # A process may end at any time.
            with contextlib.suppress(OSError):
                if self._time.encode() in (line := path.read_bytes()):
                    yield line

    def is_whole(self):
        return sum(line.startswith(b"sleep") for line in self._lines()) == 2

    def await_end(self):
        wait_until(lambda: not any(self._lines()), "the command's end")

    def start(self, feedbench, *configs):
        steps = [run("long", self.command), run("next", "true")]
        running = feedbench.start(steps, *configs, more="--monitor")
        return running.until(self.is_whole, "the command").until_told("\nbegun\n")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_leaves_a_report(feedbench, either, name):
    family = Family()
    outcome = family.start(feedbench).end(signal.Signals[name]).expect(INTERRUPTED)
    family.await_end()
    assert outcome.outcomes() == {"long": "interrupted", "next": "waiting"}
    assert outcome.json("result.json")["status"] == "interrupted"
    assert "\nbegun" in outcome.report()


def test_a_kill_leaves_the_state(feedbench, either):
    family = Family()
    outcome = family.start(feedbench).end(signal.SIGKILL)
    family.await_end()
    assert outcome.outcomes() == {"long": "running", "next": "waiting"}


def test_a_command_that_ignores_sigterm_is_killed(feedbench, remote):
    family = Family("trap '' TERM; ")
    family.start(feedbench).end(signal.SIGINT).expect(INTERRUPTED)
    family.await_end()


def test_a_timeout_fails_the_step_and_the_next_one_runs(feedbench, either):
    family = Family()
    steps = [
        run("connect", "true"),
        run("long", family.command, timeout=1),
        run("next", "true"),
    ]
    outcome = feedbench.run(steps).expect(FAILED, "timed out")
    family.await_end()
    assert list(outcome.outcomes().values()) == ["passed", "failed", "passed"]
    assert "timed out" in outcome.report()


@pytest.mark.parametrize(("mishap", "lost_after"), [("cut", "1h"), ("freeze", 2)])
def test_a_lost_connection(feedbench, sshd, cleanup, mishap, lost_after):
    proxy, family = Proxy(sshd, cleanup), Family()
    config = sshd.config(port=proxy.port, lost_after=lost_after)
    running = family.start(feedbench, config, FAIL_FAST)
    getattr(proxy, mishap)()
    outcome = running.wait().expect(FAILED, "connection was lost")
    family.await_end()
    assert "connection was lost" in outcome.report()


def test_a_target_that_gave_up_is_told_as_a_lost_connection(feedbench, sshd):
    """A stopped feedbench, or one whose terminal holds its output back, falls silent."""
    family = Family()
    running = family.start(feedbench, sshd.config(lost_after=1))
    running.process.send_signal(signal.SIGSTOP)
    family.await_end()
    running.end(signal.SIGCONT).expect(FAILED, "lost")


def test_a_quiet_command_is_no_lost_connection(feedbench, sshd):
    feedbench.run([run("quiet", "sleep 4")], sshd.config(lost_after=3)).expect(0)


def test_an_interrupted_benchmark_still_comes_back(feedbench, remote, file):
    depths = list(range(1, 200))
    sweep = uses(
        "sweep", "io.sweep", targets=str(file), queue_depth=depths, duration=0.1
    )
    running = feedbench.start([sweep])
    saved = ".cache/feedbench/runs/*/results/*/points.jsonl"
    running.until(lambda: any(p.stat().st_size for p in remote.glob(saved)), "a point")
    outcome = running.end(signal.SIGINT).expect(INTERRUPTED)
    assert outcome.results("sweep")[0]["status"] == "interrupted"
