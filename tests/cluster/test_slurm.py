"""srun as the launcher."""

import json

import pytest
from harness.hosts import NAMES
from harness.records import DOCS, names, shares
from harness.slurm import start_slurm
from harness.workloads import DATAGEN, null_training


@pytest.fixture
def slurm(openmpi):
    start_slurm(openmpi)
    return openmpi


# Debian's MPICH speaks only PMI, and its Open MPI only PMIx: feedbench has to choose.
@pytest.mark.parametrize("interface", ["pmi2", "pmix"])
def test_srun_starts_one_run(slurm, interface):
    words = f"srun -N3 --mpi={interface} feedbench {null_training(7)} --json"
    record = slurm.run(words).record()
    assert (names(record), shares(record, "accelerators")) == (NAMES, [3, 2, 2])


def test_srun_without_an_interface_runs_no_lone_copies(slurm):
    slurm.run(f"srun -N3 --mpi=none feedbench {DATAGEN}").expect_failure("MPI")
    assert not list(slurm.shared.iterdir())


def test_a_batch_script_without_srun_is_one_host(slurm):
    # The job's variables count three tasks, but none was started.
    words = f"feedbench {null_training()}"
    slurm.run(f"sbatch --wait -N3 --ntasks-per-node=1 --wrap '{words}'").expect(0)
    assert names(slurm.saved_record()) == ["node1"]


def test_the_example_batch_script_runs_as_written(slurm):
    outcome = slurm.run(f"sbatch --wait {DOCS}/examples/hosts.sbatch")
    assert outcome.code == 0, [path.read_text() for path in slurm.work.glob("*.out")]
    records = [json.loads(path.read_text()) for path in slurm.work.rglob("result.json")]
    assert {record["status"] for record in records} == {"completed"}
    assert NAMES in map(names, records)
