"""Files of random bytes, and loop devices over them."""

import hashlib
import os
import subprocess
from pathlib import Path

from .outcome import MIB

SIZE = 4 * MIB
SECTOR_BYTES = 512


def users_file(path, size=SIZE):
    path.write_bytes(os.urandom(size))
    return path


def digest(path, start=0):
    return hashlib.sha256(path.read_bytes()[start:]).hexdigest()


def _losetup(*arguments):
    command = ["losetup", *map(str, arguments)]
    return subprocess.check_output(command, text=True).strip()


class Loop:
    def __init__(self, file, cleanup, block_bytes=SECTOR_BYTES):
        self.file = file
        self._cleanup = cleanup
        self.node = _losetup("--find", "--show", "--sector-size", block_bytes, file)
        cleanup.callback(_losetup, "--detach", self.node)

    def __str__(self):
        return self.node

    def claim(self):
        """As a mount, RAID, ZFS and Ceph do."""
        self._cleanup.callback(os.close, os.open(self.node, os.O_RDONLY | os.O_EXCL))

    def traffic(self):
        """The bytes read and written, by the kernel's count."""
        fields = Path("/sys/block", Path(self.node).name, "stat").read_text().split()
        return [int(fields[place]) * SECTOR_BYTES for place in (2, 6)]
