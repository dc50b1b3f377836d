"""Stands in for a container runtime. Run under `unshare`, in namespaces of its own.

Prints the id of the container's first process, reads its description from standard input,
and ends with its exit code. The image is this machine's /usr and /etc, read-only.
"""

import ctypes
import errno
import json
import os
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

IMAGE_FOLDERS = ["bin", "etc", "lib", "lib64", "sbin", "sys", "usr"]
DEVICES = ["null", "zero", "random", "urandom", "tty"]
# io_uring_setup, _enter and _register have these numbers on every architecture.
IO_URING_CALLS = range(425, 428)


def run(*words):
    subprocess.run(words, check=True)


def bind(source, target, read_only):
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.mkdir() if Path(source).is_dir() else target.touch()
    run("mount", "--bind", "-o", "ro" if read_only else "rw", source, target)


def make_root(root, mounts, folder, read_only):
    run("mount", "-t", "tmpfs", "-o", "mode=755", "root", root)
    for name in IMAGE_FOLDERS:
        if Path("/", name).is_symlink():
            (root / name).symlink_to(Path("/", name).readlink())
        elif Path("/", name).exists():
            bind(f"/{name}", root / name, True)
    for name in DEVICES:
        bind(f"/dev/{name}", root / "dev" / name, False)
    for kind, name in [("proc", "proc"), ("tmpfs", "dev/shm")]:
        run("mount", "--mkdir", "-t", kind, kind, root / name)
    for source, target, only_reads in mounts:
        bind(source, root / target.lstrip("/"), only_reads)
    (root / folder.lstrip("/")).mkdir(parents=True, exist_ok=True)
    if read_only:
        run("mount", "-o", "remount,bind,ro", root)


def forbid_io_uring():
    """As the default seccomp profiles of containerd and Docker do."""
    load_number, at_least, give = 0x20, 0x35, 0x06
    fail, allow = 0x0005_0000 | errno.EPERM, 0x7FFF_0000
    program = [
        (load_number, 0, 0, 0),
        (at_least, 0, 2, IO_URING_CALLS.start),
        (at_least, 1, 0, IO_URING_CALLS.stop),
        (give, 0, 0, fail),
        (give, 0, 0, allow),
    ]
    code = ctypes.create_string_buffer(
        b"".join(struct.pack("HBBI", *step) for step in program)
    )
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    prctl, no_new_privileges, seccomp, by_filter = ctypes.CDLL(None).prctl, 38, 22, 2
    assert prctl(no_new_privileges, *map(ctypes.c_ulong, [1, 0, 0, 0])) == 0
    assert prctl(seccomp, ctypes.c_ulong(by_filter), header) == 0


def enter(container):
    socket.sethostname(container["hostname"])
    run("ip", "link", "set", "lo", "up")
    run("ip", "address", "add", f"{container['address']}/24", "dev", "eth0")
    run("ip", "link", "set", "eth0", "up")
    os.umask(0o022)
    root = Path(container["root"])
    make_root(root, container["mounts"], container["folder"], container["read_only"])
    os.chroot(container["root"])
    os.chdir(container["folder"])
    os.setgroups(container["groups"])
    os.setgid(container["group"])
    os.setuid(container["user"])
    forbid_io_uring()
    # Python ignores these.
    for number in [signal.SIGPIPE, signal.SIGXFSZ]:
        signal.signal(number, signal.SIG_DFL)
    os.execve(container["program"], container["command"], container["env"])


def main():
    pid = os.fork()
    if pid == 0:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        enter(json.load(sys.stdin))
    print(pid, flush=True)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    sys.exit(code if code >= 0 else 128 - code)


if __name__ == "__main__":
    main()
