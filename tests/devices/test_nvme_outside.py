"""SPDK's and xNVMe's programs, played by guest/stand-in.sh. See guest/outside.sh."""

import pytest
from harness.guest import FIRST, SECOND, Guest
from harness.outcome import MIB, of_devices, warnings
from support.outcome import FAILED, REFUSED

ENGINES = ["bdevperf", "spdk_nvme_perf", "xnvmeperf-upcie"]
SPDK = "-q 64 -o 8192 -t 3 -w randread"
XNVME = "--qdepth 64 --iosize 8192 --runtime 3 --iopattern randread"

GUEST = Guest("outside.sh", iommu="off", with_4k_namespace=False)


def test_a_host_without_an_iommu_gets_uio_and_a_warning(guest):
    guest["vfio"].expect(REFUSED, "IOMMU")
    assert guest["vfio/drivers"].text() == "nvme nvme"
    record = guest["bind"].record()
    assert of_devices(record, "driver") == ["uio_pci_generic"] * 2
    assert "no_iommu" in warnings(record)


@pytest.mark.parametrize(
    "line",
    [
        f"bdevperf -c CONFIG -m 0x3 {SPDK}",
        f"spdk_nvme_perf -c 0x3 {SPDK} -r trtype:PCIe traddr:{FIRST} -r trtype:PCIe traddr:{SECOND}",
        f"xnvmeperf run --cpumask 0x3 --nqueues 1 {XNVME} --be upcie {FIRST} {SECOND}",
        f"xnvmeperf run --cpumask 0x1 --nqueues 1 {XNVME} --be spdk {FIRST}",
        f"xnvmeperf run --cpumask 0x1 --nqueues 1 {XNVME} --be upcie-cuda {FIRST} {SECOND}",
        f"xnvmeperf run --cpumask 0x1 --nqueues 1 {XNVME} --be upcie-hip {FIRST}",
        f"xnvmeperf cuda-run --nqueues 1 {XNVME} --be upcie-cuda {FIRST} {SECOND}",
    ],
)
def test_the_command_lines(guest, line):
    assert line in guest["calls"].text().splitlines()


@pytest.mark.parametrize("engine", ENGINES)
def test_the_table_becomes_the_record(guest, engine):
    record = guest[engine].record()
    metrics = record["metrics"]
    assert (metrics["iops"], metrics["bytes_per_second"]) == (3840, 30 * MIB)
    assert [own["iops"] for own in of_devices(record, "metrics")] == [1280, 2560]
    # What a program does not tell is not made up.
    mean = None if engine.startswith("xnvmeperf") else pytest.approx(250e-6)
    assert metrics.get("latency_mean_seconds") == mean
    assert metrics.get("latency_p99_seconds") is None


def test_a_sweep_runs_a_program_for_each_repetition(guest):
    points = guest["sweep"].record()["points"]
    figures = [(p["metrics"]["iops"], p["metrics"]["iops_stdev"]) for p in points]
    assert figures == [(1280, 0), (3840, 0)] * 4
    assert guest["calls"].text().count("cuda-run") == 2 * 2


@pytest.mark.parametrize("engine", ENGINES)
def test_a_program_that_fails_or_garbles_its_table_gives_no_figures(guest, engine):
    guest[f"{engine}/exit"].expect(FAILED, "ended with", "7")
    guest[f"{engine}/cut"].expect(FAILED, "no total")
    guest[f"{engine}/sum"].expect(FAILED, "add up")


def test_a_missing_program_is_named(guest):
    guest["absent"].expect(REFUSED, "bdevperf", "PATH")


def test_no_program_is_started_past_a_guard_or_with_what_it_would_ignore(guest):
    guest["refused/unnamed"].expect(REFUSED, f"--destroy {SECOND}")
    guest["refused/blacklist"].expect(REFUSED, "PCI_BLACKLIST")
    guest["refused/running"].expect(REFUSED, "in use")
    guest["refused/size"].expect(REFUSED, "--size")
    guest["refused/pattern"].expect(REFUSED, "randrw")
    guest["refused/calls"].expect(0)
