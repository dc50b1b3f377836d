"""Metadata: each host looks at the files that another made."""

from harness.cluster import SHARED
from harness.records import shares


def test_the_hosts_share_the_files_and_leave_nothing(mpich):
    record = mpich.record(
        f"metadata run --data-dir {SHARED} --files 90 --depth 1 --branching 3 --concurrency 2"
    )
    # Every tenth file is probed, and not timed. A listing finds all.
    counts = [phase["metrics"]["operations"] for phase in record["phases"]]
    assert counts == [81, 81, 81, 90, 81, 81]
    assert shares(record, "files") == [5 * 27 + 30] * 3
    assert not list(mpich.shared.iterdir())


def test_hosts_with_disks_of_their_own_each_make_all_the_files(mpich):
    disks = [mpich.give_own_disk(name) for name in ["node2", "node3"]]
    record = mpich.record(
        f"metadata run --data-dir {SHARED} --files 90 --concurrency 2 --storage-scope local"
    )
    assert record["metrics"]["list_operations"] == record["metrics"]["files"] == 3 * 90
    assert not [path for disk in [mpich.shared, *disks] for path in disk.iterdir()]
