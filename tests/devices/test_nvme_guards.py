"""What is in use, blacklisted or not named again is never changed. See guest/guards.sh."""

import pytest
from harness.guest import FIRST, SECOND, Guest
from harness.outcome import of_devices
from support.outcome import INTERRUPTED, REFUSED

DRIVERS = ["vfio-pci", "uio_pci_generic"]
WRITES = ["write", "passthrough", "fill", "format", "format-controller"]
REASONS = {
    "mounted": ["in use", "mounted at /mnt"],
    "mounted-elsewhere": ["in use", "another namespace"],
    "mounted-partition": ["in use", "p1 is mounted"],
    "swap": ["in use", "swap"],
    "device-mapper": ["in use", "dm-0"],
    "loop": ["in use", "/dev/loop0"],
    "blacklist": ["PCI_BLACKLIST", SECOND],
}

GUEST = Guest("guards.sh")


def assert_unchanged(guest, case):
    assert guest[f"{case}/after"].text() == guest[f"{case}/before"].text()


@pytest.mark.parametrize("case", REASONS)
def test_no_flag_gets_past_a_guard(guest, case):
    for action in [*WRITES, "bind"]:
        guest[f"{case}/{action}"].expect(REFUSED, *REASONS[case])
    # So are the idle namespaces that some of these commands named first.
    assert_unchanged(guest, case)


def test_a_namespace_that_destroy_does_not_name_shows_its_signatures(guest):
    for action in WRITES:
        guest[f"unnamed/{action}"].expect(REFUSED, "--destroy", "ext4")
    assert_unchanged(guest, "unnamed")


def test_a_dry_run_changes_nothing(guest):
    for action in ["format", "fill", "bind"]:
        assert guest[f"dry/{action}"].record()["dry_run"]
    assert_unchanged(guest, "unnamed")


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_bound_controller_shows_its_signatures(guest, driver):
    guest[f"{driver}/unnamed"].expect(REFUSED, f"--destroy {FIRST}", "ext4")


def test_partitions_show_their_signatures(guest):
    guest["partition/unnamed"].expect(REFUSED, "MBR", "ext4 on nvme")


def test_a_mounted_namespace_may_be_read(guest):
    assert guest["mounted/read"].record()["metrics"]["read_bytes"] > 0


def test_the_list_shows_a_namespace_in_use_and_its_controller(guest):
    devices = guest["mounted/list"].record()["devices"]
    used = [(d["kind"], d["pci_address"]) for d in devices if d["in_use"]]
    assert used == [("controller", SECOND), ("nvme", SECOND)]


def test_a_format_spares_the_mounted_namespace_beside_it(guest):
    guest["sibling/format"].expect(0)
    assert_unchanged(guest, "sibling")


def test_a_config_files_blacklist_holds(guest):
    for action in ["bind", "format", "fill"]:
        guest[f"file/{action}"].expect(REFUSED, "PCI_BLACKLIST")
    assert_unchanged(guest, "file")


def test_a_config_files_devices_are_bound_without_the_blacklisted(guest):
    assert of_devices(guest["file/bind-listed"].record(), "name") == [FIRST]
    assert guest["file/drivers"].text() == "vfio-pci nvme"


def test_the_driver_does_not_even_read_a_blacklisted_controller(guest):
    guest["blacklist/userspace"].expect(REFUSED, "PCI_BLACKLIST")


def test_a_partition_does_not_stand_for_its_namespace(guest):
    guest["partition/passthrough"].expect(REFUSED, "whole NVMe namespace")
    guest["partition/format"].expect(REFUSED, "whole NVMe namespace")
    guest["partition/whole"].expect(REFUSED, "--destroy")


def test_a_partition_is_in_use_if_its_namespace_is(guest):
    guest["partition/under-loop"].expect(REFUSED, "in use")
    assert_unchanged(guest, "partition")


def test_a_loop_device_is_in_use_if_the_device_behind_it_is(guest):
    guest["below/fill"].expect(REFUSED, "in use")
    assert_unchanged(guest, "below")


def test_a_swap_file_is_in_use(guest):
    assert_unchanged(guest, "swap-file")
    guest["swap-file/fill"].expect(REFUSED, "in use", "swap")


def test_a_mistyped_device_does_not_become_a_file(guest):
    guest["typo/namespace"].expect(REFUSED)
    guest["typo/mapper"].expect(REFUSED)
    assert guest["typo/files"].text() == ""


def test_a_file_is_not_taken_for_the_controller_of_its_name(guest):
    guest["namesake/fill"].expect(0)
    assert_unchanged(guest, "namesake")


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_running_driver_keeps_its_controller(guest, driver):
    for action in ["bind", "restore", "fill", "read"]:
        guest[f"{driver}/running/{action}"].expect(REFUSED, "in use")
    assert guest[f"{driver}/running/driver"].text() == driver
    guest[f"{driver}/running/run"].expect(INTERRUPTED)
