"""What the tests stand on: the binary, real servers, and credentials for them."""

import pytest

pytest.register_assert_rewrite("harness.binary", "harness.folders")
