"""A second feedbench is kept out of a folder that a first is writing in."""

import pytest
from harness import checks, workloads
from harness.storage import ALL, WITH_SHARED_LOCKS
from support.waiting import wait_until

BUSY = "another feedbench is using"
# It holds the folder for a quarter of an hour, and mostly pauses.
LONG = (
    "checkpointing run -m llama3-8b --data-dir DIR --scale 3e-5 --num-checkpoints-write 300 "
    "--params checkpoint.time_between_checkpoints=3s"
)


def assert_keeps_out(root, folder, host="a"):
    """`folder` is the test's folder as the second feedbench reaches it."""
    first = root.start_until(LONG, "'*/feedbench-step1.json'")
    second = workloads.CHECKPOINTING.replace("DIR", str(folder))
    try:
        root.run(second, host).expect(2, BUSY)
        root.run(f"clean {folder}", host).expect(2, BUSY)
        assert (
            len(root.output(f"ls {root.data}/*/*step1/*.pt").split())
            == workloads.CHECKPOINT_FILES
        )
    finally:
        root.kill(first)

    # A client tells its server of a dead process's locks in the background.
    def gets_in():
        outcome = root.run(f"{second} --json", host)
        return BUSY not in outcome.stderr and outcome

    record = wait_until(gets_in, "the lock of a killed run to be released").record()
    root.data = folder
    checks.check_checkpointing(root, record, host)
    root.clean(host)


@pytest.mark.only_on(set(ALL) - set(WITH_SHARED_LOCKS))
def test_on_one_mount(root):
    assert_keeps_out(root, root.data)


@pytest.mark.only_on(WITH_SHARED_LOCKS)
def test_across_two_clients(root, storage):
    host = storage.other_host()
    assert_keeps_out(root, storage.mounts["second"] / root.data.name, host)
