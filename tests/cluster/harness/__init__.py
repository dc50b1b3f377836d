"""Three hosts on one machine, and the means to start and watch feedbench on them."""

import pytest

pytest.register_assert_rewrite("harness.cluster", "harness.commands")
