"""A target: a real sshd, with processes and mounts of its own, that cannot see the initiator's folder."""

import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

from support.waiting import wait_until

from .machine import USER

LOOPBACK = "127.0.0.1"
SETTINGS = """\
ListenAddress {address}:{port}
HostKey {host_key}
AuthorizedKeysFile {folder}/authorized_keys
PermitRootLogin yes
StrictModes no
UsePAM no
PidFile none
KexAlgorithms curve25519-sha256@libssh.org
SetEnv FEEDBENCH_CPU_SYSFS={folder}/cpu FEEDBENCH_STATE_DIR={folder}/state
"""
HIDE_AND_SERVE = 'mount -t tmpfs none "$1" && shift && exec "$@"'


def free_port():
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]


class Sshd:
    def __init__(self, folder, machine, feedbench, cleanup, address=LOOPBACK):
        self.folder, self.address, self.port = folder, address, free_port()
        self.home = folder.parent / "there"
        self.known_hosts = feedbench.folder / ".ssh/known_hosts"
        self._machine, self._feedbench, self._process = machine, feedbench, None
        folder.mkdir()
        self._log = folder / "log"
        self._log.touch()
        keys = machine.public("user") + machine.public("locked")
        (folder / "authorized_keys").write_text(keys)
        self.trust(self.port)
        cleanup.callback(self.stop)
        self.start()

    def trust(self, port):
        self.known_hosts.parent.mkdir(exist_ok=True)
        with self.known_hosts.open("a") as file:
            file.write(f"[{self.address}]:{port} {self._machine.public('host')}")

    def start(self, host_key="host"):
        settings = self.folder / "sshd_config"
        key = self._machine.keys / host_key
        settings.write_text(SETTINGS.format(host_key=key, **vars(self)))
        starts = self.count("Server listening")
        self._process = subprocess.Popen(
            ["unshare", "--mount", "--pid", "--kill-child", "--mount-proc"]
            + ["sh", "-c", HIDE_AND_SERVE, "sh", self._feedbench.folder]
            + [shutil.which("sshd"), "-D", "-f", settings, "-E", self._log],
            stdin=subprocess.DEVNULL,
        )

        def listens():
            assert self._process.poll() is None, self._log.read_text()
            return self.count("Server listening") > starts

        wait_until(listens, "sshd")

    def _pid(self):
        pid = self._process.pid
        return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())

    def stop(self):
        """As a power cut does: all its processes and mounts go with it."""
        if self._process.poll() is None:
            os.kill(self._pid(), signal.SIGKILL)
            self._process.wait()

    def sees(self, path):
        """A path as it is there, with the target's mounts."""
        return Path(f"/proc/{self._pid()}/root{path}")

    def count(self, phrase):
        return self._log.read_text().count(phrase)

    def login(self, **changes):
        """A transport's table, without the keys that are None. It spares copying the binary."""
        table = {
            "hostname": self.address,
            "port": self.port,
            "username": USER,
            "key_filename": str(self._machine.keys / "user"),
            "binary": str(self._feedbench.binary),
        }
        return {k: v for k, v in (table | changes).items() if v is not None}

    def config(self, **changes):
        return transports(target=self.login(**changes))


def transports(**tables):
    return {"cijoe": {"transport": tables}}
