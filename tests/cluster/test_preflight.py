"""What the hosts must agree on before they measure."""

import re
import shutil

import pytest
from harness.cluster import only_on
from harness.folders import digests
from harness.hosts import NAMES
from harness.records import shares
from harness.workloads import (
    DATAGEN,
    FILE_BYTES,
    FILES,
    SAMPLES,
    checkpointing,
    null_training,
    training,
)


def assert_blames_node3(cluster, outcome):
    assert "node2" not in outcome.expect_failure("node3").errors()
    assert "completed" not in [record["status"] for record in cluster.saved_records()]
    cluster.assert_no_feedbench_is_left()


def test_a_host_with_another_plan_is_named(either):
    outcome = either.launch(f"{null_training()} {only_on('node3', '--seed 7')}")
    assert_blames_node3(either, outcome)


@pytest.mark.parametrize(
    "words", [DATAGEN, checkpointing()], ids=["datagen", "checkpoint"]
)
def test_a_host_with_another_folder_is_named_before_anything_is_written(mpich, words):
    disk = mpich.give_own_disk("node3")
    assert_blames_node3(mpich, mpich.launch(words))
    for folder in [mpich.shared, disk]:
        assert not [*folder.rglob("*.jpeg"), *folder.rglob("*.pt")]


def test_a_copy_of_the_dataset_is_not_shared_storage(mpich):
    mpich.alone(DATAGEN)
    shutil.copytree(mpich.shared, mpich.give_own_disk("node3"), dirs_exist_ok=True)
    assert_blames_node3(mpich, mpich.launch(training()))


def test_preflight_leaves_nothing_in_the_folder(mpich):
    mpich.alone(DATAGEN)
    before = set(mpich.shared.rglob("*"))
    mpich.record(training())
    assert set(mpich.shared.rglob("*")) == before


def test_with_local_disks_every_host_gets_the_whole_dataset(mpich):
    disks = [mpich.give_own_disk(name) for name in NAMES]
    mpich.record(f"{DATAGEN} --storage-scope local")
    first, second, third = (digests(disk / SAMPLES) for disk in disks)
    assert len(first) == FILES and first == second == third
    record = mpich.record(f"{training()} --storage-scope local --verify")
    assert shares(record, "read_bytes") == [FILES // 3 * FILE_BYTES] * 3


def files_for_memory(record):
    departures = {d["rule"]: d["message"] for d in record["conformance"]["departures"]}
    count = re.search(r"takes ([\d,]+) files", departures["dataset_exceeds_memory"])
    return int(count[1].replace(",", ""))


def test_the_memory_of_all_hosts_counts(mpich):
    one = files_for_memory(mpich.alone(null_training()))
    three = files_for_memory(mpich.record(null_training()))
    # Each count is rounded to whole files.
    assert three == pytest.approx(3 * one, abs=3)


def test_clocks_agree_within_their_uncertainty(mpich):
    # The hosts share a kernel, so the true offset is zero.
    for host in mpich.record(null_training())["hosts"][1:]:
        assert host["clock_uncertainty_seconds"] > 0
        assert (
            abs(host["clock_offset_seconds"])
            <= host["clock_uncertainty_seconds"] + 1e-6
        )
