"""Waits for a condition. The limit guards against hangs, and measures nothing."""

import time

PATIENCE_SECONDS = 60


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
