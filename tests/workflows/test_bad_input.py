"""Files as people save them work, mistakes are pointed at, and excess is refused."""

import pytest
from harness.binary import run, uses
from harness.outcome import MIB
from support.outcome import FAILED, REFUSED

WORKFLOW = """\
doc: Café.
steps:
- name: greet
  run: |
    echo {{ config.lab.word }} \\
      “again”
"""
SAVERS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no last newline": lambda text: text.rstrip().encode(),
}
HEAD = "doc: A test.\nsteps:\n- name: first\n  run: exit\n- name: second\n"
# The rest of the second step, which begins on line 6; the mistake's line; and the advice.
MISTAKES = [
    ("  rnu: exit", 6, "'run'"),
    ("  uses: io.rnu", 6, "'io.run'"),
    ("  uses: core.gte", 6, "'core.get'"),
    ("  uses: io.run\n  with:\n    targets: x\n    blok_size: 4k", 9, "'block_size'"),
    ("  uses: io.run\n  with:\n    targets: x\n    block_size: huge", 9, "huge"),
    ("  uses: io.run\n  with:\n    targets: x\n    pattern: randraed", 9, "randread"),
    ("  uses: io.run\n  with:\n    targets: x\n    duration: [1, 2]", 9, "one value"),
    ("  run: exit\n  with:\n    transport: initator", 8, "'initiator'"),
    ("  run: exit\n  when: perhaps", 7, "true or false"),
    ("  run: exit\n  timeout: soon", 7, "soon"),
    ("  run: echo {{ config.lab.wrod }}", 6, "config.lab.word"),
    (
        "  run: |\n    true\n    true\n    echo {{ config.lab.wrod }}",
        9,
        "config.lab.word",
    ),
    ("  run: echo {{ config.lab.word", 6, "syntax error"),
    ("  run: exit\n- name: first\n  run: exit", 7, "named first too"),
    ("  run: exit\n- name: ../up\n  run: exit", 7, "starts with a letter"),
    ("  run: exit\nstesp: []", 7, "'steps'"),
]
LAB = '[lab]\nword = "thé"\n'


@pytest.mark.parametrize("saver", SAVERS)
def test_files_as_people_save_them(feedbench, saver):
    save = SAVERS[saver]
    outcome = feedbench.run(save(WORKFLOW), save(LAB)).expect(0)
    assert outcome.printed("greet") == "thé “again”\n"


def test_a_code_page_is_refused_with_its_line(feedbench):
    advice = "is not valid UTF-8; save the file as UTF-8"
    feedbench.run(WORKFLOW.encode("cp1252"), LAB).expect(REFUSED, f"line 1 {advice}")
    feedbench.run(WORKFLOW, LAB.encode("cp1252")).expect(REFUSED, f"line 2 {advice}")


@pytest.mark.parametrize(
    ("word", "is_on"),
    [
        ("1", True),
        ("true", True),
        ("yes", True),
        ("True", True),
        ("0", False),
        ("no", False),
    ],
)
def test_ways_to_say_yes_and_no(feedbench, file, word, is_on):
    workflow = (
        f"doc: A test.\nsteps:\n- {{name: maybe, run: exit, when: {word}}}\n"
        f"- {{name: read, uses: io.run, with: {{targets: {file}, duration: 0.05, json: {word}}}}}\n"
        "- {name: fails, run: exit 1}\n- {name: last, run: exit}\n"
    )
    value = word if word.isdigit() else f'"{word}"'
    outcome = feedbench.run(workflow, f"cijoe.workflow.fail_fast = {value}").expect(
        FAILED
    )
    assert (outcome.outcomes()["maybe"] == "passed") == is_on
    assert ('"schema"' in outcome.printed("read")) == is_on
    assert (outcome.outcomes()["last"] == "waiting") == is_on


def test_one_value_stands_for_a_list(feedbench, file):
    options = {
        "depths": 2,
        "sizes": "4k",
        "numcpus_range": 1,
        "time": 0.05,
        "repetitions": 1,
    }
    steps = [uses("run", "bench_runall", tool="io-uring", targets=str(file), **options)]
    [point] = feedbench.run(steps).expect(0).results("run")[0]["points"]
    assert point["settings"]["queue_depth"] == 2


