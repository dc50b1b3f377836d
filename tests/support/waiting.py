"""Waits for a condition. The limit guards against hangs, and measures nothing."""

import time

PATIENCE_SECONDS = 120


def wait_until(condition, what):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value
