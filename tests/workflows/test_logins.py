"""Ways into a target, and its host key."""

import socket
import subprocess

import pytest
from harness.binary import run, uses
from harness.machine import DOORMAN, PASSPHRASE, PASSWORD, USER, call
from harness.sshd import LOOPBACK, Sshd, free_port, transports
from support.outcome import FAILED
from support.waiting import wait_until

WHO = [run("who", "echo $USER $SSH_CONNECTION")]


@pytest.fixture
def gate(machine, feedbench, tmp_path, cleanup):
    return Sshd(tmp_path / "gate", machine, feedbench, cleanup, address="127.0.0.2")


def assert_enters(feedbench, sshd, config):
    words = feedbench.run(WHO, config).expect(0).printed("who").split()
    assert (words[0], words[-1]) == (USER, str(sshd.port))


def assert_stays_out(feedbench, sshd, config, *phrases):
    feedbench.run(WHO, config).expect(FAILED, "cannot connect", *phrases)
    assert sshd.count("Accepted") == 0


def as_usual_key(feedbench, machine):
    feedbench.write(".ssh/id_ed25519", (machine.keys / "user").read_bytes()).chmod(
        0o600
    )


def test_a_key_may_have_any_name(feedbench, sshd, machine):
    feedbench.write("my 100% key", (machine.keys / "user").read_bytes()).chmod(0o600)
    assert_enters(feedbench, sshd, sshd.config(key_filename="~/my 100% key"))


def test_a_key_with_a_passphrase(feedbench, sshd, machine):
    key = str(machine.keys / "locked")
    for phrase in [None, "not the phrase"]:
        assert_stays_out(
            feedbench, sshd, sshd.config(key_filename=key, passphrase=phrase)
        )
    assert_enters(feedbench, sshd, sshd.config(key_filename=key, passphrase=PASSPHRASE))


def test_a_strangers_key(feedbench, sshd, machine):
    config = sshd.config(key_filename=str(machine.keys / "stranger"))
    assert_stays_out(feedbench, sshd, config, "Permission denied")


def test_the_usual_keys(feedbench, sshd, machine):
    as_usual_key(feedbench, machine)
    assert_stays_out(
        feedbench, sshd, sshd.config(key_filename=None, look_for_keys=False)
    )
    assert_enters(feedbench, sshd, sshd.config(key_filename=None))


def test_an_agent(feedbench, sshd, machine, cleanup):
    path = feedbench.folder / "agent"
    agent = subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.DEVNULL)
    cleanup.callback(agent.wait)
    cleanup.callback(agent.kill)
    feedbench.env["SSH_AUTH_SOCK"] = str(path)
    wait_until(path.exists, "the agent")
    call("ssh-add", "-q", machine.keys / "user", env=feedbench.env)
    assert_stays_out(feedbench, sshd, sshd.config(key_filename=None, allow_agent=False))
    assert_enters(feedbench, sshd, sshd.config(key_filename=None))


def test_a_password(feedbench, sshd):
    wrong = sshd.config(key_filename=None, password="not the password")
    assert_stays_out(feedbench, sshd, wrong, "Permission denied")
    assert sshd.count("Failed password") == 1
    assert_enters(feedbench, sshd, sshd.config(key_filename=None, password=PASSWORD))
    assert sshd.count("Accepted password") == 1


def test_the_users_own_settings_apply(feedbench, sshd):
    feedbench.write(
        ".ssh/config",
        f"Host lab\nHostName {sshd.address}\nPort {sshd.port}\nUser {USER}\n"
        "ControlMaster auto\nControlPath ~/.ssh/shared\nControlPersist 10m\n",
    )
    config = transports(target={"hostname": "lab", "password": PASSWORD})
    assert_enters(feedbench, sshd, config)


def test_settings_for_a_terminal_do_no_harm(feedbench, sshd):
    feedbench.write(".ssh/config", "RequestTTY force\nRemoteCommand exit 7\n")
    assert_enters(feedbench, sshd, sshd.config())


def test_a_jump_through_another_transport(feedbench, sshd, gate):
    target = sshd.login(jump="gate", key_filename=None, password=PASSWORD)
    config = transports(target=target, gate=gate.login(username=DOORMAN))
    assert_enters(feedbench, sshd, config)
    assert gate.count(f"Accepted publickey for {DOORMAN}") == 1


def test_a_jump_as_ssh_names_it(feedbench, sshd, gate, machine):
    as_usual_key(feedbench, machine)
    jump = f"{DOORMAN}@{gate.address}:{gate.port}"
    assert_enters(feedbench, sshd, sshd.config(jump=jump))
    assert gate.count(f"Accepted publickey for {DOORMAN}") == 1


@pytest.mark.parametrize("address", ["127.0.0.2", LOOPBACK])
def test_a_jump_host_never_gets_the_targets_password(
    feedbench, sshd, machine, tmp_path, cleanup, address
):
    """Both have the same name where the target is a guest on a port of its host."""
    gate = Sshd(tmp_path / "gate", machine, feedbench, cleanup, address=address)
    jump = f"{USER}@{gate.address}:{gate.port}"
    feedbench.run(WHO, sshd.config(jump=jump, key_filename=None, password=PASSWORD))
    assert gate.count("Accepted password") == 0


def test_an_unknown_host_key_is_taken_only_on_request(feedbench, sshd):
    sshd.known_hosts.unlink()
    config = sshd.config(key_filename=None, password=PASSWORD)
    assert_stays_out(feedbench, sshd, config, "accept_new_host_key")
    assert_enters(feedbench, sshd, sshd.config(accept_new_host_key=True))
    assert_enters(feedbench, sshd, sshd.config())


def test_known_hosts_can_be_another_file(feedbench, sshd):
    other = sshd.known_hosts.rename(feedbench.folder / "lab hosts")
    assert_enters(feedbench, sshd, sshd.config(known_hosts=str(other)))


@pytest.mark.parametrize("accept_new", [False, True])
def test_a_changed_host_key_is_refused(feedbench, sshd, accept_new):
    sshd.stop()
    sshd.start(host_key="other-host")
    config = sshd.config(password=PASSWORD, accept_new_host_key=accept_new)
    assert_stays_out(feedbench, sshd, config, "has changed")


def test_a_closed_port(feedbench):
    config = transports(target={"hostname": LOOPBACK, "port": free_port()})
    assert "Connection refused" in feedbench.run(WHO, config).expect(FAILED).report()


@pytest.mark.parametrize("limit", ["of the transport", "of the step", "of the wait"])
def test_a_server_that_never_answers(feedbench, cleanup, limit):
    listener = cleanup.enter_context(socket.create_server((LOOPBACK, 0)))
    login = {"hostname": LOOPBACK, "port": listener.getsockname()[1]}
    step, timeout, phrase = {
        "of the transport": (WHO[0], 1, "timed out"),
        "of the step": (WHO[0] | {"timeout": 0.3}, "1h", "timed out"),
        "of the wait": (
            uses("up", "core.wait_for_transport", timeout=0.3),
            1,
            "still down",
        ),
    }[limit]
    config = transports(target=login | {"timeout": timeout})
    feedbench.run([step], config).expect(FAILED, phrase)