@pytest.mark.parametrize(("rest", "line", "advice"), MISTAKES)
def test_a_mistake_in_a_workflow(feedbench, rest, line, advice):
    feedbench.lint(f"{HEAD}{rest}\n", LAB).expect(REFUSED, f"flow.yaml:{line}:", advice)


@pytest.mark.parametrize("rest", ["  run: a: b", "  run: *nowhere", "  name: again"])
def test_a_mistake_in_the_yaml(feedbench, rest):
    feedbench.lint(f"{HEAD}{rest}\n").expect(REFUSED, "flow.yaml", "line 6")


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ('usrname = "me"', "'username'"),
        ("port = 70000", "65535"),
        ('username = "-oops"', "character"),
        ('jump = "first"', "circle"),
    ],
)
def test_a_mistake_in_a_configuration(feedbench, line, advice):
    table = '[cijoe.transport.{}]\nhostname = "lab.invalid"\n'
    config = f"{table.format('first')}{line}\n"
    later = f'{table.format("second")}username = "me"\nport = 22\n'
    outcome = feedbench.lint([run("step", "true")], config, later)
    outcome.expect(REFUSED, "config1.toml:3:", advice)


def test_a_mistake_on_the_command_line(feedbench):
    feedbench.run([run("first", "true")], more="frist").expect(REFUSED, "'first'")
    feedbench.lint("bench_posxi").expect(REFUSED, "'bench_posix'")
    feedbench.command("lint -c absent.toml example").expect(REFUSED, "absent.toml")


@pytest.mark.parametrize(
    "data", [b"", b"\0\xff\xfe" * 99, b"- a list", b"doc: x\nsteps: []"]
)
def test_a_file_that_is_no_workflow(feedbench, data):
    feedbench.lint(data).expect(REFUSED, "flow.yaml")


def with_config(text):
    return f"{HEAD}  run: exit\nconfig:\n{text}\n"


def doubling(first, later):
    lines = (f"  a{n}: &a{n} {later.replace('@', f'*a{n - 1}')}" for n in range(1, 60))
    return with_config("\n".join([f"  a0: &a0 {first}", *lines]))


def template(text):
    return [run("step", text)]


EXCESS = {
    "aliases": doubling("[x]", "[@, @]"),
    "wide aliases": with_config(f"  a: &a {'x' * 500_000}\n  b: [{'*a, ' * 50_000}]"),
    "merges": doubling("{x: 1}", "{<<: [@, @], y: @}"),
    "nesting": with_config("  a: " + "[" * 100_000 + "]" * 100_000),
    "size": with_config("#" * MIB),
    "steps": [run(f"s{number}", "exit") for number in range(5001)],
    "loops": template(
        "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}"
    ),
    "text": template("{% for a in range(9999) %}{{ 'x' * 9999 }}{% endfor %}"),
    "recursion": template("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"),
    "brackets": template("{{ " + "(" * 100_000 + " }}"),
    "doubling": template(
        "{% set n = namespace(s='x') %}{% for a in range(64) %}{% set n.s = n.s ~ n.s %}{% endfor %}"
    ),
    "one long operation": template("{{ ([1] * 10**11) | sum }}"),
}


@pytest.fixture
def bounded(feedbench):
    """What is not refused ends here, and not with the machine's memory."""
    feedbench.wrapper = ["prlimit", f"--as={1024 * MIB}", "--cpu=20", "--core=0"]
    return feedbench


@pytest.mark.parametrize("kind", EXCESS)
def test_excess_is_refused(bounded, kind):
    outcome = bounded.lint(EXCESS[kind]).expect(REFUSED, "flow.yaml")
    assert "limit" in outcome.stderr


@pytest.mark.parametrize(
    "config",
    ["a = " + "[" * 100_000, "a" + ".a" * 100_000 + " = 1", "#" * (MIB + 1)],
    ids=["arrays", "tables", "size"],
)
def test_excess_in_a_configuration_is_refused(bounded, config):
    bounded.lint([run("step", "true")], config).expect(REFUSED, "config1.toml")
