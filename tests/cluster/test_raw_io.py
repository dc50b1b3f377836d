"""Raw I/O: every host drives the targets, and the figures are added up."""

import pytest
from harness.cluster import SHARED
from harness.hosts import NAMES
from harness.records import names, shares


def test_every_host_reads_the_file_that_the_first_one_makes(mpich):
    record = mpich.record(
        f"io run {SHARED}/known.bin --size 4m --verify --queue-depth 4 "
        "--duration 0.5 --warm-up 0"
    )
    metrics, devices = record["metrics"], record["devices"]
    assert names(record) == NAMES
    assert [device["host"] for device in devices] == [0, 1, 2]
    assert metrics["requests_in_flight_max"] == 3 * 4
    for device, read in zip(devices, shares(record, "read_bytes")):
        # Some requests end just before or after the measured time.
        assert 0.75 * read < device["metrics"]["operations"] * 4096 <= read
    for figure in ["operations", "iops"]:
        total = sum(device["metrics"][figure] for device in devices)
        assert total == pytest.approx(metrics[figure])
    assert sum(shares(record, "read_bytes")) == metrics["read_bytes"]
    # Only those in flight at either end of the measured time can have a latency and not count.
    uncounted = record["histograms"]["read_latency"]["count"] - metrics["operations"]
    assert 0 <= uncounted <= 2 * 3 * 4
    assert [path.name for path in mpich.shared.iterdir()] == ["known.bin"]


@pytest.mark.parametrize("target", ["null://", SHARED, f"{SHARED}/new.bin"])
def test_hosts_that_do_not_all_share_a_folder_keep_in_step(mpich, target):
    mpich.give_own_disk("node3")
    record = mpich.record(f"io run {target} --size 4m --pattern randrw --duration 0.2")
    assert [device["host"] for device in record["devices"]] == [0, 1, 2]
    assert min(shares(record, "write_bytes")) > 0
