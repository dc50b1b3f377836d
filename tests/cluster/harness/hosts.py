"""Hosts made of namespaces, on one bridge. Only the folders in sight are shared."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

from support.waiting import wait_until

NAMES = ["node1", "node2", "node3"]
ALL = ",".join(NAMES)
ADDRESSES = {name: f"192.0.2.{n}" for n, name in enumerate(NAMES, 1)}


def _ip(words):
    subprocess.run(["ip", *words.split()], check=True)


def _has_rank(pid):
    variables = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
    return any(entry.startswith((b"PMI_RANK=", b"PMIX_RANK=")) for entry in variables)


def make_network(folder):
    """Changes this process's network and mounts, so they must be its own."""
    _ip("link set lo up")
    _ip("link add switch up type bridge")
    names = folder / "hosts"
    lines = [f"{address} {name}\n" for name, address in ADDRESSES.items()]
    names.write_text("127.0.0.1 localhost\n" + "".join(lines))
    subprocess.run(["mount", "--bind", names, "/etc/hosts"], check=True)


class Host:
    def __init__(self, name, mnt):
        self.name = name
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--uts", "--mount", "--ipc"]
            + ["sh", "-c", "echo; read _"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline(), "no namespaces were made"
        self.pid = self._holder.pid
        self._namespace = os.readlink(f"/proc/{self.pid}/ns/uts")
        _ip(f"link add {name} type veth peer name eth0 netns {self.pid}")
        _ip(f"link set {name} master switch up")
        self.shell(
            f"""echo {name} >/proc/sys/kernel/hostname
            mount -t tmpfs shm /dev/shm
            ip link set lo up
            ip address add {ADDRESSES[name]}/24 dev eth0
            ip link set eth0 up"""
        )
        self.mount(mnt, "/mnt")

    def entered(self, folder="/"):
        """The words that run a command on this host."""
        spaces = ["--net", "--uts", "--mount", "--ipc"]
        return ["nsenter", f"--target={self.pid}", *spaces, "env", f"--chdir={folder}"]

    def shell(self, script, *arguments):
        command = [*self.entered(), "sh", "-ec", script, "sh", *arguments]
        subprocess.run(command, check=True)

    def mount(self, source, target):
        """Lays a file or a folder over another, for this host alone."""
        self.shell('mount --bind "$1" "$2"', source, target)

    def hide_system_mpi(self):
        """Lays an empty file over each of Debian's MPI programs and libraries."""
        self.shell(
            """for file in /usr/bin/mpirun* /usr/bin/mpiexec* /usr/bin/orte* /usr/bin/hydra* \\
                /usr/lib/*/libmpi.so* /usr/lib/*/libmpich.so*; do
                [ ! -f "$file" ] || mount --bind /dev/null "$file"
            done"""
        )

    def unplug(self):
        """Packets vanish without an error, as behind a dead switch port."""
        _ip(f"link set {self.name} nomaster")

    def processes(self, program=None):
        """The ids of what lives on this host, all of which the test has started."""
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            # A process may end at any time, and a zombie has no namespaces.
            with contextlib.suppress(OSError):
                here = os.readlink(folder / "ns/uts") == self._namespace
                if here and program in (None, (folder / "comm").read_text().strip()):
                    found.append(int(folder.name))
        return found

    def signal_feedbench(self, number):
        """Signals the one that mpirun started, and not one that started mpirun."""
        (pid,) = filter(_has_rank, self.processes("feedbench"))
        os.kill(pid, number)

    def close(self):
        # The kernel frees a namespace's links too late for the next test.
        _ip(f"link delete {self.name}")
        # The id of a namespace that has ended is given out again, so the holder ends last.
        wait_until(self._kill_guests, f"the processes of {self.name} to end")
        self._holder.communicate()

    def _kill_guests(self):
        guests = set(self.processes()) - {self.pid}
        for pid in guests:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return not guests
