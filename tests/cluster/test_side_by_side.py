"""Jobs that run at once in each host's process, each with its own channel to the others."""

import os
from pathlib import Path

import pytest
from harness.cluster import mpirun
from harness.hosts import NAMES
from harness.records import names, shares

PROGRAM = Path(os.environ["FEEDBENCH"]).with_name("examples") / "side-by-side"

pytestmark = pytest.mark.skipif(
    len(os.sched_getaffinity(0)) < 2, reason="each job needs a processor"
)


def training(files, step, epochs):
    return (
        "training run -m retinanet --data-dir null:// --num-accelerators 3 -p "
        f"dataset.num_files_train={files} train.computation_time={step} train.epochs={epochs}"
    )


def run(cluster, *lines):
    words = " ".join(f"'{line}'" for line in lines)
    return cluster.run(mpirun(f"{PROGRAM} {words}")).record()


def test_two_jobs_keep_their_own_steps_and_totals(either):
    # A step takes 24 files on each of three accelerators.
    short, long = run(either, training(72 * 40, "2ms", 3), training(72 * 7, "50ms", 2))
    for record, files in [(short, 72 * 40 * 3), (long, 72 * 7 * 2)]:
        assert record["status"] == "completed"
        assert names(record) == NAMES
        assert record["metrics"]["files_read"] == files
        assert shares(record, "files") == [files / 3] * 3


def test_a_job_that_fails_on_one_host_ends_the_other_on_all(openmpi):
    openmpi.give_own_disk("node3")
    failing = "checkpointing run -m llama3-8b --data-dir /mnt/shared --scale 1e-4 --io-timeout 2"
    endless, failed = run(openmpi, training(7200, "2ms", 10_000), failing)
    assert endless["status"] != "completed"
    assert failed["status"] == "failed"
    assert (
        "node3" in failed["error"]
        and "does not show what rank 0 wrote" in failed["error"]
    )
