"""A real control plane, the operator under its own RBAC, and a stand-in for the kubelet."""

from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness.kubelet", "harness.namespace")

PROJECT = Path(__file__).parents[3]
