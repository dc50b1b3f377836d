"""--hosts and --hostfile start mpirun for the user."""

import os
import signal

import pytest
from harness.cluster import SHARED
from harness.hosts import ALL, NAMES
from harness.launchers import AS_ROOT
from harness.records import names, shares
from harness.workloads import checkpointing, null_training, training


def by_name(record, figure):
    return dict(zip(names(record), shares(record, figure), strict=True))


def test_seven_accelerators_are_three_two_and_two(either):
    record = either.run(f"feedbench {null_training(7)} --hosts {ALL} --json").record()
    assert (names(record), shares(record, "accelerators")) == (NAMES, [3, 2, 2])
    assert record == either.saved_record()


def test_a_count_stays_with_its_host(either):
    # Open MPI gives rank 0 to the host that it runs on, wherever the list has it.
    words = f"feedbench {null_training(7)} --hosts node3:4,node1:1,node2 --json"
    counts = by_name(either.run(words).record(), "accelerators")
    assert counts == {"node1": 1, "node2": 2, "node3": 4}


def test_the_starting_host_need_not_take_part(either):
    words = f"feedbench {null_training()} --hosts node2,node3 --json"
    assert names(either.run(words).record()) == ["node2", "node3"]


def test_a_count_is_of_ranks_in_checkpointing(mpich):
    words = f"feedbench {checkpointing()} --hosts node1,node2:5,node3 --json"
    assert shares(mpich.run(words).record(), "ranks") == [2, 5, 1]


def test_a_host_file_from_windows(either):
    lines = ["\ufeffnode1", "# rack 2", "", "node2:2  # new", "node3 slots=4", ""]
    (either.work / "hosts.txt").write_bytes("\r\n".join(lines).encode())
    words = f"feedbench {null_training(7)} --hostfile hosts.txt --json"
    record = either.run(words).record()
    assert (names(record), shares(record, "accelerators")) == (NAMES, [1, 2, 4])


def test_the_flags_for_root_and_oversubscription_suit_both_launchers(either):
    for name in AS_ROOT:
        del either.env[name]
    flags = f"--hosts {ALL} --allow-run-as-root --oversubscribe --json"
    assert names(either.run(f"feedbench {null_training()} {flags}").record()) == NAMES


def test_another_launcher_gets_its_own_parameters(openmpi):
    # Only MPICH's launcher knows -genv.
    openmpi.run(
        f"feedbench {checkpointing()} --hosts {ALL} "
        "--mpi-bin mpirun.mpich --mpi-params '-genv COLOUR green' "
        f"--remap-command 'echo $COLOUR >{SHARED}/$(hostname)'"
    ).expect(0)
    assert [(openmpi.shared / name).read_text() for name in NAMES] == ["green\n"] * 3


def test_a_dry_run_shows_the_command_and_starts_nothing(either):
    # These hosts do not exist, so a launch would fail.
    words = f"feedbench {null_training(7)} --hosts alpha,beta:4 --dry-run"
    lines = either.run(words).expect(0).stderr.splitlines()
    (command,) = (line for line in lines if "--bind-to none" in line)
    assert all(word in command for word in ["mpirun", "alpha", "beta", "training run"])


@pytest.mark.parametrize(
    ("words", "code", "reason"),
    [
        (training(), 2, "no retinanet dataset"),
        (f"{null_training()} --require open", 3, "Short of --require"),
    ],
    ids=["no_dataset", "not_open"],
)
def test_the_exit_code_is_rank_0s(either, words, code, reason):
    outcome = either.run(f"feedbench {words} --hosts {ALL}").expect(code)
    assert outcome.stderr.count(reason) == 1


def test_an_unknown_host_fails_the_launch(openmpi):
    outcome = openmpi.run(f"feedbench {null_training()} --hosts node1,nowhere")
    assert "nowhere" in outcome.expect_failure().stderr
    openmpi.assert_no_feedbench_is_left()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--hosts node1,node2:1,node2", "node2"),
        ("--hosts ''", "host"),
        ("--hosts node1,,node2", "empty"),
        ("--hosts node1,node2:0", "node2:0"),
        ("--hosts node1,node2:x", "node2:x"),
        ("--hosts node1:1,node2:1", "accelerators"),
        ("--hosts node1:3,node2:3", "accelerators"),
        ("--hosts node1:3,node2", "accelerators"),
        ("--hosts node1,node2,node3,node4", "accelerators"),
        ("--hosts node1,node2 --mpi-bin /no/such/mpirun", "/no/such/mpirun"),
        ("--hosts node1,node2 --host-timeout 1s", "--host-timeout"),
        ("--hostfile missing.txt", "missing.txt"),
        ("--hostfile /dev/null", "/dev/null"),
    ],
)
def test_a_bad_list_is_refused(mpich, flags, cause):
    mpich.run(f"feedbench {null_training(3)} {flags}").expect(2, cause)
    assert not mpich.saved_records()


def test_a_missing_mpirun_is_named(mpich):
    words = f"PATH=/no/such {mpich.mirror}/feedbench {null_training()} --hosts {ALL}"
    mpich.run(words).expect(2, "mpirun")


def test_a_hang_up_ends_the_run_on_all_hosts(mpich):
    endless = f"{null_training(3)} train.epochs=10000"
    # Under nohup, the signal would be ignored.
    command = mpich.start_long(
        f"exec env --default-signal=HUP feedbench {endless} --hosts {ALL}"
    )
    os.killpg(command.process.pid, signal.SIGHUP)
    command.wait().expect(130)
    mpich.assert_no_feedbench_is_left()
