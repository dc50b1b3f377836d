"""strace as a witness of each host's I/O, and as a brake on one host's."""

import re
from collections import Counter

from .cluster import SHARED, only_on
from .hosts import NAMES

# strace cannot see what goes through io_uring.
VISIBLY = "--engine threads"

READS = ["read", "pread64", "readv", "preadv", "preadv2"]
WRITES = ["write", "pwrite64", "writev", "pwritev", "pwritev2"]
_TRANSFER = re.compile(rf"^(\w+)\(\d+<{SHARED}/([^>]+)>.* = (\d+)$", re.MULTILINE)


def slowed(name, call, seconds):
    """Goes before a command, and delays each such system call on one host."""
    delay = f"-e trace={call} -e inject={call}:delay_enter={round(seconds * 1e6)}"
    return only_on(name, f"strace -f --seccomp-bpf -o /dev/null {delay}")


class Witness:
    def __init__(self, cluster):
        self._folder = cluster.make_folder("traces")
        calls = ",".join(READS + WRITES)
        # A file for each thread keeps every call on one line.
        self.words = (
            f"strace -ff --seccomp-bpf -y -s 0 -e trace={calls} "
            f"-o {self._folder}/$(hostname)"
        )

    def moved(self, calls, pattern):
        """Each host's bytes, by the files of the shared folder that match."""
        moved = {name: Counter() for name in NAMES}
        for trace in self._folder.iterdir():
            for call, path, count in _TRANSFER.findall(trace.read_text()):
                if call in calls and re.search(pattern, path):
                    moved[trace.stem][path] += int(count)
        return moved


def total(moved):
    return sum(moved.values(), Counter())
