"""Guards against hangs; nothing here measures speed."""

import time

PATIENCE_SECONDS = 90


def wait_until(condition, process):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert process.poll() is None, f"{process.args[0]} ended early"
        assert time.monotonic() < deadline, f"{process.args[0]} never got there"
        time.sleep(0.02)
