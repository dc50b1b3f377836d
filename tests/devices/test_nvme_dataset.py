"""A dataset on XFS, on a partition of emulated NVMe. See guest/dataset.sh."""

import pytest
from harness.filesystems import IMAGE_BYTES, PARTITION_START, blank_image, shell
from harness.guest import Guest
from support.outcome import REFUSED


def partitioned_xfs(path):
    alone = path.with_suffix(".xfs")
    shell(f"truncate -s {IMAGE_BYTES - PARTITION_START} {alone} && mkfs.xfs -q {alone}")
    blank_image(path, partitioned=True)
    shell(
        f"dd if={alone} of={path} bs={PARTITION_START} seek=1 conv=sparse,notrunc status=none"
    )


GUEST = Guest("dataset.sh", with_4k_namespace=False, make_image=partitioned_xfs)
MOUNTED = ["mounted/io-uring", "mounted/passthrough"]
UNMOUNTED = ["partition", "whole-disk", "namespace", "uio_pci_generic", "vfio-pci"]


@pytest.mark.parametrize("step", MOUNTED + UNMOUNTED)
def test_every_byte_arrives(guest, step):
    made, record = guest["generate"].record()["metrics"], guest[step].record()
    assert record["plan"]["verify"] and record["phases"][0]["name"] == "extent"
    assert (record["metrics"]["files_read"], record["metrics"]["read_bytes"]) == (
        10,
        made["bytes"],
    )


def test_a_mounted_device_is_refused(guest):
    guest["in-use"].expect(REFUSED, "in use")


def test_the_driver_finds_a_stale_map(guest):
    guest["stale"].expect(REFUSED, "stale", "class002_00000004.bin")
