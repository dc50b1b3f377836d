"""Mistakes end with exit code 2 and a message that names them."""

import os

import pytest
from support.outcome import REFUSED

MISTAKES = {
    "io run": "target",
    "io run missing.bin": "--size",
    "io run no/such/folder.bin --size 1m": "no/such",
    "io run s3://bucket": "a target is",
    "io run pipe": "no file",
    "io run empty.bin": "empty",
    "io run users.bin --size 8m": "--size",
    "io run users.bin --block-size 100": "multiples of",
    "io run users.bin --engine passthrough": "NVMe namespace",
    "io run users.bin --engine userspace": "PCI address",
    "io run users.bin --engine bdevperf": "PCI address",
    "io run users.bin --engine fio --verify": "--verify",
    "io run users.bin null://": "null://",
    "io run null:// --engine psync": "real target",
    "io run null:// --engine libaio": "io-uring",
    "io run null:// --pattern trim": "randread",
    "io run null:// --block-size 0": "--block-size",
    "io run null:// --queue-depth 0": "--queue-depth",
    "io run null:// --queue-depth 1,2": "io sweep",
    "io run null:// --duration 0": "--duration",
    "io run null:// --read-percent 101": "--read-percent",
    "io run null:// --devices 2": "--devices",
    "io run null:// --cpus 1024": "--cpus",
    "io run null:// --cpus 2 --queues 1": "queue",
    "io run null:// --cpus 2 --cpu-list 0": "--cpu-list",
    "io run null:// --verify": "--verify",
    "io run null:// -c missing.toml": "missing.toml",
    "io run -c broken.toml": "line 2",
    "io sweep null:// --queue-depth 8-1": "8-1",
    "io sweep null:// --queue-depth 1-6x2": "doubling",
    "io sweep null:// --queue-depth 1-4096 --queues 1-1024": "points",
    "io sweep null:// --repetitions 0": "--repetitions",
    "io sweep null:// --find-knee": "--find-knee",
    "io sweep users.bin --block-size 4k,8m": "up to 4.00 MiB",
    "device fill null://": "keeps no data",
    "device fill .": "keeps no data",
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_is_named(feedbench, tmp_path, file, words):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "empty.bin").touch()
    (tmp_path / "broken.toml").write_text("\n[[devices]\n")
    feedbench.run(words).expect(REFUSED, MISTAKES[words])
    assert not feedbench.saved_repetitions()


def test_a_blacklist_that_cannot_be_read_is_refused(feedbench):
    feedbench.env["PCI_BLACKLIST"] = "nvme0"
    feedbench.run("io run null://").expect(REFUSED, "PCI_BLACKLIST", "nvme0")


def test_a_device_without_polled_queues_is_not_measured_as_polled(feedbench, loop):
    feedbench.run(f"io run {loop} --engine io-uring-polled").expect(REFUSED, "poll")
