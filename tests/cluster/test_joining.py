"""Started by a launcher, the processes make one run or none."""

import os
import subprocess

import pytest
from harness.cluster import SHARED, mpirun, only_on
from harness.hosts import NAMES
from harness.launchers import LIBRARIES
from harness.records import names, shares, warnings
from harness.strace import WRITES, Witness
from harness.workloads import DATAGEN, FILES, SAMPLES, VECTOR_DATAGEN, null_training

needs_processors = pytest.mark.skipif(
    not 1 < len(os.sched_getaffinity(0)) == os.cpu_count(),
    reason="needs several processors, and all that the machine has",
)


def test_the_binary_links_no_mpi_library():
    linked = subprocess.check_output(["ldd", os.environ["FEEDBENCH"]], text=True)
    assert "libc.so" in linked and "libmpi" not in linked


def test_without_a_launcher_no_library_is_needed(mpich):
    mpich.env["FEEDBENCH_MPI_LIBRARY"] = "/no/such/libmpi.so"
    record = mpich.alone(null_training())
    assert names(record) == ["node1"] and record.get("straggler") is None


def test_three_processes_print_and_save_one_record(either):
    record = either.record(null_training())
    assert (record["status"], names(record)) == ("completed", NAMES)
    assert record == either.saved_record()
    assert len(either.result_folders()) == 1
    assert "shared_host" not in warnings(record)
    either.assert_no_feedbench_is_left()


def test_a_launcher_may_start_one_process(either):
    record = either.record(null_training(), "node1")
    assert (names(record), record["metrics"]["files_read"]) == (["node1"], FILES)


@pytest.mark.parametrize("library", ["missing", "not_mpi", "other_flavour"])
def test_without_a_usable_library_no_lone_copies_run(either, library):
    (other,) = (file for kind, file in LIBRARIES.items() if kind != either.flavour)
    files = {"missing": "/no/such.so", "not_mpi": "libm.so.6", "other_flavour": other}
    under = f"env FEEDBENCH_MPI_LIBRARY={files[library]}"
    either.launch(DATAGEN, under=under).expect_failure("MPI")
    either.assert_no_feedbench_is_left()
    assert not list(either.shared.iterdir())
    assert "completed" not in [record["status"] for record in either.saved_records()]


@pytest.mark.parametrize("library", ["", "libmpi_abi.so.1"], ids=["own", "standard"])
def test_the_mpich_of_a_python_environment_works_with_either_abi(mpich, library):
    wheel = os.environ["MPICH_WHEEL"]
    mpich.env["FEEDBENCH_MPI_LIBRARY"] = library and f"{wheel}/lib/{library}"
    launch = f"{wheel}/bin/mpiexec -n 3 -hosts {','.join(NAMES)} -launcher-exec ssh"
    record = mpich.run(f"{launch} feedbench {null_training()} --json").record()
    assert (names(record), record["metrics"]["files_read"]) == (NAMES, FILES)


def test_the_library_may_be_named(either):
    under = f"env FEEDBENCH_MPI_LIBRARY={LIBRARIES[either.flavour]}"
    assert names(either.record(null_training(), under=under)) == NAMES


@pytest.mark.parametrize("mistake", ["--params no.such_key=1", "--no-such-flag"])
def test_a_mistake_is_reported_once(either, mistake):
    outcome = either.launch(f"{null_training()} {mistake}").expect(2, "such")
    assert len(outcome.errors().splitlines()) == 1


@pytest.mark.parametrize(
    "words",
    ["training datasize -m unet3d", f"doctor {SHARED}", f"{DATAGEN} --dry-run"],
    ids=["datasize", "doctor", "dry_run"],
)
def test_rank_0_alone_answers_what_is_not_distributed(mpich, words):
    assert mpich.record(words)["status"] == "completed"
    assert not list(mpich.shared.iterdir())


def test_rank_0_alone_cleans(mpich):
    mpich.alone(DATAGEN)
    assert mpich.record(f"clean {SHARED}")["status"] == "completed"
    assert not (mpich.shared / SAMPLES).exists()


def test_rank_0_alone_makes_vectors(mpich):
    witness = Witness(mpich)
    mpich.record(VECTOR_DATAGEN, under=witness.words)
    written = witness.moved(WRITES, "")
    assert [name for name in NAMES if written[name]] == ["node1"]


@needs_processors
def test_binding_by_the_launcher_is_warned_of(either):
    words = f"feedbench {null_training()} --json"
    for bind_to, narrow in [("hwthread", True), ("none", False)]:
        record = either.run(mpirun(words, bind_to=bind_to)).record()
        assert ("narrow_affinity" in warnings(record)) == narrow


@needs_processors
def test_one_bound_host_is_enough_for_the_warning(mpich):
    record = mpich.record(null_training(), under=only_on("node3", "taskset -c 0"))
    assert "narrow_affinity" in warnings(record)


def test_two_processes_on_one_host_are_warned_of(mpich):
    record = mpich.record(null_training(), "node1,node2,node2")
    assert "shared_host" in warnings(record)
    assert shares(record, "accelerators") == [1, 1, 1]
