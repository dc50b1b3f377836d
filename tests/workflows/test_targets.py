"""Life on a target: one connection, the binary, files in both directions, and reboots."""

import os

import pytest
from harness.binary import FAIL_FAST, run, uses
from harness.machine import DOORMAN, USER
from harness.outcome import MIB, contents
from harness.sshd import transports
from support.outcome import FAILED

BRIEFLY = {"duration": 0.05, "warm_up": 0}
WAIT = "core.wait_for_transport"


def test_many_steps_share_one_connection(feedbench, sshd, remote, file):
    steps = [run(f"step{number}", "true", "true") for number in range(15)]
    steps += [
        run("like_ssh", "exit 255"),
        uses("read", "io.run", targets=str(file), **BRIEFLY),
    ]
    outcome = feedbench.run(steps).expect(FAILED, "exit code 255", "failed: like_ssh\n")
    assert outcome.results("read")[0]["metrics"]["iops"] > 0
    assert sshd.count("Accepted") == 1


def test_steps_choose_among_transports(feedbench, sshd):
    config = transports(zulu=sshd.login(), alpha=sshd.login(username=DOORMAN))
    who = "echo ${USER:-here}"
    steps = [run("usual", who)] + [
        run(name, who) | {"with": {"transport": name}}
        for name in ["alpha", "initiator"]
    ]
    outcome = feedbench.run(steps, config).expect(0)
    printed = [outcome.printed(step["name"]).strip() for step in steps]
    assert printed == [USER, DOORMAN, "here"]


def test_the_binary_is_copied_once(feedbench, sshd, file):
    steps = [
        run("version", "feedbench --version"),
        uses("read", "io.run", targets=str(file), **BRIEFLY),
    ]
    config = sshd.config(binary=None)
    assert "feedbench" in feedbench.run(steps, config).expect(0).printed("version")
    [copy] = sshd.home.glob(".cache/feedbench/*/feedbench")
    first = copy.stat()
    feedbench.run(steps, config).expect(0)
    assert (copy.stat().st_ino, copy.stat().st_mtime_ns) == (
        first.st_ino,
        first.st_mtime_ns,
    )
    assert not list(sshd.home.glob(".cache/feedbench/runs/*"))

    os.truncate(copy, MIB)
    feedbench.run(steps, config).expect(0)
    assert copy.stat().st_size == first.st_size


def test_a_login_may_print_noise(feedbench, sshd, machine, tmp_path, file):
    shell = tmp_path / "noisy"
    shell.write_text(
        '#!/bin/sh\necho Beware >&2; printf "Welcome\\n\\377"; exec sh "$@"\n'
    )
    shell.chmod(0o755)
    machine.settle(feedbench.folder, sshd.home, shell)
    steps = [
        uses("put", "core.put", src=str(file), dst="copy.bin"),
        uses("read", "io.run", targets="copy.bin", **BRIEFLY),
        uses("get", "core.get", src="copy.bin"),
    ]
    outcome = feedbench.run(steps, sshd.config(binary=None)).expect(0)
    assert outcome.results("read")[0]["status"] == "completed"
    assert (outcome.output / "artifacts/copy.bin").read_bytes() == file.read_bytes()


def test_files_and_folders_go_there_and_back(feedbench, either):
    name = "-it's $(a) *tree"
    feedbench.write(f"sent/{name}/below/data", os.urandom(MIB))
    feedbench.write(f"sent/{name}/empty", "")
    (either / "box").mkdir()
    steps = [
        uses("into", "core.put", src=f"sent/{name}", dst="box"),
        uses("back", "core.get", src=f"box/{name}"),
        uses("renamed", "core.get", src=f"box/{name}/below/data", dst="new/name"),
        uses("artifact", "core.put", src="new/name", dst="deep/er/name"),
    ]
    artifacts = feedbench.run(steps).expect(0).output / "artifacts"
    sent = contents(feedbench.folder / "sent" / name)
    assert contents(either / "box" / name) == contents(artifacts / name) == sent
    assert (either / "deep/er/name").read_bytes() == sent["below/data"]


@pytest.mark.parametrize(("dst", "place"), [("~", "note"), ("~/box", "box/note")])
def test_a_tilde_is_the_targets_home(feedbench, either, dst, place):
    feedbench.write("sent/note", "text")
    (either / "box").mkdir()
    feedbench.run([uses("put", "core.put", src="sent/note", dst=dst)]).expect(0)
    assert (either / place).read_text() == "text"


def test_a_final_slash_means_a_folder(feedbench, remote):
    (remote / "note").write_text("text")
    outcome = feedbench.run([uses("get", "core.get", src="note", dst="notes/")]).expect(
        0
    )
    assert contents(outcome.output / "artifacts") == {"notes/note": b"text"}


@pytest.mark.parametrize("step", ["core.get", "core.put"])
def test_a_missing_source_is_named(feedbench, either, step):
    outcome = feedbench.run([uses("copy", step, src="absent")])
    outcome.expect(FAILED, "absent", "No such file")
    assert not list((outcome.output / "artifacts").iterdir())


def test_what_a_step_leaves_running_stays(feedbench, either):
    steps = [
        run(
            "start",
            "mkfifo line",
            "(read word <line; echo $word >line) >/dev/null 2>&1 &",
        ),
        run("ask", "echo alive >line; cat line", timeout=30),
    ]
    assert feedbench.run(steps).expect(0).printed("ask") == "alive\n"


@pytest.mark.parametrize("command", ["touch rebooting", "touch rebooting; sleep 1d"])
def test_a_reboot_is_waited_for(feedbench, sshd, remote, command):
    steps = [
        run("reboot", command),
        uses("down", WAIT, state="down"),
        uses("up", WAIT, state="up"),
        run("after", "echo back"),
    ]
    running = feedbench.start(steps, FAIL_FAST)
    running.until((remote / "rebooting").exists, "the reboot")
    if "sleep" not in command:
        running.until_told("reboot: passed")
    sshd.stop()
    running.until_told("down: passed")
    sshd.start()
    assert running.wait().expect(0).printed("after") == "back\n"


def test_a_target_that_stays_up_fails_the_wait(feedbench, remote):
    steps = [uses("down", WAIT, state="down", timeout=0.01)]
    feedbench.run(steps).expect(FAILED, "still up")
