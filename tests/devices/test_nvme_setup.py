"""`device list`, `format`, `fill`, `hugepages`, `bind` and `restore`. See guest/setup.sh."""

import pytest
from harness.guest import FIRST, NAMESPACE_BYTES, SECOND, Guest
from harness.outcome import MIB, of_devices, warnings
from support.outcome import REFUSED

PATHS = ["kernel", "passthrough", "userspace"]
PAGES_AT_BOOT = 64

GUEST = Guest("setup.sh")


def test_the_list_has_each_controller_with_its_namespaces(guest):
    record, (a, b, c) = guest["list"].record(), guest["nodes"].text().split()
    devices = {device["name"]: device for device in record["devices"]}
    assert set(devices) == {FIRST, a, SECOND, b, c}
    assert of_devices(record, "serial") == ["vm0"] * 2 + ["vm1"] * 3
    assert of_devices(record, "pci_address") == [FIRST] * 2 + [SECOND] * 3
    assert [devices[name]["driver"] for name in (FIRST, SECOND)] == ["nvme"] * 2
    assert [devices[name]["block_bytes"] for name in (a, b, c)] == [512, 512, 4096]
    assert {devices[name]["bytes"] for name in (a, b, c)} == {NAMESPACE_BYTES}
    assert "swap" in devices[a]["signatures"]
    assert not any(of_devices(record, "in_use"))


def test_a_format_erases_only_the_namespaces_named(guest):
    assert "swap" in of_devices(guest["format"].record(), "signatures")[0]
    assert guest["format/data"].text() == "0"
    assert guest["sibling/after"].text() == guest["sibling/before"].text()


def test_an_address_formats_all_its_namespaces(guest):
    assert of_devices(guest["format-controller"].record(), "block_bytes") == [4096] * 2
    assert guest["format-controller/data"].text() == "0"


@pytest.mark.parametrize("path", PATHS)
def test_a_formatted_namespace_is_unfilled(guest, path):
    record = guest[f"formatted/{path}"].record()
    assert of_devices(record, "filled_percent") == [0]
    assert "unfilled" in warnings(record)


@pytest.mark.parametrize("path", PATHS)
def test_a_filled_namespace_is_full(guest, path):
    record = guest[f"filled/{path}"].record()
    assert of_devices(record, "filled_percent") == [100]
    assert "unfilled" not in warnings(record)


def test_the_share_that_is_filled_is_sampled(guest):
    record = guest["half-filled"].record()
    # Five deviations of 256 samples.
    assert of_devices(record, "filled_percent") == [pytest.approx(50, abs=16)]
    assert "unfilled" in warnings(record)


def test_a_format_sets_the_block_size(guest):
    assert of_devices(guest["large-blocks"].record(), "block_bytes") == [4096]
    assert guest["large-blocks/kernel"].text() == "4096"
    guest["bound/too-small"].expect(REFUSED, "multiples of 4.00 KiB")


def test_a_format_that_the_namespace_lacks_is_refused_with_those_it_has(guest):
    guest["odd-blocks"].expect(REFUSED, "512 B or 4.00 KiB")


def test_a_format_needs_the_kernels_driver(guest):
    guest["bound/format"].expect(REFUSED, "--driver nvme")


def test_spdk_is_not_given_a_controller_with_several_namespaces(guest):
    guest["bound/several"].expect(REFUSED, "several namespaces")


def test_huge_pages_are_shown_and_set(guest):
    shown = guest["huge/show"].record()["metrics"]
    assert (shown["huge_pages"], shown["huge_page_bytes"]) == (PAGES_AT_BOOT, 2 * MIB)
    assert guest["huge/none"].record()["metrics"]["huge_pages"] == 0
    assert guest["huge/more"].record()["metrics"]["huge_pages"] == 72
    assert guest["huge/kernel"].text() == "72"


def test_too_many_huge_pages_and_a_dry_run_change_nothing(guest):
    guest["huge/dry"].expect(0)
    guest["huge/too-many"].expect(REFUSED, "at most")
    assert guest["huge/untouched"].text() == str(PAGES_AT_BOOT)


def test_a_run_without_huge_pages_is_refused(guest):
    guest["huge/lacking"].expect(REFUSED, "huge pages")


def test_vfio_is_preferred(guest):
    assert guest["bind/drivers"].text() == "vfio-pci vfio-pci"
    assert of_devices(guest["bind/list"].record(), "driver") == ["vfio-pci"] * 2
    assert "no_iommu" not in warnings(guest["bind"].record())
    assert "no_iommu" in warnings(guest["bind-uio"].record())


def test_only_an_nvme_controller_is_bound(guest):
    guest["no-controller"].expect(REFUSED, "no NVMe controller")


def test_restore_goes_back_to_the_state_before_the_first_change(guest):
    assert len(guest["restore"].record()["phases"]) == 3
    assert guest["restore/drivers"].text() == "nvme nvme"
    assert guest["restore/huge"].text() == str(PAGES_AT_BOOT)
    assert not guest["restore/again"].record().get("phases")
    assert guest["restore/read"].record()["metrics"]["read_bytes"] > 0


def test_a_dry_restore_only_tells(guest):
    assert len(guest["restore/dry"].record()["phases"]) == 3
    assert guest["restore/dry/drivers"].text() == "vfio-pci uio_pci_generic"
