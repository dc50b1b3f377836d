"""A host that dies, hangs or fails ends the run everywhere."""

import signal

import pytest
from harness.cluster import SHARED, mpirun
from harness.hosts import ALL
from harness.workloads import DATAGEN, SAMPLES, null_training, training

EPOCHS = 10_000
ENDLESS = f"feedbench {null_training(epochs=EPOCHS)} --host-timeout 3s"
STARTS = {"mpirun": mpirun(ENDLESS), "hosts_flag": f"{ENDLESS} --hosts {ALL}"}


def assert_blames(cluster, name, innocent):
    cluster.assert_no_feedbench_is_left()
    record = cluster.saved_record()
    assert record["status"] in ["failed", "interrupted"]
    assert name in record["error"] and innocent not in record["error"]
    assert record["phases"], "what was measured is kept"


def test_a_killed_host_ends_the_run(either):
    command = either.start_long(STARTS["mpirun"])
    either.hosts["node2"].signal_feedbench(signal.SIGKILL)
    command.wait().expect_failure()
    either.assert_no_feedbench_is_left()
    # MPICH's launcher kills the others outright, so rank 0 cannot save once more.
    cut_short = ["running"] if either.flavour == "mpich" else []
    assert either.saved_record()["status"] in ["failed", "interrupted", *cut_short]


def test_a_frozen_host_is_named(either):
    command = either.start_long(STARTS["mpirun"])
    either.hosts["node3"].signal_feedbench(signal.SIGSTOP)
    command.wait().expect_failure("node3")
    assert_blames(either, "node3", innocent="node2")


def test_a_frozen_rank_0_ends_the_run(either):
    command = either.start_long(STARTS["mpirun"])
    either.hosts["node1"].signal_feedbench(signal.SIGSTOP)
    command.wait().expect_failure()
    either.assert_no_feedbench_is_left()
    assert either.saved_record()["status"] != "completed"


def test_an_unplugged_host_is_named_and_ends_by_itself(either):
    # Open MPI's launcher goes on waiting for the lost daemon, which only --hosts can end.
    command = either.start_long(STARTS["hosts_flag"])
    either.hosts["node2"].unplug()
    command.wait().expect(1, "node2")
    assert_blames(either, "node2", innocent="node3")


def test_an_io_error_names_its_host_and_file(either):
    either.alone(DATAGEN)
    command = either.start_long(f"feedbench {training(epochs=EPOCHS)} --hosts {ALL}")
    short = either.folder / "short"
    short.write_bytes(b"cut")
    sample = min((either.shared / SAMPLES).iterdir()).name
    # Sooner or later the shuffle deals the file to this host.
    either.hosts["node3"].mount(short, f"{SHARED}/{SAMPLES}/{sample}")
    command.wait().expect(1, "node3", sample)
    assert_blames(either, "node3", innocent="node2")


def test_a_killed_rank_0_leaves_the_record_so_far(either):
    command = either.start_long(STARTS["mpirun"])
    either.hosts["node1"].signal_feedbench(signal.SIGKILL)
    command.wait().expect_failure()
    either.assert_no_feedbench_is_left()
    record = either.saved_record()
    assert record["status"] == "running" and record["phases"]


@pytest.mark.parametrize("start", STARTS)
def test_an_interrupt_of_rank_0_ends_every_host(either, start):
    command = either.start_long(STARTS[start])
    either.hosts["node1"].signal_feedbench(signal.SIGINT)
    outcome = command.wait().expect_failure()
    either.assert_no_feedbench_is_left()
    assert either.saved_record()["status"] == "interrupted"
    assert outcome.code == 130 or start == "mpirun"
