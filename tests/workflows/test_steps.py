"""Commands, scripts and built-in steps, and how their values reach them."""

import pytest
from harness.binary import run, uses
from harness.machine import call
from support.outcome import FAILED, REFUSED

AWKWARD = [
    'it\'s "quoted"',
    "$(touch spilled) `touch spilled` $HOME; touch spilled",
    "two\nlines\n",
    "--help",
    "-n",
    "* ~ \\ %s ! # é",
    " ",
    "",
]
ECHO = "printf '%s\\0' \"$@\"\n"


def test_a_script_gets_values_as_they_are(feedbench, either):
    feedbench.write("echo.sh", ECHO)
    step = uses(
        "echo", "echo", many=AWKWARD, filled="{{ config.lab.words }}", n=3, on=True
    )
    outcome = feedbench.run([step], {"lab": {"words": AWKWARD}}).expect(0)
    expected = [
        "--many",
        *AWKWARD,
        "--filled",
        *AWKWARD,
        "--n",
        "3",
        "--on",
        "true",
        "",
    ]
    assert outcome.printed("echo").split("\0") == expected
    assert not (either / "spilled").exists()


def test_a_command_gets_values_as_they_are(feedbench, either, file):
    name = '--it\'s "$(touch spilled)"\n*'
    (either / name).write_bytes(file.read_bytes())
    outcome = feedbench.run([uses("read", "io.run", targets=name, duration=0.05)])
    assert outcome.expect(0).results("read")[0]["command_line"][-1] == name
    assert not (either / "spilled").exists()


def test_quote_keeps_a_value_from_the_shell(feedbench, either):
    line = "printf '%s\\0'{% for word in config.lab.words %} {{ word | quote }}{% endfor %}"
    outcome = feedbench.run([run("echo", line)], {"lab": {"words": AWKWARD}}).expect(0)
    assert outcome.printed("echo").split("\0") == [*AWKWARD, ""]


def test_variables_reach_every_command(feedbench, either):
    env = {"PLAIN": 'it\'s "so" `and` \\', "BELOW": "$HOME/below"}
    steps = [run("show", "printenv PLAIN BELOW")]
    outcome = feedbench.run(steps, {"cijoe": {"run": {"env": env}}}).expect(0)
    assert outcome.printed("show").splitlines() == [env["PLAIN"], f"{either}/below"]


def test_a_variable_with_an_open_bracket_is_no_hang(feedbench):
    steps = [run("show", "printenv ODD", timeout=5)]
    outcome = feedbench.run(steps, {"cijoe": {"run": {"env": {"ODD": "a$(b"}}}})
    assert outcome.code == REFUSED or outcome.printed("show") == "a$(b\n"


def test_a_command_has_no_input_and_no_terminal(feedbench, either):
    feedbench.run([run("read", "cat", "! test -t 0 -o -t 1")]).expect(0)


SCRIPTS = {
    "flows/tune.sh": 'echo "$1=$2"\n',
    "flows/scripts/tune.bash": 'words=("$@")\necho "${words[0]}=${words[1]}"\n',
    "scripts/tune.py": 'import sys\nprint("=".join(sys.argv[1:]))\n',
    "flows/tune": '#!/usr/bin/env sh\necho "$1=$2"\n',
}


@pytest.mark.parametrize("path", SCRIPTS)
def test_a_script_beside_the_workflow_is_a_step(feedbench, either, path):
    workflow = "doc: A test.\nsteps: [{name: tune, uses: tune, with: {depth: 8}}]\n"
    feedbench.write("flows/flow.yaml", workflow)
    for text in [SCRIPTS[path], "\ufeff" + SCRIPTS[path].replace("\n", "\r\n")]:
        feedbench.write(path, text)
        assert (
            feedbench.run("flows/flow.yaml").expect(0).printed("tune") == "--depth=8\n"
        )


def test_a_script_with_a_commands_name_is_not_passed_over(feedbench):
    feedbench.write("clean.sh", "echo mine")
    outcome = feedbench.run([uses("tidy", "clean", dir=".")])
    assert "clean.sh" in outcome.stderr or outcome.printed("tidy") == "mine\n"


def test_a_script_that_needs_cijoe_is_refused_by_name(feedbench):
    feedbench.write(
        "deep.py", "def main(args, cijoe):\n    return cijoe.run('true')[0]\n"
    )
    for name, named in [("deep", "deep.py"), ("qemu.guest_start", "qemu.guest_start")]:
        feedbench.lint([uses("step", name)]).expect(
            REFUSED, named, "CIJOE's Python API"
        )


def test_require_names_all_that_is_missing_and_ends_the_workflow(feedbench, either):
    check = uses(
        "check",
        "require",
        root=True,
        programs=["sh", "absent"],
        paths=["/", "no where"],
    )
    outcome = feedbench.run([check, run("next", "true")])
    outcome.expect(FAILED, "needs absent", "needs no where")
    assert outcome.outcomes() == {"check": "failed", "next": "waiting"}


def git(folder, *words):
    author = ["-c", "user.name=Test", "-c", "user.email=test@lab.invalid"]
    return call("git", *author, "-C", folder, *words)


def commit(folder, text):
    (folder / "version").write_text(text)
    git(folder, "add", "version")
    git(folder, "commit", "--quiet", "--message", text)


@pytest.fixture
def origin(tmp_path, feedbench):
    folder = tmp_path / "origin"
    git(tmp_path, "init", "--quiet", "--initial-branch=main", folder)
    commit(folder, "one")
    git(folder, "tag", "v1")
    return folder


PREPARE = [uses("sources", "core.repository_prep")]


def repository(origin, path, **more):
    return {"repository": {"remote": str(origin), "path": path, **more}}


def test_repositories_are_cloned_and_then_updated(feedbench, either, origin):
    config = {
        "moving": repository(origin, "git/it's moving", branch="main"),
        "fixed": repository(origin, "git/fixed", tag="v1"),
    }
    for version in ["two", "three"]:
        commit(origin, version)
        feedbench.run(PREPARE, config).expect(0)
        assert (either / "git/it's moving/version").read_text() == version
        assert (either / "git/fixed/version").read_text() == "one"


def test_submodules_come_too_as_in_cijoe(feedbench, origin, tmp_path):
    git(tmp_path, "clone", "--quiet", origin, "part")
    local = ["-c", "protocol.file.allow=always"]
    git(origin, *local, "submodule", "--quiet", "add", tmp_path / "part")
    commit(origin, "two")
    feedbench.write(".gitconfig", '[protocol "file"]\nallow = always\n')
    feedbench.run(PREPARE, {"tool": repository(origin, "tool")}).expect(0)
    assert (feedbench.folder / "tool/part/version").exists()


def test_a_repository_can_be_the_initiators(feedbench, remote, origin):
    steps = [uses("sources", "core.repository_prep", transport="initiator")]
    feedbench.run(steps, {"tool": repository(origin, "tool", run_local=True)}).expect(0)
    assert (feedbench.folder / "tool/version").exists()


def test_a_repository_around_the_path_is_left_alone(feedbench, origin):
    outer = feedbench.folder / "outer"
    git(feedbench.folder, "clone", "--quiet", origin, outer)
    commit(outer, "my own work")
    (outer / "tool").mkdir()
    feedbench.run(PREPARE, {"tool": repository(origin, "outer/tool", tag="v1")})
    assert (outer / "version").read_text() == "my own work"
