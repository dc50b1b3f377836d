"""Runs a test once for each of several back ends, which it gets as `location`."""

import pytest

BUCKETS = ("s3", "az", "gs", "oci")
SERVICES = (*BUCKETS, "github")
EVERYWHERE = (*SERVICES, "path")


def on(*fixture_names):
    return pytest.mark.parametrize("location", fixture_names, indirect=True)
