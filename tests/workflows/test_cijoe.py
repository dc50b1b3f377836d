"""A plain workflow does the same here and under CIJOE itself."""

import shlex
import subprocess

import pytest
import yaml
from harness.binary import FAIL_FAST
from support.outcome import FAILED
from support.waiting import PATIENCE_SECONDS

CIJOES_FAILED = 5
FAILING = """\
doc: The second step fails half way.
steps:
- name: first
  run: |
    echo out; echo err >&2

    cd /
    basename "$PWD"
- name: second
  run: |
    echo before
    exit 3
    echo never
- name: third
  run: no-such-program 2>/dev/null
- name: fourth
  uses: core.cmdrunner
  with:
    commands: [echo one, printf two]
"""
TEMPLATES = """\
doc: Templates.
steps:
- name: values
  run: |
    echo {{ config.lab.name }} {{ config.lab.count + 1 }} {{ config.lab.share }} {{ config.lab.on }}
    echo {{ config.lab.disks[1].name }} {{ config.lab.disks | length }} {{ config["lab"]["name"] }}
    echo {{ local.env.HOME }} {{ config.lab.below }} {{ config.lab.other | default("none") }}
    echo {% for disk in config.lab.disks %}{{ loop.index }}={{ disk.name | upper }} {% endfor %}
    echo {{ config.lab.sizes | join(",") }} {{ config.lab.name.upper() }} {{ 7 // 2 }} {{ 7 / 2 }}
"""
LISTS = """\
doc: A list in a command.
steps:
- name: lists
  run: echo "{{ config.lab.sizes }}"
"""
ANCHORS = """\
doc: Anchors, merges and continued lines.
steps:
- &first
  name: first
  run: &lines |
    echo one \\
      two \\
      three
    for word in a b; do \\
      echo $word; done
  with: &where {transport: initiator}
- <<: *first
  name: second
  with: {<<: *where}
- name: third
  run: *lines
  with: {<<: *where}
"""
LAB = """\
[lab]
name = "north"
count = 2
share = 3.0
on = true
below = "{{ local.env.HOME }}/below"
sizes = [512, 4096]
disks = [{name = "a"}, {name = "b"}]
"""
LATER = '[lab]\nname = "south"\nsizes = [1]\n'
CASES = {
    "failures": (FAILING, [LAB], ""),
    "fail-fast": (FAILING, [FAIL_FAST], ""),
    "fail-fast by its newer name": (FAILING, ["[cijoe.task]\nfail_fast = true\n"], ""),
    "chosen steps": (FAILING, [LAB], "fourth first"),
    "templates": (TEMPLATES, [LAB], ""),
    "merged configurations": (TEMPLATES, [LAB, LATER], ""),
    "lists": (LISTS, [LAB], ""),
    "anchors": (ANCHORS, [LAB], ""),
}


def summary(output):
    state = yaml.safe_load((output / "task.state").read_text())

    def counts(part):
        return [part["status"][key] for key in ["passed", "failed", "skipped"]]

    def commands(step):
        for path in sorted((output / step["id"]).glob("cmd_*.state")):
            command = yaml.safe_load(path.read_text())
            yield (
                command["cmd"],
                command["err"],
                path.with_suffix(".output").read_text(),
            )

    steps = [(step["id"], counts(step), [*commands(step)]) for step in state["steps"]]
    return counts(state), steps


def assert_alike(feedbench, workflow, configs, chosen=""):
    words = shlex.split(f"{feedbench.arguments(workflow, *configs)} {chosen}")
    theirs = subprocess.run(
        ["cijoe", "--report-skip", "-o", "theirs", *words],
        cwd=feedbench.folder,
        env=feedbench.env,
        timeout=PATIENCE_SECONDS,
        check=False,
    )
    ours = feedbench.run(workflow, *configs, more=chosen)
    ours.expect({0: 0, CIJOES_FAILED: FAILED}[theirs.returncode])
    assert summary(ours.output) == summary(feedbench.folder / "theirs")


@pytest.mark.parametrize("case", CASES)
def test_outcomes_and_output_are_cijoes(feedbench, case):
    assert_alike(feedbench, *CASES[case])


def test_so_they_are_over_ssh(feedbench, sshd):
    workflow = FAILING + "- name: fifth\n  run: printenv GREETING USER PWD\n"
    env = {"cijoe": {"run": {"env": {"GREETING": "at $HOME"}}}}
    assert_alike(feedbench, workflow, [sshd.config(binary=None), env])


def test_cijoes_output_is_archived_as_feedbenchs_own(feedbench):
    assert_alike(feedbench, LISTS, [LAB])
    feedbench.run(LISTS, LAB, more="-o theirs").expect(0)
    assert list(feedbench.folder.glob("cijoe-archive/*/task.state"))
