"""A secret is in no file of the output, and not on the terminal."""

import pytest
from harness.binary import run, uses
from harness.machine import PASSPHRASE, PASSWORD
from support.outcome import FAILED, REFUSED


@pytest.mark.parametrize("kind", ["password", "passphrase"])
def test_those_of_a_login(feedbench, sshd, machine, kind):
    secret = {"password": PASSWORD, "passphrase": PASSPHRASE}[kind]
    key = str(machine.keys / "locked") if kind == "passphrase" else None
    config = sshd.config(key_filename=key, **{kind: secret})
    shown = f"echo {{{{ config.cijoe.transport.target.{kind} | quote }}}}; false"
    outcome = feedbench.run([run("shows", shown), run("env", "env")], config, more="-m")
    assert outcome.expect(FAILED).printed("shows") == "REDACTED\n"
    assert "ASKPASS" not in outcome.printed("env")
    assert outcome.places_of("ecret &") == outcome.places_of("esame") == []


def test_those_that_steps_use_and_print(feedbench, either):
    feedbench.env["LAB_TOKEN"] = "hush-variable"
    feedbench.write("tell.sh", 'echo "$@"; exit 1')
    config = {
        "cijoe": {"run": {"env": {"API_KEY": "hush-exported"}}},
        "lab": {
            "db": [{"secret": "hush-nested"}],
            "url": "https://me:hush-url@lab.invalid/",
        },
    }
    steps = [
        run("prints", "echo {{ local.env.LAB_TOKEN }} $API_KEY {{ config.lab.url }}"),
        run("fails", "echo {{ config.lab.db[0].secret }} >&2; false"),
        uses("script", "tell", password="hush-option"),
    ]
    outcome = feedbench.run(steps, config, more="--monitor --json").expect(FAILED)
    assert (
        outcome.printed("prints")
        == "REDACTED REDACTED https://me:REDACTED@lab.invalid/\n"
    )
    assert outcome.places_of("hush-") == []


@pytest.mark.parametrize(
    ("own", "config"),
    [
        ("", '[lab]\npassword = "zq7x"'),
        ("", '[lab]\nurl = "https://me:zq7x@lab.invalid/"'),
        ("config: {lab: {password: zq7x}}", ""),
        ("config: {lab: {password: 'zq7x''s long one'}}", ""),
        ("config: {lab: {password: zq7x-overridden}}", '[lab]\npassword = "another"'),
    ],
    ids=["short", "short in a URL", "short in the workflow", "escaped", "overridden"],
)
def test_any_in_the_configuration(feedbench, own, config):
    workflow = f"doc: A test.\n{own}\nsteps: [{{name: step, run: exit}}]\n"
    assert feedbench.run(workflow, config).expect(0).places_of("zq7x") == []


@pytest.mark.parametrize("value", ['"hush-{{word"', "hush-word", '"hush-word'])
def test_one_with_a_mistake_in_it(feedbench, value):
    outcome = feedbench.run([run("step", "true")], f"[lab]\npassword = {value}\n")
    assert outcome.expect(REFUSED, "config1.toml").places_of("hush-") == []


def test_the_common_forms_of_secrets(feedbench):
    key = "-----BEGIN PRIVATE KEY-----\nhush-pem\n-----END PRIVATE KEY-----"
    lab = {
        "accessToken": "hush-camel",
        "remote": "https://hush-user@git.invalid/x.git",
        "blob": "https://store.invalid/c?sv=1&sig=hush-signature",
        "identity": key,
        "credentials": {"db": "hush-below"},
    }
    env = {"AUTHORIZATION": "Bearer hush-bearer", "MYSQL_PWD": "hush-pwd"}
    steps = [
        run("config", "echo {{ config.lab.values() | list | quote }}"),
        run("alone", "echo ${AUTHORIZATION#* } $MYSQL_PWD"),
        run("flag", "set -- --password hush-flag; echo $2; false"),
        run("unknown", "printf 'api%s=hush%snew' Key -"),
    ]
    config = {"lab": lab, "cijoe": {"run": {"env": env}}}
    outcome = feedbench.run(steps, config, more="--monitor").expect(FAILED)
    assert outcome.printed("alone") == "REDACTED REDACTED\n"
    assert outcome.printed("unknown") == "apiKey=REDACTED"
    assert outcome.places_of("hush-") == []


def test_ordinary_values_stay(feedbench):
    lab = {"max_tokens": 131072, "tokens_per_second": 123456, "key_file": "/keys/lab"}
    step = run("prints", "echo {{ config.lab.values() | join(' ') }} PWD=$PWD")
    feedbench.env["PWD"] = str(feedbench.folder)
    outcome = feedbench.run([step], {"lab": lab}).expect(0)
    for value in [*lab.values(), f"PWD={feedbench.folder}"]:
        assert str(value) in outcome.printed("prints")
    assert outcome.places_of("REDACTED") == []


def test_a_secret_may_change_before_a_resume(feedbench):
    steps = [run("first", "echo first >>trace"), run("second", "test -e mended")]
    config = {"cijoe": {"run": {"env": {"dbPassword": "old"}}}}
    feedbench.run(steps, config).expect(FAILED)
    feedbench.write("mended", "")
    config["cijoe"]["run"]["env"]["dbPassword"] = "new"
    feedbench.run(steps, config, more="--resume").expect(0)
    assert (feedbench.folder / "trace").read_text() == "first\n"
