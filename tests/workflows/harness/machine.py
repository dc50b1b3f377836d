"""Stand-ins for the machine's accounts and SSH settings, seen only in the tests' namespaces."""

import subprocess
from pathlib import Path

# All are uid 0. ssh and sshd take a home from /etc/passwd, and not from HOME.
USER, DOORMAN = "operator", "doorman"
PASSWORD = "it's a $ecret & more"
PASSPHRASE = "open $esame, 'please'"


def call(*words, **options):
    return subprocess.check_output([*map(str, words)], text=True, **options).strip()


class Machine:
    def __init__(self, folder):
        self.keys = folder
        call("ip", "link", "set", "lo", "up")
        for path in ["/run", "/var/log", "/etc/ssh"]:
            call("mount", "-t", "tmpfs", "-o", "mode=755", "none", path)
        Path("/run/sshd").mkdir()
        hashed = call("openssl", "passwd", "-6", "-stdin", input=PASSWORD)
        (folder / "shadow").write_text(
            f"{USER}:{hashed}:20000::::::\n{DOORMAN}:*:20000::::::\n"
        )
        self.settle(folder, folder)
        for name in ["passwd", "shadow"]:
            call("mount", "--bind", folder / name, f"/etc/{name}")
        for name in ["host", "other-host", "user", "stranger", "locked"]:
            phrase = PASSPHRASE if name == "locked" else ""
            options = ["-q", "-t", "ed25519", "-a", 1, "-N", phrase]
            call("ssh-keygen", *options, "-f", folder / name)

    def settle(self, home_here, home_there, shell="/bin/sh"):
        (self.keys / "passwd").write_text(
            f"root:x:0:0::{home_here}:/bin/sh\n"
            f"{USER}:x:0:0::{home_there}:{shell}\n"
            f"{DOORMAN}:x:0:0::{home_there}:/bin/sh\n"
            "sshd:x:65533:65534::/run/sshd:/bin/false\n"
        )

    def public(self, name):
        return (self.keys / f"{name}.pub").read_text()
