"""Known data through the kernel, passthrough and the user-space driver. See guest/paths.sh."""

import itertools

import pytest
from harness.guest import FIRST, NAMESPACE_BYTES, Guest
from harness.outcome import KIB, MIB, of_devices, settings
from support.outcome import FAILED, INTERRUPTED, REFUSED

KERNEL_ENGINES = ["io-uring", "psync", "passthrough"]
DRIVERS = ["vfio-pci", "uio_pci_generic"]
SIZES = [512, 1536, 4 * KIB, 8 * KIB, 12 * KIB, 128 * KIB, MIB]
CHANGED_OFFSET = 3_158_073

GUEST = Guest("paths.sh")


def has_read(outcome):
    return outcome.record()["metrics"]["read_bytes"] > 0


def test_fill_writes_every_block(guest):
    assert guest["fill"].record()["metrics"]["write_bytes"] == 3 * NAMESPACE_BYTES


@pytest.mark.parametrize("path", KERNEL_ENGINES + DRIVERS)
def test_known_data_is_read_back_at_every_size(guest, path):
    record = guest[f"{path}/read"].record()
    engine = "userspace" if path in DRIVERS else path
    assert settings(record, "engine", "block_bytes") == [(engine, s) for s in SIZES]
    assert all(point["metrics"]["iops"] > 0 for point in record["points"])
    assert of_devices(record, "serial") == ["vm0"]
    assert of_devices(record, "bytes") == [NAMESPACE_BYTES]


@pytest.mark.parametrize("path", KERNEL_ENGINES + DRIVERS)
def test_a_changed_byte_is_found_at_its_offset(guest, path):
    guest[f"{path}/changed"].expect(FAILED, f"offset {CHANGED_OFFSET} ")


def test_reading_changes_nothing(guest):
    assert guest["after-reading"].text() == guest["known"].text()


@pytest.mark.parametrize("step", ["written", "written-4k"])
def test_the_kernel_reads_what_passthrough_wrote(guest, step):
    guest["passthrough/fill"].expect(0)
    assert guest[f"passthrough/{step}"].text() == guest["known"].text()


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_kernel_reads_what_the_driver_wrote(guest, driver):
    assert guest[f"{driver}/fill"].record()["metrics"]["write_bytes"] == NAMESPACE_BYTES
    guest[f"{driver}/mixed"].expect(0)
    assert guest[f"{driver}/written"].text() == guest["known"].text()


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_driver_reaches_the_controllers_limit(guest, driver):
    outcome = guest[f"{driver}/largest"]
    assert has_read(outcome)
    assert of_devices(outcome.record(), "most_transfer_bytes") == [2 * MIB]
    assert of_devices(outcome.record(), "driver") == [driver]


def test_passthrough_reaches_the_limit_and_the_block_layer_splits_beyond_it(guest):
    assert has_read(guest["passthrough/largest"]) and has_read(guest["io-uring/split"])


def test_passthrough_has_more_registered_pages_than_a_command_has_segments(guest):
    assert has_read(guest["passthrough/deep"])
    assert guest["passthrough/deep"].record()["hosts"][0]["engine"][
        "registered_buffers"
    ]


def test_passthrough_counts_in_the_namespaces_blocks(guest):
    assert has_read(guest["passthrough/4k"])
    assert guest["passthrough/4k"].record()["plan"]["engine"] == "passthrough"


@pytest.mark.parametrize("path", ["passthrough", *DRIVERS])
def test_a_size_beyond_the_limit_is_refused_with_those_that_fit(guest, path):
    guest[f"{path}/too-large"].expect(REFUSED, "multiples of 512 B", "up to 512 KiB")


@pytest.mark.parametrize("engine", KERNEL_ENGINES)
def test_a_size_below_a_block_is_refused_with_those_that_fit(guest, engine):
    guest[f"{engine}/too-small"].expect(REFUSED, "multiples of 4.00 KiB")


def test_a_sweep_compares_engines_on_two_controllers(guest):
    record = guest["kernel/sweep"].record()
    expected = itertools.product(["io-uring", "passthrough"], [1, 2])
    assert settings(record, "engine", "devices") == list(expected)


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_driver_sweeps_two_controllers(guest, driver):
    record = guest[f"{driver}/sweep"].record()
    assert settings(record, "devices", "cpus") == [(1, 1), (1, 2), (2, 1), (2, 2)]
    assert all(point["metrics"]["iops"] > 0 for point in record["points"])
    assert of_devices(record, "serial") == ["vm0", "vm1"]


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_controller_is_usable_after_an_interrupt(guest, driver):
    guest[f"{driver}/interrupted"].expect(INTERRUPTED)
    assert has_read(guest[f"{driver}/after-interrupt"])


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_controller_is_usable_after_a_kill(guest, driver):
    guest[f"{driver}/killed"].expect(128 + 9)
    assert has_read(guest[f"{driver}/after-kill"])


def test_a_controllers_fatal_error_is_named_and_it_is_usable_afterwards(guest):
    guest["fatal"].expect(FAILED, FIRST, "fatal error")
    assert has_read(guest["after-fatal"])


def test_an_engine_under_the_wrong_driver_names_the_cure(guest):
    guest["unbound"].expect(REFUSED, "device bind")
    guest["bound"].expect(REFUSED, "device bind", "--driver nvme")
