"""Stand-in accounts, a real sshd, and the means to run workflows through it."""

import pytest

pytest.register_assert_rewrite("harness.binary", "harness.outcome")
