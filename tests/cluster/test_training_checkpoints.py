"""All hosts stop for a checkpoint after the same step, and go on when all have written it."""

import pytest
from harness.records import shares

TRAINING = (
    "training run -m retinanet --num-accelerators 3 --data-dir null://?latency=20ms"
)
CHECKPOINTS = "--checkpoint llama3-8b --checkpoint-scale 1e-2 --checkpoint-every 0.2"


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_time_limit_leaves_all_hosts_with_the_same_checkpoints(mpich, mode):
    record = mpich.record(
        f"{TRAINING} {CHECKPOINTS} --checkpoint-mode {mode} --duration 1 --runs 2"
    )
    metrics = record["metrics"]
    assert metrics["checkpoints_written"] >= 3
    assert sum(shares(record, "write_bytes")) == metrics["write_bytes"]
    # A rank has one file of one transfer and one of four, and each transfer takes 20 ms.
    assert metrics["checkpoint_write_seconds"] >= 0.1


def test_hosts_without_a_rank_wait_for_the_one_that_writes(openmpi):
    record = openmpi.record(
        f"{TRAINING} --duration 1 --checkpoint-every 0.2 --mtbf 1h "
        "-p workflow.checkpoint=true model.model_size=100MB"
    )
    metrics = record["metrics"]
    assert shares(record, "write_bytes") == [metrics["write_bytes"], 0, 0]
    assert (
        min(metrics["checkpoint_stall_seconds"], metrics["checkpoint_restore_seconds"])
        >= 0.02
    )


def test_hosts_without_an_accelerator_write_their_ranks_in_a_search(openmpi):
    record = openmpi.record(
        "training search -m retinanet --data-dir null:// --max-accelerators 1 --duration 0.5 "
        f"-p metric.au=0.3 {CHECKPOINTS} --checkpoint-mode async"
    )
    assert record["metrics"]["max_accelerators"] == 1
    assert min(shares(record, "write_bytes")) > 0
