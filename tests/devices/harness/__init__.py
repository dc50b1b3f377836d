"""Loop devices, guests with emulated NVMe, and the means to run feedbench on them."""

import pytest

pytest.register_assert_rewrite("harness.binary", "harness.outcome")
