"""Ranks in blocks over the hosts, and who reads whose files."""

import re

import pytest
from harness.cluster import SHARED
from harness.folders import sizes
from harness.hosts import NAMES
from harness.records import shares
from harness.strace import READS, VISIBLY, WRITES, Witness, slowed, total
from harness.workloads import checkpointing

WRITERS = ["node1"] * 3 + ["node2"] * 3 + ["node3"] * 2
OTHER_HOSTS = ["node3"] * 3 + ["node1"] * 3 + ["node2"] * 2
SHARDS = r"\.pt$"


def named(record, field):
    return [record["hosts"][rank[field]]["name"] for rank in record["ranks"]]


def hosts_by_rank(moved):
    """Fails if two hosts touched one rank's files."""
    pairs = {
        (int(re.search(r"zero_pp_rank_(\d+)", path)[1]), name)
        for name, files in moved.items()
        for path in files
    }
    assert sorted(rank for rank, _ in pairs) == list(range(8))
    return [name for _, name in sorted(pairs)]


@pytest.mark.parametrize(
    ("flag", "readers"),
    [("", OTHER_HOSTS), ("--read-back same-host", WRITERS)],
    ids=["default", "same_host"],
)
def test_each_shard_is_written_once_and_read_back_once(either, flag, readers):
    witness = Witness(either)
    words = f"{checkpointing(2, 2)} {VISIBLY} --verify {flag}"
    record = either.record(words, under=witness.words)
    written, read = witness.moved(WRITES, SHARDS), witness.moved(READS, SHARDS)
    on_disk = sizes(either.shared, "**/*.pt")
    assert len(on_disk) == 32 and total(written) == total(read) == on_disk

    assert hosts_by_rank(written) == named(record, "host") == WRITERS
    assert hosts_by_rank(read) == named(record, "read_by_host") == readers
    assert shares(record, "ranks") == [3, 3, 2]
    for figure, moved in [("write_bytes", written), ("read_bytes", read)]:
        assert shares(record, figure) == [moved[name].total() for name in NAMES]
        assert record["metrics"][figure] == sum(on_disk.values())
    assert record["histograms"]["fsync_latency"]["count"] == 32


def test_a_later_invocation_finds_a_flipped_byte_and_names_its_reader(mpich):
    mpich.record(checkpointing(1, 0))
    (shard,) = mpich.shared.rglob("zero_pp_rank_7_*optim_states.pt")
    content = bytearray(shard.read_bytes())
    content[700_001] ^= 0xFF
    shard.write_bytes(content)
    outcome = mpich.launch(f"{checkpointing(0, 1)} --verify")
    outcome.expect_failure("node2", shard.name, "offset 700001 ")


def test_a_write_ends_with_the_slowest_host(mpich):
    record = mpich.record(
        f"{checkpointing(1, 0)} {VISIBLY}", under=slowed("node3", "fsync", 1)
    )
    # A rank syncs its two files one after the other.
    assert record["metrics"]["write_seconds"] >= 2
    assert record["straggler"]["host"] == "node3"


def test_on_local_disks_each_host_reads_its_own(mpich):
    disks = [mpich.give_own_disk(name) for name in NAMES]
    words = f"{checkpointing()} --storage-scope local --verify"
    mpich.launch(f"{words} --read-back other-host").expect(2, "local")
    record = mpich.record(words)
    assert named(record, "read_by_host") == WRITERS
    assert [len(sizes(disk, "**/*.pt")) for disk in disks] == [6, 6, 4]


def test_the_remap_command_runs_once_on_every_host_after_all_writes(mpich):
    variables = "$FEEDBENCH_RANK $FEEDBENCH_HOSTS $FEEDBENCH_READS_FROM_RANK"
    files = f'$(find {SHARED} -name "*.pt" | wc -l)'
    command = f"echo {variables} {files} >>{SHARED}/$(hostname); sleep 0.3"
    record = mpich.record(f"{checkpointing(2, 2)} --remap-command '{command}'")
    noted = [(mpich.shared / name).read_text() for name in NAMES]
    assert noted == ["0 3 1 32\n", "1 3 2 32\n", "2 3 0 32\n"]
    assert record["metrics"]["remap_seconds"] >= 0.3


def test_the_remap_commands_output_stays_out_of_the_json(mpich):
    record = mpich.record(f"{checkpointing()} --remap-command 'echo remapped'")
    assert record["status"] == "completed"


def test_a_failed_remap_names_its_host_and_nothing_is_read(mpich):
    witness = Witness(mpich)
    command = "sleep 0.3; [ $FEEDBENCH_RANK != 1 ]"
    words = f"{checkpointing()} {VISIBLY} --remap-command '{command}'"
    outcome = mpich.launch(words, under=witness.words).expect_failure("node2")
    assert "node3" not in outcome.errors()
    assert mpich.saved_record()["status"] == "failed"
    assert total(witness.moved(WRITES, SHARDS)) and not total(
        witness.moved(READS, SHARDS)
    )


def test_a_later_reader_in_another_order_is_told_that_it_reads_its_own(mpich):
    mpich.record(checkpointing(1, 0))
    record = mpich.record(checkpointing(0, 1), hosts="node2,node1,node3")
    assert named(record, "host") == WRITERS
    assert "read_by_writer" in [warning["code"] for warning in record["warnings"]]


def test_a_run_that_one_host_refuses_deletes_nothing_on_the_others(mpich):
    disks = [mpich.give_own_disk(name) for name in NAMES]
    words = f"{checkpointing(1, 0)} --storage-scope local"
    mpich.record(words)
    (disks[2] / "llama3-8b/notes.txt").write_text("the user's")
    mpich.launch(words).expect(2, "node3", "did not make")
    assert [len(sizes(disk, "**/*.pt")) for disk in disks] == [6, 6, 4]


def test_local_scope_on_shared_storage_is_refused(mpich):
    mpich.launch(f"{checkpointing()} --storage-scope local").expect(2, "is shared")


def test_pytorchs_commit_waits_for_the_slowest_host(either):
    words = f"{checkpointing(1, 0)} {VISIBLY} --layout pytorch"
    record = either.record(words, under=slowed("node3", "fsync", 1))
    (metadata,) = either.shared.rglob(".metadata")
    files = list(metadata.parent.glob("*.distcp"))
    assert len(files) == 8
    # The third host's files were written a second before they were durable.
    assert (
        metadata.stat().st_mtime
        > (metadata.parent / "__7_0.distcp").stat().st_mtime + 0.9
    )
    metrics = record["metrics"]
    assert metrics["write_seconds"] > metrics["write_rank_max_seconds"] >= 1


def test_pytorchs_checkpoint_is_loaded_on_other_numbers_of_ranks(mpich):
    saved = mpich.record(f"{checkpointing(1, 1)} --layout pytorch --verify")["metrics"]
    load = f"{checkpointing(0, 1)} --layout pytorch --verify --num-processes-read"
    record = mpich.record(f"{load} 16")
    # Each item is read by both ranks that get a half of it.
    twice = pytest.approx(2 * saved["write_bytes"], rel=0.01)
    assert sum(shares(record, "read_bytes")) == twice
    assert all(rank["read_seconds"] > 0 for rank in record["ranks"])
    assert len(record["ranks"]) == 16
    mpich.launch(f"{load} 2").expect_failure("without a rank")
