"""XFS and ext4 on loop devices, and datasets to put there."""

import os
import subprocess
from pathlib import Path

from .loops import Loop
from .outcome import KIB, MIB

# The least that mkfs.xfs takes, and room for a partition table.
IMAGE_BYTES = 302 * MIB
PARTITION_START = MIB
MKFS = {"xfs": "mkfs.xfs -q -f", "ext4": "mkfs.ext4 -q -F -b4096"}
TOML = """[datasets.small]
seed = "anything"
nclasses = 3
nfiles_min = 5
nfiles_max = 9
filesize_min = 1
filesize_max = 700000
"""


def shell(command):
    return subprocess.check_output(command, shell=True, text=True)


def blank_image(path, partitioned=False):
    """The one partition takes all but the first MiB."""
    with open(path, "wb") as image:
        image.truncate(IMAGE_BYTES)
        if partitioned:
            spans = (PARTITION_START, IMAGE_BYTES - PARTITION_START)
            sectors = b"".join((span // 512).to_bytes(4, "little") for span in spans)
            image.seek(446)
            image.write(b"\0\0\0\0\x83\0\0\0" + sectors + bytes(48) + b"\x55\xaa")
    return path


class Filesystem:
    def __init__(self, folder, cleanup, kind, options="", block_bytes=512):
        image = blank_image(folder / f"{kind}.img")
        self.loop = Loop(image, cleanup, block_bytes)
        shell(f"{MKFS[kind]} {options} {self.loop}")
        self.root = folder / kind
        self.root.mkdir()
        self.mount()
        cleanup.callback(self.unmount)

    def mount(self, options="defaults"):
        shell(f"mount -o {options} {self.loop} {self.root}")

    def unmount(self):
        if f" {self.root} " in Path("/proc/mounts").read_text():
            # io_uring lets go of its files a moment after its process has ended.
            shell(
                f"for _ in $(seq 100); do umount {self.root} && break; sleep 0.1; done"
            )


def awkward_files(folder):
    """Returns their number, without the empty one that is left out, and their bytes."""
    (folder / "deep/er").mkdir(parents=True)
    sizes = {
        "empty": 0,
        "one": 1,
        "a b é": 4096,
        "deep/odd": 70_001,
        "deep/er/large": 5 * MIB + 3,
    }
    for name, size in sizes.items():
        (folder / name).write_bytes(os.urandom(size))
    with open(folder / "holes", "wb") as file:
        for offset in (64 * KIB, MIB + 5):
            os.pwrite(file.fileno(), os.urandom(9000), offset)
        file.truncate(3 * MIB)
    # Its space held other bytes, which must not show.
    (folder / "litter").write_bytes(os.urandom(MIB))
    os.sync()
    (folder / "litter").unlink()
    os.sync()
    with open(folder / "unwritten", "wb") as file:
        os.posix_fallocate(file.fileno(), 0, MIB)
        os.pwrite(file.fileno(), os.urandom(5000), 200 * KIB)
    # More extents than an inode or one request for them holds, and none in the file's order.
    with open(folder / "fragmented", "wb") as file:
        file.write(os.urandom(2 * 80 * 4 * KIB))
    os.sync()
    for block in range(80):
        shell(
            f"fallocate --collapse-range -o {block * 4096} -l 4096 {folder}/fragmented"
        )
    assert int(shell(f"filefrag {folder}/fragmented").split()[-3]) >= 80
    files = [path for path in folder.rglob("*") if path.is_file()]
    return len(files) - 1, sum(path.stat().st_size for path in files)
